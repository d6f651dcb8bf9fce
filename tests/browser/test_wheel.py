"""The wheel, installed outside the checkout, beside this environment's libraries."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import SMALL_OPTIONS

from benchmarks.browsing import start_server

CHECKOUT = Path(__file__).parents[2]

pytestmark = pytest.mark.xdist_group("browser")


def test_the_wheel_serves_every_page_and_simulates(page, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    venv.create(environment := tmp_path / "home")
    paths = sysconfig.get_paths("venv", {"base": environment, "platbase": environment})
    python, cfsim = (str(Path(paths["scripts"]) / name) for name in ("python", "cfsim"))
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    # A directory that is added this way brings its libraries, but not its link to the checkout.
    (Path(paths["purelib"]) / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    def read_output(*command):
        return subprocess.run(command, cwd=environment, check=True, capture_output=True, text=True).stdout

    assert read_output(python, "-c", "import cfsim_app; print(cfsim_app.SITE)").startswith(str(environment))
    assert "rmse" in read_output(
        cfsim, "simulate", *SMALL_OPTIONS, "--base-learner=glm", "--procedure=k-fold", "--workers=1"
    )
    assert "handout.html" in read_output(cfsim, "handout")
    files, titles = sorted((CHECKOUT / "pages").glob("*.py")), set()
    with start_server(tmp_path / "cache", [cfsim, "app", "--no-browser", "--port"], environment) as address:
        # The lessons have tests of their own, so only the first is opened.
        for name in (file.stem for file in files if not re.fullmatch("lesson_[2-8]", file.stem)):
            page.goto(f"{address}/{name.replace('start', '')}?n=100&sizes=100&p=5&reps=1&curve_reps=1&base_learner=glm")
            expect(page.locator("h1")).to_contain_text("?", timeout=90_000)
            titles.add(page.inner_text("h1"))
        assert len(titles) == len(files) - 7
