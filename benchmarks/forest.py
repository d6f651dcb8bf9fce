"""The regression forest against scikit-learn's and YDF's: time to fit and predict 10,000 points, and test error."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
import ydf
from sklearn.ensemble import RandomForestRegressor

from benchmarks.harness import measure_seconds, print_table
from cfsim_core import ForestRegressor, Study
from cfsim_core.arrays import Array

TREE_COUNT, POINT_COUNT = 200, 10_000
SHAPES = ((500, 100), (2000, 100), (8000, 100), (32000, 100), (2000, 5), (8000, 5), (2000, 500))
SEED_COUNT = 3


def fit_and_predict(
    estimator_class: Any, x: Array, y: Array, points: Array, seed: int = 0, trees: int = TREE_COUNT
) -> Array:
    return estimator_class(trees, max_features="sqrt", min_samples_split=6, random_state=seed).fit(x, y).predict(points)


def fit_and_predict_ydf(x: Array, y: Array, points: Array) -> Array:
    """YDF has no `min_samples_split`. `min_examples=3` implies 6, and gives smaller trees than cfsim's."""
    learner = ydf.RandomForestLearner(
        "y",
        task=ydf.Task.REGRESSION,
        num_trees=TREE_COUNT,
        max_depth=-1,
        min_examples=3,
        num_candidate_attributes=isqrt(x.shape[1]),
        compute_oob_performances=False,
        num_threads=1,
    )
    return learner.train({"x": x, "y": y}, verbose=0).predict({"x": points}, num_threads=1)


def compute_rmse(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def measure_speed(n: int, p: int) -> dict[str, Any]:
    scenario = Study(n=n, p=p, validation=POINT_COUNT).cells[0].scenario
    sample, truth = scenario.draw(0), scenario.population.mean_outcome(scenario.points)
    outcomes = scenario.population.draw_at(scenario.points, np.random.default_rng(0)).outcome
    data, repeats = (sample.x, sample.outcome, scenario.points), 3 if n <= 2000 else 1
    seconds, cfsim_predictions = measure_seconds(partial(fit_and_predict, ForestRegressor, *data), repeats)
    scikit_seconds, scikit_predictions = measure_seconds(
        partial(fit_and_predict, RandomForestRegressor, *data), repeats
    )
    ydf_seconds, _ = measure_seconds(partial(fit_and_predict_ydf, *data), repeats)
    return {
        "n": n,
        "p": p,
        "cfsim s": seconds,
        "scikit-learn s": scikit_seconds,
        "YDF s": ydf_seconds,
        "times the faster": min(scikit_seconds, ydf_seconds) / seconds,
        "test error": compute_rmse(cfsim_predictions - outcomes) / compute_rmse(scikit_predictions - outcomes),
        "against the truth": compute_rmse(cfsim_predictions - truth) / compute_rmse(scikit_predictions - truth),
    }


Problem = Callable[[np.random.Generator, int], tuple[Array, Array]]


def _create_uniform_problem(p: int, mean: float = 0) -> Problem:
    return lambda rng, n: (x := rng.random((n, p)), mean + np.sin(12 * x[:, 0]) + x[:, 1:].sum(axis=1) ** 2)


PROBLEMS: dict[str, Problem] = {
    **{f"{p} features": _create_uniform_problem(p) for p in (1, 2, 3, 5)},
    "skewed": lambda rng, n: (x := rng.lognormal(0, 2, (n, 5)), np.log1p(x[:, 0]) + (x[:, 1] > 20)),
    "discrete": lambda rng, n: (
        x := rng.integers(0, [2, 3, 5, 10, 100], (n, 5)) * 1.0,
        x[:, 0] + np.sin(x[:, 3:]).sum(1),
    ),
    "constant columns": lambda rng, n: (x := rng.random((n, 20)) * (np.arange(20) < 3), 3 * x[:, 0] * x[:, 1]),
    "mean of 10^6": _create_uniform_problem(5, 1e6),
}


def measure_accuracy(name: str) -> dict[str, Any]:
    """Return RMSE ratios against new outcomes and against their true mean, where noise masks no difference."""
    row: dict[str, Any] = {"problem": name}
    for n in (1000, 10_000):
        errors = np.zeros((2, 2))
        for seed in range(SEED_COUNT):
            rng = np.random.default_rng(seed)
            (x, mean), (points, truth) = PROBLEMS[name](rng, n), PROBLEMS[name](rng, 4000)
            y = mean + rng.normal(0, 0.3, n)
            predictions = [
                fit_and_predict(estimator_class, x, y, points, seed, 60)
                for estimator_class in (ForestRegressor, RandomForestRegressor)
            ]
            targets = (truth + rng.normal(0, 0.3, len(truth)), truth)
            errors += [[compute_rmse(values - target) for values in predictions] for target in targets]
        row[f"test, n = {n}"], row[f"truth, n = {n}"] = errors[:, 0] / errors[:, 1]
    return row


if __name__ == "__main__":
    fit_and_predict(ForestRegressor, np.eye(8), np.arange(8.0), np.eye(8))
    print_table(f"Fit and {POINT_COUNT:,} predictions, {TREE_COUNT} trees", (measure_speed(*shape) for shape in SHAPES))
    print_table("Error as a multiple of scikit-learn's", map(measure_accuracy, PROBLEMS))
