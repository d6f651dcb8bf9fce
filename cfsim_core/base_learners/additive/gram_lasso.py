"""A cross-validated lasso computed only from the weighted cross-products of (1, terms, target).

A training set's cross-products are the total minus its held-out fold's, so one pass over the rows serves all fits.
A list of fits has one per held-out fold, then the final fit on all rows.
"""

import warnings
from collections.abc import Sequence
from functools import reduce

import numpy as np

from cfsim_core.arrays import Array

_RELATIVE_PENALTIES = np.geomspace(1, 1e-4, 42)  # relative to the smallest penalty that zeroes every slope
_PENALTIES_AFTER_BEST = 3  # penalties tried beyond the best so far
_MIN_VARIANCE = 1e-12
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 200
_MIN_RELATIVE_LIKELIHOOD = 0.01


class Covariances:
    """Covariances of (terms, target) in one training set. Rows are computed on demand, as most slopes stay 0."""

    def __init__(self, total: Array, left_out: Array) -> None:
        self._total, self._left_out = total[1:, 1:], left_out[1:, 1:]
        self._weight = total[0, 0] - left_out[0, 0]
        self.mean = (total[0, 1:] - left_out[0, 1:]) / self._weight
        variance = (self._total.diagonal() - self._left_out.diagonal()) / self._weight - self.mean**2
        self.target_sd = np.sqrt(max(variance[-1], _MIN_VARIANCE))
        self.inverse_sd = np.where(variance > _MIN_VARIANCE, variance, np.inf)[:-1] ** -0.5  # 0 for a constant term
        self.with_target = self.compute_rows(np.array([-1]))[0]

    @classmethod
    def from_held_out_folds(cls, held_out: Sequence[Array]) -> list["Covariances"]:
        total = reduce(np.add, held_out)
        return [cls(total, left_out) for left_out in (*held_out, np.broadcast_to(0.0, total.shape))]

    def compute_rows(self, terms: Array) -> Array:
        """Return the covariances of `terms` with all terms."""
        products = (self._total[terms, :-1] - self._left_out[terms, :-1]) / self._weight
        return np.asarray(products - self.mean[terms, None] * self.mean[:-1])


class GramLasso:
    """One training set's lasso on standardised terms.

    `inverse_penalty_weights` divides each term's penalty; 0 excludes the term.
    """

    def __init__(self, covariances: Covariances, inverse_penalty_weights: Array) -> None:
        self._covariances = covariances
        self._scale = inverse_penalty_weights * covariances.inverse_sd
        self.target_products = covariances.with_target * self._scale
        self._working_set = np.empty(0, np.intp)  # the terms that have violated the KKT conditions so far
        self._gram = np.empty((0, len(inverse_penalty_weights)))
        self._solution = np.empty(0)

    def solve(self, penalty: float) -> Array:
        """Return the intercept and slopes at `penalty`, warm-started from the previous solution."""
        self._extend_working_set(penalty)
        while len(self._working_set):
            self._run_coordinate_descent(penalty)
            if not self._extend_working_set(penalty):
                break
        slopes, mean = np.zeros(len(self._scale)), self._covariances.mean
        slopes[self._working_set] = self._solution * self._scale[self._working_set]
        return np.append(mean[-1] - mean[:-1] @ slopes, slopes)

    def _extend_working_set(self, penalty: float) -> bool:
        """Add to the working set the terms that would lower the objective, and return whether there were any."""
        violates_kkt = np.abs(self.target_products - self._solution @ self._gram) > penalty
        violates_kkt[self._working_set] = False
        if not len(new_terms := np.flatnonzero(violates_kkt)):
            return False
        self._working_set = np.append(self._working_set, new_terms)
        self._gram = np.vstack(
            [self._gram, self._covariances.compute_rows(new_terms) * self._scale[new_terms, None] * self._scale]
        )
        self._solution = np.append(self._solution, np.zeros(len(new_terms)))
        return True

    def _run_coordinate_descent(self, penalty: float) -> None:
        from sklearn.linear_model import lasso_path

        # Given the cross-products, scikit-learn reads only the shape of X and the norm of y.
        self._solution = lasso_path(
            np.zeros((1, len(self._working_set))),
            np.array([self._covariances.target_sd]),
            alphas=[penalty],
            precompute=self._gram.take(self._working_set, axis=1),
            Xy=self.target_products[self._working_set],
            coef_init=self._solution,
            check_input=False,
            tol=_TOLERANCE,
            max_iter=_MAX_ITERATIONS,
        )[1][:, 0]


def cross_validate(lassos: Sequence[GramLasso], held_out: Sequence[Array], n_units: int) -> Array:
    """Return each fit's intercept and slopes, averaged over penalties by their held-out likelihood."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning

    max_penalty = max(np.abs(lasso.target_products).max(initial=0) for lasso in lassos)
    path, losses = [], []
    # The coefficients of correlated terms converge long after their fitted sum does.
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        config_context(skip_parameter_validation=True),
    ):
        for penalty in max_penalty * _RELATIVE_PENALTIES:
            path.append(np.array([lasso.solve(penalty) for lasso in lassos]))
            losses.append(sum(map(_compute_squared_error, held_out, path[-1])))
            relative_likelihood = _compute_relative_likelihood(np.array(losses), n_units)
            if _should_stop_path(relative_likelihood):
                break
    return np.tensordot(relative_likelihood / relative_likelihood.sum(), path, axes=1)


def _compute_squared_error(cross_products: Array, coefficients: Array) -> float:
    residual = np.append(-coefficients, 1)
    used = np.flatnonzero(residual)
    return float(residual[used] @ cross_products[np.ix_(used, used)] @ residual[used])


def _compute_relative_likelihood(losses: Array, n_units: int) -> Array:
    """Return held-out Gaussian likelihoods relative to the maximum. Averaging near ties reduces variance."""
    losses = np.maximum(losses, _MIN_VARIANCE)
    return np.asarray((losses.min() / losses) ** (n_units / 2))


def _should_stop_path(relative_likelihood: Array) -> bool:
    # Early in the path, a spurious term in one fold can stall the loss before the true terms have entered.
    is_conclusive = (
        relative_likelihood[-1] < _MIN_RELATIVE_LIKELIHOOD or len(relative_likelihood) > 2 * _PENALTIES_AFTER_BEST + 1
    )
    return bool(is_conclusive and len(relative_likelihood) - relative_likelihood.argmax() > _PENALTIES_AFTER_BEST)
