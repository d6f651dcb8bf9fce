"""Missing values that depend on the outcome, so that dropping their rows biases the effect.

Values may be missing at random, that is by treatment and covariates. So the outcome and the indicator of missingness
are both regressed on those, and the test is on the covariance of the two residuals.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from cfsim_core.arrays import Array
from cfsim_core.data.checks.least_squares import compute_residuals, sample_rows, select_features, standardize
from cfsim_core.data.columns import Column
from cfsim_core.data.covariates import MISSING_SUFFIX, Covariate, encode_covariates
from cfsim_core.data.limits import DataLimits

_SIGNIFICANCE_LEVEL = 0.002  # for all columns together
_MAX_COMPLETE_ROWS, _MAX_LOST_ROWS = 2_000, 1_000  # in one test; sampling by missingness keeps the null hypothesis
_MAX_FEATURES, _MAX_TERMS, _INTERACTING_FEATURES = 200, 60, 5
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
# A smaller difference, in residual standard deviations, can come from the regressions' approximation error.
_MIN_DIFFERENCE = 0.2
_MIN_SHIFT = 0.25  # of the outcome's mean, in standard errors of the effect


class _Comparison(NamedTuple):
    """Of lost with complete rows: the outcome's level overall and in each arm, and its distance from its mean."""

    z_scores: Array
    differences: Array  # in residual standard deviations
    lost_count: int


def find_outcome_dependent_loss(
    covariates: Sequence[Covariate],
    treatment_column: Column,
    outcome_column: Column,
    cluster: Column | None,
    outcomes: Array,
    limits: DataLimits,
) -> list[str]:
    """The columns whose missing values depend on the outcome. `outcomes` holds all rows."""
    rows = np.flatnonzero(outcome_column.codes >= 0)
    columns = [treatment_column, *(covariate.column for covariate in covariates), *([cluster] if cluster else [])]
    is_missing = np.column_stack([column.codes[rows] < 0 for column in columns])
    missing_counts = is_missing.sum(axis=1)
    complete = np.flatnonzero(missing_counts == 0)
    if len(complete) == len(rows):
        return []
    # Columns that are mostly missing together are tested together, on the rows that lack nothing else.
    lost_by_block: dict[tuple[int, ...], Array] = {}
    for index in np.flatnonzero(is_missing.any(axis=0)).tolist():
        lost = np.flatnonzero(is_missing[:, index])
        jointly_missing = np.flatnonzero(is_missing[lost].mean(axis=0) >= 0.5)
        lost = lost[is_missing[np.ix_(lost, jointly_missing)].sum(axis=1) == missing_counts[lost]]
        if len(lost):
            lost_by_block.setdefault((index, *jointly_missing[jointly_missing != index]), lost)
    blocks = list({lost.tobytes(): block for block, lost in lost_by_block.items()}.values())
    if not blocks:
        return []

    def sample_indices(indices: Array, max_count: int) -> Array:
        return indices[sample_rows(len(indices), max_count)]

    sampled_complete = sample_indices(complete, _MAX_COMPLETE_ROWS)
    sampled_lost = [sample_indices(lost_by_block[block], _MAX_LOST_ROWS) for block in blocks]
    used_indices = np.unique(np.concatenate([sampled_complete, *sampled_lost]))
    outcome, arm = standardize(outcomes[rows[used_indices]]), treatment_column.codes[rows[used_indices]]
    targets = np.column_stack([outcome, missing_counts[used_indices] > 0])
    terms, term_sources = _build_terms(
        [Covariate(treatment_column, True), *covariates], rows[used_indices], targets, limits
    )
    clusters = None if cluster is None else cluster.codes[rows[used_indices]] + 1
    comparisons = []
    for block, lost in zip(blocks, sampled_lost, strict=True):
        subset = np.searchsorted(used_indices, np.concatenate([sampled_complete, lost]))
        is_observed = ~np.isin(term_sources, block).any(axis=1)
        design = terms.take(subset, axis=0).compress(is_observed, axis=1)
        is_lost = np.arange(len(subset)) >= len(sampled_complete)
        z_scores, differences = _compare_outcomes(
            design, outcome[subset], arm[subset], is_lost, None if clusters is None else clusters[subset]
        )
        comparisons.append(_Comparison(z_scores, differences, len(lost_by_block[block])))
    flagged = _select_significant(comparisons, len(complete))
    indices = {index for test in flagged for index in _list_block_members(blocks[test], is_missing)}
    return [columns[index].name for index in sorted(indices)]


def _list_block_members(block: tuple[int, ...], is_missing: Array) -> list[int]:
    """The tested column, and those that are missing in nearly the same rows."""
    return [index for index in block if is_missing[is_missing[:, index], block[0]].mean() >= 0.5]


def _select_significant(comparisons: list[_Comparison], complete_count: int) -> list[int]:
    z_scores, differences, lost_counts = map(np.array, zip(*comparisons, strict=True))
    shifts = differences * (lost_counts / (lost_counts + complete_count))[:, None]
    min_shift = _MIN_SHIFT * 2 / np.sqrt(complete_count)
    critical_z = -ndtri(_SIGNIFICANCE_LEVEL / (2 * (z_scores.size + 1)))
    is_large = np.abs(differences) > _MIN_DIFFERENCE
    is_flagged = ((np.abs(z_scores) > critical_z) & is_large & (np.abs(shifts) > min_shift)).any(axis=1)
    # Many columns can each lose a few rows in the same direction. Their tests share the complete rows.
    overall = np.where(is_large[:, 0], z_scores[:, 0], 0)
    correlations = np.sqrt(lost_counts / (lost_counts + complete_count))
    pooled_z = overall.sum() / np.sqrt(len(overall) + correlations.sum() ** 2 - correlations @ correlations)
    if not is_flagged.any() and abs(pooled_z) > critical_z and abs(shifts[:, 0].sum()) > min_shift:
        is_flagged = overall * np.sign(pooled_z) > 1
    return list(np.flatnonzero(is_flagged))


