"""Random draws inside kernels. The generator is SplitMix64; its state is one uint64 in an array."""

from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.forest.ranks import count_edges_below
from cfsim_core.jit import inlined


@inlined
def draw_random_bits(state: Array) -> np.uint64:
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits: np.uint64 = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def draw_bounded_integer(state: Array, bound: int) -> np.uint64:
    return ((draw_random_bits(state) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)


@inlined
def swap_random_item(state: Array, items: Array, index: int) -> None:
    """Perform one Fisher-Yates step: swap a random element of `items[index:]` with `items[index]`."""
    target_index = np.uint64(index)
    source_index = target_index + draw_bounded_integer(state, len(items) - index)
    items[target_index], items[source_index] = items[source_index], items[target_index]


class BootstrapSampler(NamedTuple):
    """The sampling weights, cluster indices and work buffers of the bootstrap."""

    weight: Array  # per row; empty for uniform sampling
    cluster: Array  # zero-based cluster index per row; empty without clusters
    cumulative_weight: Array
    cluster_counts: Array  # multiplicity of each cluster in the latest sample
    counts: Array  # multiplicity of each row in the latest sample
    uniforms: Array
    drawn_rows: Array


def encode_clusters(clusters: Array) -> Array:
    return np.unique(clusters, return_inverse=True)[1].astype(np.intp)


def create_bootstrap_sampler(n_rows: int, weight: Array, cluster: Array) -> BootstrapSampler:
    cluster_counts = np.zeros(cluster.max(initial=-1) + 1, np.uint32)
    counts, drawn_rows = np.zeros((2, n_rows), np.uint32)
    return BootstrapSampler(weight, cluster, np.cumsum(weight), cluster_counts, counts, np.empty(n_rows), drawn_rows)


@inlined
def draw_bootstrap_sample(state: Array, sampler: BootstrapSampler) -> None:
    """Write `sampler.counts`. With clusters and weights, draw whole clusters first, then their rows by weight."""
    if len(sampler.cluster) > 0:
        _draw_clusters(state, sampler)
    elif len(sampler.weight) == 0:
        _draw_uniform_counts(state, sampler.counts)
    if len(sampler.weight) > 0:
        for i in range(len(sampler.counts)):
            sampler.uniforms[i] = (
                ((draw_random_bits(state) >> np.uint64(11)) + np.uint64(1)) * 2.0**-53 * sampler.cumulative_weight[-1]
            )
        count_edges_below(sampler.cumulative_weight, sampler.uniforms, sampler.drawn_rows)
        sampler.counts[:] = 0
        for row in sampler.drawn_rows:
            sampler.counts[row] += 1


@inlined
def broadcast_cluster_counts(sampler: BootstrapSampler) -> None:
    """Set each row's count to its cluster's count, so that 0 means out of bag."""
    for row, cluster in enumerate(sampler.cluster):
        sampler.counts[row] = sampler.cluster_counts[cluster]


@inlined
def _draw_uniform_counts(state: Array, counts: Array) -> None:
    counts[:] = 0
    for _ in range(len(counts)):
        counts[draw_bounded_integer(state, len(counts))] += 1


@inlined
def _draw_clusters(state: Array, sampler: BootstrapSampler) -> None:
    while True:
        _draw_uniform_counts(state, sampler.cluster_counts)
        broadcast_cluster_counts(sampler)
        total = 0.0
        for row, weight in enumerate(sampler.weight):
            total += weight * sampler.counts[row]
            sampler.cumulative_weight[row] = total
        # Redraw if the drawn clusters have a total weight of 0.
        if total != 0 or len(sampler.weight) == 0:
            return
