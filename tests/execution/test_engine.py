import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
import zlib
from contextlib import closing

import numpy as np
import psutil
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from support import (
    COMMAND,
    SMALL_OPTIONS,
    get_summary_without_times,
    make_small_study,
    run_cfsim,
    run_without_progress,
    wait_until,
)

from cfsim_core.errors import DamagedStoreError, StoreError
from cfsim_core.estimators import Estimates
from cfsim_core.execution.engine import Job
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.execution.replication import run_replication
from cfsim_core.results.batch import Batch
from cfsim_core.storage.entry import Entry
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import DiskStore
from cfsim_core.tables.replay import replay_cell

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")


def count_stored_entries(directory):
    return sum(series.entry_count for series in DiskStore(directory).list_series())


def execute_sql(directory, statement, *values):
    with closing(sqlite3.connect(directory / "cache.db")) as database, database:
        assert database.execute(statement, values).rowcount


def test_results_are_independent_of_workers_batching_and_other_methods(tmp_path):
    study = make_small_study(
        learner=["t", "dr", "aipw"], procedure="cross-fit", base_learner="forest", repeats=7, reps=6
    )
    expected = run_without_progress(study, workers=2)
    run_without_progress(study.replace_settings(reps=3, learner="dr", repeats=2), cache=tmp_path / "other")
    assert_frame_equal(
        get_summary_without_times(run_without_progress(study, cache=tmp_path / "other")),
        get_summary_without_times(expected),
        check_exact=True,
    )
    assert not get_summary_without_times(run_without_progress(study.replace_settings(seed=1))).equals(
        get_summary_without_times(expected)
    )


def test_cached_results_are_not_computed_again():
    first = run_without_progress(make_small_study())
    assert not Job(make_small_study().cells, DiskStore(), get_shared_workers(1)).is_running
    assert_frame_equal(run_without_progress(make_small_study()).summary(), first.summary())  # times included


def test_replay_matches_stored_replication():
    results = run_without_progress(make_small_study(learner="dr", procedure="cross-fit"))
    cell = results.batches[0].cell
    replayed = replay_cell(cell.scenario, 2, cell.method).effects["estimate"].to_numpy(np.float32)
    np.testing.assert_array_equal(replayed, results.estimates()[2])


def test_shared_fit_time_counts_for_each_method():
    cells = make_small_study(learner=["t", "x"], procedure="full").cells
    entries, _ = run_replication(cells[0].source, 0, [RepetitionKey(cell.method, 0) for cell in cells])
    t, x = (entry.diagnostics for entry in entries.values())
    assert x["fit_seconds"] > t["fit_seconds"] > t["final_seconds"] == 0
    assert x["seconds"] == pytest.approx(x["nuisance_seconds"] + x["final_seconds"])


def test_a_stopped_job_ends_and_resumes(cache):
    study = make_small_study(reps=300, learner="t")
    job = Job(study.cells, DiskStore(), get_shared_workers(1))
    job.wait_for_result(120)
    job.stop()
    assert job.wait(30)
    assert 0 < len(job.read_batches()[0].indices) == job.progress.done == count_stored_entries(cache) < 300
    assert len(run_without_progress(study).batches[0].indices) == 300


@posix_only
def test_killed_run_leaves_no_orphans_and_resumes_to_identical_results(cache, tmp_path):
    process = subprocess.Popen([*COMMAND, "simulate", *SMALL_OPTIONS, "--reps", "150"], stderr=subprocess.DEVNULL)
    wait_until(lambda: count_stored_entries(cache) > 0)
    children = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGKILL)
    process.wait()
    wait_until(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children))
    assert count_stored_entries(cache) < 150 * 5
    study = make_small_study(reps=150)
    assert_frame_equal(
        get_summary_without_times(run_without_progress(study)),
        get_summary_without_times(run_without_progress(study, cache=tmp_path / "other")),
        check_exact=True,
    )


def test_two_processes_can_write_one_cache():
    command = [*COMMAND, "simulate", *SMALL_OPTIONS, "--reps", "40", "--workers", "1", "--csv"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) for _ in range(2)]
    first, second = ([line for line in run.communicate()[0].splitlines() if "seconds" not in line] for run in runs)
    assert [run.returncode for run in runs] == [0, 0]
    assert first == second != []


