"""Honest tree growth, optionally suspended before each split so that the caller can residualize the node.

    growth = start_growth(...)
    rows = advance_growth(growth, split=False, pause=True)
    while len(rows):
        ...write growth.moments.responses[rows] and growth.moments.regressors[rows]...
        rows = advance_growth(growth, split=True, pause=True)
    trees = collect_trees(growth)

That loop can run in a kernel or in Python. With `pause=False`, one call grows all the trees.
"""

from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.forest.cuts import HonestNode, Layouts, build_layouts
from cfsim_core.forest.honest import HonestTrees
from cfsim_core.forest.moments import Moments, count_label_pairs, relabel_node
from cfsim_core.forest.routing import SPLIT
from cfsim_core.forest.subsamples import Subsampler, count_max_estimation_rows, draw_half_sample, draw_subsample
from cfsim_core.forest.tree import (
    SplitRule,
    Tree,
    allocate_tree,
    count_splits,
    get_node_span,
    is_growing,
    pop_next_leaf,
    split_leaf,
    start_tree,
)
from cfsim_core.jit import inlined, kernel

NO_LIMIT = 2**31
_MAX_IMPORTANCE_DEPTH = 4
_STARTED_TREES, _PENDING_LEAF = 0, 1


class TreeConstraints(NamedTuple):
    """Size limits of a tree. The limits on children apply to both the split sample and the estimation sample."""

    min_leaf: int = 5
    min_split: int = 10
    min_child_fraction: float = 0.05
    max_depth: int = NO_LIMIT
    max_candidates: int = NO_LIMIT


class Growth(NamedTuple):
    trees: HonestTrees  # allocated for the worst case
    tree: Tree
    depths: Array  # depth of each leaf of `tree`
    progress: Array  # indexed by _STARTED_TREES and _PENDING_LEAF
    ranks: Layouts
    moments: Moments
    sampler: Subsampler
    constraints: TreeConstraints
    bag_size: int
    refits_children: bool


