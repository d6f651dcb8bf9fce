"""Intervals and tables from an analysis's batches and row nuisances."""

import numpy as np
import pandas as pd

from cfsim_core.analysis.row_nuisances import RowNuisances
from cfsim_core.analysis.sources import HeldOutSource, ObservedSource
from cfsim_core.arrays import Array
from cfsim_core.data.messages import format_count
from cfsim_core.data.prepare import Prepared
from cfsim_core.data.row_keys import join_row_keys
from cfsim_core.errors import DataError
from cfsim_core.estimands.contrasts import compute_asymptotic_variance
from cfsim_core.estimands.intervals import Estimates, Interval, compute_bounds
from cfsim_core.results.batch import Batch
from cfsim_core.seeds import create_rng
from cfsim_core.studies.describe import describe_clipping

GROUP_COUNT = 5
IN_SAMPLE_WARNING = "Without splitting, a flexible base learner makes the standard error too small."


def _build_interval(estimates: Estimates, clusters: Array | None) -> Interval:
    """With clusters the quantile is Student's, since there may be few."""
    return Interval.from_estimates(estimates, None if clusters is None else len(np.unique(clusters)) - 1)


def require_success(batch: Batch) -> Batch:
    if failures := batch.failures:
        raise DataError(next(iter(failures.values())))
    return batch


def summarize_average_effects(batches: list[Batch], observed: ObservedSource) -> dict[str, Interval]:
    """By contrast. A ratio's standard error is that of its logarithm, and an undefined ratio is left out."""
    require_success(batches[0])
    intervals = {}
    for batch in batches:
        method, pooled = batch.cell.method, batch.replications[0].pooled
        if pooled and method.contrast:
            interval = _build_interval(pooled, observed.sample.clusters)
            is_log_ratio = method.estimand.outputs[method.contrast].is_log_ratio
            intervals[method.contrast] = interval.exponentiate() if is_log_ratio else interval
    return intervals


def describe_diagnostics(batches: list[Batch]) -> list[str]:
    """Return notes on the average effects: the clipping, which is always reported, and any warnings."""
    batch, *ratios = batches
    method, diagnostics = batch.cell.method, batch.replications[0].diagnostics
    notes = [IN_SAMPLE_WARNING] if method.procedure in ("in-sample", "outcome-in-sample") else []
    if "clipped" in diagnostics:
        notes.append(describe_clipping(diagnostics, method.compute_clip_bound(batch.cell.source.n)))
    if constant := max((value for name, value in diagnostics.items() if name.endswith("constant_columns")), default=0):
        notes.append(f"On average {constant:.2g} columns were constant in a fit's rows, and were ignored there.")
    if compute_bounds(batch.pool_averages()) is None:
        notes.append("This estimator has no valid standard error. TMLE and AIPW have one.")
    return notes + list({reason for ratio in ratios for reason in ratio.failures.values()})


def build_balance_table(data: Prepared, nuisances: RowNuisances) -> pd.DataFrame:
    """Differences between the arms' means in standard deviations, before and after weighting; largest first."""
    is_treated, e = data.treatment == 1, nuisances.propensity
    pooled_sd = np.sqrt((data.x[is_treated].var(axis=0, ddof=1) + data.x[~is_treated].var(axis=0, ddof=1)) / 2)

    def compute_difference(treated: Array, untreated: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((treated / treated.sum() - untreated / untreated.sum()) @ data.x / pooled_sd)

    table = {
        "raw": compute_difference(is_treated, ~is_treated),
        "weighted": compute_difference(is_treated / e, ~is_treated / (1 - e)),
    }
    return pd.DataFrame({"covariate": data.columns} | table).sort_values("raw", key=abs, ascending=False)


def build_overlap_table(data: Prepared, nuisances: RowNuisances) -> pd.DataFrame:
    columns = {"treatment": data.treatment.astype(int), "propensity": nuisances.propensity}
    return join_row_keys(data.row_keys, pd.DataFrame(columns))


def build_row_effect_table(data: Prepared, batch: Batch) -> pd.DataFrame:
    """Tabulate the held-out effect of each row used, indexed by its label in the input."""
    source = require_success(batch).cell.source
    assert isinstance(source, HeldOutSource)
    group, parts = np.empty(len(data.rows), int), []
    for fold, entry in enumerate(batch.read_entries()):
        rows, estimates = np.flatnonzero(source.fold == fold), entry.estimates
        columns = {"effect": estimates.value, "se": estimates.standard_error}
        columns |= dict(zip(("ci_low", "ci_high"), compute_bounds(estimates) or (), strict=False))
        parts.append(
            pd.DataFrame({name: array for name, array in columns.items() if array is not None}, rows, dtype=float)
        )
        # Ranked within the fold, since the folds' models differ in level for reasons that are only noise.
        # Ties are broken at random, since the file may be sorted by the treatment or the outcome.
        tie_breakers = create_rng(source.observed.seed, "groups", fold).random(len(rows))
        group[rows[np.lexsort((tie_breakers, entry.estimate))]] = 1 + np.arange(len(rows)) * GROUP_COUNT // len(rows)
    table = pd.concat(parts).sort_index()
    table.insert(1, "group", group)
    return join_row_keys(data.row_keys, table)


def build_group_effect_table(data: Prepared, effects: pd.DataFrame, nuisances: RowNuisances) -> pd.DataFrame:
    """Average the doubly robust score by quintile of held-out effect. This is valid even for poor `effects`."""
    rows = []
    for group in np.unique(effects["group"]):
        is_member = effects["group"].to_numpy() == group
        scores, clusters = nuisances.score[is_member], None if data.clusters is None else data.clusters[is_member]
        se = np.sqrt(compute_asymptotic_variance(scores[:, None], clusters)[0] / len(scores))
        interval = _build_interval(Estimates(scores.mean(), se), clusters)._asdict()
        rows.append({"group": group, "rows": len(scores), "predicted": effects["effect"][is_member].mean()} | interval)
    return pd.DataFrame(rows)


def describe_comparison(data: Prepared) -> str:
    """Name the treatment levels and the outcome, since swapped levels would silently reverse the sign."""
    outcome = data.outcome_name
    if data.outcome_levels:
        outcome = f"the probability that {outcome} is {data.outcome_levels[1]!r}"
    clusters = "" if data.clusters is None else f", in {data.clusters.max() + 1:,} clusters by {data.cluster_name}"
    count = len(data.covariates)
    adjustment = f"adjusted for {format_count(count, 'covariate')}" if count else "with no covariates"
    return (
        f"The effect of {data.treatment_name} = {data.treated!r} against {data.untreated!r} on {outcome}, from "
        f"{len(data.rows):,} rows ({data.treatment.sum():,.0f} treated{clusters}), {adjustment}."
    )


def format_covariates(data: Prepared) -> str:
    """The covariates' names, with the levels and the reference level of each category."""
    readings = {reading.name: reading for reading in data.column_table}
    parts = [
        f"{name} ({reading.n_levels} levels, reference {reading.reference!r})" if reading.kind == "category" else name
        for name, reading in ((name, readings[name]) for name in data.covariates)
    ]
    return f"Covariates: {', '.join(parts) or 'none'}."
