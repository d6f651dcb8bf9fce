"""Methods ordered by a measure, with ties where the difference is not significant."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cfsim_core.results.batch import Batch, compute_paired_difference
from cfsim_core.tables import get_method_columns

MIN_REPLICATIONS = 5
_SIGNIFICANCE_LEVEL = 0.05
_REPLICATION_COUNTS = (5, 10, 20, 50, 100)


def ranking(batches: Sequence[Batch], measure: str = "rmse") -> pd.DataFrame:
    """Rank methods by a measure, smallest first.

    A method shares the preceding rank unless a paired t-test finds it worse than that rank's best method, which takes
    at least 5 replications. The 5% level is divided among all pairs, since which are compared depends on the results.

    Parameters
    ----------
    batches : batches of one scenario. Those without `measure` are skipped.
    measure : a name from the `measure` column of `Results.summary()`.

    Returns
    -------
    DataFrame with one row per batch: `method`, `learner`, `procedure`, `rank`, `value`, `mcse`, `reps`, and the paired
    difference from the first row as `gap_to_best` and `gap_mcse`.

    Examples
    --------
    >>> table = ranking(run(Study(n=200, learner=["t", "x"], reps=10)).batches)
    """
    ordered = sorted(
        (batch for batch in batches if measure in batch.measures), key=lambda batch: batch.measures[measure].value
    )
    pair_count = max(1, len(ordered) * (len(ordered) - 1) // 2)
    rows, tie_start = [], 0
    for index, batch in enumerate(ordered):
        if index and _is_significantly_worse(batch, ordered[tie_start], measure, pair_count):
            tie_start = index
        difference, _ = compute_paired_difference(batch, ordered[0], measure)
        estimate = batch.measures[measure]
        rows.append(
            get_method_columns(batch.cell.method)
            | {"rank": tie_start + 1, "value": estimate.value, "mcse": estimate.mcse, "reps": len(batch.indices)}
            | {
                "gap_to_best": difference.value if difference else np.nan,
                "gap_mcse": difference.mcse if difference else np.nan,
            }
        )
    return pd.DataFrame(rows)


def narrowing(batches: Sequence[Batch]) -> pd.DataFrame:
    """Compute each method's paired RMSE difference from the best method as replications accumulate.

    Parameters
    ----------
    batches : batches of one scenario, each with at least one successful replication.

    Returns
    -------
    DataFrame with one row per other method and replication count (5, 10, 20, 50 and 100 as available, and the total):
    `method`, `learner`, `procedure`, `leader` (the method with the lowest final RMSE), `reps`, `gap` and `gap_mcse`.

    Examples
    --------
    >>> table = narrowing(run(Study(n=200, learner=["t", "x"], reps=10)).batches)
    """
    best = min(batches, key=lambda batch: batch.measures["rmse"].value)
    rows = []
    for count in [*(step for step in _REPLICATION_COUNTS if step < len(best.indices)), len(best.indices)]:
        best_subset = best.select_replications(best.indices[:count])
        for batch in (batch for batch in batches if batch is not best):
            if (difference := compute_paired_difference(batch, best_subset, "rmse")[0]) is not None:
                columns = {
                    "leader": best.cell.method.label,
                    "reps": count,
                    "gap": difference.value,
                    "gap_mcse": difference.mcse,
                }
                rows.append(get_method_columns(batch.cell.method) | columns)
    return pd.DataFrame(rows)


def _is_significantly_worse(batch: Batch, other: Batch, measure: str, pair_count: int) -> bool:
    difference, count = compute_paired_difference(batch, other, measure)
    if difference is None or count < MIN_REPLICATIONS:
        return False
    return bool(difference.value > stdtrit(count - 1, 1 - _SIGNIFICANCE_LEVEL / 2 / pair_count) * difference.mcse)


def describe_ranking(table: pd.DataFrame) -> str:
    if len(table) == 1:
        return "Choose a second learner or procedure to compare."
    if table["reps"].max() < MIN_REPLICATIONS:
        return f"Too early to call: a ranking needs at least {MIN_REPLICATIONS} replications."
    *others, last = table.loc[table["rank"] == 1, "method"]
    if others:
        return f"Too close to call between {', '.join(others)} and {last}. More replications may settle it."
    second = table.iloc[1]
    return f"{last} is best, ahead of {second['method']} by {second['gap_to_best']:.3f} ± {second['gap_mcse']:.3f}."
