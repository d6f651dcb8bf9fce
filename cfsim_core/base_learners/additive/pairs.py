"""Screening for pairwise interactions, which an additive model cannot represent."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.additive.inner_folds import InnerFolds, split_into_blocks

_MAX_COLUMNS = 500  # the cost is quadratic in the column count
_MAX_PAIRS = 2
_FAMILYWISE_ERROR_RATE = 0.2  # the probability of selecting any pair in pure noise


def find_interacting_columns(folds: InnerFolds, ranks: Array, residual: Array) -> list[list[int]]:
    """Return, for each fit, the columns of the pairs whose product of centred ranks predicts `residual`."""
    from scipy.special import ndtri

    n_columns = ranks.shape[1]
    if not 2 <= n_columns <= _MAX_COLUMNS:
        return [[] for _ in range(folds.n_fits)]
    pairs = np.triu_indices(n_columns, 1)
    centre = ranks.mean(axis=0)
    sums = np.zeros((len(folds.held_out), 2, len(pairs[0])))  # of each row's score, and of its square
    for total, fold in zip(sums, folds.held_out, strict=True):
        for rows in split_into_blocks(fold):
            centred = ranks[rows] - centre
            scored = centred * (folds.weight[rows] * residual[rows])[:, None]
            total[0] += (centred.T @ scored)[pairs]
            total[1] += ((centred**2).T @ scored**2)[pairs]
    threshold = -ndtri(_FAMILYWISE_ERROR_RATE / 2 / len(pairs[0]))
    overall_sums, columns_by_fit = sums.sum(axis=0), []
    for score, variance in (*(overall_sums - sums), overall_sums):
        z = np.abs(score) / np.sqrt(np.where(variance > 0, variance, np.inf))
        selected_pairs = [pair for pair in np.argsort(-z)[:_MAX_PAIRS] if z[pair] > threshold]
        columns_by_fit.append([int(side[pair]) for pair in selected_pairs for side in pairs])
    return columns_by_fit
