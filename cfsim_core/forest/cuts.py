"""Candidate cut points of a node and the label sums to the left of each, for 16 features at a time.

In a node of at most `MAX_ROWS_FOR_EXACT_CUTS` rows, every row is a cut point. A larger node divides its range of
ranks into at most `BINS` bins, so the resolution increases with depth.
"""

from typing import Any, NamedTuple

import numpy as np

from cfsim_core.arrays import Array, allocate_aligned_zeros
from cfsim_core.forest.vectors import (
    broadcast_scalar,
    deinterleave_lanes,
    load_vector,
    select_lanes,
    store_vector,
    to_float,
    to_uint16,
)
from cfsim_core.jit import inlined

LANES = 16
BINS = 64
MAX_ROWS_FOR_EXACT_CUTS = 20
_PAIRED_LANES = 2 * LANES
_CACHE_BYTES = 2**19


class Layouts(NamedTuple):
    """The training ranks in two memory layouts: column-major reads less for large nodes, row-major for small ones."""

    by_row: Array
    by_column: Array
    max_row_major_rows: int


def build_layouts(ranks: Array) -> Layouts:
    max_row_major_rows = len(ranks) // 16 if ranks.nbytes > _CACHE_BYTES else len(ranks)
    return Layouts(np.ascontiguousarray(ranks), np.ascontiguousarray(ranks.T), max_row_major_rows)


class Cuts(NamedTuple):
    labels: Array  # (pairs, rows, 2): each row's labels, paired so that one vector addition sums two
    ranks: Array  # (rows, LANES): ranks of the node's rows in the candidate features
    bins: Array  # (rows, LANES): bin indices of those ranks
    histogram: Array  # (BINS, LANES, 2), all zero between uses
    thresholds: Array  # (BINS, LANES)
    left: Array  # (pairs, BINS, 2, LANES): label sums at or below each threshold


class HonestNode(NamedTuple):
    """A node whose rows are the split sample, followed by the estimation sample.

    The split sample selects the split and the estimation sample gives the leaf estimates. The last label pair counts
    the estimation sample; all other pairs belong to the split sample.
    """

    n_split_rows: int
    n_estimation_rows: int
    min_split_rows: int  # per child
    min_estimation_rows: int
    n_effects: int
    refits_children: bool  # the `mse` criterion, rather than `het`


def allocate_cuts(n_rows: int, n_pairs: int) -> Cuts:
    return Cuts(
        labels=allocate_aligned_zeros((n_pairs, n_rows, 2), np.float32),
        ranks=allocate_aligned_zeros((n_rows, LANES), np.uint16),
        bins=allocate_aligned_zeros((n_rows, LANES), np.uint16),
        histogram=allocate_aligned_zeros((BINS, LANES, 2), np.float32),
        thresholds=allocate_aligned_zeros((BINS, LANES), np.float32),
        left=allocate_aligned_zeros((n_pairs, BINS, 2, LANES), np.float32),
    )


@inlined
def compute_left_sums(cuts: Cuts, pair: int, cut: int) -> tuple[Any, Any]:
    offset = (pair * BINS + cut) * _PAIRED_LANES
    return load_vector(cuts.left, offset, LANES), load_vector(cuts.left, offset + LANES, LANES)


@inlined
def gather_ranks(cuts: Cuts, ranks: Layouts, rows: Array, features: Array) -> None:
    """Copy the ranks of `rows` in `features` to `cuts.ranks`."""
    if len(rows) > ranks.max_row_major_rows:
        for block_start in range(0, len(rows), 512):
            block, gathered = rows[block_start : block_start + 512], cuts.ranks[block_start:]
            for lane in range(len(features)):
                column = ranks.by_column[features[lane]]
                for i in range(len(block)):
                    gathered[i, lane] = column[block[i]]
        return
    for i in range(len(rows)):
        row = ranks.by_row[rows[i]]
        # LLVM unrolls a fixed-length loop with an early exit, but not a loop over `features`.
        for lane in range(LANES):
            if lane == len(features):
                break
            cuts.ranks[i, lane] = row[features[lane]]


