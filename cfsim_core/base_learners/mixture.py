"""Optimal mixture coefficients (non-negative, summing to 1) for predictions of shape (n_candidates, n_rows)."""

import numpy as np

from cfsim_core.arrays import Array

_MIN_LIKELIHOOD = 1e-6  # keeps the loss of a confidently wrong prediction finite
_TOLERANCE = 1e-6  # on the loss summed over rows
_MAX_ITERATIONS = 100


def minimize_squared_error(predictions: Array, target: Array, weight: Array) -> Array:
    return _minimize_mixture_norm((predictions - target) * np.sqrt(weight))


def minimize_log_loss(predictions: Array, target: Array, weight: Array) -> Array:
    """Newton's method. Around a row's likelihood m, -log(l) is (l / m - 2)^2 / 2 and a constant: least squares."""
    likelihoods = np.maximum(np.abs(1 - target - predictions), _MIN_LIKELIHOOD)
    root_weight = np.sqrt(weight)
    coefficients = np.full(len(predictions), 1 / len(predictions))
    for _ in range(_MAX_ITERATIONS):
        ratios = likelihoods / (coefficients @ likelihoods)
        step = _minimize_mixture_norm((ratios - 2) * root_weight) - coefficients
        change = step @ ratios  # of each row's likelihood, relative to its current value
        if weight @ change < _TOLERANCE and np.abs(change).max() < 0.5:
            return coefficients + step
        # A row's likelihood may fall by half at most: beyond that the quadratic approximation underestimates the loss.
        coefficients = coefficients + step * 0.5 / max(0.5, -change.min())
    return coefficients


def _minimize_mixture_norm(vectors: Array) -> Array:
    """Return the mixture coefficients s that minimise |s V|, where V is `vectors`.

    Non-negative least squares on |u V|^2 + (sum(u) - 1)^2 finds a multiple of them, since |u V| scales with u.
    """
    from scipy.optimize import nnls

    # Normalising `vectors` gives the two terms similar magnitudes.
    system = np.ones((vectors.shape[1] + 1, len(vectors)))
    system[:-1] = vectors.T / (np.linalg.norm(vectors) or 1)
    right_hand_side = np.zeros(len(system))
    right_hand_side[-1] = 1
    unnormalized = nnls(system, right_hand_side, maxiter=_MAX_ITERATIONS * len(vectors))[0]
    return unnormalized / unnormalized.sum()
