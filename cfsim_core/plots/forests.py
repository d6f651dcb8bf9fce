"""Forest estimators: bands, coverage, kernels and local nuisances."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cfsim_core.estimands.intervals import Z_95
from cfsim_core.estimators.colours import GREY
from cfsim_core.measures import MEASURES
from cfsim_core.plots.style import (
    TRUTH_LINE,
    Panels,
    add_opacity,
    build_axis,
    build_band,
    build_figure,
    build_line,
    build_markers,
    build_reference_line,
    iterate_methods,
    round_up,
)

_MAX_MARKERS = 2000
_MAX_COVARIATES = 10


def plot_banded_curves(table: pd.DataFrame, covariate: str) -> go.Figure:
    panels = Panels(list(table["method"].unique()), max_columns=4, panel_height=240)
    extent = table[["low", "high", "truth"]].to_numpy()
    y_axis = build_axis("Effect", range=[extent.min() - 0.03 * np.ptp(extent), extent.max() + 0.03 * np.ptp(extent)])
    for panel, (_, rows, style) in enumerate(iterate_methods(table)):
        x, line_style = rows["position"], style["line"] | {"dash": "solid"}
        traces = [
            build_band(x, rows["low"], rows["high"], line_style["color"], 0.22),
            build_line(x, rows["truth"], line=TRUTH_LINE, name="truth", hovertemplate="%{y:.3f}"),
            build_line(x, rows["estimate"], line=line_style, name="estimate", hovertemplate="%{y:.3f}"),
        ]
        panels.add_traces(panel, traces, build_axis(covariate), y_axis)
    return panels.build_figure()


def plot_measure_along_covariate(table: pd.DataFrame, measure: str, covariate: str) -> go.Figure:
    traces = []
    for _, rows, style in iterate_methods(table):
        x, y, margin = rows["position"], rows[measure], Z_95 * rows[f"{measure}_mcse"]
        traces.append(build_band(x, y - margin, y + margin, style["line"]["color"], 0.1, legendgroup=style["name"]))
        traces.append(build_line(x, y, hovertemplate="%{y:.3f}", **style))
    y_axis, shapes = build_axis(MEASURES[measure].title, range=[0, round_up(1.1 * table[measure].max())]), []
    if measure == "coverage":
        y_min = min(0.5, np.floor(4 * table[measure].min()) / 4)
        y_axis, shapes = (
            y_axis | {"range": [y_min, 1.02], "tickformat": ".0%"},
            [build_reference_line(y=0.95, width=1.5)],
        )
    return build_figure(traces, 350, xaxis=build_axis(covariate), yaxis=y_axis, shapes=shapes, showlegend=True)


def plot_kernel_weights(
    rows: pd.DataFrame, point: tuple[float, float], names: tuple[str, str], colour: str
) -> go.Figure:
    """Plot the observations, with a marker area that increases with the kernel weight."""
    unweighted_rows, weighted_rows = (
        rows[rows["weight"] == 0].head(_MAX_MARKERS),
        rows[rows["weight"] > 0].nlargest(_MAX_MARKERS, "weight"),
    )
    sizes = 2 + 16 * np.sqrt(weighted_rows["weight"] / weighted_rows["weight"].max()).to_numpy()
    weighted_marker = {"color": add_opacity(colour, 0.45), "size": sizes, "line": {"width": 0}}
    point_marker = {"symbol": "x", "size": 16, "color": "#E69F00", "line": {"width": 1, "color": "black"}}
    traces = [
        build_markers(
            unweighted_rows["position"],
            unweighted_rows["other"],
            name="no weight",
            marker={"color": add_opacity(GREY, 0.3), "size": 3},
        ),
        build_markers(
            weighted_rows["position"],
            weighted_rows["other"],
            name="weighted",
            marker=weighted_marker,
            customdata=weighted_rows["weight"].to_numpy(),
        )
        | {"hovertemplate": "weight %{customdata:.2%}<extra></extra>"},
        build_markers([point[0]], [point[1]], name="test point", marker=point_marker),
    ]
    return build_figure(traces, 380, xaxis=build_axis(names[0]), yaxis=build_axis(names[1]))


def plot_importances(table: pd.DataFrame, colour: str) -> go.Figure:
    plotted = table.head(_MAX_COVARIATES)
    bars = {"type": "bar", "orientation": "h", "x": plotted["importance"].to_numpy(), "y": list(plotted["covariate"])}
    trace_options = {"marker": {"color": colour}, "hovertemplate": "%{x:.1%}<extra></extra>", "width": 0.6}
    x_axis = build_axis("Share of estimated heterogeneity", tickformat=".0%", showgrid=True)
    y_axis = build_axis(type="category", range=[max(len(plotted), 5) - 0.5, -0.5])
    return build_figure([bars | trace_options], 380, xaxis=x_axis, yaxis=y_axis)


def plot_local_and_global(table: pd.DataFrame, colour: str) -> go.Figure:
    panels = Panels(list(table["nuisance"].unique()), max_columns=2, panel_height=280)
    for panel, (_, rows) in enumerate(table.groupby("nuisance", sort=False)):
        plotted, limits = rows.nlargest(_MAX_MARKERS // 4, "weight"), [rows["truth"].min(), rows["truth"].max()]
        traces, errors = [build_line(limits, limits, line=TRUTH_LINE, showlegend=False, hoverinfo="skip")], []
        for fit, fit_colour in (("global", GREY), ("local", colour)):
            marker = {"color": add_opacity(fit_colour, 0.55), "size": 5}
            traces.append(
                build_markers(
                    plotted["truth"], plotted[fit], name=fit, legendgroup=fit, showlegend=not panel, marker=marker
                )
            )
            errors.append(f"{fit} {np.average((rows[fit] - rows['truth']) ** 2, weights=rows['weight']) ** 0.5:.2f}")
        panels.add_traces(
            panel, traces, build_axis("True"), build_axis("Estimated"), f"RMSE: {', '.join(errors)}", shared=False
        )
    return panels.build_figure(has_legend=True)
