"""Choosing each covariate's encoding from the file's metadata and from statistical tests.

Integer codes can be quantities or categories. Dummies for a quantity cost precision, and a number for categories
leaves their confounding in the estimate, so tests decide.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.checks.least_squares import fit_coefficients, standardize
from cfsim_core.data.checks.level_effects import center_groups, compute_level_test, compute_role_residuals
from cfsim_core.data.columns import Column
from cfsim_core.data.covariates import (
    LARGE_LEVEL_ROWS,
    SMALL_LEVEL_COUNT,
    Covariate,
    encode_covariates,
    find_level_problem,
    remove_large_offset,
)
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import quote_value
from cfsim_core.errors import DataError

_P_VALUE = 0.002  # of each test, so that about 1 quantity in 200 gets dummies
_MEANS_P_VALUE = 0.1  # lenient: level means cost some precision, but small dummies leave a bias
_REJECTION_P_VALUE = 1e-6
_MAX_PASSES = 2  # one column's level effects can hide another's
_MAX_CURVE_TERMS = 8
_CURVATURE_BINS = 10


def is_category(column: Column) -> bool:
    """Before any test. A column with many labelled codes is often a quantity, such as years of schooling."""
    is_labelled = column.kind == "number" and column.is_fully_labelled and 2 < len(column.levels) <= SMALL_LEVEL_COUNT
    return column.kind == "category" or is_labelled


def classify_covariates(
    columns: Sequence[Column], rows: Array, treatment: Array, outcome: Array, clusters: Array | None, limits: DataLimits
) -> list[Covariate]:
    """`treatment`, `outcome` and `clusters` hold `rows`."""
    covariates = [
        Covariate(replace(column, kind="category"), True) if is_category(column) else Covariate(column, False)
        for column in columns
    ]
    encoding = encode_covariates(covariates, rows, [], limits)
    residuals = compute_role_residuals(encoding.x, treatment, outcome)
    for _ in range(_MAX_PASSES):
        previous_residuals = residuals
        for index, covariate in enumerate(covariates):
            column = covariate.column
            if (
                not covariate.has_dummies
                and _may_hold_codes(column)
                and _needs_dummies(column, rows, residuals, clusters)
            ):
                covariates[index] = Covariate(column, True)
                residuals = center_groups(residuals, column.codes[rows] + 1)
        if residuals is previous_residuals:
            break
    for index, covariate in enumerate(covariates):
        column = covariate.column
        if not covariate.has_dummies:
            covariates[index] = replace(covariate, has_spline=_is_curved_confounder(column, rows, residuals, clusters))
        elif _has_many_small_levels(column.count_levels(rows)):
            other_features = encoding.x[:, [source != column.name for source in encoding.sources]]
            level_means = _compute_level_means(column, rows, other_features, treatment, outcome, clusters)
            covariates[index] = replace(covariate, level_means=level_means)
    return covariates


def _may_hold_codes(column: Column) -> bool:
    """Integers, or other numbers that repeat, such as the diagnosis 250.4."""
    return column.is_integer or (column.kind == "number" and 3 * len(column.levels) <= len(column.codes))


def _needs_dummies(column: Column, rows: Array, residuals: Array, clusters: Array | None) -> bool:
    def build_spline(present: Array) -> Array:
        values = standardize(remove_large_offset(column.levels[present]) / np.abs(column.levels[present]).max())
        term_count = np.clip(len(present) // 3, 1, _MAX_CURVE_TERMS)
        return np.maximum(values[:, None] - np.quantile(values, np.arange(term_count) / term_count), 0)

    test = compute_level_test(column.codes[rows], residuals, clusters, build_spline)
    if min(test) > _P_VALUE:
        return False
    problem = find_level_problem(column.count_levels(rows))
    if problem and test.confounding < _REJECTION_P_VALUE:
        raise DataError(
            f"The codes in {quote_value(column.name)} act as categories that predict both treatment and outcome, but "
            f"they cannot be adjusted for: the column {problem}. Merge its levels into larger groups."
        )
    return problem is None


def _is_curved_confounder(column: Column, rows: Array, residuals: Array, clusters: Array | None) -> bool:
    """Whether treatment and outcome depart from a straight line together. Smoothing such a curve leaves a bias."""
    assert column.numbers is not None
    counts, codes = column.count_levels(rows), column.codes[rows]
    if np.count_nonzero(counts) < 3:
        return False
    bin_by_level = (counts.cumsum() - counts) * _CURVATURE_BINS // counts.sum()
    bins, is_observed = np.append(bin_by_level, -1)[codes], codes >= 0
    values = column.numbers[rows][is_observed]
    sums = np.bincount(bins[is_observed], values / np.abs(values).max())
    centers = sums / np.maximum(np.bincount(bins[is_observed]), 1)
    test = compute_level_test(bins, residuals, clusters, lambda present: standardize(centers[present]))
    return test.confounding < _P_VALUE


def _has_many_small_levels(counts: Array) -> bool:
    return bool(np.count_nonzero((counts > 0) & (counts < LARGE_LEVEL_ROWS)) > SMALL_LEVEL_COUNT)


def _compute_level_means(
    column: Column, rows: Array, other_features: Array, treatment: Array, outcome: Array, clusters: Array | None
) -> Array | None:
    """As (levels + 1, 2) with missing last, or None if the treatment does not depend on the level.

    A fold holds too few rows of a small level to estimate its dummy. As in Mundlak's regression, two means by level
    replace all dummies: that of the treatment, and that of its prediction from `other_features`.
    """
    counts, codes = column.count_levels(rows), column.codes[rows]
    test = compute_level_test(codes, compute_role_residuals(other_features, treatment, outcome), clusters)
    if min(test.treatment, test.confounding) > _MEANS_P_VALUE:
        return None
    groups, design = codes % (len(counts) + 1), standardize(other_features)
    within = center_groups(np.column_stack([design, treatment]), groups)
    prediction = design @ fit_coefficients(within[:, :-1], within[:, -1])
    sizes = np.maximum(np.bincount(groups, minlength=len(counts) + 1), 1)
    return np.column_stack([np.bincount(groups, values, len(sizes)) / sizes for values in (treatment, prediction)])
