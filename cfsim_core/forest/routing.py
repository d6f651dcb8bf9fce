"""The tree representation, and the routing of rows to leaves.

A tree is a list of splits. All rows start in leaf 0. Split k moves the rows of leaf `leaf` whose rank in
`feature` is above `threshold` to the new leaf k + 1.
"""

import numpy as np

from cfsim_core.arrays import Array, allocate_aligned_zeros
from cfsim_core.forest.vectors import (
    broadcast_scalar,
    load_vector,
    multiply_lanes,
    select_maximum,
    select_minimum,
    store_vector,
    subtract_saturating,
)
from cfsim_core.jit import inlined, kernel

SPLIT = np.dtype([("leaf", np.uint32), ("feature", np.uint16), ("threshold", np.uint16)])
MAX_FEATURES = 2**16 - 1

SWEEP_WIDTH = 256
# `sweep_tree` costs splits x rows and `descend_tree` depth x rows; this is the approximate break-even point.
MAX_SWEEP_SPLITS = 500


def transpose_ranks(ranks: Array) -> Array:
    """Return `ranks` as (columns, rows), with the rows padded to a multiple of `SWEEP_WIDTH`."""
    n_rows, n_columns = ranks.shape
    columns = allocate_aligned_zeros((n_columns, n_rows + -n_rows % SWEEP_WIDTH), np.uint16)
    columns[:, :n_rows] = ranks.T
    return columns


@inlined
def partition_rows(rows: Array, ranks: Array, by_row: bool, threshold: int, scratch_rows: Array) -> int:
    """Move the `rows` with rank <= `threshold` to the front and return their count. Stable and branchless.

    `ranks` is indexed by row number if `by_row`, otherwise by index in `rows`.
    """
    n_left = n_right = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        goes_right = np.uint64((ranks[row] if by_row else ranks[i]) > threshold)
        rows[n_left] = scratch_rows[n_right] = row
        n_right += goes_right
        n_left += np.uint64(1) - goes_right
    for j in range(n_right):
        rows[n_left + j] = scratch_rows[j]
    return len(rows[:n_left])


@inlined
def sweep_tree(splits: Array, columns: Array, leaves: Array) -> None:
    """Write each point's leaf to `leaves`, applying every split to `SWEEP_WIDTH` points at a time.

    `moves_right` is 1 for a point in the split's leaf and above its threshold, else 0. It is computed arithmetically,
    which is faster than vector comparisons here.
    """
    for block in range(0, len(leaves), SWEEP_WIDTH):
        leaf = broadcast_scalar(np.uint16(0), SWEEP_WIDTH)
        for k in range(len(splits)):
            split = splits[k]
            ranks = load_vector(columns, split.feature * columns.shape[1] + block, SWEEP_WIDTH)
            moves_right = select_minimum(
                subtract_saturating(ranks, split.threshold), subtract_saturating(1, leaf ^ split.leaf)
            )
            leaf = select_maximum(leaf, multiply_lanes(moves_right, k + 1))
        store_vector(leaves, block, leaf)


@inlined
def descend_tree(splits: Array, columns: Array, rows: Array, scratch_rows: Array, spans: Array) -> None:
    """Reorder `rows` so that leaf j holds `rows[spans[j, 0]:spans[j, 1]]`."""
    spans[0, 0], spans[0, 1] = 0, len(rows)
    for k in range(len(splits)):
        split = splits[k]
        start, end = spans[split.leaf, 0], spans[split.leaf, 1]
        middle = start + partition_rows(rows[start:end], columns[split.feature], True, split.threshold, scratch_rows)
        spans[split.leaf, 1], spans[k + 1, 0], spans[k + 1, 1] = middle, middle, end


@kernel
def find_leaves(splits: Array, starts: Array, columns: Array, n_points: int) -> Array:
    """Return leaf indices with shape (trees, points). Tree t has the leaves `starts[t]:starts[t + 1]`."""
    leaf_indices = np.empty((len(starts) - 1, n_points), np.uint32)
    leaves, spans = np.empty(columns.shape[1], np.uint16), np.empty((starts[-1] - starts[0], 2), np.uint32)
    rows, scratch_rows = np.empty(n_points + 1, np.uint32), np.empty(n_points, np.uint32)
    for t in range(len(leaf_indices)):
        tree_splits = splits[starts[t] : starts[t + 1] - 1]
        if len(tree_splits) <= MAX_SWEEP_SPLITS:
            sweep_tree(tree_splits, columns, leaves)
            for i in range(n_points):
                leaf_indices[t, i] = starts[t] + leaves[i]
            continue
        for i in range(n_points):
            rows[i] = i
        descend_tree(tree_splits, columns, rows[:n_points], scratch_rows, spans)
        for leaf in range(len(tree_splits) + 1):
            for row in rows[spans[leaf, 0] : spans[leaf, 1]]:
                leaf_indices[t, row] = starts[t] + leaf
    return leaf_indices
