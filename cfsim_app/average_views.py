"""Views of average effects that simulations and real data share."""

from collections.abc import Sequence

import pandas as pd

from cfsim_app.display import create_card_grid, open_card, render_card
from cfsim_core.plots.averages import plot_by_folds, plot_seed_spread
from cfsim_core.reporting.expressions import (
    BATCHES,
    TableCall,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.results.batch import Batch
from cfsim_core.tables.averages import candidate_weights, seed_spread


def render_seed_spread(batch: Batch) -> None:
    table, method = seed_spread(batch), batch.cell.method
    caption = (
        f"{escape_markdown(method.label)}, on one data set. Each result pools a random selection from {method.repeats} "
        "repetitions. Boxes hold half of the results, whiskers 95%."
    )
    with create_card_grid():
        for column, title in (("estimate", "Estimate"), ("se", "Standard error")):
            if table[column].notna().all():
                figure = plot_seed_spread(table, column, title, method.learner)
                render_card(
                    f"{title}, by the luck of the split",
                    figure,
                    table,
                    caption,
                    TableCall(seed_spread, BATCHES.select(0)),
                )


def render_cost(table: pd.DataFrame, batches: Sequence[Batch]) -> None:
    with create_card_grid():
        time_figure = plot_by_folds(table, "seconds", "CPU seconds")
        render_card("Time", time_figure, table, "For one analysis with all its repetitions, on one core.")
        failure_count = int(sum(batch.failed_repetitions for batch in batches))
        caption = f"{failure_count:,} in all. A constant column or a failing candidate costs no repetition."
        render_card("Failed repetitions", plot_by_folds(table, "failed_repetitions", "Count"), table, caption)
    if len(weights := candidate_weights(batches)):
        failure_titles = {"constant_columns": "Constant columns", "failed_candidates": "Failed candidates"}
        key_titles = {"model": "Model", "method": "Method", "n": "N", "folds": "Folds"}
        wide = weights.pivot_table(
            index=[*key_titles, *failure_titles], columns="candidate", values="weight", sort=False
        )
        display_table = wide.reset_index().sort_values("model", kind="stable")[
            [*key_titles, *wide.columns, *failure_titles]
        ]
        with open_card(
            "What the ensemble chose",
            "The mean weight of each candidate, and the counts per fit.",
            expression=TableCall(candidate_weights, BATCHES),
        ) as card:
            card.render_table(display_table.round(2).rename(columns=key_titles | failure_titles), weights)
