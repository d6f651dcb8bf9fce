"""Average effects by folds, repetitions and seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfsim_core.estimands.intervals import compute_bounds
from cfsim_core.measures.average import measure_average
from cfsim_core.measures.estimate import Estimate
from cfsim_core.results.batch import Batch
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.tables import get_method_columns

_RESAMPLE_COUNT = 5000
_WEIGHT_SEPARATOR = ": weight of "
_FIT_DIAGNOSTICS = ("constant_columns", "failed_candidates")


def _get_batch_columns(batch: Batch) -> dict[str, Any]:
    method = batch.cell.method
    folds = method.folds or PROCEDURES[method.procedure].fixed_folds
    return get_method_columns(method) | {"n": batch.cell.source.n, "folds": folds, "reps": len(batch.indices)}


def _flatten_measures(measures: dict[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: value
        for name, estimate in measures.items()
        for suffix, value in (("", estimate.value), ("_mcse", estimate.mcse))
    }


def add_shared_start(table: pd.DataFrame) -> pd.DataFrame:
    """Copy the 3-fold "cross-fit" rows as "cross-fit-all": the two coincide there and are computed once."""
    sizes = table.loc[table["procedure"] == "cross-fit-all", "n"]
    start = table[(table["procedure"] == "cross-fit") & (table["folds"] == 3) & table["n"].isin(sizes)]
    return pd.concat([table, start.assign(procedure="cross-fit-all", method=start["method"] + "-all")])


def build_fold_measure_table(batches: Sequence[Batch]) -> pd.DataFrame:
    """A row for each method, number of folds and N. Without splitting, there is one fold."""
    rows = [
        _get_batch_columns(batch) | {"failed_repetitions": batch.failed_repetitions} | _flatten_measures(batch.measures)
        for batch in batches
    ]
    return add_shared_start(pd.DataFrame(rows))


def build_fold_estimate_table(batches: Sequence[Batch], first_seed: int) -> pd.DataFrame:
    """Tabulate the estimate under each seed, for real data, whose true effect is unknown."""
    rows = [
        _get_batch_columns(batch)
        | {
            "seed": first_seed + index,
            "estimate": replication.estimate,
            "se": replication.se,
            "seconds": replication.diagnostics.get("seconds", np.nan),
        }
        | {"failed_repetitions": replication.diagnostics.get("failed_repetitions", 0)}
        | dict(
            zip(
                ("ci_low", "ci_high"),
                map(float, (replication.pooled and compute_bounds(replication.pooled)) or (np.nan, np.nan)),
                strict=True,
            )
        )
        for batch in batches
        for index, replication in sorted(batch.replications.items())
    ]
    return pd.DataFrame(rows).drop(columns="reps")


def repetition_measures(batches: Sequence[Batch]) -> pd.DataFrame:
    """Recompute the measures of average effects from only the first r repetitions.

    Parameters
    ----------
    batches : batches of average effects, such as `results.batches`. Those without a success are skipped.

    Returns
    -------
    DataFrame with one row per batch and r (1 to 10, every fifth after that, and the last): `method`, `learner`,
    `procedure`, `n`, `folds`, `reps`, `repetitions`, and `<measure>` and `<measure>_mcse` for each measure.

    Examples
    --------
    >>> results = run(Study(n=200, p=5, learner="aipw", base_learner="glm", repeats=10, reps=5))
    >>> table = repetition_measures(results.batches)
    """
    rows = [
        _get_batch_columns(batch)
        | {"repetitions": r}
        | _flatten_measures(measure_average(batch.pool_averages(r), batch.true_average))
        for batch in batches
        if batch.indices and batch.cell.method.repeats
        for r in _list_repetition_counts(batch.cell.method.repeats)
    ]
    return pd.DataFrame(rows)


def _list_repetition_counts(repeats: int) -> list[int]:
    return sorted({*range(1, min(repeats, 10)), *range(10, repeats, 5), repeats})


def interval_table(batches: Sequence[Batch]) -> pd.DataFrame:
    """Tabulate each replication's 95% interval, for a zip plot.

    Parameters
    ----------
    batches : batches of average effects. Those without intervals are skipped.

    Returns
    -------
    DataFrame with one row per batch and successful replication: `method`, `learner`, `procedure`, `n`, `folds`, `reps`,
    `replication`, `estimate`, `low`, `high`, `truth`, `covers`, and `centile`, the percentile rank of the error
    relative to the interval's margin.

    Examples
    --------
    >>> results = run(Study(n=200, p=5, learner="aipw", base_learner="glm", reps=5))
    >>> coverage = interval_table(results.batches)["covers"].mean()
    """
    parts: list[pd.DataFrame] = []
    for batch in (batch for batch in batches if batch.indices):
        estimates, truth = batch.pool_averages(), batch.true_average
        if bounds := compute_bounds(estimates):
            (low, high), value = bounds, estimates.value
            # In units of the margin on the truth's side, so that the intervals that miss come last.
            distance = pd.Series((truth - value) / (np.where(truth > value, high, low) - value), dtype=float).abs()
            columns = {"replication": batch.indices, "estimate": value, "low": low, "high": high, "truth": truth}
            columns |= {"covers": (low <= truth) & (truth <= high), "centile": 100 * distance.rank(pct=True)}
            parts.append(pd.DataFrame(_get_batch_columns(batch) | columns))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def seed_spread(batch: Batch, counts: Sequence[int] = (1, 5, 50), with_replacement: bool = False) -> pd.DataFrame:
    """Estimate the variation between seeds by pooling random subsets of the first data set's repetitions.

    Parameters
    ----------
    batch : a batch of average effects with several repetitions.
    counts : the subset sizes. Without replacement, only those below the repetition count are used; with replacement,
        those up to it. At least one must remain.
    with_replacement : Karim and Mondol sample without replacement, which narrows the spread as a count approaches the
        repetition count.

    Returns
    -------
    DataFrame with 5,000 rows per count: `repetitions`, `estimate` and `se`.

    Examples
    --------
    >>> results = run(Study(n=200, p=5, learner="aipw", base_learner="glm", repeats=10, reps=1))
    >>> sd = seed_spread(results.batches[0]).groupby("repetitions")["estimate"].std()
    """
    estimates, errors = batch.stack_repetitions().transform(lambda array: array[:, 0])[:2]
    rng, shape = np.random.default_rng(0), (len(estimates), _RESAMPLE_COUNT)
    resample_indices = (
        rng.integers(len(estimates), size=shape) if with_replacement else rng.random(shape).argsort(axis=0)
    )
    parts = []
    for count in (count for count in counts if count < len(estimates) + with_replacement):
        selected = resample_indices[:count]
        estimate, se = batch.cell.method.estimand.pool(
            estimates[selected], None if errors is None else errors[selected]
        )
        parts.append(pd.DataFrame({"repetitions": count, "estimate": estimate, "se": np.nan if se is None else se}))
    return pd.concat(parts, ignore_index=True)


def candidate_weights(batches: Sequence[Batch]) -> pd.DataFrame:
    """Tabulate the super learner's mean weight on each candidate.

    Parameters
    ----------
    batches : batches of any estimand. Those without a super learner add no rows.

    Returns
    -------
    DataFrame with one row per batch, model and candidate: `method`, `learner`, `procedure`, `n`, `folds`, `reps`,
    `model`, `candidate`, `weight`, and the means per fit of `constant_columns` and `failed_candidates`.

    Examples
    --------
    >>> study = Study(n=200, p=5, learner="aipw", base_learner="super-learner-light", repeats=1, reps=1)
    >>> table = candidate_weights(run(study).batches)
    """
    rows = []
    for batch in batches:
        for name, values in batch.diagnostics.items():
            model, is_weight, candidate = name.partition(_WEIGHT_SEPARATOR)
            if is_weight:
                diagnostics = {k: batch.diagnostics.get(f"{model}: {k}", np.zeros(1)).mean() for k in _FIT_DIAGNOSTICS}
                rows.append(
                    _get_batch_columns(batch)
                    | {"model": model, "candidate": candidate, "weight": values.mean()}
                    | diagnostics
                )
    return pd.DataFrame(rows)
