"""The data and intermediate values of one replication."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cfsim_core.estimators.colours import BLUE, GREY, VERMILION
from cfsim_core.plots.style import (
    ARMS,
    TRUTH_LINE,
    Panels,
    Spec,
    add_opacity,
    build_axis,
    build_figure,
    build_histogram,
    build_line,
    build_markers,
)

_BIN_COUNT = 40
_MAX_MARKERS = 1500
_NUISANCE_TITLES = {
    "propensity": "Propensity e",
    "mu0": "Untreated outcome μ₀",
    "mu1": "Treated outcome μ₁",
    "m": "Mean outcome m",
}


def _plot_histograms(
    groups: list[tuple[str, str, Any]], title: str, value_range: tuple[float, float] | None = None
) -> go.Figure:
    """Overlaid shares in common bins, from (name, colour, values)."""
    edges = np.histogram_bin_edges(np.concatenate([values for _, _, values in groups]), _BIN_COUNT, value_range)
    traces = [build_histogram(values, edges, colour, name=name) for name, colour, values in groups]
    y_axis = build_axis("Share of observations", tickformat=".0%")
    return build_figure(
        traces, 270, barmode="overlay", bargap=0.04, xaxis=build_axis(title), yaxis=y_axis, showlegend=len(groups) > 1
    )


def plot_by_arm(
    observations: pd.DataFrame, column: str, title: str, value_range: tuple[float, float] | None = None
) -> go.Figure:
    groups = [(*ARMS[arm], observations.loc[observations["treatment"] == arm, column]) for arm in ARMS]
    return _plot_histograms(groups, title, value_range)


def plot_potential_outcomes(observations: pd.DataFrame) -> go.Figure:
    groups = [
        ("Y(0)", ARMS[0][1], observations["untreated_outcome"]),
        ("Y(1)", ARMS[1][1], observations["treated_outcome"]),
    ]
    return _plot_histograms(groups, "Potential outcome")


def plot_true_effects(observations: pd.DataFrame) -> go.Figure:
    return _plot_histograms([("Effect", GREY, observations["effect"])], "True effect τ(X)")


def plot_correlations(table: pd.DataFrame) -> go.Figure:
    names = list(table["covariate"])
    scale = [[0, VERMILION], [0.5, add_opacity(GREY, 0.05)], [1, BLUE]]
    heatmap = {"type": "heatmap", "z": table[names].to_numpy(), "x": names, "y": names, "zmin": -1, "zmax": 1}
    trace_options = {
        "colorscale": scale,
        "colorbar": {"thickness": 10},
        "hovertemplate": "%{x}, %{y}: %{z:.2f}<extra></extra>",
    }
    return build_figure(
        [heatmap | trace_options], 300, xaxis=build_axis(nticks=8), yaxis=build_axis(autorange="reversed", nticks=8)
    )


def _build_scatter_traces(rows: pd.DataFrame, x: str, y: str, in_legend: bool = True) -> list[Spec]:
    """Plot `y` against `x` by arm. For rendering speed, `rows` is thinned evenly, keeping the extremes of `y`."""
    step = -(-len(rows) // _MAX_MARKERS)
    order = np.argsort(rows[y].to_numpy())
    plotted = rows.iloc[np.unique(np.r_[order[:10], order[-10:], np.arange(0, len(rows), step)])]
    traces = []
    for arm, (name, colour) in ARMS.items():
        part = plotted[plotted["treatment"] == arm]
        marker = {"color": add_opacity(colour, 0.5), "size": 5}
        traces.append(build_markers(part[x], part[y], name=name, legendgroup=name, showlegend=in_legend, marker=marker))
    limits = [rows[x].min(), rows[x].max()]
    return [*traces, build_line(limits, limits, line=TRUTH_LINE, showlegend=False, hoverinfo="skip")]


def plot_nuisances(table: pd.DataFrame) -> go.Figure:
    names = list(table["nuisance"].unique())
    panels = Panels([_NUISANCE_TITLES[name] for name in names], max_columns=3, panel_height=260)
    for panel, name in enumerate(names):
        traces = _build_scatter_traces(table[table["nuisance"] == name], "truth", "estimate", in_legend=panel == 0)
        panels.add_traces(panel, traces, build_axis("True"), build_axis("Estimated"), shared=False)
    return panels.build_figure(has_legend=True)


def plot_pseudo_outcomes(table: pd.DataFrame) -> go.Figure:
    traces = _build_scatter_traces(table, "true_effect", "pseudo_outcome")
    return build_figure(traces, 340, xaxis=build_axis("True effect"), yaxis=build_axis("Pseudo-outcome"))


def plot_final_estimates(table: pd.DataFrame, colour: str) -> go.Figure:
    plotted, limits = table.head(_MAX_MARKERS), [table["truth"].min(), table["truth"].max()]
    points = build_markers(
        plotted["truth"], plotted["estimate"], name="", marker={"color": add_opacity(colour, 0.5), "size": 5}
    )
    diagonal = build_line(limits, limits, line=TRUTH_LINE, hoverinfo="skip")
    return build_figure(
        [points, diagonal], 340, xaxis=build_axis("True effect"), yaxis=build_axis("Estimate"), showlegend=False
    )
