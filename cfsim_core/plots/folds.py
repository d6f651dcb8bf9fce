"""The fold diagram."""

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from cfsim_core.estimators.colours import GREY, INDIGO, OLIVE, TEAL, WINE
from cfsim_core.plots.style import build_axis, build_figure, lighten_colour

_ROLES = {  # by the table's `role`: label, colour
    "propensity": ("fits the propensity", lighten_colour(INDIGO, 0.55)),
    "outcome": ("fits the outcome", lighten_colour(TEAL, 0.55)),
    "propensity + outcome": ("fits both nuisances", lighten_colour(OLIVE, 0.5)),
    "effect": ("estimates the effect", lighten_colour(WINE, 0.7)),
    "propensity + outcome + effect": ("plays every role", lighten_colour(WINE, 0.4)),
    "unused": ("unused", lighten_colour(GREY, 0.25)),
}
_MAX_FOLDS_WITH_COUNTS = 6


def plot_fold_diagram(table: pd.DataFrame, with_counts: bool = True) -> go.Figure:
    """Plot a bar for each rotation, with a block for each fold whose width is its row count."""
    table = table.assign(start=table.groupby("rotation")["rows"].cumsum() - table["rows"])
    shows_counts = with_counts and table["fold"].max() <= _MAX_FOLDS_WITH_COUNTS
    traces = []
    for role, (label, colour) in _ROLES.items():
        if len(blocks := table[table["role"] == role]):
            counts = [
                Markup("{:,} rows<br>{:,} treated").format(rows, treated)
                for rows, treated in zip(blocks["rows"], blocks["treated"], strict=True)
            ]
            gap = 0.002 * (table["start"] + table["rows"]).max()
            traces.append(
                {"type": "bar", "orientation": "h", "name": label, "marker": {"color": colour, "line": {"width": 0}}}
                | {"y": blocks["rotation"].to_numpy(), "x": blocks["rows"].to_numpy() - 2 * gap}
                | {"base": blocks["start"].to_numpy() + gap, "hovertext": counts, "hoverinfo": "text"}
                | (
                    {"text": counts, "textposition": "inside", "insidetextanchor": "middle", "textangle": 0}
                    if shows_counts
                    else {}
                )
            )
    folds = table[table["rotation"] == 1].groupby("fold").agg(start=("start", "min"), rows=("rows", "sum"))
    rotations = table["rotation"].unique()
    x_axis = build_axis(
        "Fold", tickvals=(folds["start"] + folds["rows"] / 2).to_numpy(), ticktext=list(map(str, folds.index))
    )
    y_axis = build_axis("Rotation", tickvals=rotations, autorange="reversed", showgrid=False)
    height = 120 + min(60 * len(rotations), max(260, 22 * len(rotations)))
    figure = build_figure(traces, height, barmode="overlay", bargap=0.12, showlegend=True, xaxis=x_axis, yaxis=y_axis)
    return figure.update_layout(margin_l=50, legend_itemwidth=30)
