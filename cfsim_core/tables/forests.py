"""Forest estimators along a covariate, and around one point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfsim_core.arrays import Array
from cfsim_core.dgps import DESIGNS, Sample
from cfsim_core.estimands.intervals import compute_bounds
from cfsim_core.execution.replication import apply_method
from cfsim_core.execution.warm_up import run_warm_ups
from cfsim_core.results.batch import Batch
from cfsim_core.stage.fits import FitCache
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import Scenario
from cfsim_core.tables import get_method_columns
from cfsim_core.tables.effects import CovariateBins

_POINTS_ON_CURVE = 41
_MAX_BINS = 10


def _build_reference_points(scenario: Scenario, covariate: int, quantiles: Array) -> Array:
    """Return test points at `quantiles` of `covariate` and at the median of every other covariate."""
    points = np.tile(np.quantile(scenario.points, 0.5, axis=0, method="nearest"), (len(quantiles), 1))
    points[:, covariate] = np.quantile(scenario.points[:, covariate], quantiles, method="nearest")
    return points


def curves_with_bands(scenario: Scenario, methods: Sequence[Method], covariate: int, arm: int) -> pd.DataFrame:
    """Fit each method to the first data set, and estimate effects with 95% intervals along a covariate.

    The 41 test points span the covariate's 1st to 99th percentiles. Other covariates are at their medians.

    Parameters
    ----------
    scenario : a cell's `scenario`.
    methods : methods of conditional effects, such as each cell's `method`.
    covariate : the covariate's column index.
    arm : the index of the effect, from 0. A binary treatment has one effect.

    Returns
    -------
    DataFrame with 41 rows per method: `method`, `learner`, `procedure`, `position` (the covariate's value), `truth`,
    `estimate`, and `low` and `high`, which are NaN for a method without intervals.

    Examples
    --------
    >>> cell = Study(n=500, learner="causal-forest").cells[0]
    >>> table = curves_with_bands(cell.scenario, [cell.method], 0, 0)
    """
    run_warm_ups({name for method in methods for name in method.warm_ups})
    points = _build_reference_points(scenario, covariate, np.linspace(0.01, 0.99, _POINTS_ON_CURVE))
    fits, parts = FitCache(scenario.draw(0), points, scenario.derive_replication_seed(0)), []
    truth = scenario.population.effect(points).reshape(len(points), -1)[:, arm]
    for method in methods:
        result = apply_method(fits, RepetitionKey(method, 0), scenario.population)
        estimates = result.estimates.transform(lambda array: np.reshape(array, (-1, len(points)))[arm])
        low, high = compute_bounds(estimates) or (np.nan, np.nan)
        band = {"estimate": estimates.value, "low": low, "high": high}
        parts.append(
            pd.DataFrame(get_method_columns(method) | {"position": points[:, covariate], "truth": truth} | band)
        )
    return pd.concat(parts, ignore_index=True)


def coverage_along(batches: Sequence[Batch], covariate: int, arm: int) -> pd.DataFrame:
    """Compute the coverage and width of 95% intervals in up to 10 bins of test points along a covariate.

    Parameters
    ----------
    batches : batches of conditional effects with intervals and one scenario.
    covariate : the covariate's column index.
    arm : the index of the effect, from 0. A binary treatment has one effect.

    Returns
    -------
    DataFrame with one row per batch and bin: `method`, `learner`, `procedure`, `position` (the bin's mean of the
    covariate), `coverage`, `coverage_mcse`, `width` and `width_mcse`.

    Examples
    --------
    >>> table = coverage_along(run(Study(n=500, learner="causal-forest", reps=5)).batches, 0, 0)
    """
    scenario = batches[0].cell.scenario
    bins = CovariateBins.from_values(scenario.points[:, covariate], _MAX_BINS)
    arm_slice = slice(arm * scenario.validation, (arm + 1) * scenario.validation)
    truth, parts = scenario.true_effects[arm_slice], []
    for batch in batches:
        bin_measures: dict[str, list[Array]] = {"coverage": [], "width": []}
        for entry in batch.read_entries():
            low, high = np.array(compute_bounds(entry.estimates))[:, arm_slice]
            bin_measures["coverage"].append(bins.compute_means((low <= truth) & (truth <= high)))
            bin_measures["width"].append(bins.compute_means(high - low))
        columns = get_method_columns(batch.cell.method) | {"position": bins.position}
        for name, values in bin_measures.items():
            columns |= {name: np.mean(values, axis=0), f"{name}_mcse": pd.DataFrame(values).sem().to_numpy()}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True)
class Neighbourhood:
    point: Array
    rows: pd.DataFrame  # row, position, other, weight
    importances: pd.DataFrame  # covariate, importance
    nuisances: pd.DataFrame | None  # row, weight, nuisance, truth, local, global; for orthogonal forests


def neighbourhood(scenario: Scenario, method: Method, covariate: int, other: int, quantile: float) -> Neighbourhood:
    """Fit a forest to the first data set, and compute its kernel weights at one test point.

    Parameters
    ----------
    scenario, method : a cell's `scenario` and `method`. The learner must be a forest estimator.
    covariate, other : the column indices of the covariates that are reported as `position` and `other`.
    quantile : the test point's quantile of `covariate`, from 0 to 1. Other covariates are at their medians.

    Returns
    -------
    Neighbourhood with these attributes:
    point : the test point, of shape (covariate_count,).
    rows : one row per observation, with `row`, `position`, `other` and `weight`.
    importances : `covariate` and `importance`, in descending order.
    nuisances : `row`, `weight`, `nuisance`, `truth`, `local` and `global` for observations with nonzero weight. None
        unless the forest is orthogonal and the design has true nuisances.

    Examples
    --------
    >>> cell = Study(n=500, learner="causal-forest").cells[0]
    >>> weights = neighbourhood(cell.scenario, cell.method, 0, 1, 0.5).rows["weight"]
    """
    run_warm_ups(method.warm_ups)
    sample, points = scenario.draw(0), _build_reference_points(scenario, covariate, np.array([quantile]))
    fits, point = FitCache(sample, points, scenario.derive_replication_seed(0)), points[0, sample.effect_columns]
    forests = (
        apply_method(fits, RepetitionKey(method, 0), scenario.population, keep_forests=True).diagnostics.forests or []
    )
    weight = np.zeros(scenario.n)
    for rows, forest in forests:
        weight[rows] += forest.compute_kernel_weights(point) / len(forests)
    columns = {"position": sample.x[:, covariate], "other": sample.x[:, other], "weight": weight}
    names = [scenario.population.covariate_name(j) for j in range(sample.x.shape[1])[sample.effect_columns]]
    importance = np.mean([forest.feature_importances for _, forest in forests], axis=0)
    is_local = hasattr(forests[0][1], "predict_nuisances") and DESIGNS[scenario.dgp].traits.has_true_nuisances
    return Neighbourhood(
        points[0],
        pd.DataFrame(columns).rename_axis("row").reset_index(),
        pd.DataFrame({"covariate": names, "importance": importance}).sort_values("importance", ascending=False),
        _build_nuisance_table(scenario, sample, forests[0][1], point, weight) if is_local else None,
    )


def _build_nuisance_table(scenario: Scenario, sample: Sample, forest: Any, point: Array, weight: Array) -> pd.DataFrame:
    """Compare local and global nuisance predictions. With several arms, only the last arm's are used."""
    rows, population = np.flatnonzero(weight), scenario.population
    x, local_fit, global_fit = sample.x[rows], forest.predict_nuisances(point), forest.predict_nuisances(None)
    last_arm = local_fit.outcome.shape[1] - 1
    truths = {
        "Outcome model": population.outcome_mean(x, last_arm) if last_arm else population.mean_outcome(x),
        "Treatment model": population.propensity(x).reshape(len(rows), -1)[:, -1],
    }
    parts = [
        {"row": rows, "weight": weight[rows], "nuisance": name, "truth": truth}
        | {"local": local_values[rows, -1], "global": global_values[rows, -1]}
        for (name, truth), local_values, global_values in zip(truths.items(), local_fit, global_fit, strict=True)
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)
