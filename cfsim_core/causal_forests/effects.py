"""Effects at points, with standard errors from the bootstrap of little bags."""

from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array


@dataclass(frozen=True)
class Effects:
    values: Array  # (points, effects)
    between: Array  # (points, effects, effects): the covariance among little bags
    noise: Array | None = None  # the Monte Carlo part of `between`, due to the finite bag size; None: no correction
    n_bags: int = 0

    @property
    def standard_errors(self) -> Array:
        """Standard errors with shape (points, effects)."""
        return np.column_stack([self.compute_standard_error(contrast) for contrast in np.eye(self.values.shape[1])])

    def compute_standard_error(self, contrast: Array) -> Array:
        """Return the standard error of sum_k contrast[k] values[:, k]. `contrast` may have one row per point."""
        contrast = np.broadcast_to(contrast, self.values.shape)
        between = _compute_contrast_variance(contrast, self.between)
        if self.noise is None:
            return np.sqrt(between)
        return np.sqrt(subtract_noise(between, _compute_contrast_variance(contrast, self.noise), self.n_bags))


def _compute_contrast_variance(contrast: Array, covariance: Array) -> Array:
    return np.maximum(np.einsum("pi,pij,pj->p", contrast, covariance, contrast), 0)


def subtract_noise(between: Array, noise: Array, n_bags: int) -> Array:
    """Return the posterior mean of d = `between` - `noise` under a flat prior on positive variances.

    d itself can be negative. With standard error q = max(between, noise) sqrt(2 / n_bags), the posterior mean is
    d + q phi(d / q) / Phi(d / q).
    """
    from scipy.special import erfcx

    standard_error = np.maximum(between, noise) * np.sqrt(2 / n_bags)
    z = (between - noise) / np.where(standard_error > 0, standard_error, 1)
    return standard_error * (z + np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2)))


def compute_mean_outer_product(vectors: Array) -> Array:
    """Average outer products over draws: shape (points, draws, k) to (points, k, k)."""
    return np.swapaxes(vectors, -1, -2) @ vectors / vectors.shape[-2]
