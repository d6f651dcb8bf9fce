"""Average effects by folds, repetitions and seeds: the figures of Karim and Mondol."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cfsim_core.estimands.intervals import Z_95
from cfsim_core.estimators import LEARNERS
from cfsim_core.estimators.colours import BLUE, GREY, VERMILION
from cfsim_core.plots.style import (
    Panels,
    Spec,
    add_opacity,
    build_axis,
    build_band,
    build_figure,
    build_line,
    build_markers,
    get_learner_colour,
    iterate_methods,
)

PROCEDURE_LABELS = {
    "in-sample": "No splitting",
    "full": "Out-of-bag",
    "split": "One split",
    "k-fold": "Single cross-fit",
    "cross-fit": "Generalization 1",
    "cross-fit-all": "Generalization 2",
}
_NOMINAL_VALUES = {"bias": 0.0, "relative_se_error": 0.0, "coverage": 0.95, "bias_eliminated_coverage": 0.95}
_MAX_INTERVALS = 500


def _label_methods(table: pd.DataFrame) -> pd.DataFrame:
    """Set `method` to the paper's label of the procedure, prefixed by the learner if there are several."""
    names = table["procedure"].map(lambda name: PROCEDURE_LABELS.get(name, name))
    titles = table["learner"].map(lambda name: f"{LEARNERS[name].title} · ") if table["learner"].nunique() > 1 else ""
    return table.assign(method=titles + names)


def _append_fold_counts(table: pd.DataFrame) -> pd.Series:
    return table["method"] + table["folds"].map(lambda folds: f", {folds} folds" if folds > 1 else "")


def _build_fold_axis(folds: pd.Series) -> Spec:
    ticks = sorted(folds.unique())
    names = [str(tick) if tick > 1 else "none" for tick in ticks]
    return build_axis("Folds", tickvals=ticks, ticktext=names, range=[ticks[0] - 0.7, ticks[-1] + 0.7])


def _build_measure_axis(title: str, measure: str, values: pd.Series) -> Spec:
    if measure in _NOMINAL_VALUES:
        values = pd.concat([values, pd.Series([_NOMINAL_VALUES[measure]])])
    margin = 0.08 * (values.max() - values.min()) or 0.05 * abs(values.max()) or 1
    axis_range = [values.min() - margin, values.max() + margin]
    if measure in ("seconds", "failed_repetitions"):
        axis_range = [-0.05 * (values.max() or 4), 1.1 * (values.max() or 4)]
    return build_axis(title, range=axis_range, tickformat=".0%" if "coverage" in measure else "")


def _compute_interval_limits(table: pd.DataFrame, measure: str, error_column: str) -> pd.Series:
    margins = Z_95 * table[error_column].fillna(0) if error_column in table else 0
    limits = pd.concat([table[measure] - margins, table[measure] + margins])
    return limits.clip(0, 1) if "coverage" in measure else limits


def _build_error_bars(rows: pd.DataFrame, error_column: str, colour: str) -> Spec:
    if error_column not in rows:
        return {}
    return {"error_y": {"array": Z_95 * rows[error_column].to_numpy(), "color": add_opacity(colour, 0.5), "width": 0}}


def _dodge_methods(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.Series, Spec]]:
    """Yield each method's rows, x values and style, offset horizontally so that error bars do not overlap."""
    count = table["method"].nunique()
    for index, (_, rows, style) in enumerate(iterate_methods(table.sort_values("folds", kind="stable"))):
        yield rows, rows["folds"] + 0.4 * (index - (count - 1) / 2) / count, style


def plot_by_folds(
    table: pd.DataFrame,
    measure: str,
    title: str,
    error: str | None = None,
    secondary_measure: tuple[str, str] | None = None,
    published: pd.DataFrame | None = None,
) -> go.Figure:
    """A panel for each N. `secondary_measure` is (column, label) of a second measure, drawn in grey."""
    table, error = _label_methods(table), error or f"{measure}_mcse"
    sizes = sorted(table["n"].unique())
    panels = Panels([f"N = {n:,}" * (len(sizes) > 1) for n in sizes], max_columns=3, panel_height=250)
    extent = [
        _compute_interval_limits(table, measure, error),
        *(
            [_compute_interval_limits(table, secondary_measure[0], f"{secondary_measure[0]}_mcse")]
            if secondary_measure
            else []
        ),
    ]
    published_rows = pd.DataFrame(columns=["n", "folds", measure])
    if published is not None and measure in published:
        published_rows = published.merge(table[["learner", "procedure", "n", "folds"]]).dropna(subset=measure)
        extent.append(published_rows[measure])
    y_axis = _build_measure_axis(title, measure, pd.concat(extent))
    for panel, n in enumerate(sizes):
        traces = []
        for index, (rows, x, style) in enumerate(_dodge_methods(table[table["n"] == n])):
            trace_options = {"mode": "lines+markers", "hovertemplate": "%{y:.4g}", "showlegend": panel == 0}
            traces.append(
                build_line(
                    x,
                    rows[measure],
                    **trace_options | style | _build_error_bars(rows, error, style["line"]["color"]),
                )
            )
            if secondary_measure:
                secondary_style = {key: style[key] | {"color": GREY} for key in ("line", "marker")}
                names = {"name": secondary_measure[1], "legendgroup": secondary_measure[1], "legendrank": 2000}
                secondary_style |= _build_error_bars(rows, f"{secondary_measure[0]}_mcse", GREY)
                traces.append(
                    build_line(
                        x - 0.1,
                        rows[secondary_measure[0]],
                        **trace_options | secondary_style | names | {"showlegend": panel == index == 0},
                    )
                )
        if len(points := published_rows[published_rows["n"] == n]):
            marker = {"symbol": "circle-open", "size": 13, "color": VERMILION, "line": {"width": 2}}
            names = {"name": "Published", "legendgroup": "Published", "legendrank": 3000, "showlegend": panel == 0}
            traces.append(build_markers(points["folds"], points[measure], marker=marker, **names))
        panels.add_traces(panel, traces, _build_fold_axis(table["folds"]), y_axis, level=_NOMINAL_VALUES.get(measure))
    return panels.build_figure(has_legend=True)


