"""Whether a column's levels explain the treatment or the outcome beyond a given curve of its values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr

from cfsim_core.arrays import Array
from cfsim_core.data.checks.least_squares import compute_residuals, standardize

_PRIOR_ROWS = 10  # by which a level's variance is shrunk towards the pooled one


class LevelTest(NamedTuple):
    """P-values."""

    treatment: float = 1.0
    outcome: float = 1.0
    confounding: float = 1.0  # the two sets of level effects are correlated


def compute_role_residuals(x: Array, treatment: Array, outcome: Array) -> Array:
    """As (rows, 2): the treatment given the covariates, and the outcome given both."""
    # With too few rows for the regression, the tests are valid but less powerful.
    design = standardize(x if 2 * x.shape[1] < len(x) else x[:, :0])
    residuals = standardize(compute_residuals(design, np.column_stack([treatment, standardize(outcome)])))
    residuals[:, 1] = compute_residuals(residuals[:, :1], residuals[:, 1])
    residuals[:, 1] = np.clip(residuals[:, 1], *np.quantile(residuals[:, 1], [0.005, 0.995]))
    return residuals


def compute_level_test(
    codes: Array, residuals: Array, clusters: Array | None, build_curve: Callable[[Array], Array] | None = None
) -> LevelTest:
    """F-tests of the level means. `build_curve` maps the codes present to the null model's terms, less the intercept.

    Rows whose code is negative are ignored.
    """
    if (is_missing := codes < 0).any():
        codes, residuals = codes[~is_missing], residuals[~is_missing]
        clusters = None if clusters is None else clusters[~is_missing]
    if clusters is not None:
        codes, residuals = _remove_cluster_effects(codes, residuals, clusters)
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    sizes, residual_df = counts[present], len(codes) - len(present)
    if len(present) < 2 or residual_df < _PRIOR_ROWS:
        return LevelTest()
    curve = np.column_stack([np.ones(len(present)), *([build_curve(present)] if build_curve else [])])
    if (level_df := len(present) - curve.shape[1]) < 1:
        return LevelTest()
    scores = []
    for values in residuals.T:
        means = np.bincount(codes, values)[present] / sizes
        squares = np.maximum(np.bincount(codes, values**2)[present] - sizes * means**2, 0)
        pooled = max(squares.sum() / residual_df, 1e-12)
        weights = np.sqrt(sizes / np.maximum(pooled / 2, (squares + _PRIOR_ROWS * pooled) / (sizes - 1 + _PRIOR_ROWS)))
        weighted_curve, weighted_means = curve * weights[:, None], means * weights
        scores.append(weighted_means - weighted_curve @ np.linalg.lstsq(weighted_curve, weighted_means)[0])
    treatment_p, outcome_p = (float(fdtrc(level_df, residual_df, z @ z / level_df)) for z in scores)
    # Given one target's scores, the product is normal if the other target has no level effects.
    product_z = abs(scores[0] @ scores[1]) / np.sqrt(max(level_df, *(z @ z for z in scores)))
    return LevelTest(treatment_p, outcome_p, float(2 * ndtr(-product_z)))


def center_groups(values: Array, groups: Array) -> Array:
    counts = np.maximum(np.bincount(groups), 1)
    return np.column_stack([column - (np.bincount(groups, column) / counts)[groups] for column in values.T])


def _remove_cluster_effects(codes: Array, residuals: Array, clusters: Array) -> tuple[Array, Array]:
    """One row per cluster if the column is constant within clusters; else the differences within them."""
    code_by_cluster = np.full(clusters.max(initial=0) + 1, -1)
    code_by_cluster[clusters] = codes
    if (codes != code_by_cluster[clusters]).any():
        return codes, center_groups(residuals, clusters)
    present = np.flatnonzero(code_by_cluster >= 0)
    sums = np.column_stack([np.bincount(clusters, values)[present] for values in residuals.T])
    return code_by_cluster[present], sums / np.bincount(clusters)[present, None]