def start_growth(
    ranks: Array,
    moments: Moments,
    sampler: Subsampler,
    constraints: TreeConstraints,
    *,
    n_trees: int,
    bag_size: int,
    refits_children: bool,
    seed: int,
) -> Growth:
    n_rows, n_features = len(sampler.rows), ranks.shape[1]
    n_estimation_rows = count_max_estimation_rows(sampler)
    n_leaves = n_trees * max(1, n_estimation_rows // constraints.min_leaf)
    trees = HonestTrees(
        starts=np.zeros(n_trees + 1, np.intp),
        splits=np.zeros(n_leaves, SPLIT),
        member_starts=np.zeros(n_leaves + 1, np.intp),
        members=np.empty(n_trees * n_estimation_rows, np.uint32),
        heterogeneity=np.zeros(n_features),
    )
    tree = allocate_tree(n_rows, n_features, count_label_pairs(moments.influence.shape[1], refits_children))
    tree.random_state[0], sampler.random_state[0] = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    depths, progress, layouts = np.zeros(n_rows, np.intp), np.zeros(2, np.intp), build_layouts(ranks)
    return Growth(trees, tree, depths, progress, layouts, moments, sampler, constraints, bag_size, refits_children)


def collect_trees(growth: Growth) -> HonestTrees:
    trees = growth.trees
    n_leaves = trees.starts[-1]
    return trees._replace(
        splits=trees.splits[:n_leaves].copy(),
        member_starts=trees.member_starts[: n_leaves + 1].copy(),
        members=trees.members[: trees.member_starts[n_leaves]].copy(),
    )


@kernel
def advance_growth(growth: Growth, split: bool, pause: bool) -> Array:
    """Split the pending node if `split`. Return the next node's split sample, or no rows after the last tree."""
    tree, progress = growth.tree, growth.progress
    while True:
        if split:
            _split_node(growth, progress[_PENDING_LEAF])
        if not is_growing(tree):
            if progress[_STARTED_TREES] > 0:
                _store_tree(growth, progress[_STARTED_TREES] - 1)
            if progress[_STARTED_TREES] == len(growth.trees.starts) - 1:
                return tree.rows[:0]
            _initialize_tree(growth)
        progress[_PENDING_LEAF] = leaf = pop_next_leaf(tree)
        node = _build_honest_node(growth, leaf)
        split = (
            growth.depths[leaf] < growth.constraints.max_depth
            and node.n_split_rows >= max(growth.constraints.min_split, 2 * node.min_split_rows)
            and node.n_estimation_rows >= 2 * node.min_estimation_rows
        )
        if split and pause:
            return tree.rows[get_node_span(tree, leaf)][: node.n_split_rows]


@inlined
def _initialize_tree(growth: Growth) -> None:
    tree = growth.tree
    if growth.progress[_STARTED_TREES] % growth.bag_size == 0:
        draw_half_sample(growth.sampler)
    start_tree(tree, draw_subsample(growth.sampler, tree.rows))
    growth.depths[0] = 0
    growth.progress[_STARTED_TREES] += 1


@inlined
def _build_honest_node(growth: Growth, leaf: int) -> HonestNode:
    """Count the node's two samples. Partitioning is stable, so the split sample stays first."""
    rows, constraints, n_split_rows = growth.tree.rows[get_node_span(growth.tree, leaf)], growth.constraints, 0
    for row in rows:
        n_split_rows += growth.sampler.in_split_sample[row]
    n_estimation_rows = len(rows) - n_split_rows
    return HonestNode(
        n_split_rows,
        n_estimation_rows,
        max(constraints.min_leaf, int(np.ceil(constraints.min_child_fraction * n_split_rows))),
        max(constraints.min_leaf, int(np.ceil(constraints.min_child_fraction * n_estimation_rows))),
        growth.moments.influence.shape[1],
        growth.refits_children,
    )


@inlined
def _split_node(growth: Growth, leaf: int) -> None:
    tree, node, depth = growth.tree, _build_honest_node(growth, leaf), growth.depths[leaf]
    rule = SplitRule(min(growth.constraints.max_candidates, len(tree.features)), 0, growth.constraints.min_leaf)
    if not relabel_node(tree.cuts, growth.moments, tree.rows[get_node_span(tree, leaf)][: node.n_split_rows], node):
        return
    if not split_leaf(tree, leaf, growth.ranks, rule, node):
        return
    growth.depths[leaf] = growth.depths[count_splits(tree)] = depth + 1
    if depth <= _MAX_IMPORTANCE_DEPTH:
        left_rows = tree.rows[get_node_span(tree, leaf)][: _build_honest_node(growth, leaf).n_split_rows]
        heterogeneity = _compute_heterogeneity(growth.moments.influence, left_rows, node.n_split_rows)
        growth.trees.heterogeneity[tree.splits[count_splits(tree) - 1].feature] += heterogeneity / (1 + depth) ** 2


@inlined
def _compute_heterogeneity(influence: Array, left_rows: Array, n_rows: int) -> float:
    """Return n_left n_right |theta_left - theta_right|^2 / n, to first order."""
    sum_of_squares = 0.0
    for k in range(influence.shape[1]):
        total = 0.0
        for row in left_rows:
            total += influence[row, k]
        sum_of_squares += total * total
    return sum_of_squares * n_rows / (len(left_rows) * (n_rows - len(left_rows)))


@inlined
def _store_tree(growth: Growth, t: int) -> None:
    tree, trees = growth.tree, growth.trees
    leaf_offset = trees.starts[t]
    for k in range(count_splits(tree)):
        trees.splits[leaf_offset + k] = tree.splits[k]
    n_members = trees.member_starts[leaf_offset]
    for leaf in range(count_splits(tree) + 1):
        for row in tree.rows[get_node_span(tree, leaf)]:
            if not growth.sampler.in_split_sample[row]:
                trees.members[n_members] = row
                n_members += 1
        trees.member_starts[leaf_offset + leaf + 1] = n_members
    trees.starts[t + 1] = leaf_offset + count_splits(tree) + 1
