"""Speed of the forest estimators compared with EconML's, from fit to intervals on one core, and their peak memory.

python -m benchmarks.forest_estimators [--only global|ortho|memory]
"""

import argparse
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.forest_cases import Case
from benchmarks.harness import measure_peak_megabytes, measure_seconds, print_table
from cfsim_core.execution.warm_up import list_kernel_warm_ups, run_warm_ups

_GLOBAL_CASES = [
    Case(name, "main", n, 1000, models, {"n_estimators": 100})
    for name in ("CausalForestDML", "ForestDRLearner")
    for n, models in ((2000, "linear"), (2000, "forest"), (8000, "forest"))
]
# Pairs of a case and EconML's nuisance models. EconML's defaults cross-validate in every node and at every point,
# which takes minutes, so most cases use its much faster linear models.
_ORTHO_CASES = [
    (Case("DMLOrthoForest", "exp-dose", 4000, 30, "linear", {"n_trees": 100, "max_depth": 5}), "linear"),
    (Case("DMLOrthoForest", "exp-dose", 4000, 1000, "linear", {"n_trees": 100, "max_depth": 5}), "linear"),
    (Case("DROrthoForest", "three-arm", 2000, 30, "default", {"n_trees": 9}), "default"),
    (Case("DROrthoForest", "three-arm", 2000, 30, "default", {"n_trees": 50}), "linear"),
    (Case("DROrthoForest", "three-arm", 2000, 1000, "default", {"n_trees": 50}), "linear"),
    (Case("DROrthoForest", "three-arm", 2000, 30, "linear", {"n_trees": 25}), "linear"),
]
_MEMORY_CASES = [
    Case(name, "main", 32_000, n_points, "default")
    for name, n_points in (
        ("CausalForestDML", 10_000),
        ("ForestDRLearner", 10_000),
        ("DMLOrthoForest", 30),
        ("DROrthoForest", 30),
    )
]


def _compare_speed(case: Case, econml_models: str, target: int) -> dict[str, Any]:
    dataset = case.draw_dataset(0)
    cfsim_seconds = measure_seconds(partial(case.compute_intervals, dataset, 0, use_econml=False), repeats=3)[0]
    econml_seconds = measure_seconds(
        partial(replace(case, models=econml_models).compute_intervals, dataset, 0, use_econml=True)
    )[0]
    times = {
        "seconds": cfsim_seconds,
        "EconML": econml_seconds,
        "ratio": econml_seconds / cfsim_seconds,
        "target": target,
    }
    return {
        **case.labels,
        "EconML's": econml_models,
        "points": case.n_points,
        **times,
        "met": econml_seconds >= target * cfsim_seconds,
    }


def _run_case(case: Case) -> None:
    with threadpool_limits(1):
        case.compute_intervals(case.draw_dataset(0), 0, use_econml=False)


def _measure_memory(case: Case) -> dict[str, Any]:
    seconds, megabytes = measure_seconds(partial(measure_peak_megabytes, partial(_run_case, case)))
    return {**case.labels, "points": case.n_points, "seconds": seconds, "peak MB": megabytes, "met": megabytes < 1000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["global", "ortho", "memory"])
    only = parser.parse_args().only
    run_warm_ups(list_kernel_warm_ups())
    # Imported before timing starts.
    import econml.dml
    import econml.dr
    import econml.orf  # noqa: F401

    with threadpool_limits(1):
        if only in (None, "global"):
            print_table(
                "Causal and doubly robust forests",
                [_compare_speed(case, case.models, target=15) for case in _GLOBAL_CASES],
            )
        if only in (None, "ortho"):
            print_table(
                "Orthogonal forests", [_compare_speed(case, models, target=10) for case, models in _ORTHO_CASES]
            )
    if only in (None, "memory"):
        print_table("A whole process at N = 32,000, with default settings", map(_measure_memory, _MEMORY_CASES))


if __name__ == "__main__":
    main()
