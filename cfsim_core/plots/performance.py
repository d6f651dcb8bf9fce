"""Measures by method, sample size and treatment share."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from cfsim_core.estimands.intervals import Z_95
from cfsim_core.estimators.colours import GREY
from cfsim_core.measures import MEASURES
from cfsim_core.plots.style import (
    Spec,
    add_opacity,
    build_axis,
    build_band,
    build_figure,
    build_line,
    build_log_axis,
    build_markers,
    build_reference_line,
    get_learner_colour,
    iterate_methods,
    round_up,
)


def _build_method_axis(names: list[str]) -> Spec:
    return build_axis(type="category", categoryorder="array", categoryarray=names[::-1], showgrid=False)


def _build_error_bar_markers(rows: pd.DataFrame, value: str, mcse: str, name: str, style: Spec) -> Spec:
    error_bars = {"array": Z_95 * rows[mcse].to_numpy(), "color": style["line"]["color"], "thickness": 2, "width": 0}
    return build_markers(
        rows[value], rows[name], error_x=error_bars, marker=style["marker"] | {"size": 11}, hoverinfo="x"
    )


def plot_ranking(table: pd.DataFrame, measure: str = "rmse") -> go.Figure:
    """Plot `measure` by method, labelled with its rank. Tied methods share a rank."""
    labels = map(Markup("{}  <b>{}</b>").format, table["method"], table["rank"])
    # pandas' string dtype would turn Markup into str.
    table = table.assign(tick_label=pd.Series(list(labels), table.index, dtype=object))
    traces = []
    for _, rows, style in iterate_methods(table):
        text = {"mode": "text", "text": [f"  {value:.3f}" for value in rows["value"]], "textposition": "middle right"}
        label = build_markers(
            rows["value"] + Z_95 * rows["mcse"].fillna(0), rows["tick_label"], hoverinfo="skip", cliponaxis=False
        )
        traces += [_build_error_bar_markers(rows, "value", "mcse", "tick_label", style), label | text]
    x_axis = build_axis(MEASURES[measure].title, range=[0, round_up(1.3 * table["value"].max())], showgrid=True)
    y_axis = _build_method_axis(list(table["tick_label"]))
    return build_figure(traces, height=max(300, 70 + 42 * len(table)), xaxis=x_axis, yaxis=y_axis, showlegend=False)


def plot_stacked_bars(table: pd.DataFrame, parts: dict[str, str], title: str, height: int = 400) -> go.Figure:
    """Two parts of a total for each method: the first opaque, the second translucent."""
    traces: list[Spec] = []
    for (column, name), opacity in zip(parts.items(), (1, 0.35), strict=True):
        bar = {"type": "bar", "orientation": "h", "name": name, "legendgroup": name}
        colours = [add_opacity(get_learner_colour(learner), opacity) for learner in table["learner"]]
        values = {"x": table[column].to_numpy(), "y": list(table["method"]), "hovertemplate": "%{x:.3g}"}
        traces.append(bar | values | {"marker": {"color": colours}, "showlegend": False})
        traces.append(bar | {"x": [None], "y": [None], "marker": {"color": add_opacity(GREY, opacity)}})
    x_axis = build_axis(title, range=[0, round_up(table[list(parts)].sum(axis=1).max())], showgrid=True)
    y_axis = _build_method_axis(list(table["method"]))
    figure = build_figure(
        traces, height=max(height, 70 + 36 * len(table)), barmode="relative", xaxis=x_axis, yaxis=y_axis
    )
    return figure.update_layout(legend_traceorder="normal")


def plot_bias_and_variance(table: pd.DataFrame, height: int = 400) -> go.Figure:
    return plot_stacked_bars(table, {"bias2": "Bias²", "variance": "Variance"}, "Mean squared error", height)


def plot_curves(
    table: pd.DataFrame, x_column: str, measure: str, height: int = 420, has_guide: bool = True
) -> go.Figure:
    """A measure over `n` or `share`, with 95% Monte Carlo bands. Positive measures have a log scale.

    A column `paper` is drawn as open markers.
    """
    definition, traces = MEASURES[measure], []
    table = table.sort_values(x_column, kind="stable")
    is_log = definition.is_positive and bool((table[measure] > 0).all())
    for _, rows, style in iterate_methods(table):
        value, margin = rows[measure], Z_95 * rows[f"{measure}_mcse"]
        # On a log scale the band is formed there, so that it cannot reach zero.
        low, high = (value * np.exp(sign * margin / value) if is_log else value + sign * margin for sign in (-1, 1))
        traces.append(build_band(rows[x_column], low, high, style["line"]["color"], legendgroup=style["name"]))
        traces.append(build_line(rows[x_column], value, mode="lines+markers", hovertemplate="%{y:.4g}", **style))
        if "paper" in rows:
            marker = style["marker"] | {"symbol": style["marker"]["symbol"] + "-open", "size": 12, "line": {"width": 2}}
            traces.append(
                build_markers(rows[x_column], rows["paper"], name="published", marker=marker, showlegend=False)
            )
    ticks, extent = table[x_column].unique(), table.filter([measure, "paper"]).to_numpy().ravel()
    if has_guide and x_column == "n" and is_log and definition.root_n_slope and len(ticks) > 1:
        root_n_values = table.loc[table["n"] == ticks[0], measure].max() * (ticks / ticks[0]) ** definition.root_n_slope
        traces.append(
            build_line(ticks, root_n_values, name="root-N rate", line={"color": GREY, "width": 1.5}, hoverinfo="skip")
        )
    x_axis = (
        build_log_axis("Observations, N", ticks, ticks)
        if x_column == "n"
        else build_axis("Share treated", tickvals=ticks, tickformat=".0%")
    )
    y_axis = build_log_axis(definition.title, extent) if is_log else build_axis(definition.title)
    return build_figure(traces, height, xaxis=x_axis, yaxis=y_axis)


def plot_accuracy_against_time(table: pd.DataFrame) -> go.Figure:
    """Each line follows one method as N grows."""
    traces = [
        build_line(rows["seconds"], rows["rmse"], mode="lines+markers", customdata=rows["n"].to_numpy(), **style)
        | {"hovertemplate": "N = %{customdata:,}: RMSE %{y:.3f} in %{x:.3g} s"}
        for _, rows, style in iterate_methods(table.sort_values("n", kind="stable"))
    ]
    x_axis, y_axis = (
        build_log_axis("CPU seconds per replication", table["seconds"]),
        build_log_axis("RMSE", table["rmse"]),
    )
    return build_figure(traces, height=400, xaxis=x_axis, yaxis=y_axis)


def plot_final_learners(table: pd.DataFrame) -> go.Figure:
    """For one N: accuracy against time. A line leads from a forest as the last stage to an additive one."""
    traces = []
    for _, rows, style in iterate_methods(
        table.assign(method=table["method"].str.replace("forest · k-fold", "forest"))
    ):
        symbols = [
            style["marker"]["symbol"] + "-open" * (final_learner == "additive")
            for final_learner in rows["final_learner"]
        ]
        marker = style["marker"] | {
            "symbol": symbols,
            "size": 13,
            "line": {"width": 2, "color": style["line"]["color"]},
        }
        trace_options = style | {"marker": marker, "line": style["line"] | {"width": 1.5}}
        mode = "lines+markers" if len(rows) > 1 else "markers"
        traces.append(
            build_line(
                rows["seconds"], rows["rmse"], mode=mode, hovertemplate="RMSE %{y:.3f} in %{x:.2g} s", **trace_options
            )
        )
    x_axis, y_axis = (
        build_log_axis("CPU seconds per replication", table["seconds"]),
        build_axis("RMSE", range=[0, round_up(1.05 * table["rmse"].max())]),
    )
    return build_figure(traces, 350, xaxis=x_axis, yaxis=y_axis).update_layout(
        legend={"itemwidth": 30, "font_size": 13, "x": -0.15}
    )


def plot_bias(table: pd.DataFrame, min_upper_limit: float) -> go.Figure:
    """Plot the mean error over test points and replications. The axis extends to at least `min_upper_limit`."""
    traces = [
        _build_error_bar_markers(rows, "bias", "bias_mcse", "method", style)
        for _, rows, style in iterate_methods(table)
    ]
    axis_range = [
        min(-0.2 * min_upper_limit, 1.2 * table["bias"].min()),
        max(min_upper_limit, 1.2 * table["bias"].max()),
    ]
    x_axis, y_axis = build_axis("Bias", range=axis_range, showgrid=True), _build_method_axis(list(table["method"]))
    return build_figure(
        traces, 300, xaxis=x_axis, yaxis=y_axis, shapes=[build_reference_line(x=0, width=1.5)], showlegend=False
    )