def _build_terms(
    covariates: Sequence[Covariate], rows: Array, targets: Array, limits: DataLimits
) -> tuple[Array, Array]:
    """Features, linear splines, steps and some products; and for each term the indices of its two covariates.

    `targets` has the columns outcome and whether the row is incomplete.
    """
    outcome = targets[:, 0]
    encoding = encode_covariates(covariates, rows, [], limits)
    index_by_name = {covariate.name: index for index, covariate in enumerate(covariates)}
    is_value = [not name.endswith(MISSING_SUFFIX) for name in encoding.names]
    x = standardize(encoding.x[:, is_value])
    sources = np.array([index_by_name[name] for name in encoding.sources], np.intp)[is_value]
    strength = np.maximum(np.abs(outcome @ x), np.abs(outcome @ standardize(np.abs(x))))
    strength[sources == 0] = np.inf  # the treatment
    strongest = np.argsort(-strength)[:_MAX_FEATURES]
    terms = [(x[:, index], sources[index], sources[index]) for index in strongest]
    residuals = compute_residuals(x[:, strongest[: len(rows) // 10]], targets)
    for index in strongest[: 3 * _INTERACTING_FEATURES]:
        steps = _find_steps(x[:, index], np.column_stack([residuals, standardize(targets)]))
        terms += [(x[:, index] > step, sources[index], sources[index]) for step in steps]
        knots = np.unique(np.quantile(x[:, index], _KNOTS, method="lower"))
        for knot in knots[(knots > x[:, index].min()) & (knots < x[:, index].max())]:
            terms.append((np.maximum(x[:, index] - knot, 0), sources[index], sources[index]))
    for first, second in combinations(strongest[: _INTERACTING_FEATURES + 1], 2):
        terms.append((x[:, first] * x[:, second], sources[first], sources[second]))
    values = np.array([term[0] for term in terms]).reshape(-1, len(rows)).T
    return standardize(np.ascontiguousarray(values)), np.array([term[1:] for term in terms]).reshape(-1, 2)


def _find_steps(values: Array, targets: Array) -> Array:
    """For each centered target, the value above which its mean differs most, as it does at a rule of eligibility."""
    order = np.argsort(values)
    left_counts = np.flatnonzero(np.diff(values[order])) + 1
    if len(left_counts) < 2:
        return np.empty(0)
    gains = targets[order].cumsum(axis=0)[left_counts - 1] ** 2 / (left_counts * (len(values) - left_counts))[:, None]
    return np.unique(values[order][left_counts[gains.argmax(axis=0)] - 1])


def _compare_outcomes(
    terms: Array, outcome: Array, arm: Array, is_lost: Array, clusters: Array | None
) -> tuple[Array, Array]:
    design = terms - terms.mean(axis=0)
    gram, targets = design.T @ design, np.column_stack([outcome, is_lost])
    max_count = min(_MAX_TERMS, len(design) // 10)
    by_target = [
        select_features(gram, products, count)
        for products, count in zip(targets.T @ design, (max_count, max_count // 3), strict=True)
    ]
    design = design.take(np.union1d(*by_target), axis=1)
    outcome_residuals, loss_residuals = compute_residuals(design, targets).T
    # Losing both tails of the outcome leaves its mean, but shrinks the effect.
    distances = np.abs(outcome_residuals) * (len(np.unique(outcome[:200])) > 2)
    residuals = [outcome_residuals, outcome_residuals, outcome_residuals, compute_residuals(design, distances)]
    masks = [slice(None), arm == 0, arm == 1, slice(None)]
    inflation = len(design) / (len(design) - design.shape[1] - 1)
    results = [
        _test_covariance(values[mask], loss_residuals[mask], inflation, None if clusters is None else clusters[mask])
        for values, mask in zip(residuals, masks, strict=True)
    ]
    z_scores, differences = np.array(results).T
    return z_scores, differences


def _test_covariance(
    outcome_residuals: Array, loss_residuals: Array, variance_inflation: float, clusters: Array | None
) -> tuple[float, float]:
    """The z-score, and the difference between lost and complete rows in standard deviations."""
    loss_squares, products = loss_residuals @ loss_residuals, outcome_residuals * loss_residuals
    outcome_variance = outcome_residuals @ outcome_residuals / max(len(products), 1)
    if loss_squares < 1e-6 or outcome_variance < 1e-12:
        return 0.0, 0.0
    # The robust variance alone is too small when the lost rows happen to hold no rare event.
    variance = max(products @ products, loss_squares * outcome_variance) * variance_inflation
    slope, z_score = products.sum() / loss_squares, abs(products.sum()) / np.sqrt(variance)
    if clusters is not None:
        shares = np.bincount(clusters, loss_residuals**2) / loss_squares
        deviations = np.bincount(clusters, products) - shares * products.sum()
        cluster_variance = deviations**2 @ (1 / np.maximum(1 - shares, 0.01)) * variance_inflation
        # Whole clusters are often missing together, and then only those few count.
        degrees = max(1 / (shares @ shares) - 1, 0.1)
        t_score = abs(products.sum()) / np.sqrt(max(cluster_variance, 1e-300))
        z_score = min(z_score, -ndtri(stdtr(degrees, -t_score)))
    return np.sign(slope) * z_score, slope / np.sqrt(outcome_variance)
