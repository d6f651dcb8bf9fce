"""The sparse additive model as a base learner."""

from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.additive.curves import Curves, fit_curves
from cfsim_core.base_learners.additive.inner_folds import InnerFolds
from cfsim_core.base_learners.interface import BaseLearner, Model, Problem

_LINK_PRIOR_VARIANCE = 4.0  # of a slope that is about 1 when the least-squares fit is calibrated


@dataclass(frozen=True)
class Additive(BaseLearner):
    def fit(self, problem: Problem) -> Model:
        folds = InnerFolds.from_problem(problem)
        if not folds.can_tune:
            return Constant(folds.mean)
        return fit_on_target_scale(problem, folds, fit_curves(folds))[-1]


def fit_on_target_scale(problem: Problem, folds: InnerFolds, fits: list[Curves]) -> list[Model]:
    intercept, slope = (
        _fit_logistic_link(problem, folds, fits) if problem.is_probability else (folds.mean, folds.target_sd)
    )
    return [_AdditiveModel(fit, intercept, slope, problem.is_probability) for fit in fits]


def _fit_logistic_link(problem: Problem, folds: InnerFolds, fits: list[Curves]) -> tuple[float, float]:
    """Return the intercept and slope from held-out least-squares predictions to log odds (Platt scaling)."""
    from scipy.special import logit
    from sklearn.linear_model import LogisticRegression

    # Near the mean, an increase of one standard deviation in the target adds 1 / sd to the log odds.
    score = folds.predict_held_out(fits)[:, None] / folds.target_sd
    link = LogisticRegression(C=_LINK_PRIOR_VARIANCE).fit(score, problem.target, folds.weight * folds.n_units)
    slope = float(link.coef_[0, 0]) / folds.target_sd
    return (float(link.intercept_[0]), slope) if slope > 0 else (float(logit(folds.mean)), 0.0)


@dataclass(frozen=True)
class Constant(Model):
    value: float

    def predict(self, table: Array) -> Array:
        return np.full(len(table), self.value)

    @property
    def nbytes(self) -> int:
        return 8


@dataclass(frozen=True)
class _AdditiveModel(Model):
    curves: Curves
    intercept: float
    slope: float
    is_log_odds: bool

    def predict(self, table: Array) -> Array:
        from scipy.special import expit

        score = self.intercept + self.slope * self.curves.predict(table)
        return np.asarray(expit(score)) if self.is_log_odds else score

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"covariates used": len(self.curves.curve_sds)}

    @property
    def nbytes(self) -> int:
        return self.curves.nbytes
