"""Paired differences between methods, and differences from published values."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cfsim_core.estimands.intervals import Z_95
from cfsim_core.estimators.colours import GREY
from cfsim_core.measures.estimate import compute_t_margin
from cfsim_core.plots.style import (
    add_opacity,
    build_axis,
    build_band,
    build_figure,
    build_line,
    build_log_axis,
    build_markers,
    build_reference_line,
    iterate_methods,
)

_COMPARATOR_LABELS = {"outcome-in-sample": "in-sample outcomes", "full": "out-of-bag (full)", "k-fold": "k-fold"}


def plot_gaps(table: pd.DataFrame, x_column: str, x_title: str, y_title: str, height: int = 360) -> go.Figure:
    """Plot `gap` with its 95% Monte Carlo band. Where a band contains zero, the difference is not significant."""
    traces = []
    for _, rows, style in iterate_methods(table):
        x, gap, margin = rows[x_column], rows["gap"], compute_t_margin(rows["gap_mcse"], rows["reps"])
        traces.append(build_band(x, gap - margin, gap + margin, style["line"]["color"], legendgroup=style["name"]))
        traces.append(build_line(x, gap, mode="lines+markers", hovertemplate="%{y:.4f}", **style))
    ticks = np.sort(table[x_column].unique())
    x_axis, y_axis = build_log_axis(x_title, ticks, ticks), build_axis(y_title, rangemode="tozero")
    return build_figure(
        traces, height, xaxis=x_axis, yaxis=y_axis, shapes=[build_reference_line(y=0, width=1.5)], showlegend=True
    )


def plot_dr_gaps(table: pd.DataFrame) -> go.Figure:
    """For one design. Each line has the style of the procedure that cross-fitting is compared with."""
    labelled = table.assign(learner="dr", procedure=table["against"], method=table["against"].map(_COMPARATOR_LABELS))
    return plot_gaps(labelled, "n", "Observations, N", "RMSE, cross-fit minus comparator")


def plot_against_published(table: pd.DataFrame, title: str, tolerance: float) -> go.Figure:
    """Plot each cell's relative difference from the published value, and a band of ±`tolerance`."""
    limits, traces = table["paper"].agg(["min", "max"]).to_numpy() * [0.9, 1.1], []
    for _, rows, style in iterate_methods(table):
        hover_labels = [f"{row['dgp']}, N = {row['n']:,}" for row in rows.to_dict("records")]
        colour = add_opacity(style["line"]["color"], 0.4)
        error_bars = {"array": (Z_95 * rows["mcse"] / rows["paper"]).to_numpy(), "color": colour, "width": 0}
        trace_options = {
            "marker": style["marker"] | {"size": 7},
            "name": rows["paper_name"].iloc[0],
            "error_y": error_bars,
        }
        hover = {"text": hover_labels, "hovertemplate": "%{text}: %{y:+.1%}"}
        traces.append(build_markers(rows["paper"], rows["difference_pct"] / 100, **trace_options | hover))
    axes = {
        "xaxis": build_log_axis(f"Published {title}", limits),
        "yaxis": build_axis("Relative difference", tickformat="+.0%"),
    }
    tolerance_band = build_band(limits, [-tolerance] * 2, [tolerance] * 2, GREY)
    return build_figure(
        [tolerance_band, *traces], 380, shapes=[build_reference_line(y=0, width=1)], **axes
    ).update_layout(legend_itemwidth=30)
