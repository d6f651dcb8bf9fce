"""Covariates that determine a numeric outcome, or are functions of it."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.checks.least_squares import (
    compute_entropy,
    fit_coefficients,
    rank_features,
    sample_rows,
    standardize,
)
from cfsim_core.data.columns import Column
from cfsim_core.data.covariates import Covariate, Encoding

_MAX_ROWS = 4_000
_MAX_FEATURES = 100
_EXCEPTION_SHARE = 0.01  # of rows that may break a relation, as typing errors do
_TIED_SHARE = 0.15  # of rows that rounding may move across a bin's boundary
_MIN_EVIDENCE = 20  # nats
# Residual standard deviations, relative to the outcome's spread: floating-point error, one that leaves no room for an
# effect, and the largest that is attributed to rounding.
_FLOAT_RESIDUAL, _EXACT_RESIDUAL, _ROUNDING_RESIDUAL = 1e-6, 0.005, 0.1
_MIN_ROUNDED_LEVELS = 20
_BOUNDARY_ROWS = 5


def find_outcome_functions(covariates: Sequence[Covariate], outcome: Column, rows: Array) -> list[str]:
    """The covariates that are a function of the outcome alone, or of which the outcome is one."""
    sampled = rows[sample_rows(len(rows), _MAX_ROWS)]
    names = []
    for covariate in covariates:
        column = covariate.column
        observed = sampled[column.codes[sampled] >= 0]
        if _is_function(column, outcome, observed) or (
            covariate.is_numeric and _is_function(outcome, column, observed)
        ):
            names.append(column.name)
    return names


def _is_function(dependent: Column, argument: Column, rows: Array) -> bool:
    """Whether `dependent` is monotone or U-shaped in `argument`, or each of its levels is one interval of it.

    `rows` are shuffled, so ties in `argument` show up as changes of direction.
    """
    assert argument.numbers is not None
    ordered = rows[np.argsort(argument.codes[rows], kind="stable")]
    codes, values = dependent.codes[ordered], argument.numbers[ordered] / 16  # no difference can overflow
    change_indices = np.flatnonzero(steps := np.diff(codes))
    turn_count = np.count_nonzero(np.diff(np.sign(steps[change_indices])))
    level_counts = dependent.count_levels(rows)
    level_count = np.count_nonzero(level_counts)
    if compute_entropy(level_counts) < _MIN_EVIDENCE:
        return False
    is_smooth = turn_count <= 1 + 2 * _EXCEPTION_SHARE * len(change_indices)
    if level_count >= _MIN_ROUNDED_LEVELS:
        return bool(is_smooth)
    level_means = np.bincount(codes, values, len(level_counts)) / np.maximum(level_counts, 1)
    boundaries = change_indices if is_smooth else _find_bin_boundaries(codes, values, level_means, level_counts)
    if not len(boundaries):
        return False
    # A threshold cuts through dense values or isolates one, such as 0. The groups of a strong predictor are far apart.
    deviations = values - level_means[codes]
    is_constant = np.bincount(codes, np.abs(deviations), len(level_counts)) <= 1e-9 * np.ptp(values)
    below = values[np.maximum(boundaries + 1 - _BOUNDARY_ROWS, 0)]
    above = values[np.minimum(boundaries + _BOUNDARY_ROWS, len(values) - 1)]
    is_dense = (above - below).min() <= max(1.5 * deviations.std(), 1.01 * _find_resolution(values))
    return bool(is_dense or (is_constant & (level_counts >= _BOUNDARY_ROWS)).any())


def _find_bin_boundaries(codes: Array, values: Array, level_means: Array, level_counts: Array) -> Array:
    """The index of each bin's last row if the levels are bins of the sorted `values`, and else none.

    A few rows may lie in the wrong bin, and rounding may put a boundary value into both of its bins.
    """
    present = np.flatnonzero(level_counts)
    order = present[np.argsort(level_means[present])]
    ends = level_counts[order].cumsum()
    lowest, highest = np.zeros((2, len(level_counts)))
    lowest[order], highest[order] = values[ends - level_counts[order]], values[ends - 1]
    error_count = np.count_nonzero((values < lowest[codes]) | (values > highest[codes]))
    misplaced_count = np.count_nonzero(codes != np.repeat(order, level_counts[order]))
    minority_count = len(codes) - level_counts.max()
    is_binned = error_count <= _EXCEPTION_SHARE * minority_count and misplaced_count <= _TIED_SHARE * minority_count
    return ends[:-1] - 1 if is_binned else np.empty(0, np.intp)


def find_determining_columns(encoding: Encoding, treatment: Array, outcome: Array) -> list[str]:
    """The smallest set of covariates whose sum, product or smooth function is the outcome, or none."""
    rows = sample_rows(len(outcome), _MAX_ROWS)
    x, treatment, outcome = encoding.x[rows], treatment[rows], outcome[rows]
    # A baseline that often stays the same differs from the outcome by real changes, however small.
    is_exact = bool(((x == outcome[:, None]).mean(axis=0) > 0.5).any())
    indices = _find_formula(x, treatment, outcome, is_exact)
    positive = np.flatnonzero(x.min(axis=0) > 0)
    for target in [outcome, *([np.log(outcome)] if outcome.min() > 0 else [])] * bool(len(positive)):
        indices = indices or [
            positive[index] for index in _find_formula(np.log(x[:, positive]), treatment, target, is_exact)
        ]
    return list(dict.fromkeys(encoding.sources[index] for index in indices))


def _find_formula(x: Array, treatment: Array, outcome: Array, is_exact: bool) -> list[int]:
    """With `is_exact`, no residual is attributed to rounding."""
    design = standardize(x)
    # Clipped, so that a few wrong cells do not decide the ranking.
    ranked = rank_features(
        design, np.clip(outcome, *np.quantile(outcome, [0.002, 0.998])), min(_MAX_FEATURES, len(x) // 5)
    )
    # The variance that rounding adds to each standardized feature and to the outcome.
    rounding = np.array([_compute_rounding_variance(x[:, index]) / x[:, index].var() for index in ranked])
    outcome_rounding = _compute_rounding_variance(outcome)

    def is_formula(count: int, degree: int = 1) -> bool:
        terms = design[:, ranked[:count]]
        if degree > 1:
            terms = standardize(np.column_stack(list(_expand_polynomial(terms, degree))))
        if 5 * terms.shape[1] > len(terms):
            return False
        rows, coefficients, residuals = _fit_trimmed(terms, outcome)
        variance = residuals @ residuals / (len(rows) - terms.shape[1] - 1)
        spread = _compute_robust_spread(outcome[rows])
        explained_by_rounding = 1.5 * (coefficients[:count] ** 2 @ rounding[:count] + outcome_rounding)
        max_variance = np.clip(explained_by_rounding, *(spread * np.array([_EXACT_RESIDUAL, _ROUNDING_RESIDUAL])) ** 2)
        if is_exact:
            max_variance = (_FLOAT_RESIDUAL * spread) ** 2
        return bool(variance < max_variance) and not _has_treatment_effect(residuals, treatment[rows], spread)

    if len(ranked) and is_formula(len(ranked)):
        return list(ranked[: next(count for count in range(1, len(ranked) + 1) if is_formula(count))])
    for count, degree in ((1, 6), (2, 4), (3, 3)):
        if count <= len(ranked) and is_formula(count, degree):
            return list(ranked[:count])
    return []


def _expand_polynomial(features: Array, degree: int) -> Iterator[Array]:
    """The linear terms come first."""
    for power in range(1, degree + 1):
        for factors in combinations_with_replacement(features.T, power):
            yield np.prod(factors, axis=0)


def _fit_trimmed(terms: Array, outcome: Array) -> tuple[Array, Array, Array]:
    """The rows that least squares fits best, and its coefficients and residuals on those."""
    design = np.column_stack([terms, np.ones(len(terms))])
    retained_count, rows = len(terms) - int(_EXCEPTION_SHARE * len(terms)), np.arange(len(terms))
    for _ in range(3):
        coefficients = fit_coefficients(design[rows], outcome[rows])
        residuals = outcome - design @ coefficients
        rows = np.argpartition(np.abs(residuals), retained_count - 1)[:retained_count]
    return rows, coefficients, residuals[rows]


def _has_treatment_effect(residuals: Array, treatment: Array, spread: float) -> bool:
    """Then the covariates are strong predictors, but do not determine the outcome."""
    if residuals.std() < _FLOAT_RESIDUAL * spread:
        return False
    squared_correlation = np.mean(standardize(residuals) * standardize(treatment)) ** 2
    return bool(squared_correlation > max(0.02, 9 / len(residuals)))


def _compute_robust_spread(values: Array) -> float:
    """The standard deviation, which heavy tails must not inflate."""
    first_quartile, third_quartile = np.quantile(values, [0.25, 0.75])
    return float(min(values.std(), (third_quartile - first_quartile) or np.inf))


def _find_resolution(values: Array) -> float:
    """The smallest difference between two values."""
    return float(np.diff(np.unique(values)).min(initial=np.ptp(values)))


def _compute_rounding_variance(values: Array) -> float:
    return _find_resolution(values) ** 2 / 12 if len(np.unique(values)) >= _MIN_ROUNDED_LEVELS else 0.0
