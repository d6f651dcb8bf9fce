"""Estimated effects at one test point, across test points and along a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from cfsim_core.arrays import Array
from cfsim_core.results.batch import Batch
from cfsim_core.studies.scenario import Scenario
from cfsim_core.tables import get_method_columns

_MAX_BINS = 20
_MAX_TABULATED_POINTS = 150


def find_test_point(scenario: Scenario, percentile: float) -> int:
    """Return the index of the test point at `percentile` of the true effect. The first covariate breaks ties."""
    order = np.lexsort((scenario.points[:, 0], scenario.true_effects))
    return int(order[round(percentile / 100 * (len(order) - 1))])


@dataclass(frozen=True)
class CovariateBins:
    """Test points in bins of about equal size along one covariate."""

    bin_indices: Array
    sizes: Array
    position: Array  # each bin's mean of the covariate

    @classmethod
    def from_values(cls, values: Array, max_bins: int = _MAX_BINS) -> "CovariateBins":
        levels, bin_indices = np.unique(values, return_inverse=True)
        if len(levels) > max_bins:
            edges = np.quantile(values, np.linspace(0, 1, max_bins + 1)[1:-1])
            bin_indices = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
        sizes = np.bincount(bin_indices)
        return cls(bin_indices, sizes, np.bincount(bin_indices, values) / sizes)

    def compute_means(self, values: Array) -> Array:
        return np.bincount(self.bin_indices, values) / self.sizes


def replication_curves(batches: Sequence[Batch], covariate: int = 0) -> pd.DataFrame:
    """Average each replication's estimates in up to 20 bins of test points along a covariate.

    Parameters
    ----------
    batches : batches of conditional effects with one scenario and estimand.
    covariate : the covariate's column index.

    Returns
    -------
    DataFrame with one row per batch, successful replication and bin: `method`, `learner`, `procedure`, `replication`,
    `estimate`, `position` (the bin's mean of the covariate) and `truth`.

    Examples
    --------
    >>> table = replication_curves(run(Study(n=200, learner="t", reps=5)).batches)
    """
    scenario = batches[0].cell.scenario
    bins, parts = CovariateBins.from_values(scenario.points[:, covariate]), []
    bin_columns = {"position": bins.position, "truth": bins.compute_means(batches[0].truth)}
    for batch in batches:
        curves = np.array([bins.compute_means(entry.estimate) for entry in batch.read_entries()])
        columns = {"replication": np.repeat(batch.indices, len(bins.sizes)), "estimate": curves.ravel()}
        columns |= {name: np.tile(values, len(curves)) for name, values in bin_columns.items()}
        parts.append(pd.DataFrame(get_method_columns(batch.cell.method) | columns))
    return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True)
class EffectTables:
    at_person: pd.DataFrame  # method, replication, estimate, truth
    across_people: pd.DataFrame  # method, point, truth, the first replication's estimate, the mean estimate
    along_covariate: pd.DataFrame  # method, position, truth, and the mean and middle 90% of the bin's estimate
    reach: float  # the largest 99th percentile of absolute error in the first replication, so axis ranges are stable


@lru_cache(maxsize=64)
def effect_tables(batches: tuple[Batch, ...], person: int, covariate: int) -> EffectTables:
    """Summarize the sampling distribution of conditional effects. Reads each batch once; the result is cached.

    Parameters
    ----------
    batches : a tuple of batches with one scenario and estimand, each with at least one successful replication.
    person : the index of a test point.
    covariate : the column index of the covariate along which test points are binned.

    Returns
    -------
    EffectTables of DataFrames that have the columns `method`, `learner`, `procedure` and `truth`:
    at_person : one row per batch and replication, with `replication` and the `estimate` at the test point.
    across_people : one row per batch for each of the first 150 test points, with `point`, `first_estimate` and
        `mean_estimate`.
    along_covariate : one row per batch and bin, with `position`, and the `mean` and the 5th (`low`) and 95th (`high`)
        percentiles over replications.

    Examples
    --------
    >>> results = run(Study(n=200, learner="t", reps=5))
    >>> table = effect_tables(tuple(results.batches), person=0, covariate=0).at_person
    """
    scenario = batches[0].cell.scenario
    truth, bins = batches[0].truth, CovariateBins.from_values(scenario.points[:, covariate])
    tabulated = slice(_MAX_TABULATED_POINTS)
    point_parts, across_parts, curve_parts, error_bound = [], [], [], 0.0
    for batch in batches:
        point_estimates: list[float] = []
        curves, first_estimates, total = [], np.empty(0), np.zeros(len(truth))
        for entry in batch.read_entries():
            first_estimates = first_estimates if point_estimates else entry.estimate
            point_estimates.append(entry.estimate[person])
            curves.append(bins.compute_means(entry.estimate))
            total += entry.estimate
        method_columns = get_method_columns(batch.cell.method)
        error_bound = max(error_bound, float(np.quantile(np.abs(first_estimates - truth), 0.99)))
        point_parts.append(
            pd.DataFrame(
                method_columns | {"replication": batch.indices, "estimate": point_estimates, "truth": truth[person]}
            )
        )
        point_columns = {
            "truth": truth[tabulated],
            "first_estimate": first_estimates[tabulated],
            "mean_estimate": total[tabulated] / len(point_estimates),
        }
        across_parts.append(pd.DataFrame(method_columns | {"point": np.arange(len(truth))[tabulated]} | point_columns))
        low, high = np.quantile(curves, [0.05, 0.95], axis=0)
        curve = {"truth": bins.compute_means(truth), "mean": np.mean(curves, axis=0), "low": low, "high": high}
        curve_parts.append(pd.DataFrame(method_columns | {"position": bins.position} | curve))
    point_table, across_table, curve_table = (
        pd.concat(t, ignore_index=True) for t in (point_parts, across_parts, curve_parts)
    )
    return EffectTables(point_table, across_table, curve_table, error_bound)
