"""The regression forest: trees on bootstrap samples, averaged."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array, allocate_aligned_zeros
from cfsim_core.errors import DataError
from cfsim_core.forest.cuts import Layouts, build_layouts
from cfsim_core.forest.draws import (
    BootstrapSampler,
    broadcast_cluster_counts,
    create_bootstrap_sampler,
    draw_bootstrap_sample,
    encode_clusters,
)
from cfsim_core.forest.routing import (
    MAX_SWEEP_SPLITS,
    SPLIT,
    SWEEP_WIDTH,
    descend_tree,
    find_leaves,
    sweep_tree,
    transpose_ranks,
)
from cfsim_core.forest.tree import (
    SIZES,
    TARGET,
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

# Trees are grown in batches to bound the worst-case buffer size.
_LEAVES_PER_BATCH = 2**20
_RANKS_PER_BLOCK = 2**17


class ForestSettings(NamedTuple):
    n_trees: int
    rule: SplitRule
    min_split: int
    count_duplicates: bool  # whether a row drawn twice counts twice towards min_split and min_leaf


class TreeBatch(NamedTuple):
    """Tree t has the leaves `starts[t]:starts[t + 1]`; the same range of `splits`, less the last, has its splits."""

    seeds: Array
    starts: Array
    splits: Array
    values: Array


@dataclass(frozen=True)
class BaggedForest:
    batches: list[TreeBatch]
    weight: Array  # empty for equal weights
    cluster: Array  # empty without clusters

    @classmethod
    def from_ranks(
        cls,
        ranks: Array,
        y: Array,
        weight: Array | None,
        settings: ForestSettings,
        seed: int,
        clusters: Array | None = None,
    ) -> "BaggedForest":
        """Grow the trees. Sampling probabilities are proportional to `weight`; `clusters` are resampled whole."""
        n_rows, n_features = ranks.shape
        layouts, y = build_layouts(ranks), np.array(y, np.float64)
        if weight is not None and not weight.sum() > 0:
            raise DataError(
                f"A forest needs at least one row with a positive weight, but the weights sum to {weight.sum()}."
            )
        weight = np.empty(0) if weight is None else np.array(weight, np.float64)
        cluster = encode_clusters(np.empty(0) if clusters is None else clusters)
        sampler = create_bootstrap_sampler(n_rows, weight, cluster)
        tree = allocate_tree(n_rows, n_features, n_pairs=2 if settings.rule.min_leaf > 1 else 1)
        seeds = np.random.SeedSequence(seed).generate_state(settings.n_trees, np.uint64)
        trees_per_batch = min(settings.n_trees, max(1, _LEAVES_PER_BATCH // n_rows))
        splits, values = np.zeros(trees_per_batch * n_rows, SPLIT), np.empty(trees_per_batch * n_rows)
        batches = []
        for batch_seeds in np.split(seeds, range(trees_per_batch, len(seeds), trees_per_batch)):
            starts = np.zeros(len(batch_seeds) + 1, np.intp)
            _grow_batch(TreeBatch(batch_seeds, starts, splits, values), tree, layouts, y, sampler, settings)
            batches.append(TreeBatch(batch_seeds, starts, splits[: starts[-1]].copy(), values[: starts[-1]].copy()))
        return cls(batches, weight, cluster)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for batch in self.batches for array in batch)

    def predict(self, ranks: Array) -> Array:
        # All trees process one block of points before the next, so the block stays in the CPU cache.
        block_size = SWEEP_WIDTH * max(1, _RANKS_PER_BLOCK // (SWEEP_WIDTH * ranks.shape[1]))
        is_swept = len(self.batches[0].values) <= MAX_SWEEP_SPLITS * len(self.batches[0].seeds)
        blocks = np.split(ranks, range(block_size, len(ranks), block_size)) if is_swept else [ranks]
        return np.concatenate([self._average_predictions(block, out_of_bag=False) for block in blocks])

    def predict_out_of_bag(self, training_ranks: Array) -> Array:
        """Return each training row's mean over the trees for which it is out of bag; NaN if there are none."""
        return self._average_predictions(training_ranks, out_of_bag=True)

    def average_columns(self, columns: Array, training_ranks: Array, ranks: Array) -> Array:
        """Return sum_i a_i(x) columns[i] at each point x, where a_i(x) are the forest weights of `predict`."""
        columns = np.array(columns, np.float64, order="C").reshape(len(training_ranks), -1)
        sampler = create_bootstrap_sampler(len(columns), self.weight, self.cluster)
        stacked_ranks = transpose_ranks(np.concatenate([training_ranks, ranks]))
        sums = np.zeros((len(ranks), columns.shape[1]))
        for batch in self.batches:
            for t, seed in enumerate(batch.seeds):
                leaves = find_leaves(batch.splits, batch.starts[t : t + 2], stacked_ranks, len(columns) + len(ranks))[0]
                leaves -= np.uint32(batch.starts[t])
                _add_leaf_means(seed, sampler, leaves, batch.starts[t + 1] - batch.starts[t], columns, sums)
        return sums / self._n_trees

    @property
    def _n_trees(self) -> int:
        return sum(len(batch.seeds) for batch in self.batches)

    def _average_predictions(self, ranks: Array, out_of_bag: bool) -> Array:
        sampler = create_bootstrap_sampler(len(ranks), self.weight, self.cluster)
        sums, tree_counts = np.zeros(len(ranks)), np.zeros(len(ranks))
        columns = transpose_ranks(ranks)
        leaves = allocate_aligned_zeros(columns.shape[1:], np.uint16)
        for batch in self.batches:
            _accumulate_predictions(batch, columns, sampler, out_of_bag, leaves, sums, tree_counts)
        with np.errstate(invalid="ignore"):
            return sums / (tree_counts if out_of_bag else self._n_trees)


