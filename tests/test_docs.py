"""The manual's examples run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_blocks(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [code for block_language, code in blocks if block_language == language]


def run_in_directory(command, directory):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if find_blocks(page, "python")], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    for code in find_blocks(page, "python"):
        (tmp_path / "block.py").write_text(code, encoding="utf-8")
        run_in_directory([sys.executable, "block.py"], tmp_path)


def test_documented_extension_matches_example_file():
    (code,) = find_blocks(ROOT / "docs" / "extending.md", "python")
    assert code in (ROOT / "examples" / "my_lab.py").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["README.md", "docs/your-data.md"])
def test_documented_commands_cover_true_effect(name, tmp_path):
    lines = "".join(find_blocks(ROOT / name, "")).replace("\\\n", "").splitlines()
    # The browser tests start `cfsim app`, which does not exit.
    script = "\n".join(line for line in lines if line.startswith("cfsim ") and not line.startswith("cfsim app"))
    intervals = re.findall(
        r"Average effect: .*interval (\S+) to (\S+)\)", run_in_directory(["sh", "-ec", script], tmp_path)
    )
    assert len(intervals) == script.count("cfsim estimate") > 0
    assert all(float(low) < 4 < float(high) for low, high in intervals)
