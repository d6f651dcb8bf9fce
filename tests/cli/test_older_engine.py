"""`cfsim run --engine` and `run(engine=)`."""

import io

import numpy as np
import pandas as pd
import pytest
from support import copy_to_engine, make_small_study, run_without_progress

from cfsim_core import dump_study
from cfsim_core.cli import main
from cfsim_core.errors import SettingsError
from cfsim_core.storage.keys import ENGINE_VERSION
from cfsim_core.storage.store import DiskStore

STUDY = make_small_study(learner="t", procedure="full", n=[120, 160])


@pytest.fixture
def study_file(tmp_path):
    (path := tmp_path / "study.toml").write_text(dump_study(STUDY))
    return str(path)


@pytest.fixture
def older_estimates():
    """Leaves three of the first cell's four replications under engine version 1, and nothing else."""
    estimates = run_without_progress(STUDY).estimates(n=120)[:3]
    current_series = DiskStore().list_series()
    copy_to_engine(STUDY.cells[:1], engine=1, replication_count=3)
    DiskStore().remove(current_series)
    return estimates


def test_older_results_are_read_with_their_counts_and_nothing_is_computed(older_estimates, study_file, capsys):
    stored_series = DiskStore().list_series()
    assert np.array_equal(run_without_progress(STUDY, engine=1).estimates(n=120), older_estimates)
    assert main(["run", study_file, "--engine", "1", "--csv"]) == 0
    output = capsys.readouterr()
    assert list(pd.read_csv(io.StringIO(output.out)).query("measure == 'rmse'")["reps"]) == [3, 0]
    assert "Engine version 1 stored 3 of 8 replications" in output.err
    assert main(["run", study_file, "--engine", "1"]) == 0
    assert "rmse" in capsys.readouterr().out
    assert DiskStore().list_series() == stored_series


@pytest.mark.usefixtures("older_estimates")
def test_run_suggests_engine_flag_only_without_current_results(study_file, capsys):
    assert main(["run", study_file, "--workers=1"]) == 0
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "--engine 1" in line)
    assert "1 of 2 cells" in line
    assert main(["run", study_file, "--workers=1"]) == 0
    assert "--engine" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--engine=1", "no results of engine version 1"),
        (f"--engine={ENGINE_VERSION + 1}", "is newer"),
        ("--engine=0", "an integer from 1"),
        ("--engine=1 --dry-run", "either --engine or --dry-run"),
    ],
)
def test_invalid_engine_prints_one_line_and_exits_2(options, expected_message, study_file, capsys):
    assert main(["run", study_file, *options.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line


@pytest.mark.parametrize("engine", [True, "1", 1.0])
def test_engine_must_be_an_integer(engine):
    with pytest.raises(SettingsError, match="an integer from 1"):
        run_without_progress(STUDY, engine=engine)
