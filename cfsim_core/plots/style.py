"""One colour per learner and one line style per procedure, on every page, in light and dark."""

from collections.abc import Iterator
from math import ceil, floor, log10
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from cfsim_core.arrays import Array
from cfsim_core.estimators import LEARNERS
from cfsim_core.estimators.colours import GREY, INDIGO, WINE
from cfsim_core.plots.escaping import escape_text

Spec = dict[str, Any]

PROCEDURE_STYLES = {  # dash, marker
    "in-sample": ("2px,6px", "x"),
    "outcome-in-sample": ("12px,4px,2px,4px", "triangle-up"),
    "full": ("solid", "circle"),
    "split": ("3px,3px", "diamond"),
    "cross-fit": ("9px,5px", "square"),
    "cross-fit-all": ("18px,6px", "star"),
    "k-fold": ("9px,3px,2px,3px,2px,3px", "triangle-down"),
}
ARMS = {0: ("Untreated", INDIGO), 1: ("Treated", WINE)}
TRUTH_LINE = {"color": GREY, "width": 2.5}

WIDE_LAYOUT = {"meta": "wide"}  # marks a layout that scrolls horizontally on a narrow screen

_FONT = {"size": 14}


def build_figure(traces: list[Spec], height: int = 360, **layout: Any) -> go.Figure:
    """Strings are shown literally. Wrap one in `Markup` to use plotly's tags, such as <b> and <br>."""
    legend = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": _FONT, "itemwidth": 40}
    legend["tracegroupgap"] = 0
    # Size the margin for the tick labels, since automargin would trigger a second render.
    y_axis = layout.get("yaxis", {})
    ticks = y_axis.get("ticktext", y_axis.get("categoryarray", ()))
    labels = [tick.striptags() if isinstance(tick, Markup) else tick for tick in ticks]
    margin = {"l": max(85, 25 + 7 * max(map(len, labels), default=0)), "r": 15, "t": 35, "b": 65}
    common = {"height": height, "margin": margin, "legend": legend, "font": _FONT}
    # Validation would dominate the build time. The tests enable it.
    return go.Figure(escape_text({"data": traces, "layout": common | layout}), _validate=False)


def build_axis(title: str = "", **options: Any) -> Spec:
    common = {"tickfont": _FONT, "automargin": True, "zeroline": False}
    return {"title": {"text": title, "font": _FONT, "standoff": 14}} | common | options


def build_log_axis(title: str, values: Any, ticks: Any = None) -> Spec:
    """Build a log axis with decimal tick labels. The range is rounded outward, so that it seldom changes."""
    values = np.asarray(values, float)
    values = values[values > 0]
    if not len(values):
        return build_axis(title, type="log")
    if ticks is not None:
        margin = 0.04 * max(np.ptp(np.log10(values)), 1)
        axis_range = [log10(values.min()) - margin, log10(values.max()) + margin]
    else:
        axis_range = [floor(8 * log10(values.min()) - 0.2) / 8, ceil(8 * log10(values.max()) + 0.2) / 8]
        width = axis_range[1] - axis_range[0]
        steps = (1, 1.5, 2, 3, 4, 5, 6, 8) if width < 1 else (1, 2, 5) if width < 3 else (1,)
        ticks = [step * 10.0**power for power in range(floor(axis_range[0]), ceil(axis_range[1]) + 1) for step in steps]
    return build_axis(
        title, type="log", range=axis_range, tickvals=list(ticks), ticktext=[f"{tick:,g}" for tick in ticks]
    )


def round_up(value: float) -> float:
    """Round up to a coarse step, so that an axis range does not change with every replication."""
    if not value > 0:
        return 1.0
    power = 10.0 ** floor(log10(value))
    return next(step * power for step in (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if step * power >= value * 0.999)


def add_opacity(colour: str, opacity: float) -> str:
    return f"rgba({','.join(str(channel) for channel in bytes.fromhex(colour[1:]))},{opacity})"


def lighten_colour(colour: str, strength: float) -> str:
    """Mixed with white, so that dark text on it is legible in a dark theme too."""
    return "#" + bytes(round(255 - strength * (255 - channel)) for channel in bytes.fromhex(colour[1:])).hex()


def get_learner_colour(learner: str) -> str:
    return LEARNERS[learner].colour if learner in LEARNERS else GREY


def iterate_methods(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, Spec]]:
    """Each method's name, rows, and the style of its lines and markers."""
    for name, rows in table.groupby("method", sort=False):
        colour, (dash, symbol) = (
            get_learner_colour(rows["learner"].iloc[0]),
            PROCEDURE_STYLES[rows["procedure"].iloc[0]],
        )
        line, marker = {"color": colour, "dash": dash, "width": 2.5}, {"color": colour, "symbol": symbol, "size": 9}
        yield str(name), rows, {"name": name, "legendgroup": name, "line": line, "marker": marker}


