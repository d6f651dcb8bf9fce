"""RMSE and coverage of the forest estimators compared with EconML's, on the same data sets.

    python -m benchmarks.forest_agreement [--share 0.5] [--only Ortho]

The targets: RMSE at most 5% above EconML's, coverage no lower beyond Monte Carlo error, and at least 90%
coverage on the smooth design. EconML's results are cached in the temporary directory, so a run can resume.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.forest_cases import Case, Dataset
from benchmarks.harness import print_table
from cfsim_core.arrays import Array
from cfsim_core.seeds import derive_seed, hash_array

_CAUSAL = {"n_estimators": 100}
_HET = {**_CAUSAL, "criterion": "het"}
_DR = {**_CAUSAL, "min_propensity": 0.01}
_ORTHO = {"n_trees": 25}

# Pairs of a case and its replication count.
_COMPARISON_CASES = [
    (Case("CausalForestDML", "exp-dose", 4000, 200, "linear", _CAUSAL), 30),
    (Case("CausalForestDML", "main", 2000, 500, "forest", _CAUSAL), 12),
    (Case("CausalForestDML", "main", 2000, 500, "forest", _HET), 12),
    (Case("ForestDRLearner", "main", 2000, 500, "forest", _DR), 12),
    (Case("CausalForestDML", "three-arm", 2000, 200, "linear", _CAUSAL), 30),
    (Case("ForestDRLearner", "three-arm", 2000, 200, "linear", _DR), 30),
    (Case("DMLOrthoForest", "exp-dose", 4000, 100, "linear", {"n_trees": 100, "max_depth": 5}), 8),
    (Case("DMLOrthoForest", "main", 2000, 50, "linear", _ORTHO), 10),
    (Case("DROrthoForest", "main", 2000, 50, "linear", _ORTHO), 10),
    (Case("DMLOrthoForest", "three-arm", 2000, 50, "linear", _ORTHO), 12),
    (Case("DROrthoForest", "three-arm", 2000, 50, "linear", _ORTHO), 12),
]
_COVERAGE_CASES = [
    (Case(name, "smooth", 4000, 100, "default"), 30)
    for name in ("CausalForestDML", "ForestDRLearner", "DMLOrthoForest", "DROrthoForest")
]


def _load_econml_intervals(case: Case, dataset: Dataset, seed: int) -> Array:
    key = derive_seed(version("econml"), case, seed, hash_array(dataset.outcome))
    path = Path(tempfile.gettempdir()) / "cfsim-forest-agreement" / f"{key:016x}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.save(temporary_path := path.with_suffix(".part.npy"), case.compute_intervals(dataset, seed, use_econml=True))
        temporary_path.replace(path)
    return np.load(path)


def _measure_case(case: Case, replications: int, use_econml: bool) -> Array:
    """Return RMSE, coverage and width with shape (3, replications)."""
    rows = []
    for seed in range(replications):
        dataset = case.draw_dataset(seed)
        low, high = (
            _load_econml_intervals(case, dataset, seed)
            if use_econml
            else case.compute_intervals(dataset, seed, use_econml=False)
        )
        rmse = np.sqrt(np.mean(((low + high) / 2 - dataset.truth) ** 2))
        rows.append((rmse, np.mean((low <= dataset.truth) & (dataset.truth <= high)), np.mean(high - low)))
    return np.transpose(rows)


def _compute_mcse(values: Array) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def _classify_ratio(ratio: float, mcse: float) -> str:
    return "met" if ratio <= 1.05 else "unclear" if ratio - 2 * mcse <= 1.05 else "missed"


def _compare_with_econml(case: Case, replications: int) -> Iterator[dict[str, Any]]:
    econml_rmse, econml_coverage, econml_width = _measure_case(case, replications, use_econml=True)
    # EconML's default models take minutes per fit, so both cfsim variants are compared with the same EconML run.
    for cfsim_case in (case, replace(case, models="default")):
        rmse, coverage, width = _measure_case(cfsim_case, replications, use_econml=False)
        ratio, coverage_difference = rmse.mean() / econml_rmse.mean(), coverage - econml_coverage
        ratio_mcse = _compute_mcse(rmse - ratio * econml_rmse) / econml_rmse.mean()
        yield {
            **cfsim_case.labels,
            "reps": replications,
            "RMSE": rmse.mean(),
            "EconML's": econml_rmse.mean(),
            "ratio": ratio,
            "its MCSE": ratio_mcse,
            "coverage": coverage.mean(),
            "EconML's ": econml_coverage.mean(),
            "MCSE of gap": _compute_mcse(coverage_difference),
            "width ratio": width.mean() / econml_width.mean(),
            "target": _classify_ratio(ratio, ratio_mcse)
            if coverage_difference.mean() >= -2 * _compute_mcse(coverage_difference)
            else "missed",
        }


def _measure_coverage(case: Case, replications: int) -> dict[str, Any]:
    rmse, coverage, width = _measure_case(case, replications, use_econml=False)
    measures = {
        "RMSE": rmse.mean(),
        "coverage": coverage.mean(),
        "MCSE": _compute_mcse(coverage),
        "width": width.mean(),
    }
    return {**case.labels, "reps": replications, **measures, "met": coverage.mean() >= 0.9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="multiplies the numbers of replications")
    parser.add_argument("--only", default="", help="run the cases whose 'estimator design' holds this text")
    arguments = parser.parse_args()

    def select_cases(cases: list[tuple[Case, int]]) -> list[tuple[Case, int]]:
        matching_cases = [(case, count) for case, count in cases if arguments.only in f"{case.estimator} {case.design}"]
        return [(case, max(2, round(count * arguments.share))) for case, count in matching_cases]

    with threadpool_limits(1):
        if cases := select_cases(_COMPARISON_CASES):
            print_table("Beside EconML", [row for case, count in cases for row in _compare_with_econml(case, count)])
        if cases := select_cases(_COVERAGE_CASES):
            print_table(
                "Coverage of 95% intervals on a smooth design",
                [_measure_coverage(case, count) for case, count in cases],
            )


if __name__ == "__main__":
    main()