@inlined
def list_cuts(cuts: Cuts, ranks: Layouts, rows: Array, features: Array, node: HonestNode | None) -> int:
    """Write `cuts.thresholds` and `cuts.left`, one lane per feature, and return the number of cut points."""
    gather_ranks(cuts, ranks, rows, features)
    if len(rows) <= MAX_ROWS_FOR_EXACT_CUTS:
        _compute_exact_cuts(cuts, len(rows), node)
        return len(rows)
    _assign_bins(cuts, len(rows))
    for pair in range(len(cuts.labels)):
        _compute_binned_cuts(cuts, pair, _get_labeled_span(cuts, pair, len(rows), node), len(features))
    return BINS


@inlined
def _get_labeled_span(cuts: Cuts, pair: int, n_rows: int, node: HonestNode | None) -> tuple[int, int]:
    if node is None:
        return 0, n_rows
    return (node.n_split_rows, n_rows) if pair == len(cuts.labels) - 1 else (0, node.n_split_rows)


@inlined
def _store_left_sums(cuts: Cuts, pair: int, cut: int, first: Any, second: Any) -> None:
    offset = (pair * BINS + cut) * _PAIRED_LANES
    store_vector(cuts.left, offset, first)
    store_vector(cuts.left, offset + LANES, second)


@inlined
def _compute_exact_cuts(cuts: Cuts, n_rows: int, node: HonestNode | None) -> None:
    for i in range(n_rows):
        store_vector(cuts.thresholds, i * LANES, to_float(load_vector(cuts.ranks, i * LANES, LANES)))
    for pair in range(len(cuts.labels)):
        labels = cuts.labels[pair]
        start, stop = _get_labeled_span(cuts, pair, n_rows, node)
        for cut in range(n_rows):
            threshold = load_vector(cuts.thresholds, cut * LANES, LANES)
            first = second = broadcast_scalar(np.float32(0), LANES)
            for i in range(start, stop):
                is_left = load_vector(cuts.thresholds, i * LANES, LANES) <= threshold
                first = select_lanes(is_left, first + labels[i, 0], first)
                second = select_lanes(is_left, second + labels[i, 1], second)
            _store_left_sums(cuts, pair, cut, first, second)


@inlined
def _assign_bins(cuts: Cuts, n_rows: int) -> None:
    min_rank = max_rank = load_vector(cuts.ranks, 0, LANES)
    for i in range(1, n_rows):
        ranks = load_vector(cuts.ranks, i * LANES, LANES)
        min_rank, max_rank = (
            select_lanes(min_rank > ranks, ranks, min_rank),
            select_lanes(ranks > max_rank, ranks, max_rank),
        )
    start = to_float(min_rank)
    width = to_float(to_uint16((to_float(max_rank) - start) / BINS)) + 1
    # A margin of half a rank prevents rounding into the adjacent bin.
    origin, bins_per_rank = start - 0.5, 1 / width
    for i in range(n_rows):
        store_vector(
            cuts.bins,
            i * LANES,
            to_uint16((to_float(load_vector(cuts.ranks, i * LANES, LANES)) - origin) * bins_per_rank),
        )
    for cut in range(BINS):
        store_vector(cuts.thresholds, cut * LANES, width * (cut + 1) + (start - 1))


@inlined
def _compute_binned_cuts(cuts: Cuts, pair: int, span: tuple[int, int], n_features: int) -> None:
    labels, bins = cuts.labels[pair, span[0] :], cuts.bins[span[0] : span[1]]
    for i in range(len(bins)):
        label = load_vector(labels, 2 * i, 2)
        for lane in range(LANES):
            if lane == n_features:
                break
            cell = bins[i, lane] * _PAIRED_LANES + 2 * lane
            store_vector(cuts.histogram, cell, load_vector(cuts.histogram, cell, 2) + label)
    cumulative = zeros = broadcast_scalar(np.float32(0), _PAIRED_LANES)
    for cut in range(BINS):
        cumulative = cumulative + load_vector(cuts.histogram, cut * _PAIRED_LANES, _PAIRED_LANES)
        store_vector(cuts.histogram, cut * _PAIRED_LANES, zeros)
        first, second = deinterleave_lanes(cumulative)
        _store_left_sums(cuts, pair, cut, first, second)