def build_line(x: Any, y: Any, **options: Any) -> Spec:
    return {"type": "scatter", "mode": "lines", "x": np.asarray(x), "y": np.asarray(y)} | options


def build_markers(x: Any, y: Any, **options: Any) -> Spec:
    return build_line(x, y, mode="markers", **options)


def build_band(x: Any, low: Any, high: Any, colour: str, opacity: float = 0.14, **options: Any) -> Spec:
    is_finite = np.isfinite(np.asarray(low, float)) & np.isfinite(np.asarray(high, float))
    x, low, high = (np.asarray(values)[is_finite] for values in (x, low, high))
    trace_options = {
        "fill": "toself",
        "fillcolor": add_opacity(colour, opacity),
        "line": {"width": 0},
        "hoverinfo": "skip",
    }
    return build_line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], **trace_options | {"showlegend": False} | options)


def build_histogram(values: Any, edges: Array, colour: str, **options: Any) -> Spec:
    """The share of all values in each bin."""
    bars = {"x": (edges[1:] + edges[:-1]) / 2, "y": np.histogram(values, edges)[0] / max(1, len(values))}
    return {"type": "bar", "marker": {"color": add_opacity(colour, 0.6), "line": {"width": 0}}} | bars | options


def compute_normal_density(x: Array, mean: Array | float, sd: float) -> Array:
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))


def build_reference_line(*, x: float | None = None, y: float | None = None, **line_options: Any) -> Spec:
    """A vertical or horizontal reference line across the plot."""
    coordinates = (
        {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
        if y is None
        else {"y0": y, "y1": y, "x0": 0, "x1": 1, "xref": "paper"}
    )
    return {"type": "line", "line": TRUTH_LINE | line_options} | coordinates


def build_annotation(text: str, x: float, y: float, **options: Any) -> Spec:
    return {"text": text, "x": x, "y": y, "showarrow": False, "font": {"size": 13}} | options


class Panels:
    """Small multiples. plotly's `make_subplots` would dominate a page's render time."""

    def __init__(self, titles: list[str], max_columns: int, panel_height: int = 220, gap: int = 45) -> None:
        self._gap = gap
        self.row_count = ceil(len(titles) / max_columns)
        self.column_count = ceil(len(titles) / self.row_count)
        self.height = panel_height * self.row_count + 70
        self.titles = titles
        self._traces: list[Spec] = []
        self._layout: Spec = {"annotations": [], "shapes": []}

    def add_traces(
        self,
        panel: int,
        traces: list[Spec],
        x: Spec,
        y: Spec,
        footnote: str = "",
        shared: bool = True,
        level: float | None = None,
        headnote: str = "",
    ) -> None:
        """With `shared` axes, only the outer panels are labelled. A line is drawn across at `level`."""
        row, column = divmod(panel, self.column_count)
        suffix = str(panel + 1) if panel else ""
        x_gap, y_gap = (0.02 if shared else 0.07), (self._gap if shared else 2 * self._gap) / self.height
        width, height = (1 + x_gap) / self.column_count, (1 + y_gap) / self.row_count
        x = x | {"domain": [column * width, min(1, (column + 1) * width - x_gap)], "anchor": f"y{suffix}"}
        y = y | {"domain": [max(0, 1 - (row + 1) * height + y_gap), 1 - row * height], "anchor": f"x{suffix}"}
        if shared and panel + self.column_count < len(self.titles):
            x |= {"title": {"text": ""}, "showticklabels": False}
        if column:
            y |= {"title": {"text": ""}, "showticklabels": not shared}
        self._layout |= {f"xaxis{suffix}": x, f"yaxis{suffix}": y}
        self._traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in traces]
        domain_reference = {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "yanchor": "bottom"}
        title = Markup("<b>{}</b>").format(self.titles[panel])
        self._layout["annotations"].append(build_annotation(title, 0, 1, xanchor="left", **domain_reference))
        if level is not None:
            self._layout["shapes"].append(
                build_reference_line(y=level, width=1.5) | {"xref": domain_reference["xref"], "yref": f"y{suffix}"}
            )
        notes = ((0, footnote), (1, headnote))
        self._layout["annotations"] += [
            build_annotation(text, 1, y, xanchor="right", **domain_reference) for y, text in notes if text
        ]

    def build_figure(self, has_legend: bool = False) -> go.Figure:
        layout = self._layout | (WIDE_LAYOUT if self.column_count > 1 else {})
        figure = build_figure(self._traces, self.height + 30 * has_legend, showlegend=has_legend, **layout)
        if has_legend:
            figure.layout.legend.y = 1 + (30 if any(self.titles) else 5) / self.height
        return figure


def describe_out_of_range(values: Array, low: float, high: float) -> str:
    """Return a note that counts the `values` outside [low, high], or "" if there are none."""
    count = int(np.count_nonzero((values < low) | (values > high)))
    return f"{count:,} off the scale" if count else ""
