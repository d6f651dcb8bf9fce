"""Histograms that compare distributions."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cfsim_core.estimands.intervals import Z_95
from cfsim_core.estimators.colours import GREY
from cfsim_core.plots.style import (
    ARMS,
    TRUTH_LINE,
    Panels,
    build_annotation,
    build_axis,
    build_figure,
    build_histogram,
    build_line,
    build_reference_line,
    compute_normal_density,
    describe_out_of_range,
    get_learner_colour,
)

_PROCEDURE_TITLES = {"in-sample": "In-sample", "full": "Out-of-bag (full)", "k-fold": "Other folds (k-fold)"}
_MAX_ABS_Z = 8


def plot_effect_and_sampling_spread(effects: pd.Series, estimates: pd.DataFrame) -> go.Figure:
    """Plot true effects across observations, and one group's estimates across samples."""
    edges = np.linspace(np.floor(effects.min()), np.ceil(effects.max()), 61)
    traces = [
        build_histogram(effects, edges, GREY, name="Across observations: true effects"),
        build_histogram(
            estimates["estimate"],
            edges,
            get_learner_colour(estimates["learner"].iloc[0]),
            name="Across samples: estimates",
        ),
    ]
    truth, y_axis = estimates["truth"].iloc[0], build_axis("Share", tickformat=".0%")
    label = build_annotation(" the group's truth", truth, 0.95, yref="paper", xanchor="left")
    overlays = {"shapes": [build_reference_line(x=truth)], "annotations": [label]}
    return build_figure(
        traces, 340, barmode="overlay", bargap=0.04, xaxis=build_axis("Effect"), yaxis=y_axis, **overlays
    )


def plot_propensities(table: pd.DataFrame) -> go.Figure:
    procedures = list(table["procedure"].unique())
    panels = Panels([_PROCEDURE_TITLES[name] for name in procedures], 1, 270 // len(procedures), gap=26)
    edges = np.linspace(0, 1, 41)
    for panel, procedure in enumerate(procedures):
        rows, traces = table[table["procedure"] == procedure], []
        for arm, (name, colour) in ARMS.items():
            values = rows.loc[rows["treatment"] == arm, "propensity"]
            traces.append(build_histogram(values, edges, colour, name=name, legendgroup=name, showlegend=not panel))
        panels.add_traces(
            panel,
            traces,
            build_axis("Estimated propensity", range=[0, 1]),
            build_axis(showticklabels=False, showgrid=False),
        )
    return panels.build_figure(has_legend=True).update_layout(barmode="overlay", bargap=0.04, margin={"l": 15, "t": 55})


def plot_standardized_errors(table: pd.DataFrame) -> go.Figure:
    """`z` against the standard normal curve that a Wald interval assumes."""
    procedures = list(table["procedure"].unique())
    panels, edges = (
        Panels([_PROCEDURE_TITLES[name] for name in procedures], 1, 100, gap=26),
        np.linspace(-1, 1, 49) * _MAX_ABS_Z,
    )
    grid = np.linspace(-4, 4, 81)
    normal = build_line(
        grid, compute_normal_density(grid, 0, 1) * (edges[1] - edges[0]), line=TRUTH_LINE, hoverinfo="skip"
    )
    for panel, procedure in enumerate(procedures):
        rows = table[table["procedure"] == procedure]
        counts = [
            f"{(rows['z'].abs() <= Z_95).mean():.0%} within ±1.96",
            describe_out_of_range(rows["z"].to_numpy(), *edges[[0, -1]]),
        ]
        x_axis = build_axis("Error, in standard errors", range=[-_MAX_ABS_Z, _MAX_ABS_Z], dtick=2)
        bars = build_histogram(rows["z"], edges, get_learner_colour(rows["learner"].iloc[0]), name="")
        y_axis = build_axis(range=[0, 0.18], showticklabels=False, showgrid=False)
        panels.add_traces(panel, [bars, normal], x_axis, y_axis, headnote="; ".join(filter(None, counts)))
    return panels.build_figure().update_layout(bargap=0.04, margin={"l": 15})
