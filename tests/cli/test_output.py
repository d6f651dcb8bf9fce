"""Output files and standard streams of the command."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from support import COMMAND, SMALL_OPTIONS, UNPRIVILEGED, run_cfsim

from cfsim_core import load_extensions
from cfsim_core.cli import main
from cfsim_core.cli.output import validate_output_paths, write_file
from cfsim_core.errors import OutputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full, FIFOs and resource limits")

SIMULATE = ["simulate", *SMALL_OPTIONS, "--learner=t", "--base-learner=oracle", "--workers=1"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("paths", "expected_message"),
    [
        ("new new", "same file"),
        ("new directory/../new", "same file"),
        ("new dangling-link", "same file"),
        ("directory/new directory-link/new", "same file"),
        ("old hard-link", "same file"),
        ("input-link", "it is the input"),
        ("absent/new", "does not exist"),
        ("old/new", "Not a directory"),
        ("directory", "it is a directory"),
        ("loop", "symbolic links"),
        pytest.param("x" * 300, "too long", id="long name"),
    ],
)
def test_invalid_output_paths_are_refused(paths, expected_message):
    Path("directory").mkdir()
    for name in ("old", "input"):
        Path(name).touch()
    os.link("old", "hard-link")
    links = {"dangling-link": "new", "directory-link": "directory", "input-link": "input", "loop": "loop"}
    for link, target in links.items():
        os.symlink(target, link)
    validate_output_paths(map(Path, ["new", "old", "directory/new", os.devnull, os.devnull]), Path("input"))
    with pytest.raises(OutputError, match=expected_message):
        validate_output_paths(map(Path, paths.split()), Path("input"))


def test_read_only_directory_is_refused_before_the_run(cache):
    Path("directory").mkdir(0o555)
    command = [*UNPRIVILEGED, *COMMAND, *SIMULATE, "--report=directory/report.html"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, "is read-only" in process.stderr, cache.exists()) == (2, True, False)


def test_redirected_stdout_is_refused_by_name_and_shared_by_descriptor():
    with open("rows.csv", "w") as stdout:
        command = [*COMMAND, *SIMULATE, "--csv", "--replications"]
        refused = subprocess.run([*command, "rows.csv"], stdout=stdout, stderr=subprocess.PIPE, text=True)
        subprocess.run([*command, "/dev/stdout"], stdout=stdout, check=True)
    assert (refused.returncode, "standard output is redirected" in refused.stderr) == (2, True)
    lines = Path("rows.csv").read_text().splitlines()
    assert [index for index, line in enumerate(lines) if line.startswith("dgp,")] == [0, 5]


def test_failed_write_keeps_the_old_content():
    import resource

    Path("handout.html").write_text("old")
    process = run_cfsim("handout", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)))
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"handout.html": "old"}


def test_write_keeps_permissions_symlinks_and_fifos():
    Path("target").touch()
    Path("target").chmod(0o640)
    os.symlink("target", "link")
    write_file(Path("link"), "é\n")
    assert (Path("link").is_symlink(), Path("target").read_bytes()) == (True, b"\xc3\xa9\n")
    assert Path("target").stat().st_mode & 0o777 == 0o640
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as executor:
        received = executor.submit(Path("fifo").read_text)
        write_file(Path("fifo"), "text")
    assert (received.result(), Path("fifo").is_fifo()) == ("text", True)


def test_files_are_written_when_both_streams_are_broken_pipes():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [*COMMAND, *SIMULATE, "--replications=/dev/stdout", "--report=report.html"]
    exit_code = subprocess.call(command, stdout=write_end, stderr=write_end)
    os.close(write_end)
    assert exit_code == 0
    assert Path("report.html").read_text().rstrip().endswith("</html>")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [("example >/dev/full", "No space left"), ("--help >/dev/full", "No space left"), ("cache >&-", "is closed")],
)
def test_unwritable_stdout_prints_one_line_and_exits_2(arguments, expected_message):
    process = subprocess.run(["sh", "-c", f'"$@" {arguments}', "sh", *COMMAND], capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, expected_message in line) == (2, True)


def test_streams_are_utf_8_under_any_encoding():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert run_cfsim("handout", "урок.html", env=environment, encoding="utf-8").stdout == "Saved урок.html.\n"
    assert "урок.toml" in run_cfsim("run", "урок.toml", env=environment, encoding="utf-8").stderr


def test_csv_escapes_formulas_and_keeps_line_feeds(monkeypatch):
    Path("extension.py").write_text(
        "from cfsim_core.errors import DataError\n"
        "from cfsim_core.estimators import Learner\n"
        "def fail(stage): raise DataError('=1+1')\n"
        "LEARNERS = {'u': Learner('U', 'Fails.', 'x', fail)}\n"
    )
    monkeypatch.setenv("CFSIM_EXTENSIONS", "extension.py")
    try:
        assert main([*SIMULATE, "--report=extension.py"]) == 2
        assert main([*SIMULATE, "--learner=u", "--procedure=full", "--trees=1", "--replications=rows.csv"]) == 0
    finally:
        load_extensions()
    assert set(pd.read_csv("rows.csv")["failure"]) == {"'=1+1"}
    assert b"\r" not in Path("rows.csv").read_bytes()
