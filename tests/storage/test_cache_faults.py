"""Result caches that are pruned or read-only, and damaged kernel caches."""

import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from support import COMMAND, SMALL_OPTIONS, UNPRIVILEGED, make_small_study, run_without_progress

from cfsim_core import jit, report
from cfsim_core.errors import PrunedError
from cfsim_core.execution.engine import Job
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.storage.read_only_cache import ReadOnlyCache
from cfsim_core.storage.store import DiskStore

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses POSIX permissions")
ORACLE = {"base_learner": "oracle", "procedure": "full"}


@pytest.mark.parametrize("learner", ["t", "aipw"])
def test_prune_during_a_run_is_an_error_and_the_next_run_is_complete(learner, monkeypatch):
    write = DiskStore.write

    def write_and_prune(store, source, index, entries):
        write(store, source, index, entries)
        if index == 1:
            store.remove(store.list_series())

    study = make_small_study(learner=learner, **ORACLE)
    with monkeypatch.context() as patch:
        patch.setattr(DiskStore, "write", write_and_prune)
        with pytest.raises(PrunedError):
            run_without_progress(study)
    assert run_without_progress(study).batches[0].indices == (0, 1, 2, 3)


def test_prune_is_detected_in_an_unfinished_job():
    store = DiskStore()
    job = Job(make_small_study(learner="aipw", reps=20_000, **ORACLE).cells, store, get_shared_workers(1))
    job.wait_for_result(120)
    job.stop()
    job.wait()
    store.remove(store.list_series())
    for _ in range(2):  # a second client of the same job
        with pytest.raises(PrunedError):
            job.read_batches()


def test_prune_after_a_run_gives_all_replications_or_an_error():
    conditional, average = (
        run_without_progress(make_small_study(learner=learner, **ORACLE)) for learner in ("t", "aipw")
    )
    DiskStore().remove(DiskStore().list_series())
    for read in (conditional.summary, conditional.replications, conditional.estimates, lambda: report(conditional)):
        with pytest.raises(PrunedError):
            read()
    assert set(average.summary()["reps"]) == {len(average.estimates())} == {4}


def run_with_read_only_copy(cache, copy, suffixes, *arguments):
    copy.mkdir()
    for suffix in suffixes:
        shutil.copy(cache / f"cache.db{suffix}", copy)
    for path in (*copy.iterdir(), copy):
        path.chmod(0o555)
    environment = os.environ | {"CFSIM_CACHE": str(copy)}
    try:
        return subprocess.run([*UNPRIVILEGED, *COMMAND, *arguments], capture_output=True, text=True, env=environment)
    finally:
        copy.chmod(0o755)


@linux_only
@pytest.mark.parametrize("suffixes", [("",), ("", "-wal"), ("", "-wal", "-shm")], ids=["db", "wal", "wal and shm"])
def test_complete_read_only_cache_is_read(cache, tmp_path, suffixes):
    store = DiskStore()  # while it is open, the results stay in the WAL
    expected = (
        run_without_progress(make_small_study(learner="t", **ORACLE)).summary().to_csv(index=False, lineterminator="\n")
    )
    if "-wal" not in suffixes:
        with closing(sqlite3.connect(store.directory / "cache.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    arguments = ["simulate", *SMALL_OPTIONS, "--learner=t", "--base-learner=oracle", "--csv"]
    assert run_with_read_only_copy(cache, tmp_path / "copy #1?", suffixes, *arguments).stdout == expected


@linux_only
@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["simulate", *SMALL_OPTIONS], "store the 4 data sets"), (["cache", "prune", "--all"], "be pruned")],
)
def test_read_only_cache_refuses_writes_before_any_work(cache, tmp_path, arguments, message):
    DiskStore()._cache.close()
    process = run_with_read_only_copy(cache, tmp_path / "copy", [""], *arguments)
    assert process.returncode == 2
    assert f"is read-only, so it cannot {message}" in process.stderr.splitlines()[-1]
    assert "0/4" not in process.stderr


def test_read_only_cache_sees_later_writes_and_ignores_pickles(cache):
    writer = DiskStore()._cache
    writer.close()
    reader = ReadOnlyCache(cache / "cache.db")
    assert list(reader) == []
    writer.set("key", b"value")
    assert (list(reader), reader.get("key", b"", retry=True)) == (["key"], b"value")
    with closing(sqlite3.connect(cache / "cache.db")) as database, database:
        database.execute("UPDATE Cache SET mode = 4, value = ?", [pickle.dumps(b"value")])
    assert reader.get("key", b"", retry=True) == b""


def add_constant(value):
    return value + 0x1122334455


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbc", lambda content: content[: len(content) // 2]),
        ("nbi", lambda content: b""),
        # Still a valid pickle and valid machine code, but for another constant.
        ("nbc", lambda content: content.replace(bytes.fromhex("5544332211"), bytes.fromhex("5644332211"))),
    ],
    ids=["truncated data", "empty index", "altered machine code"],
)
def test_damaged_kernel_file_is_recompiled_once(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setattr(jit, "get_jit_cache_directory", lambda: tmp_path)
    jit.kernel(add_constant)(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    if (damaged := damage(path.read_bytes())) == path.read_bytes():
        pytest.skip("this processor encodes the constant differently")
    path.write_bytes(damaged)
    for expected_hit_count in (0, 1):
        kernel = jit.kernel(add_constant)
        assert (kernel(1), kernel.stats.cache_hits.total()) == (0x1122334456, expected_hit_count)


def test_kernel_file_of_another_signature_is_not_executed(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "get_jit_cache_directory", lambda: tmp_path)
    kernel = jit.kernel(add_constant)
    kernel(1), kernel(0.5)
    shutil.copy(*sorted(tmp_path.rglob("*.nbc")))
    assert jit.kernel(add_constant)(np.float64(0.5)) == 0x1122334455 + 0.5
