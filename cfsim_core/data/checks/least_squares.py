"""The regressions that the checks share. Designs are (rows, features)."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.seeds import create_rng

_COLLINEARITY_TOLERANCE = 1e-9  # on the share of a feature's variance that the selected ones leave


def sample_rows(row_count: int, max_count: int) -> Array:
    """Row indices in a random order that depends on `row_count` alone, so that a check's result is reproducible."""
    return create_rng(0, "checks").permutation(row_count)[:max_count]


def standardize(values: Array) -> Array:
    """Each column with mean 0 and standard deviation 1. A constant column becomes 0."""
    centered = values - values.mean(axis=0)
    deviations = np.sqrt(np.einsum("i...,i...->...", centered, centered) / len(centered))
    centered /= np.where(deviations > 0, deviations, np.inf)
    return np.asarray(centered)


def fit_coefficients(design: Array, target: Array) -> Array:
    """Least squares for standardized features. A slight ridge makes collinear ones harmless."""
    gram = design.T @ design
    gram[np.diag_indices_from(gram)] += 1e-10 * len(design)
    return np.asarray(np.linalg.solve(gram, design.T @ target))


def compute_residuals(design: Array, target: Array) -> Array:
    """Of one target or several, on an intercept and `design`, which must be centered."""
    centered = target - target.mean(axis=0)
    return np.asarray(centered - design @ fit_coefficients(design, centered))


def select_features(gram: Array, cross_products: Array, max_count: int) -> Array:
    """Forward selection by a pivoted Cholesky factorization. The indices are ordered by |t| in the joint fit."""
    remaining_variance, remaining_products = gram.diagonal().copy(), cross_products.copy()
    min_variance = _COLLINEARITY_TOLERANCE * gram.diagonal().max(initial=0)
    factor = np.empty((min(max_count, len(gram)), len(gram)))
    selected: list[int] = []
    for step in range(len(factor)):
        is_eligible = remaining_variance > min_variance
        if not is_eligible.any():
            break
        best = int(
            np.where(is_eligible, remaining_products**2 / np.maximum(remaining_variance, min_variance), -1).argmax()
        )
        pivot = np.sqrt(remaining_variance[best])
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / pivot
        remaining_products -= factor[step] * remaining_products[best] / pivot
        remaining_variance -= factor[step] ** 2
        selected.append(best)
    indices = np.array(selected, np.intp)
    inverse = np.linalg.inv(gram[np.ix_(indices, indices)])
    squared_t = (inverse @ cross_products[indices]) ** 2 / np.abs(inverse.diagonal())
    return indices[np.argsort(-squared_t, kind="stable")]


def rank_features(design: Array, target: Array, max_count: int) -> Array:
    """The standardized features that predict `target` best, strongest first."""
    return select_features(design.T @ design, design.T @ target, max_count)


def compute_entropy(counts: Array) -> float:
    """The nats that it takes to state every row's level."""
    present = counts[counts > 0]
    return float(-(present * np.log(present / present.sum())).sum())
