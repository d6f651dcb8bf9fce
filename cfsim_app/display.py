"""Cards, tables and text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from cfsim_app.export import register_expression, render_download_button, render_local_command
from cfsim_core.errors import CfsimError, LimitError
from cfsim_core.measures import MEASURES
from cfsim_core.plots.performance import plot_ranking
from cfsim_core.plots.style import WIDE_LAYOUT
from cfsim_core.reporting.expressions import (
    BATCHES,
    SUMMARY,
    Expression,
    TableCall,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.tables.ranking import describe_ranking, ranking

_CHART_CONFIG = {
    "displaylogo": False,
    "modeBarButtonsToRemove": ["toImage", "select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d"],
}


def create_card_grid(gap: Literal["small", "large"] = "small", count: int = 2) -> Any:
    """Create a grid of `count` columns, or fewer on a narrow screen."""
    return st.grid(count, min_column_width=380, gap=("small", gap))


def render_error(error: CfsimError) -> None:
    if isinstance(error, LimitError):
        st.warning(escape_markdown(str(error)), icon=":material/groups:")
        render_local_command()
    else:
        st.error(escape_markdown(str(error)), icon=":material/error:")


def render_figure(figure: go.Figure, key: str, description: str) -> None:
    container = st.container(key=f"wide-{key}") if figure.layout.meta == WIDE_LAYOUT["meta"] else st.container()
    container.plotly_chart(figure, key=f"plot-{key}", config=_CHART_CONFIG, alt=description)


@contextmanager
def open_card(
    title: str, caption: str | None = None, key: str | None = None, expression: Expression = SUMMARY
) -> Iterator["Card"]:
    """`expression` computes the card's table in the exported script. `key` names its downloads, so it is stable."""
    key = key or re.sub(r"\W+", "-", title.lower(), flags=re.ASCII).strip("-")
    register_expression(key, expression)
    with st.card(title) as container:
        yield Card(title, container, key)
        if caption:
            st.caption(caption)


class Card:
    def __init__(self, title: str, container: Any, key: str) -> None:
        self._title, self._header, self._key = title, container.header_extras, key

    def render_figure(self, figure: go.Figure, table: pd.DataFrame) -> None:
        render_figure(figure, self._key, self._title)
        self.add_download(table)
        # pictures.js handles clicks on these buttons.
        button = '<button data-picture="{0}" data-format="{1}" title="Save the figure as {2}">{2}</button>'
        self._header.html(
            "".join(button.format(self._key, kind, kind.upper()) for kind in ("svg", "png")), width="content"
        )

    def render_table(self, display_table: pd.DataFrame, table: pd.DataFrame | None = None, **options: Any) -> None:
        st.dataframe(
            display_table,
            hide_index=True,
            height="content" if len(display_table) < 25 else "auto",
            placeholder="",
            **options,
        )
        self.add_download(display_table if table is None else table)

    def add_download(self, table: pd.DataFrame) -> None:
        with self._header:
            render_download_button("CSV", f"{self._key}.csv", lambda: table, key=f"csv-{self._key}", type="tertiary")


def render_card(
    title: str,
    figure: go.Figure,
    table: pd.DataFrame,
    caption: str | None = None,
    expression: Expression = SUMMARY,
    key: str | None = None,
) -> None:
    with open_card(title, caption, key, expression) as card:
        card.render_figure(figure, table)


def render_ranking_card(batches: Sequence[Batch]) -> None:
    caption = "Methods share a rank when their difference on the same data sets is within Monte Carlo error."
    with open_card("Ranking", caption, expression=TableCall(ranking, BATCHES)) as card:
        ranks = ranking(batches)
        card.render_figure(plot_ranking(ranks), ranks)
        st.markdown(f"**{escape_markdown(describe_ranking(ranks))}**")


def render_measure_table(results: Results) -> None:
    """Render all measures of `results`, which must have one scenario."""
    columns = {
        batch.cell.method.label: {MEASURES[name].title: str(estimate) for name, estimate in batch.measures.items()}
        | {"Replications": str(len(batch.indices)), "Failed": str(len(batch.failures))}
        for batch in results.batches
    }
    table = pd.DataFrame(columns)
    order = [
        title for title in [*(m.title for m in MEASURES.values()), "Replications", "Failed"] if title in table.index
    ]
    caption = "Monte Carlo standard errors are in brackets. A blank means that the measure is not defined there."
    with open_card("All measures", caption) as card:
        card.render_table(table.loc[order].rename_axis("Measure").reset_index(), results.summary())
