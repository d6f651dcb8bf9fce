"""Average effects: contrasts of the two arms' mean outcomes, and their standard errors."""

import numpy as np

from cfsim_core.arrays import Array


def compute_contrasts(means: Array, is_binary: bool) -> tuple[Array, Array]:
    """From the means of arms 0 and 1 to the contrasts, and their derivatives by the two means.

    They are the difference and, for a binary outcome, the log risk ratio and the log odds ratio.
    A ratio is NaN if a mean is not strictly between 0 and 1.
    """
    risks = np.where((means > 0) & (means < 1), means, np.nan)
    scales = [(means, np.ones(2))]
    if is_binary:
        scales += [(np.log(risks), 1 / risks), (np.log(risks / (1 - risks)), 1 / (risks * (1 - risks)))]
    values, slopes = map(np.array, zip(*scales, strict=True))
    return values[:, 1] - values[:, 0], slopes * [-1, 1]


def compute_asymptotic_variance(influence: Array, clusters: Array | None, ddof: int = 1) -> Array:
    """n times the variance of each column's mean. The rows of a cluster count as one draw."""
    centred = influence - influence.mean(axis=0)
    if clusters is not None:
        cluster_of_row = np.unique(clusters, return_inverse=True)[1]
        centred, ddof = np.column_stack([np.bincount(cluster_of_row, column) for column in centred.T]), 1
    draws = len(centred)
    correction = draws / (draws - ddof) if draws > ddof else np.nan
    return np.asarray((centred * centred).sum(axis=0) * correction / len(influence))
