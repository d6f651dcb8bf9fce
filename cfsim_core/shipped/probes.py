"""A few estimates from every replication, for plotting sampling distributions and detecting drift."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.tables import get_method_columns
from cfsim_core.tables.effects import find_test_point

PERCENTILES = (10, 25, 50, 75, 90)  # of the true effect


def probe_table(results: Results) -> pd.DataFrame:
    """Tabulate each replication's average effect, or its conditional effects at five test points.

    Parameters
    ----------
    results : Results with at least one successful replication.

    Returns
    -------
    DataFrame with the setting columns, `method`, `cell` (the index in `study.cells`), `replication`, `estimate`
    (float32) and `truth`. Conditional effects have five rows per replication, one for each `percentile` of the true
    effect in PERCENTILES. An average effect has one row, with `se` if the learner estimates it.

    Examples
    --------
    >>> table = probe_table(run(Study(n=200, learner="t", reps=5)))
    """
    parts = [
        _build_batch_probes(batch).assign(
            cell=cell_index, **results.get_settings(batch) | get_method_columns(batch.cell.method)
        )
        for cell_index, batch in enumerate(results.batches)
        if batch.indices
    ]
    # A setting that a method lacks is None, which would make its column one of objects.
    table = pd.concat([part.dropna(axis="columns", how="all") for part in parts], ignore_index=True)
    return table.astype({"estimate": np.float32})


def _build_batch_probes(batch: Batch) -> pd.DataFrame:
    if not batch.cell.method.estimand.is_pointwise:
        estimates, errors = batch.pool_averages()[:2]
        columns = {"estimate": estimates, "se": errors, "truth": batch.true_average}
        return pd.DataFrame({"replication": batch.indices} | columns)
    scenario, count = batch.cell.scenario, len(batch.indices)
    point_indices = [find_test_point(scenario, percentile) for percentile in PERCENTILES]
    return pd.DataFrame(
        {
            "replication": np.repeat(batch.indices, len(point_indices)),
            "percentile": np.tile(PERCENTILES, count),
            "estimate": np.ravel([entry.estimate[point_indices] for entry in batch.read_entries()]),
            "truth": np.tile(batch.truth[point_indices], count),
        }
    )


def measure_drift(shipped: pd.DataFrame, recomputed: Iterable[tuple[int, Batch]]) -> float:
    """Return the largest RMS change of a cell's estimates and standard errors, relative to its RMSE."""
    distances = []
    for cell_index, batch in recomputed:
        shipped_rows = shipped[shipped["cell"] == cell_index]
        recomputed_rows = _build_batch_probes(batch).filter(["estimate", "se"])
        differences = (
            shipped_rows.loc[shipped_rows["replication"].isin(batch.indices), list(recomputed_rows)].to_numpy()
            - recomputed_rows.to_numpy()
        )
        distances.append(
            np.sqrt(np.mean(differences**2) / np.mean((shipped_rows["estimate"] - shipped_rows["truth"]) ** 2))
        )
    return float(np.max(distances))
