import tomllib
from pathlib import Path

from packaging.requirements import Requirement

REPOSITORY_ROOT = Path(__file__).parents[1]


def test_pins_satisfy_declared_dependencies():
    lines = (REPOSITORY_ROOT / "requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line and not line.lstrip().startswith("#")]
    declared = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for requirement in map(Requirement, declared):
        versions = [next(iter(pin.specifier)).version for pin in pins if pin.name == requirement.name.lower()]
        assert versions, f"{requirement.name} has no pin; run `make pins`"
        assert all(version in requirement.specifier for version in versions), requirement
