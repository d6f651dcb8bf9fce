"""The tree kernel: given a node's labels, find and apply its best split.

A forest supplies the rows, and relabels each node before it is split:

    start_tree(tree, n_rows)
    while is_growing(tree):
        leaf = pop_next_leaf(tree)
        ...write tree.cuts.labels and tree.totals for tree.rows[get_node_span(tree, leaf)]...
        split_leaf(tree, leaf, ranks, rule, node)

`node` describes an honest node. The regression forest passes None, and is compiled without those branches.
"""

from typing import Any, NamedTuple

import numpy as np

from cfsim_core.arrays import Array, allocate_aligned_zeros
from cfsim_core.forest.cuts import (
    LANES,
    Cuts,
    HonestNode,
    Layouts,
    allocate_cuts,
    compute_left_sums,
    gather_ranks,
    list_cuts,
)
from cfsim_core.forest.draws import swap_random_item
from cfsim_core.forest.moments import compute_moment_gain
from cfsim_core.forest.routing import SPLIT, partition_rows
from cfsim_core.forest.vectors import broadcast_scalar, load_vector, select_lanes, store_vector
from cfsim_core.jit import inlined

# Label pairs. The first is (weight, weight x centered target); the second, if any, counts rows.
TARGET, SIZES = 0, 1
_OPEN, _SPLITS = 0, 1


class SplitRule(NamedTuple):
    n_candidates: int  # features drawn at random in each node
    n_forced: int  # trailing columns that are additional candidates in every node
    min_leaf: int


class Tree(NamedTuple):
    """The state and work buffers of a tree under construction."""

    splits: Array
    rows: Array  # leaf j holds rows[spans[j, 0]:spans[j, 1]]
    spans: Array
    open_leaves: Array  # stack of the leaves not yet evaluated
    counters: Array  # open leaves, splits
    totals: Array  # (pairs, 2): the node's sums of labels
    cuts: Cuts
    random_state: Array
    features: Array  # shuffled as candidates are drawn
    candidates: Array
    best_cuts: Array  # (2, LANES): each candidate's best gain and its threshold
    scratch_rows: Array


def allocate_tree(n_rows: int, n_features: int, n_pairs: int) -> Tree:
    return Tree(
        splits=np.empty(n_rows, SPLIT),
        rows=np.empty(n_rows + 1, np.uint32),
        spans=np.empty((n_rows, 2), np.uint32),
        open_leaves=np.empty(n_rows, np.uint32),
        counters=np.zeros(2, np.intp),
        totals=np.zeros((n_pairs, 2), np.float32),
        cuts=allocate_cuts(n_rows, n_pairs),
        random_state=np.zeros(1, np.uint64),
        features=np.empty(n_features, np.uint32),
        candidates=np.empty(LANES, np.uint32),
        best_cuts=allocate_aligned_zeros((2, LANES), np.float32),
        scratch_rows=np.empty(n_rows, np.uint32),
    )


@inlined
def start_tree(tree: Tree, n_rows: int) -> None:
    """Reset `tree` to a single leaf that holds `tree.rows[:n_rows]`."""
    tree.spans[0, 0], tree.spans[0, 1] = 0, n_rows
    tree.open_leaves[0] = 0
    tree.counters[_OPEN], tree.counters[_SPLITS] = 1, 0
    for feature in range(len(tree.features)):
        tree.features[feature] = feature


@inlined
def is_growing(tree: Tree) -> bool:
    return bool(tree.counters[_OPEN] > 0)


@inlined
def pop_next_leaf(tree: Tree) -> int:
    tree.counters[_OPEN] -= 1
    return int(tree.open_leaves[tree.counters[_OPEN]])


@inlined
def get_node_span(tree: Tree, leaf: int) -> slice:
    return slice(tree.spans[leaf, 0], tree.spans[leaf, 1])


@inlined
def count_splits(tree: Tree) -> int:
    return int(tree.counters[_SPLITS])


@inlined
def split_leaf(tree: Tree, leaf: int, ranks: Layouts, rule: SplitRule, node: HonestNode | None) -> bool:
    """Split the relabeled `leaf` and push both children on `open_leaves`. Return False if no cut is valid."""
    rows = tree.rows[get_node_span(tree, leaf)]
    feature, lane, threshold = _find_best_split(tree, rows, ranks, rule, node)
    if feature < 0:
        return False
    column = tree.cuts.ranks[: len(rows), lane]
    threshold = _adjust_threshold(column, threshold, node)
    split = tree.splits[tree.counters[_SPLITS]]
    split.leaf, split.feature, split.threshold = leaf, feature, threshold
    boundary = tree.spans[leaf, 0] + partition_rows(rows, column, False, threshold, tree.scratch_rows)
    tree.counters[_SPLITS] += 1
    new_leaf = tree.counters[_SPLITS]
    tree.spans[new_leaf, 0], tree.spans[new_leaf, 1] = boundary, tree.spans[leaf, 1]
    tree.spans[leaf, 1] = boundary
    n_open = tree.counters[_OPEN]
    tree.open_leaves[n_open], tree.open_leaves[n_open + 1] = new_leaf, leaf
    tree.counters[_OPEN] += 2
    return True


