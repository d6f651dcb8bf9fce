import io
import socket
import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import (
    SMALL_OPTIONS,
    copy_to_engine,
    get_summary_without_times,
    make_small_study,
    run_cfsim,
    run_without_progress,
)

from cfsim_core import dump_study
from cfsim_core.cli import main
from cfsim_core.storage.store import DiskStore


def test_the_command_a_study_file_and_python_agree(tmp_path, monkeypatch):
    study = make_small_study(learner="t,dr", trees="10,20")
    (tmp_path / "study.toml").write_text(dump_study(study))
    expected = get_summary_without_times(run_without_progress(study))
    for name, *arguments in (("simulate", *SMALL_OPTIONS, "--learner=t,dr", "--trees=10,20"), ("run", "study.toml")):
        monkeypatch.setenv("CFSIM_CACHE", str(tmp_path / name))
        process = run_cfsim(name, *arguments, "--csv", "--replications", "rows.csv", cwd=tmp_path)
        assert process.stdout.startswith("dgp,n,learner,procedure,measure,value,mcse,reps,failed,trees\n")
        assert "4/4" in process.stderr
        table = pd.read_csv(io.StringIO(process.stdout)).query("not measure.str.endswith('seconds')")
        assert_frame_equal(table.reset_index(drop=True), expected, check_dtype=False, rtol=1e-12)
        assert len(pd.read_csv(tmp_path / "rows.csv")) == 6 * 4


def test_text_output_includes_mcse_slopes_and_clip_bound(capsys):
    assert main(["simulate", *SMALL_OPTIONS, "--n", "100,200", "--workers", "1"]) == 0
    text = capsys.readouterr().out
    assert str(run_without_progress(make_small_study(n=200)).batches[0].measures["rmse"]) in text
    assert "clipped at 0.01" in text
    assert "Slope of log RMSE" in text


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("simulate --dgp nope", "unknown name 'nope'"),
        ("simulate --n 1e9", "n:"),
        ("simulate --workers 0", "workers"),
        ("simulate --colour red", "--colour"),
        ("simulate --workers 2 --scheduler tcp://127.0.0.1:9", "either"),
        ("simulate --extension absent.py", "absent.py"),
        ("run absent.toml", "no such file"),
        ("run okasa --scale 2", "scale"),
        ("estimate absent.csv --treatment a --outcome y", "absent.csv"),
        ("estimate a.csv --treatment a --outcome y --effects e.csv", "conditional effects"),
        ("simulate --replications absent/rows.csv", "Cannot write"),
        ("cache prune", "Say what to prune"),
        ("", "required"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_2(arguments, expected_message, capsys, monkeypatch):
    monkeypatch.setenv("CFSIM_EXTENSIONS", "")
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line


def test_port_in_use_error_suggests_port_flag(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert main(["app", "--port", str(listener.getsockname()[1])]) == 2
    assert "Choose another --port" in capsys.readouterr().err


def test_cache_command_lists_and_prunes_series(capsys):
    run_without_progress(make_small_study(dgp=["main", "zero"], learner="t"))
    for arguments in (["prune", "--dgp", "zero", "--dry-run"], ["prune", "--outdated"], [], ["prune", "--dgp", "zero"]):
        assert main(["cache", *arguments]) == 0
    text = capsys.readouterr().out
    assert all(part in text for part in ("Would delete 4", "Deleted 0", "8 results", "Deleted 4"))
    assert [series.settings["dgp"] for series in DiskStore().list_series()] == ["main"]


def test_prune_outdated_deletes_older_engines_and_keeps_current_entries(capsys):
    study = make_small_study(learner="t", procedure="full")
    expected = run_without_progress(study).summary()
    current_series = DiskStore().list_series()
    copy_to_engine(study.cells, engine=1, replication_count=3)
    assert main(["cache", "prune", "--outdated", "--dry-run"]) == 0
    assert "Would delete 3 results" in capsys.readouterr().out
    assert len(DiskStore().list_series()) == 2
    assert main(["cache", "prune", "--outdated"]) == 0
    assert "Deleted 3 results" in capsys.readouterr().out
    assert DiskStore().list_series() == current_series
    # Equal timings show that nothing was recomputed.
    assert_frame_equal(run_without_progress(study).summary(), expected)


def test_a_dry_run_stores_nothing_and_counts_what_is_missing(capsys):
    run_without_progress(make_small_study(trees=50))
    assert main(["simulate", *SMALL_OPTIONS, "--trees", "50", "--reps", "1004", "--dry-run", "--workers", "1"]) == 0
    text = capsys.readouterr().out
    assert "5,000 results to compute, 20 cached" in text
    assert "core-hours" in text
    assert sum(series.entry_count for series in DiskStore().list_series()) == 20


def test_command_defers_slow_imports():
    script = "import sys, cfsim_core.cli; cfsim_core.cli.main([]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "cfsim_core.studies.study" in loaded
    assert not {"streamlit", "pandas", "sklearn", "numba", "scipy"} & set(loaded)
