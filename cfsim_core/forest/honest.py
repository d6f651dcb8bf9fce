"""Grown honest trees, and the kernel that they define: K_i(x) = mean over trees of 1(i in leaf) / leaf size."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.forest.routing import find_leaves, transpose_ranks
from cfsim_core.jit import kernel


class HonestTrees(NamedTuple):
    """Tree t has the leaves `starts[t]:starts[t + 1]`; the same range of `splits`, less the last, has its splits."""

    starts: Array
    splits: Array
    member_starts: Array  # leaf j's estimation sample is `members[member_starts[j]:member_starts[j + 1]]`
    members: Array
    heterogeneity: Array  # per feature: the effect heterogeneity of its splits, discounted by depth

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def find_leaf_indices(self, ranks: Array) -> Array:
        """Return the leaf index of each point in each tree, with shape (points, trees)."""
        return np.ascontiguousarray(find_leaves(self.splits, self.starts, transpose_ranks(ranks), len(ranks)).T)

    def compute_leaf_means(self, columns: Array, leaves: Array | None = None) -> Array:
        """Return the means of the (rows, k) array `columns` in each of `leaves`; by default in all leaves."""
        leaves = np.arange(self.starts[-1], dtype=np.uint32) if leaves is None else leaves
        return _compute_leaf_means(self.member_starts, self.members, leaves, np.ascontiguousarray(columns))

    def compute_kernel_weights(self, leaves: Array, n_rows: int) -> Array:
        """Return the kernel weights of a point that falls in `leaves`. They sum to 1."""
        return _compute_kernel_weights(self.member_starts, self.members, leaves, n_rows)


def compute_feature_importances(forests: Iterable[HonestTrees]) -> Array:
    """Return importances that sum to 1, or zeros if no tree has a split."""
    heterogeneity = np.sum([forest.heterogeneity for forest in forests], axis=0)
    return heterogeneity / (heterogeneity.sum() or 1)


@kernel
def _compute_leaf_means(member_starts: Array, members: Array, leaves: Array, columns: Array) -> Array:
    means = np.empty((len(leaves), columns.shape[1]))
    for j, leaf in enumerate(leaves):
        rows = members[member_starts[leaf] : member_starts[leaf + 1]]
        for k in range(columns.shape[1]):
            total = 0.0
            for row in rows:
                total += columns[row, k]
            means[j, k] = total / len(rows)
    return means


@kernel
def _compute_kernel_weights(member_starts: Array, members: Array, leaves: Array, n_rows: int) -> Array:
    weights = np.zeros(n_rows)
    for leaf in leaves:
        rows = members[member_starts[leaf] : member_starts[leaf + 1]]
        row_weight = 1 / (len(rows) * len(leaves))
        for row in rows:
            weights[row] += row_weight
    return weights
