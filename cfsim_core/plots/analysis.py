"""Balance and effects in a real data set."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cfsim_core.estimators.colours import BLUE, GREY
from cfsim_core.plots.style import (
    add_opacity,
    build_axis,
    build_figure,
    build_line,
    build_markers,
    build_reference_line,
)

MAX_COVARIATES = 20
_MAX_PLOTTED_ROWS = 400
_MAX_NAME_LENGTH = 30
_IMBALANCE_THRESHOLD = 0.1


def plot_balance(table: pd.DataFrame) -> go.Figure:
    plotted = table.head(MAX_COVARIATES)
    names = [n if len(n) <= _MAX_NAME_LENGTH else n[: _MAX_NAME_LENGTH - 1] + "…" for n in plotted["covariate"]]
    y_positions = np.arange(len(plotted))
    traces = [
        build_markers(
            plotted[column].abs(), y_positions, name=name, marker=marker | {"size": 10}, hovertemplate="%{x:.3f}"
        )
        for column, name, marker in (
            ("raw", "As observed", {"color": GREY, "symbol": "circle-open", "line": {"width": 2}}),
            ("weighted", "After weighting", {"color": BLUE}),
        )
    ]
    y_axis = build_axis(tickvals=y_positions, ticktext=names, range=[len(plotted) - 0.5, -0.5])
    x_axis = build_axis("Standardised difference between the arms", rangemode="tozero")
    limit = build_reference_line(x=_IMBALANCE_THRESHOLD, width=1.5, dash="dot")
    return build_figure(traces, max(270, 110 + 24 * len(plotted)), xaxis=x_axis, yaxis=y_axis, shapes=[limit])


def plot_sorted_effects(table: pd.DataFrame, colour: str) -> go.Figure:
    """Plot the effects in ascending order, thinned evenly to at most _MAX_PLOTTED_ROWS."""
    indices = np.unique(np.linspace(0, len(table) - 1, _MAX_PLOTTED_ROWS).round().astype(int))
    plotted, quantiles = table.sort_values("effect").iloc[indices], indices / max(1, len(table) - 1)
    curve = build_line(
        quantiles, plotted["effect"], line={"color": colour, "width": 3}, hovertemplate="%{y:.4g}<extra></extra>"
    )
    if "ci_low" in plotted:
        margin = (plotted["ci_high"] - plotted["effect"]).to_numpy()
        curve["error_y"] = {"array": margin, "color": add_opacity(colour, 0.2), "width": 0, "thickness": 1}
    x_axis = build_axis("Observations, by estimated effect", tickformat=".0%")
    return build_figure([curve], 340, xaxis=x_axis, yaxis=build_axis("Estimated effect"), showlegend=False)


def plot_group_effects(table: pd.DataFrame, colour: str) -> go.Figure:
    margin = (table["ci_high"] - table["estimate"]).to_numpy(float)
    measured = {"marker": {"color": colour, "size": 11}, "error_y": {"array": margin, "color": colour, "width": 0}}
    predicted = {"marker": {"color": GREY, "size": 11, "symbol": "diamond-open", "line": {"width": 2}}}
    traces = [
        build_markers(table["group"], table["estimate"], name="Measured", hovertemplate="%{y:.4g}", **measured),
        build_markers(
            table["group"] + 0.12, table["predicted"], name="Predicted", hovertemplate="%{y:.4g}", **predicted
        ),
    ]
    return build_figure(
        traces, 340, xaxis=build_axis("Quintile of predicted effect", dtick=1), yaxis=build_axis("Average effect")
    )
