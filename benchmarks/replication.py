"""One replication of Okasa's twelve methods: speed against plain scikit-learn, memory, and two-worker speedup."""

import tempfile
from functools import partial

import numpy as np

from benchmarks.harness import measure_peak_megabytes, measure_seconds, print_table
from benchmarks.peers.plain_meta_learners import run_twelve_methods
from cfsim_core import run
from cfsim_core.base_learners.warm_ups import FOREST
from cfsim_core.execution.replication import run_replication
from cfsim_core.execution.warm_up import run_warm_ups
from cfsim_core.published.okasa import load_okasa_study
from cfsim_core.storage.entry import Entry
from cfsim_core.storage.keys import RepetitionKey

TREES = 200


def run_okasa_replication(n: int, trees: int) -> list[Entry]:
    cells = load_okasa_study(dgp="main", n=n, trees=trees, reps=1).cells
    return list(run_replication(cells[0].source, 0, [RepetitionKey(cell.method, 0) for cell in cells])[0].values())


def time_study(workers: int, reps: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        study = load_okasa_study(dgp="main", n=2000, trees=TREES, reps=reps)
        return measure_seconds(partial(run, study, workers=workers, cache=cache, progress=False))[0]


if __name__ == "__main__":
    run_warm_ups([FOREST])
    scenario = load_okasa_study(dgp="main", n=2000, reps=1).cells[0].scenario
    cfsim_seconds, entries = measure_seconds(partial(run_okasa_replication, 2000, TREES), 3)
    plain_seconds, estimates = measure_seconds(
        lambda: dict(run_twelve_methods(scenario.draw(0), scenario.points, TREES))
    )
    errors = [
        np.abs(np.array(values) - scenario.true_effects).mean()
        for values in ([entry.estimate for entry in entries], list(estimates.values()))
    ]
    row = {
        "cfsim s": cfsim_seconds,
        "plain s": plain_seconds,
        "times": plain_seconds / cfsim_seconds,
        "cfsim MAE": errors[0],
        "plain MAE": errors[1],
    }
    print_table(f"Twelve methods, N = 2,000, {TREES} trees, 10,000 points", [row])

    seconds = {
        workers: [time_study(workers, reps) for reps in (2, 20)][1] for workers in (1, 2)
    }  # the first run is a warm-up
    print_table(
        "20 such replications",
        [{"1 worker s": seconds[1], "2 workers s": seconds[2], "times": seconds[1] / seconds[2]}],
    )
    print_table(
        "A worker's peak at N = 32,000, 1,000 trees",
        [{"MB": measure_peak_megabytes(partial(run_okasa_replication, 32000, 1000))}],
    )
