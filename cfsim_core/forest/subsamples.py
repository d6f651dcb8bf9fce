"""Subsampling for honest trees. The trees of a little bag share a half-sample; clusters are sampled whole."""

from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.errors import DataError
from cfsim_core.forest.draws import encode_clusters, swap_random_item
from cfsim_core.jit import inlined


class Subsampler(NamedTuple):
    """Draws units, which are clusters or single rows. Unit u has the rows `rows[starts[u]:starts[u + 1]]`."""

    rows: Array
    starts: Array
    units: Array  # shuffled: the first half is the bag's half-sample, and its first `n_drawn` are the tree's
    n_drawn: int
    random_state: Array  # separate from the tree's, so that equal seeds give equal subsamples whatever the splits
    in_split_sample: Array  # indexed by row number; valid for the rows of the latest tree


def create_subsampler(rows: Array, clusters: Array | None, sample_fraction: float) -> Subsampler:
    """Each tree draws `sample_fraction` of the units, capped at 0.5. `clusters` is indexed by row number."""
    unit = np.arange(len(rows)) if clusters is None else encode_clusters(clusters[rows])
    sizes = np.bincount(unit)
    # The 1e-9 prevents a fraction such as 29 / 100 from rounding down to 28 units.
    n_drawn = min(int(sample_fraction * len(sizes) + 1e-9), len(sizes) // 2)
    if n_drawn < 2:
        unit_name = "rows" if clusters is None else "clusters"
        raise DataError(f"An honest tree needs at least 2 {unit_name}, but would draw {n_drawn} of {len(sizes)}.")
    return Subsampler(
        rows=rows[np.argsort(unit, kind="stable")].astype(np.uint32),
        starts=np.concatenate([[0], np.cumsum(sizes)]),
        units=np.arange(len(sizes), dtype=np.uint32),
        n_drawn=n_drawn,
        random_state=np.zeros(1, np.uint64),
        in_split_sample=np.zeros(rows.max() + 1, np.bool_),
    )


def count_max_estimation_rows(sampler: Subsampler) -> int:
    return int(np.sort(np.diff(sampler.starts))[-(sampler.n_drawn - sampler.n_drawn // 2) :].sum())


@inlined
def draw_half_sample(sampler: Subsampler) -> None:
    for index in range(len(sampler.units) // 2):
        swap_random_item(sampler.random_state, sampler.units, index)


@inlined
def draw_subsample(sampler: Subsampler, rows: Array) -> int:
    """Write the split sample, then the estimation sample, to `rows`. Return the total row count."""
    half_sample, n_rows = sampler.units[: len(sampler.units) // 2], 0
    for index in range(sampler.n_drawn):
        swap_random_item(sampler.random_state, half_sample, index)
        unit = half_sample[index]
        for row in sampler.rows[sampler.starts[unit] : sampler.starts[unit + 1]]:
            rows[n_rows] = row
            sampler.in_split_sample[row] = index < sampler.n_drawn // 2
            n_rows += 1
    return n_rows
