"""Okasa's twelve methods written directly on scikit-learn, without sharing fits between methods."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from cfsim_core.arrays import Array
from cfsim_core.dgps import Sample

CLIP = 0.001


def run_twelve_methods(sample: Sample, points: Array, trees: int) -> Iterator[tuple[str, Array]]:
    x, a, y = sample.x, sample.treatment, sample.outcome

    def fit_forest(
        table: Array, target: Array, weight: Array | None = None, oob: bool = False
    ) -> RandomForestRegressor:
        model = RandomForestRegressor(trees, max_features="sqrt", min_samples_split=6, oob_score=oob)
        return model.fit(table, target, weight)

    def predict_out_of_sample(target: Array, training_rows: Array, rows: Array) -> Array:
        model = fit_forest(x[training_rows], target[training_rows], oob=training_rows is rows)
        return model.oob_prediction_ if training_rows is rows else model.predict(x[rows])

    def fit_learner(learner: str, propensity_rows: Array, outcome_rows: Array, effect_rows: Array) -> Array:
        xs, treated, ys = x[effect_rows], a[effect_rows] == 1, y[effect_rows]
        if learner == "R":
            residual = treated - predict_out_of_sample(a, propensity_rows, effect_rows).clip(CLIP, 1 - CLIP)
            return fit_forest(
                xs, (ys - predict_out_of_sample(y, outcome_rows, effect_rows)) / residual, residual**2
            ).predict(points)
        mu0, mu1 = (
            fit_forest(x[rows], y[rows]).predict(xs)
            for rows in (outcome_rows[a[outcome_rows] == arm] for arm in (0, 1))
        )
        if learner == "DR":
            e = predict_out_of_sample(a, propensity_rows, effect_rows).clip(CLIP, 1 - CLIP)
            return fit_forest(xs, mu1 - mu0 + treated * (ys - mu1) / e - ~treated * (ys - mu0) / (1 - e)).predict(
                points
            )
        e = fit_forest(x[propensity_rows], a[propensity_rows]).predict(points)
        tau1, tau0 = fit_forest(xs[treated], (ys - mu0)[treated]), fit_forest(xs[~treated], (mu1 - ys)[~treated])
        return e * tau0.predict(points) + (1 - e) * tau1.predict(points)

    # scikit-learn cannot force a candidate, so SW is fitted as S is.
    for name in ("S", "SW"):
        joint = fit_forest(np.column_stack([x, a]), y)
        mu1, mu0 = (joint.predict(np.column_stack([points, np.full(len(points), arm)])) for arm in (1, 0))
        yield name, mu1 - mu0
    yield "T", fit_forest(x[a == 1], y[a == 1]).predict(points) - fit_forest(x[a == 0], y[a == 0]).predict(points)
    all_rows = np.arange(len(y))
    folds = np.array_split(np.random.default_rng(0).permutation(all_rows), 3)
    for learner in ("X", "DR", "R"):
        yield f"{learner}-F", fit_learner(learner, all_rows, all_rows, all_rows)
        yield f"{learner}-S", fit_learner(learner, *folds)
        yield f"{learner}-C", np.mean([fit_learner(learner, *folds[k:], *folds[:k]) for k in range(3)], axis=0)