def plot_by_repetitions(table: pd.DataFrame, measure: str, title: str) -> go.Figure:
    """For one N: a panel for each method and number of folds."""
    table = _label_methods(table).pipe(lambda labelled: labelled.assign(method=_append_fold_counts(labelled)))
    panels = Panels(list(table["method"].unique()), max_columns=3, panel_height=190)
    y_axis = _build_measure_axis(title, measure, _compute_interval_limits(table, measure, f"{measure}_mcse"))
    x_axis = build_axis("Repetitions", dtick=1 if table["repetitions"].max() <= 10 else None)
    for panel, (_, rows, style) in enumerate(iterate_methods(table)):
        x, y, margin = rows["repetitions"], rows[measure], Z_95 * rows[f"{measure}_mcse"]
        curve = build_line(x, y, mode="lines+markers", hovertemplate="%{x}: %{y:.4g}", **style)
        traces = [build_band(x, y - margin, y + margin, style["line"]["color"]), curve]
        panels.add_traces(panel, traces, x_axis, y_axis, level=_NOMINAL_VALUES.get(measure))
    return panels.build_figure()


def _build_segments(low: pd.Series, high: pd.Series, height: pd.Series, **options: object) -> Spec:
    separators = np.full(len(low), np.nan)
    return build_line(
        np.column_stack([low, high, separators]).ravel(),
        np.column_stack([height, height, separators]).ravel(),
        **options,
    )


def plot_zip(table: pd.DataFrame) -> go.Figure:
    """For one N: intervals ordered by standardized error. Nominal coverage ends at the 95th centile."""
    table = _label_methods(table).pipe(lambda labelled: labelled.assign(method=_append_fold_counts(labelled)))
    panels, truth = Panels(list(table["method"].unique()), max_columns=3, panel_height=250), table["truth"].iloc[0]
    half_width = 1.05 * max(table["high"].max() - truth, truth - table["low"].min())
    x_axis = build_axis("95% interval", range=[truth - half_width, truth + half_width], nticks=5)
    for panel, (_, rows, _) in enumerate(iterate_methods(table)):
        plotted = rows.sort_values("centile", ascending=False).iloc[:: -(-len(rows) // _MAX_INTERVALS)]
        width = float(np.clip(120 / len(plotted), 0.8, 5))
        traces = [build_line([truth, truth], [0, 102], line={"color": GREY, "width": 2}, hoverinfo="skip")]
        for covers, colour in ((True, add_opacity(BLUE, 0.75)), (False, VERMILION)):
            part = plotted[plotted["covers"] == covers]
            trace_options = {"line": {"color": colour, "width": width}, "hoverinfo": "skip"}
            traces.append(_build_segments(part["low"], part["high"], part["centile"], **trace_options))
        y_axis = build_axis("Distance from truth, centile", range=[0, 102], tickvals=[5, 50, 95], showgrid=False)
        panels.add_traces(panel, traces, x_axis, y_axis, f"{rows['covers'].mean():.0%} cover", level=95)
    return panels.build_figure()


def plot_seed_spread(table: pd.DataFrame, column: str, title: str, learner: str) -> go.Figure:
    """A box for each number of repetitions, from the 2.5th to the 97.5th percentile of its results."""

    def build_box(count: Hashable, values: pd.Series) -> Spec:
        quantiles = ([value] for value in np.quantile(values, [0.025, 0.25, 0.5, 0.75, 0.975]))
        parts = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), quantiles, strict=True))
        name = f"{count} repetition{'s' * (count != 1)}"
        return {
            "type": "box",
            "orientation": "h",
            "y": [name],
            "name": "",
            "line": {"color": get_learner_colour(learner)},
        } | parts

    traces = [build_box(count, values) for count, values in table.groupby("repetitions")[column]]
    return build_figure(
        traces, 260, xaxis=build_axis(title, showgrid=True), yaxis=build_axis(autorange="reversed"), showlegend=False
    )


def plot_intervals_by_method(table: pd.DataFrame, title: str) -> go.Figure:
    """For real data: an interval for each method, number of folds and seed."""
    table = _label_methods(table).pipe(lambda labelled: labelled.assign(method=_append_fold_counts(labelled)))
    traces, names, first_seed, seed_range = [], [], table["seed"].min(), max(1, np.ptp(table["seed"]))
    for index, (name, rows, style) in enumerate(iterate_methods(table)):
        error_bars = {"error_x": {"color": add_opacity(style["line"]["color"], 0.5), "width": 0, "symmetric": False}}
        error_bars["error_x"]["array"] = (rows["ci_high"] - rows["estimate"]).to_numpy()
        error_bars["error_x"]["arrayminus"] = (rows["estimate"] - rows["ci_low"]).to_numpy()
        height = index + 0.55 * ((rows["seed"] - first_seed) / seed_range - 0.5)
        trace_options = {"marker": style["marker"], "name": name, "hovertemplate": "%{x:.4g}"}
        traces.append(build_markers(rows["estimate"], height, **trace_options | error_bars))
        names.append(name)
    y_axis = build_axis(tickvals=np.arange(len(names)), ticktext=names, range=[len(names) - 0.4, -0.6], showgrid=False)
    x_axis = build_axis(title, showgrid=True)
    return build_figure(traces, 110 + 48 * len(names), xaxis=x_axis, yaxis=y_axis, showlegend=False)