class DirectoryCreatingPickle:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("damage", ["truncated", "flipped", "pickled"])
def test_a_damaged_entry_is_recomputed_and_never_unpickled(cache, tmp_path, damage):
    expected, where_clause = (
        get_summary_without_times(run_without_progress(make_small_study())),
        "WHERE key LIKE '%/1/0'",
    )
    if damage == "truncated":
        execute_sql(cache, f"UPDATE Cache SET value = substr(value, 1, 300) {where_clause}")
    elif damage == "flipped":
        execute_sql(
            cache,
            f"UPDATE Cache SET value = CAST(substr(value, 1, length(value) - 4) || 'oops' AS BLOB) {where_clause}",
        )
    else:
        execute_sql(
            cache,
            f"UPDATE Cache SET mode = 4, value = ? {where_clause}",
            pickle.dumps(DirectoryCreatingPickle(tmp_path / "unpickled")),
        )
    assert Batch(make_small_study().cells[0], DiskStore()).load_replications(range(4)).indices == (0, 2, 3)
    assert_frame_equal(get_summary_without_times(run_without_progress(make_small_study())), expected)
    assert not (tmp_path / "unpickled").exists()


def test_damaged_database_raises_and_can_be_pruned(cache):
    cache.mkdir()
    (cache / "cache.db").write_bytes(b"not a database" * 100)
    with pytest.raises(DamagedStoreError, match="cfsim cache prune --all"):
        run_without_progress(make_small_study())
    assert run_cfsim("cache", "prune", "--all").returncode == 0
    assert run_without_progress(make_small_study()).batches[0].indices == (0, 1, 2, 3)


def test_unwritable_cache_directory_raises_store_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="set CFSIM_CACHE"):
        run_without_progress(make_small_study(), cache=tmp_path / "file" / "cache")


@posix_only
def test_full_disk_raises_and_preserves_stored_results(cache):
    import resource

    expected = get_summary_without_times(run_without_progress(make_small_study()))
    limit_file_size = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))  # noqa: E731
    process = run_cfsim("simulate", *SMALL_OPTIONS, "--validation", 50_000, preexec_fn=limit_file_size)
    assert process.returncode == 2
    assert "Free some space" in process.stderr.splitlines()[-1]
    assert not Job(make_small_study().cells, DiskStore(), get_shared_workers(1)).is_running
    assert_frame_equal(get_summary_without_times(run_without_progress(make_small_study())), expected)


def test_cache_has_no_eviction_and_separates_engine_versions(cache):
    run_without_progress(make_small_study())
    execute_sql(cache, "UPDATE Settings SET value = 1000 WHERE key = 'size_limit'")
    run_without_progress(make_small_study(seed=1))
    assert count_stored_entries(cache) == 2 * 4 * 5
    assert not Batch(make_small_study().cells[0], DiskStore(engine=0)).load_replications(range(4)).indices


def test_an_entry_of_format_1_stays_readable():
    body = b'{"format": 1, "arrays": 2, "facts": {"seconds": 0.5}, "processor": "x", "failure": null}\n'
    body += bytes.fromhex("0000c03f0000803e")
    entry = Entry.from_bytes(zlib.crc32(body).to_bytes(4, "little") + body)
    assert (list(entry.estimate), list(entry.estimates.standard_error), entry.diagnostics) == (
        [1.5],
        [0.25],
        {"seconds": 0.5},
    )


def test_estimators_are_cached_by_their_parameters_unless_they_hold_code(cache):
    class CustomRidge(Ridge):
        pass

    weak, strong = (
        run_without_progress(make_small_study(learner="t", base_learner=Ridge(alpha))).estimates() for alpha in (1, 100)
    )
    assert not np.allclose(weak, strong)
    np.testing.assert_array_equal(
        run_without_progress(make_small_study(learner="t", base_learner=CustomRidge(1))).estimates(), weak
    )
    assert count_stored_entries(cache) == 8


def test_summary_memory_is_bounded():
    (cell,) = make_small_study(learner="t", validation=20_000, reps=400).cells
    store, entry = DiskStore(), Entry(Estimates(np.linspace(0, 1, 20_000)), diagnostics={"seconds": 1})
    for index in range(cell.reps):
        store.write(cell.source, index, {RepetitionKey(cell.method, 0): entry})
    tracemalloc.start()
    assert Batch(cell, store).load_replications(range(cell.reps)).measures["sd"].value == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 20_000 * 4 / 3


@posix_only
def test_sigint_while_a_worker_starts_prints_no_traceback(tmp_path):
    # The worker's interpreter sends Ctrl+C's signal to the process group before it imports anything else.
    hook = "import os, sys\nif '--pipe' in sys.orig_argv:\n    os.killpg(0, 2)\n"
    (tmp_path / "sitecustomize.py").write_text(hook)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    process = run_cfsim(
        *("simulate", *SMALL_OPTIONS, "--learner=t", "--base-learner=oracle", "--reps=5000", "--workers=1"),
        env=os.environ | {"PYTHONPATH": path},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.returncode == 130
    assert "KeyboardInterrupt" not in process.stderr
