"""Stratified assignment of rows to folds."""

import numpy as np

from cfsim_core.arrays import Array


def compute_stratified_order(strata: Array, rng: np.random.Generator, clusters: Array | None = None) -> Array:
    """Return each row's index in a random order that is sorted by stratum: `index % K` gives K stratified folds.

    The rows of a cluster share one index, and the cluster's stratum is the mean of their `strata`.
    """
    if clusters is not None:
        cluster_of_row = np.unique(clusters, return_inverse=True)[1]
        cluster_strata = np.bincount(cluster_of_row, strata) / np.bincount(cluster_of_row)
        return compute_stratified_order(cluster_strata, rng)[cluster_of_row]
    shuffled = rng.permutation(len(strata))
    return np.argsort(shuffled[np.argsort(strata[shuffled], kind="stable")])
