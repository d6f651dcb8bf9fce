"""Measures by method and setting."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.tables import get_method_columns


def build_measure_table(batches: Sequence[Batch], *measures: str) -> pd.DataFrame:
    """A row for each batch that has the measures, with a column for each and for its Monte Carlo error."""
    rows = []
    for batch in batches:
        if all(name in batch.measures for name in measures):
            scenario = batch.cell.scenario
            row = get_method_columns(batch.cell.method) | {
                "n": scenario.n,
                "share": scenario.share,
                "reps": len(batch.indices),
            }
            for name in measures:
                row |= {name: batch.measures[name].value, f"{name}_mcse": batch.measures[name].mcse}
            rows.append(row)
    return pd.DataFrame(rows)


def build_slope_table(results: Results, measure: str) -> pd.DataFrame:
    method_columns = pd.DataFrame([get_method_columns(cell.method) for cell in results.study.cells]).drop_duplicates()
    return method_columns.merge(results.slopes(measure)).dropna(subset="slope")


def build_time_table(batches: Sequence[Batch]) -> pd.DataFrame:
    """CPU seconds per replication, as in the paper's Table 17."""
    rows = []
    for batch in batches:
        if batch.indices:
            seconds = batch.diagnostics["seconds"]
            dispersion = {
                "sd": seconds.std(ddof=1) if len(seconds) > 1 else np.nan,
                "min": seconds.min(),
                "max": seconds.max(),
            }
            rows.append(
                {"method": batch.cell.method.label, "n": batch.cell.scenario.n, "mean": seconds.mean()} | dispersion
            )
    return pd.DataFrame(rows)
