"""Penalised linear and logistic regression by Newton's method: minimise loss(b X) + b P b / 2.

scikit-learn's models take no penalty matrix, and spend longer checking a small table than this takes to fit it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from cfsim_core.arrays import Array
from cfsim_core.base_learners.super_learner.loss import compute_loss_and_mean
from cfsim_core.base_learners.super_learner.preprocessing import PreprocessedProblem

# Ridge penalties that are small relative to one row's information, yet give a unique and finite fit: RIDGE under
# collinear or constant columns, LOGISTIC_RIDGE under separated classes.
RIDGE, LOGISTIC_RIDGE = 1e-6, 1e-2

_TOLERANCE = 1e-6  # on the squared Newton decrement: twice the remaining decrease of the summed loss
_HESSIAN_REUSE_RATIO = 0.03  # the Hessian is reused while successive decrements have at most this ratio
_MAX_ITERATIONS, _MAX_HALVINGS = 200, 40


@dataclass(frozen=True)
class _Objective:
    design: Array  # (coefficients, rows)
    penalty: Array
    target: Array
    weight: Array
    is_probability: bool

    def minimize_loss(self, coefficients: Array) -> Array:
        value, mean = self._evaluate_loss(coefficients)
        factor, last_decrement = self._factorize_hessian(mean), np.inf
        for _ in range(_MAX_ITERATIONS):
            gradient = self.design @ (self.weight * (mean - self.target)) + self.penalty @ coefficients
            step = dpotrs(factor, gradient)[0]
            if step @ gradient > _HESSIAN_REUSE_RATIO * last_decrement:
                factor = self._factorize_hessian(mean)
                step = dpotrs(factor, gradient)[0]
            last_decrement = step @ gradient
            # One step solves least squares exactly.
            if last_decrement < _TOLERANCE or not self.is_probability:
                return coefficients - step
            coefficients, value, mean = self._search_line(coefficients, step, value)
        raise ArithmeticError(f"Newton's method did not converge in max_iterations={_MAX_ITERATIONS}.")

    def _search_line(self, coefficients: Array, step: Array, value: float) -> tuple[Array, float, Array]:
        for halvings in range(_MAX_HALVINGS):
            trial = coefficients - step / 2**halvings
            trial_value, mean = self._evaluate_loss(trial)
            if trial_value <= value + _TOLERANCE:
                return trial, trial_value, mean
        raise ArithmeticError(f"Newton line search failed after max_halvings={_MAX_HALVINGS}.")

    def _evaluate_loss(self, coefficients: Array) -> tuple[float, Array]:
        loss, mean = compute_loss_and_mean(coefficients @ self.design, self.target, self.weight, self.is_probability)
        return loss + coefficients @ self.penalty @ coefficients / 2, mean

    def _factorize_hessian(self, mean: Array) -> Array:
        scaled = self.design * np.sqrt(self.weight * mean * (1 - mean) if self.is_probability else self.weight)
        factor, lapack_info = dpotrf(scaled @ scaled.T + self.penalty)
        if lapack_info:
            raise ArithmeticError(f"The Hessian is not positive definite: dpotrf returned info={lapack_info}.")
        return factor


def fit_with_folds(features: Array, penalty: Array, problem: PreprocessedProblem) -> tuple[float, Array, Array]:
    """Return the intercept and slopes fitted on all rows, and each row's held-out score.

    `features` has shape (n_features, n_rows).
    """
    design = np.ones((len(features) + 1, len(problem.target)))
    design[1:] = features
    total_penalty = np.eye(len(design)) * (LOGISTIC_RIDGE if problem.is_probability else RIDGE)
    total_penalty[0, 0] = 0
    total_penalty[1:, 1:] += penalty

    objective = _Objective(design, total_penalty, problem.target, problem.weight, problem.is_probability)
    full_coefficients = objective.minimize_loss(np.zeros(len(design)))
    # The minimum is unique, so starting from the overall fit saves steps and leaks nothing.
    fold_objectives = (
        replace(objective, weight=problem.weight * (problem.fold != fold)) for fold in range(problem.n_folds)
    )
    fold_coefficients = np.array(
        [fold_objective.minimize_loss(full_coefficients) for fold_objective in fold_objectives]
    )
    return (
        full_coefficients[0],
        full_coefficients[1:],
        (fold_coefficients @ design)[problem.fold, np.arange(len(problem.fold))],
    )