@inlined
def _find_best_split(
    tree: Tree, rows: Array, ranks: Layouts, rule: SplitRule, node: HonestNode | None
) -> tuple[int, int, int]:
    """Return the best feature (-1 if none), its lane in `cuts.ranks` and its threshold.

    While no candidate has a valid cut, one more feature is drawn.
    """
    n_features = len(tree.features)
    unforced_features = tree.features[: n_features - rule.n_forced]
    best_gain, best_feature, best_lane, best_threshold = np.float32(-1), -1, -1, 0
    n_evaluated = n_drawn = 0
    n_required = rule.n_candidates + rule.n_forced
    while n_evaluated < n_required:
        candidates = tree.candidates[: min(LANES, n_required - n_evaluated)]
        for lane in range(len(candidates)):
            forced_index = n_evaluated + lane - rule.n_candidates
            if 0 <= forced_index < rule.n_forced:
                candidates[lane] = len(unforced_features) + forced_index
            else:
                swap_random_item(tree.random_state, unforced_features, n_drawn)
                candidates[lane] = unforced_features[n_drawn]
                n_drawn += 1
        _score_cuts(tree, list_cuts(tree.cuts, ranks, rows, candidates, node), rule, node)
        best_lane = -1
        for lane in range(len(candidates)):
            gain = tree.best_cuts[0, lane]
            best_lane = lane if gain > best_gain else best_lane
            best_gain = max(gain, best_gain)
        if best_lane >= 0:
            best_feature, best_threshold = int(candidates[best_lane]), int(tree.best_cuts[1, best_lane])
        n_evaluated += len(candidates)
        if best_feature < 0 and n_evaluated == n_required < n_features:
            n_required += 1
    if best_lane < 0 <= best_feature:  # later candidates overwrote its lane
        tree.candidates[0], best_lane = best_feature, 0
        gather_ranks(tree.cuts, ranks, rows, tree.candidates[:1])
    return best_feature, best_lane, best_threshold


@inlined
def _score_cuts(tree: Tree, n_cuts: int, rule: SplitRule, node: HonestNode | None) -> None:
    best_gain = best_threshold = broadcast_scalar(np.float32(-1), LANES)
    for cut in range(n_cuts):
        gain = _compute_regression_gain(tree, cut, rule) if node is None else compute_moment_gain(tree.cuts, cut, node)
        is_better = gain > best_gain
        best_gain = select_lanes(is_better, gain, best_gain)
        best_threshold = select_lanes(is_better, load_vector(tree.cuts.thresholds, cut * LANES, LANES), best_threshold)
    store_vector(tree.best_cuts, 0, best_gain)
    store_vector(tree.best_cuts, LANES, best_threshold)


@inlined
def _compute_regression_gain(tree: Tree, cut: int, rule: SplitRule) -> Any:
    """Return S_left^2 / (n_left n_right), or -1 for an invalid cut.

    With a centered target, the cut reduces the squared error by n times this value.
    """
    weight, target = compute_left_sums(tree.cuts, TARGET, cut)
    weight_product = weight * (tree.totals[TARGET, 0] - weight)
    gain = select_lanes(weight_product > 0, target * target / weight_product, -1)
    if rule.min_leaf > 1:
        size = compute_left_sums(tree.cuts, SIZES, cut)[0]
        gain = select_lanes((rule.min_leaf <= size) & (size <= tree.totals[SIZES, 0] - rule.min_leaf), gain, -1)
    return gain


@inlined
def _adjust_threshold(column: Array, threshold: int, node: HonestNode | None) -> int:
    """Center `threshold` using only the split sample, unless a child's estimation sample would be too small."""
    if node is not None:
        midpoint, n_left = _find_gap_midpoint(column[: node.n_split_rows], threshold), 0
        for i in range(node.n_split_rows, len(column)):
            n_left += column[i] <= midpoint
        if node.min_estimation_rows <= n_left <= node.n_estimation_rows - node.min_estimation_rows:
            return midpoint
    return _find_gap_midpoint(column, threshold)


@inlined
def _find_gap_midpoint(column: Array, threshold: int) -> int:
    """Return the midpoint of the ranks adjacent to `threshold`, so that new points follow the nearer one."""
    # Distances wrap around: the smallest is the nearest rank above, the largest the nearest below.
    min_distance, max_distance = np.uint16(0xFFFF), np.uint16(0)
    for i in range(len(column)):
        distance = np.uint16(column[i] - threshold - 1)
        min_distance, max_distance = min(min_distance, distance), max(max_distance, distance)
    rank_above, rank_below = threshold + 1 + int(min_distance), threshold + 1 + int(max_distance) - 0x10000
    # Parity breaks the tie for a rank exactly at the midpoint, so neither side is favored.
    return (rank_below + rank_above - (rank_below & 1)) // 2
