"""Estimated effects against the truth."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from cfsim_core.arrays import Array
from cfsim_core.estimators.colours import GREY
from cfsim_core.plots.style import (
    TRUTH_LINE,
    Panels,
    add_opacity,
    build_annotation,
    build_axis,
    build_band,
    build_figure,
    build_line,
    build_markers,
    build_reference_line,
    compute_normal_density,
    describe_out_of_range,
    get_learner_colour,
    iterate_methods,
    round_up,
)

_RIDGE_HEIGHT = 0.82
_MAX_LINES = 100


def _estimate_kernel_density(grid: Array, values: Array) -> Array:
    """Gaussian, with Silverman's bandwidth, as in the paper."""
    scaled_iqr = np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34
    bandwidth = 0.9 * min(values.std(ddof=1), scaled_iqr or np.inf) * len(values) ** -0.2
    return compute_normal_density(grid[:, None], values, max(bandwidth, grid[1] - grid[0])).mean(axis=1)


def plot_sampling_distributions(table: pd.DataFrame, error_bound: float) -> go.Figure:
    """A ridge for each method, beside the normal curve that an unbiased estimator of equal variance would have."""
    truth, half_width = table["truth"].iloc[0], round_up(error_bound)
    grid = np.linspace(truth - half_width, truth + half_width, 241)
    traces, annotations, names = (
        [],
        [build_annotation(Markup("<b>truth</b>"), truth, 1, yref="paper", yanchor="bottom")],
        [],
    )
    for row, (name, rows, style) in enumerate(iterate_methods(table)):
        values, baseline, colour = rows["estimate"].to_numpy(float), -row, style["line"]["color"]
        names.append(name)
        if len(values) > 2 and np.ptp(values) > 0:
            density = _estimate_kernel_density(grid, values)
            normal = compute_normal_density(grid, truth, max(values.std(ddof=1), grid[1] - grid[0]))
            scale = _RIDGE_HEIGHT / max(density.max(), normal.max())
            traces += [
                build_band(grid, np.full(len(grid), baseline), baseline + scale * density, colour, 0.3),
                build_line(grid, baseline + scale * normal, line={"color": GREY, "width": 1.2}, hoverinfo="skip"),
                build_line(grid, baseline + scale * density, line=style["line"] | {"width": 2}, hoverinfo="skip"),
            ]
        tick = {"symbol": "line-ns-open", "color": colour, "size": 6}
        traces.append(
            build_markers(values, np.full(len(values), baseline), marker=tick, name=name, hovertemplate="%{x:.3f}")
        )
        if outlier_note := describe_out_of_range(values, grid[0], grid[-1]):
            annotations.append(build_annotation(outlier_note, 1, baseline + 0.4, xref="paper", xanchor="right"))
    rows_axis = build_axis(
        tickvals=0.3 - np.arange(len(names)), ticktext=names, range=[0.8 - len(names), 0.95], showgrid=False
    )
    return build_figure(
        traces,
        height=max(300, 70 + 42 * len(names)),
        xaxis=build_axis("Estimated effect", range=[grid[0], grid[-1]]),
        yaxis=rows_axis,
        shapes=[build_reference_line(x=truth)],
        annotations=annotations,
        showlegend=False,
    )


def _compute_effect_range(truth: pd.Series, margin: float) -> list[float]:
    return [truth.min() - round_up(margin), truth.max() + round_up(margin)]


def plot_estimated_against_true(table: pd.DataFrame, error_bound: float) -> go.Figure:
    panels = Panels(list(table["method"].unique()), max_columns=4, panel_height=190)
    low, high = _compute_effect_range(table["truth"], error_bound / 3 if np.ptp(table["truth"]) else error_bound)
    for panel, (_, rows, style) in enumerate(iterate_methods(table)):
        colour, hover = style["line"]["color"], "true %{x:.2f}, estimated %{y:.2f}<extra></extra>"
        traces = [
            build_markers(
                rows["truth"],
                rows["first_estimate"],
                marker={"color": add_opacity(GREY, 0.35), "size": 4},
                hovertemplate=hover,
            ),
            build_markers(
                rows["truth"], rows["mean_estimate"], marker={"color": colour, "size": 4}, hovertemplate=hover
            ),
            build_line([low, high], [low, high], line=TRUTH_LINE | {"width": 1.5}, hoverinfo="skip"),
        ]
        outlier_note = describe_out_of_range(rows[["first_estimate", "mean_estimate"]].to_numpy(), low, high)
        panels.add_traces(
            panel,
            traces,
            build_axis("True effect", range=[low, high]),
            build_axis("Estimate", range=[low, high]),
            outlier_note,
        )
    return panels.build_figure()


def plot_effect_curves(table: pd.DataFrame, covariate: str, error_bound: float) -> go.Figure:
    traces = []
    for _, rows, style in iterate_methods(table):
        traces.append(
            build_band(
                rows["position"], rows["low"], rows["high"], style["line"]["color"], 0.07, legendgroup=style["name"]
            )
        )
        traces.append(build_line(rows["position"], rows["mean"], hovertemplate="%{y:.3f}", **style))
    truth = table.drop_duplicates("position")
    traces.append(build_line(truth["position"], truth["truth"], name="truth", line=TRUTH_LINE | {"width": 5}))
    # The range grows only if a curve would otherwise leave it.
    overshoot = max(truth["truth"].min() - table["low"].min(), table["high"].max() - truth["truth"].max())
    y_axis = build_axis("Effect", range=_compute_effect_range(truth["truth"], max(error_bound / 3, overshoot)))
    return build_figure(traces, height=400, xaxis=build_axis(covariate), yaxis=y_axis)


def plot_replication_lines(table: pd.DataFrame, covariate: str, reference_x: float | None = None) -> go.Figure:
    """For one method: a thin line for each replication, their mean, and the truth."""
    colour, pivoted = get_learner_colour(table["learner"].iloc[0]), table.pivot(index="replication", columns="position")
    x, estimates, truth = pivoted["estimate"].columns, pivoted["estimate"].to_numpy(), pivoted["truth"].iloc[0]
    # One NaN-separated trace, since a browser renders 100 separate traces slowly.
    replication_lines = np.pad(estimates[:_MAX_LINES], ((0, 0), (0, 1)), constant_values=np.nan)
    replication_style = {"line": {"color": add_opacity(colour, 0.3), "width": 1}, "hoverinfo": "skip"}
    traces = [
        build_line(
            np.tile([*x, np.nan], len(replication_lines)),
            replication_lines.ravel(),
            name="one sample",
            **replication_style,
        ),
        build_line(x, estimates.mean(axis=0), name="mean of all", line={"color": colour, "width": 4}),
        build_line(x, truth, name="truth", line=TRUTH_LINE | {"width": 5}),
    ]
    low, high = (
        min(0, truth.min(), np.nanmin(replication_lines)),
        max(round_up(truth.max()), np.nanmax(replication_lines)),
    )
    shapes = [] if reference_x is None else [build_reference_line(x=reference_x, width=1.5, dash="dot")]
    return build_figure(
        traces, 340, xaxis=build_axis(covariate), yaxis=build_axis("Effect", range=[low, high]), shapes=shapes
    )
