"""Covariates as 16-bit ranks: a tree needs only their order."""

from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.errors import DataError
from cfsim_core.forest.routing import MAX_FEATURES
from cfsim_core.jit import inlined, kernel

MAX_RANKS = 2**16
_SEARCH_BLOCK = 256


@dataclass(frozen=True)
class RankScale:
    """Maps a value to the rank of the nearest training value in its column."""

    edges: Array  # (columns, maximum edge count), padded with infinity

    @classmethod
    def from_columns(cls, x: Array) -> "RankScale":
        if x.shape[1] > MAX_FEATURES:
            raise DataError(f"A forest takes at most {MAX_FEATURES:,} columns, not {x.shape[1]:,}.")
        edges = np.full((x.shape[1], min(len(x), MAX_RANKS)), np.inf)
        for column, values in zip(edges, x.T, strict=True):
            distinct = np.unique(values)
            lower, upper = distinct[:-1], distinct[1:]
            midpoints = lower / 2 + upper / 2
            # The midpoint of adjacent floats can round up, which would give both the same rank.
            midpoints = np.where(midpoints < upper, midpoints, lower)
            if len(midpoints) >= MAX_RANKS:
                midpoints = midpoints[np.linspace(0, len(midpoints) - 1, MAX_RANKS - 1).round().astype(int)]
            column[: len(midpoints)] = midpoints
        return cls(edges)

    def compute_ranks(self, x: Array) -> Array:
        """Return the ranks of `x`, with the shape of `x`."""
        ranks = np.empty(x.shape[::-1], np.uint16)
        _rank_columns(self.edges, np.require(x, np.float64, ["C", "W"]), ranks)
        return ranks.T


@inlined
def count_edges_below(edges: Array, values: Array, counts: Array) -> None:
    """Write to `counts` the number of sorted `edges` below each of `values`. No value may exceed the last edge.

    The binary searches are interleaved and branchless, to hide memory latency and avoid branch mispredictions.
    """
    counts[:] = 0
    span = len(edges)
    while span > 1:
        half_span = np.uint32(span // 2)
        for i in range(len(values)):
            counts[i] += half_span * np.uint32(edges[counts[i] + half_span - np.uint32(1)] < values[i])
        span -= span // 2


@kernel
def _rank_columns(edges: Array, x: Array, ranks: Array) -> None:
    values, counts = np.empty(_SEARCH_BLOCK), np.empty(_SEARCH_BLOCK, np.uint32)
    for column in range(x.shape[1]):
        for block_start in range(0, len(x), _SEARCH_BLOCK):
            size = min(_SEARCH_BLOCK, len(x) - block_start)
            for i in range(size):
                values[i] = x[block_start + i, column]
            count_edges_below(edges[column], values[:size], counts[:size])
            for i in range(size):
                ranks[column, block_start + i] = counts[i]