@kernel
def _grow_batch(
    batch: TreeBatch, tree: Tree, ranks: Layouts, y: Array, sampler: BootstrapSampler, settings: ForestSettings
) -> None:
    for t, seed in enumerate(batch.seeds):
        tree.random_state[0] = seed
        draw_bootstrap_sample(tree.random_state, sampler)
        leaf_offset = batch.starts[t]
        n_splits = _grow_tree(
            tree, ranks, y, sampler.counts, settings, batch.splits[leaf_offset:], batch.values[leaf_offset:]
        )
        batch.starts[t + 1] = leaf_offset + n_splits + 1


@inlined
def _grow_tree(
    tree: Tree, ranks: Layouts, y: Array, counts: Array, settings: ForestSettings, splits: Array, values: Array
) -> int:
    n_drawn = 0
    for row in range(len(y)):
        tree.rows[n_drawn] = row
        n_drawn += counts[row] > 0
    start_tree(tree, n_drawn)
    while is_growing(tree):
        leaf = pop_next_leaf(tree)
        rows = tree.rows[get_node_span(tree, leaf)]
        weight, mean, spread = _compute_node_statistics(rows, y, counts)
        values[leaf] = mean
        size = weight if settings.count_duplicates else len(rows)
        if spread > 0 and size >= max(settings.min_split, 2 * settings.rule.min_leaf):
            # Centered and scaled per node to limit the rounding error of float32 sums.
            labels, scale = tree.cuts.labels, 1 / spread
            for i, row in enumerate(rows):
                labels[TARGET, i, 0], labels[TARGET, i, 1] = counts[row], counts[row] * (y[row] - mean) * scale
            tree.totals[TARGET, 0] = weight
            if settings.rule.min_leaf > 1:
                for i, row in enumerate(rows):
                    labels[SIZES, i, 0] = counts[row] if settings.count_duplicates else 1
                tree.totals[SIZES, 0] = size
            split_leaf(tree, leaf, ranks, settings.rule, None)
    for k in range(count_splits(tree)):
        splits[k] = tree.splits[k]
    return count_splits(tree)


@inlined
def _compute_node_statistics(rows: Array, y: Array, counts: Array) -> tuple[int, float, float]:
    """Return a node's weight, mean and spread. The spread is exactly 0 if `y` is constant in the node."""
    weight, total, spread, reference = 0, 0.0, 0.0, y[rows[0]]
    for row in rows:
        weight += counts[row]
        total += counts[row] * (y[row] - reference)
        spread += abs(y[row] - reference)
    return weight, reference + total / weight, spread


@kernel
def _accumulate_predictions(
    batch: TreeBatch,
    columns: Array,
    sampler: BootstrapSampler,
    out_of_bag: bool,
    leaves: Array,
    sums: Array,
    tree_counts: Array,
) -> None:
    n_points, counts = len(sums), sampler.counts
    rows, scratch_rows = np.empty(n_points + 1, np.uint32), np.empty(n_points, np.uint32)
    spans, state = np.empty((len(batch.values), 2), np.uint32), np.empty(1, np.uint64)
    for t, seed in enumerate(batch.seeds):
        splits, values = batch.splits[batch.starts[t] : batch.starts[t + 1] - 1], batch.values[batch.starts[t] :]
        if out_of_bag:
            state[0] = seed
            draw_bootstrap_sample(state, sampler)
            broadcast_cluster_counts(sampler)
            for i in range(n_points):
                tree_counts[i] += counts[i] == 0
        if len(splits) <= MAX_SWEEP_SPLITS:
            sweep_tree(splits, columns, leaves)
            for i in range(n_points):
                sums[i] += values[leaves[i]] * (counts[i] == 0)
        else:
            n_rows = 0
            for i in range(n_points):
                rows[n_rows] = i
                n_rows += counts[i] == 0
            descend_tree(splits, columns, rows[:n_rows], scratch_rows, spans)
            for leaf in range(len(splits) + 1):
                for row in rows[spans[leaf, 0] : spans[leaf, 1]]:
                    sums[row] += values[leaf]


@kernel
def _add_leaf_means(
    seed: int, sampler: BootstrapSampler, leaves: Array, n_leaves: int, columns: Array, sums: Array
) -> None:
    """Add one tree's in-bag leaf means to `sums`. `leaves` covers the training rows, then the test points."""
    n_rows, n_columns = columns.shape
    draw_bootstrap_sample(np.full(1, seed, np.uint64), sampler)
    totals, sizes = np.zeros((n_leaves, n_columns)), np.zeros(n_leaves)
    for row in range(n_rows):
        sizes[leaves[row]] += sampler.counts[row]
        for k in range(n_columns):
            totals[leaves[row], k] += sampler.counts[row] * columns[row, k]
    for point, leaf in enumerate(leaves[n_rows:]):
        inverse_size = 1 / sizes[leaf]
        for k in range(n_columns):
            sums[point, k] += inverse_size * totals[leaf, k]
