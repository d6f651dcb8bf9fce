"""Covariates that determine a binary treatment or outcome.

Small samples are often separated by chance. So a rule counts only if stating it and its exceptions is much shorter
than stating the target itself (minimum description length).
"""

from collections.abc import Sequence
from math import lgamma, log
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.checks.least_squares import compute_entropy, rank_features, sample_rows, standardize
from cfsim_core.data.covariates import Covariate, Encoding

_MAX_RULE_COLUMNS = 3
_MAX_SCORE_FEATURES = 50
_MAX_SCORE_ROWS = 20_000
_MAX_NEWTON_STEPS = 25


class Tolerance(NamedTuple):
    error_share: float  # the exceptions allowed, as a share of the smaller class
    min_evidence: float  # nats

    def accepts_rule(self, target: Array, error_count: float, rule_nats: float) -> bool:
        class_counts = np.bincount(target, minlength=2)
        if error_count > self.error_share * class_counts.min():
            return False
        error_nats = lgamma(len(target) + 1) - lgamma(error_count + 1) - lgamma(len(target) - error_count + 1)
        return compute_entropy(class_counts) - rule_nats - error_nats >= self.min_evidence


# A few exceptions still leave the arms without overlap. An outcome, unlike a treatment, may well be easy to
# predict from its own baseline.
TREATMENT_TOLERANCE = Tolerance(error_share=0.05, min_evidence=15)
OUTCOME_TOLERANCE = Tolerance(error_share=0.01, min_evidence=40)


def find_separating_columns(
    covariates: Sequence[Covariate],
    encoding: Encoding,
    rows: Array,
    target: Array,
    tolerance: Tolerance,
    independent_rows: Array,
) -> list[str]:
    """The names of covariates that determine `target`, or none.

    `target` and `encoding` hold `rows`, and `independent_rows` indexes those that count as evidence.
    """
    labels = target.astype(np.intp)
    codes = [
        covariate.column.codes[rows[independent_rows]] + 1 for covariate in covariates
    ]  # missing is the lowest level
    sampled = independent_rows[sample_rows(len(independent_rows), _MAX_SCORE_ROWS)]
    return _find_rule(covariates, codes, labels[independent_rows], tolerance) or list(
        dict.fromkeys(encoding.sources[index] for index in _find_score(encoding.x[sampled], labels[sampled], tolerance))
    )


def _find_rule(covariates: Sequence[Covariate], codes: list[Array], labels: Array, tolerance: Tolerance) -> list[str]:
    """A decision list: remove the largest region that holds one class, until one column separates the rest."""
    names: list[str] = []
    for _ in range(_MAX_RULE_COLUMNS):
        separating, largest_region = [], (0, 0, np.empty(0, bool))
        for index, (covariate, values) in enumerate(zip(covariates, codes, strict=True)):
            level_count = len(covariate.column.levels) + 1
            negatives, positives = np.bincount(labels * level_count + values, minlength=2 * level_count).reshape(2, -1)
            error_count, rule_nats = _fit_column_rule(negatives, positives, covariate.has_dummies)
            if tolerance.accepts_rule(labels, error_count, rule_nats + log(len(covariates))):
                separating.append(covariate.name)
            is_pure = _find_pure_levels(negatives, positives, covariate.has_dummies)
            if (row_count := (negatives + positives) @ is_pure) > largest_region[0]:
                largest_region = row_count, index, is_pure
        if separating:
            return list(dict.fromkeys([*names, *separating]))
        row_count, index, is_pure = largest_region
        if not len(labels) / 20 < row_count < len(labels):
            break
        is_remaining = ~is_pure[codes[index]]
        names.append(covariates[index].name)
        codes, labels = [values[is_remaining] for values in codes], labels[is_remaining]
    return []


def _fit_column_rule(negatives: Array, positives: Array, is_category: bool) -> tuple[int, float]:
    """The error count and the nats of the best set of levels, or of the best interval of an ordered column."""
    level_count = np.count_nonzero(negatives + positives)
    if is_category:
        return int(np.minimum(negatives, positives).sum()), level_count * log(2)
    cumulative = np.append(0, np.cumsum(positives - negatives))
    positive_inside = positives.sum() - (cumulative - np.minimum.accumulate(cumulative)).max()
    negative_inside = negatives.sum() - (np.maximum.accumulate(cumulative) - cumulative).max()
    return int(min(positive_inside, negative_inside)), 2 * log(level_count)


def _find_pure_levels(negatives: Array, positives: Array, is_category: bool) -> Array:
    """A mask of the levels that hold one class only. In an ordered column they must reach one of its ends."""
    masks = [negatives == 0, positives == 0]
    if not is_category:
        masks = [np.logical_and.accumulate(mask[::step])[::step] for mask in masks for step in (1, -1)]
    return max(masks, key=lambda mask: (negatives + positives) @ mask)


def _find_score(x: Array, labels: Array, tolerance: Tolerance) -> list[int]:
    """The smallest set of features with a linear combination that separates the classes, or none."""
    # Any more features than this could not leave enough evidence.
    nats_per_feature = log(len(labels)) + log(x.shape[1])
    available_nats = compute_entropy(np.bincount(labels)) - tolerance.min_evidence
    max_count = min(_MAX_SCORE_FEATURES, int(available_nats / nats_per_feature) - 1)
    if max_count < 2:
        return []
    design = standardize(x)
    ranked = rank_features(design, labels, max_count)

    def is_separating(count: int) -> bool:
        error_count = _count_logistic_errors(design[:, ranked[:count]], labels)
        return tolerance.accepts_rule(labels, error_count, (count + 1) * nats_per_feature)

    if len(ranked) < 2 or not is_separating(len(ranked)):
        return []
    counts = (count for count in (2, 3, 4, 5, 6, 8, 12, 20) if count < len(ranked) and is_separating(count))
    return list(ranked[: next(counts, len(ranked))])


def _count_logistic_errors(features: Array, labels: Array) -> int:
    """Of a logistic regression. Under separation its coefficients diverge while its error count falls."""
    design = np.column_stack([np.ones(len(labels)), features])
    scores, min_error_count = np.zeros(len(labels)), len(labels)
    for _ in range(_MAX_NEWTON_STEPS):
        means = 0.5 + 0.5 * np.tanh(scores / 2)
        weighted = design * np.sqrt(means * (1 - means))[:, None]
        gradient = design.T @ (labels - means)
        step = np.linalg.solve(weighted.T @ weighted + 1e-8 * np.eye(design.shape[1]), gradient)
        scores += design @ step
        min_error_count = min(min_error_count, int(np.count_nonzero((scores > 0) != labels)))
        if min_error_count == 0 or step @ gradient < 0.1:
            break
    return min_error_count
