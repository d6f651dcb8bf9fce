"""Latency outside the browser: start-up, compilation, base learners and summaries."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import CFSIM, measure_seconds, print_table, run_and_measure_memory
from cfsim_core import Study
from cfsim_core.base_learners import BASE_LEARNERS
from cfsim_core.estimators import Estimates
from cfsim_core.execution.replication import run_replication
from cfsim_core.execution.warm_up import list_kernel_warm_ups
from cfsim_core.published.okasa import load_okasa_study
from cfsim_core.results.batch import Batch
from cfsim_core.storage.entry import Entry
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import DiskStore
from cfsim_core.studies.study import Cell
from cfsim_core.studies.study_file import dump_study
from cfsim_core.tables.effects import effect_tables

REPS = 2000


def time_command(*command: str, repeats: int = 3, **environment: str) -> float:
    return measure_seconds(
        partial(subprocess.run, command, env=os.environ | environment, check=True, capture_output=True), repeats
    )[0]


def time_startup(directory: str) -> dict[str, float]:
    python = (sys.executable, "-c")
    timings = {
        "import cfsim_core": time_command(*python, "import cfsim_core"),
        "import Study and run": time_command(*python, "from cfsim_core import Study, run"),
        "cfsim --help": time_command(*CFSIM, "--help"),
    }
    for index, step in enumerate(list_kernel_warm_ups()):
        script = f"from cfsim_core.execution.warm_up import *; run_warm_ups([list_kernel_warm_ups()[{index}]])"
        timings[f"compile {step.name}"] = time_command(*python, script, repeats=1, NUMBA_CACHE_DIR=directory)
    for label in ("cfsim simulate", "the same, cached"):
        timings[label] = time_command(*CFSIM, "simulate", repeats=1, NUMBA_CACHE_DIR=directory, CFSIM_CACHE=directory)
    return timings


def time_base_learner(name: str) -> dict[str, Any]:
    row: dict[str, Any] = {"base learner": name}
    for n in (500, 2000):
        source, method, _ = Study(n=n, learner="r", procedure="k-fold", base_learner=name).cells[0]
        row[f"n = {n}"] = run_replication(source, 0, [RepetitionKey(method, 0)])[1]
    return row


def fill_store(store: DiskStore, cells: list[Cell]) -> None:
    """Store random estimates, since the time of a summary does not depend on the values."""
    rng, truth = np.random.default_rng(0), cells[0].source.true_effects
    for index in range(REPS):
        entry = Entry(Estimates(truth + rng.standard_normal(len(truth))), diagnostics={"seconds": 1})
        store.write(cells[0].source, index, {RepetitionKey(cell.method, 0): entry for cell in cells})


def time_summaries(directory: str) -> list[dict[str, Any]]:
    store, lab_study = DiskStore(directory), Study(procedure="full,split,cross-fit", reps=REPS, seed=1)
    fill_store(store, lab_study.cells)
    read_seconds, batches = measure_seconds(
        lambda: [Batch(cell, store).load_replications(range(REPS)) for cell in lab_study.cells]
    )
    rows: list[dict[str, Any]] = [
        {"of": "the lab's 7 methods: read", "seconds": read_seconds},
        {"of": "measures", "seconds": measure_seconds(lambda: [batch.measures for batch in batches])[0]},
        {"of": "the figures' tables", "seconds": measure_seconds(lambda: effect_tables(tuple(batches), 0, 0))[0]},
    ]
    paper_study = load_okasa_study(dgp="main", n=500, reps=REPS)
    fill_store(store, paper_study.cells)
    with open(file := f"{directory}/paper.toml", "w") as study_file:
        study_file.write(dump_study(paper_study))
    seconds, (_, megabytes) = measure_seconds(
        partial(run_and_measure_memory, [*CFSIM, "run", file, "--csv"], CFSIM_CACHE=directory)
    )
    return [*rows, {"of": "cfsim run: 12 methods, 10,000 points", "seconds": seconds, "MB": megabytes}]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(
            "Starting",
            (
                {"what": operation, "seconds": seconds}
                for operation, seconds in time_startup(temporary_directory).items()
            ),
        )
        print_table("Seconds for a 3-fold R-learner on main, p = 100", map(time_base_learner, BASE_LEARNERS))
        print_table(f"Summaries of {REPS:,} cached replications", time_summaries(temporary_directory))
