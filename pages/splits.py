"""Average effects: how many folds and repetitions double cross-fitting needs."""

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from cfsim_app import controls
from cfsim_app.average_views import render_cost, render_seed_spread
from cfsim_app.display import create_card_grid, open_card, render_card
from cfsim_app.live import display_errors, render_live_results
from cfsim_app.page_settings import PageSettings, get_study_defaults
from cfsim_app.shell import begin_page
from cfsim_core.base_learners import BASE_LEARNERS
from cfsim_core.dgps import DESIGNS
from cfsim_core.estimands.estimand import ATE
from cfsim_core.estimators import LEARNERS
from cfsim_core.measures import MEASURES
from cfsim_core.plots.averages import PROCEDURE_LABELS, plot_by_folds, plot_by_repetitions, plot_zip
from cfsim_core.plots.folds import plot_fold_diagram
from cfsim_core.published.karim_mondol import load_karim_mondol_figures
from cfsim_core.reporting.expressions import (
    BATCHES,
    FIRST_SOURCE,
    REPLICATIONS,
    TableCall,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.describe import describe_data
from cfsim_core.tables.averages import build_fold_measure_table, interval_table, repetition_measures
from cfsim_core.tables.replay import planned_folds

VIEWS = {
    "folds": "By folds",
    "intervals": "Intervals",
    "repetitions": "By repetitions",
    "seeds": "One data set",
    "cost": "Cost",
    "diagrams": "Fold diagrams",
}
MEASURE_NAMES = ("bias", "relative_se_error", "coverage", "bias_eliminated_coverage", "sd", "model_se", "mse", "width")
NO_STANDARD_ERROR_MESSAGE = "IPW and the g-formula have no valid standard error. Add TMLE or AIPW to see intervals."
SEED_SPREAD_REPETITIONS = 100


def select_measure(table: pd.DataFrame) -> str:
    return controls.render_measure_select(
        settings, (name for name in MEASURE_NAMES if name in table and table[name].notna().any())
    )


def render_by_folds(results: Results) -> None:
    table = build_fold_measure_table(results.batches)
    matches_paper = settings["dgp"] == "statin" and settings["contrast"] == "difference"
    matches_paper &= all(batch.cell.method.estimand is ATE for batch in results.batches)
    published = load_karim_mondol_figures() if matches_paper else None

    def plot_measure(measure: str, secondary_measure: tuple[str, str] | None = None) -> tuple[go.Figure, pd.DataFrame]:
        defined_rows = table.dropna(subset=measure)
        return plot_by_folds(
            defined_rows, measure, MEASURES[measure].title, secondary_measure=secondary_measure, published=published
        ), defined_rows

    with create_card_grid():
        if "model_se" in table and table["relative_se_error"].notna().any():
            caption = "The model SE is what the method claims; the empirical SE is its real spread. They should agree."
            render_card(
                "Both standard errors", *plot_measure("model_se", secondary_measure=("sd", "Empirical SE")), caption
            )
        for measure in ("relative_se_error", "coverage"):
            if measure in table and table[measure].notna().any():
                render_card(MEASURES[measure].title, *plot_measure(measure), MEASURES[measure].summary)
        with open_card("Any measure") as card:
            measure = select_measure(table)
            card.render_figure(*plot_measure(measure))
    truths = {batch.cell.method.estimand.title.lower(): batch.true_average for batch in results.batches}
    truth = escape_markdown(
        "; ".join(f"the true {title} is {value:.4f}" for title, value in truths.items()).capitalize()
    )
    source = " Published points use the paper's super learner, 100 repetitions and 2,000 data sets." * matches_paper
    st.caption(f"{truth}. Whiskers are 95% Monte Carlo intervals.{source}")
    with open_card(
        "All measures",
        "Its CSV has a row for each replication, which R's rsimsum reads.",
        expression=REPLICATIONS,
    ) as card:
        names = {"method": "Method", "n": "N", "folds": "Folds", "reps": "Replications"}
        names |= {name: MEASURES[name].title for name in MEASURE_NAMES if name in table}
        card.render_table(table[list(names)].round(4).rename(columns=names), results.replications())


def select_batches_by_size(results: Results) -> list[Batch]:
    n = controls.render_size_control(settings, {batch.cell.source.n for batch in results.batches if batch.indices})
    return [batch for batch in results.batches if batch.cell.source.n == n]


def render_intervals(results: Results) -> None:
    if not len(table := interval_table(select_batches_by_size(results))):
        st.info(NO_STANDARD_ERROR_MESSAGE)
        return
    caption = (
        "Each line is one replication's interval, the closest to the truth at the bottom. Orange ones miss it. "
        "With honest intervals they begin at the horizontal line."
    )
    render_card("Zip plot", plot_zip(table), table, caption, TableCall(interval_table, BATCHES))


def render_repetitions(results: Results) -> None:
    if not len(table := repetition_measures(select_batches_by_size(results))):
        st.info("Without splitting there is nothing to repeat. Add a procedure that splits.")
        return
    caption = "Every point comes from the same run. Raise the repetitions in the sidebar to extend the curves."
    with open_card("What another repetition buys", caption, expression=TableCall(repetition_measures, BATCHES)) as card:
        measure = select_measure(table)
        card.render_figure(plot_by_repetitions(table.dropna(subset=measure), measure, MEASURES[measure].title), table)


def render_seeds() -> None:
    splitting = (cell for cell in study.cells if cell.method.repeats)
    cells = {f"{c.method.label}, {c.method.folds or 3} folds, N = {c.source.n:,}": c for c in splitting}
    if not cells:
        st.info("Without splitting the seed matters little. Add a procedure that splits.")
        return
    settings["replayed"] = settings["replayed"] or next(iter(cells))
    source, method, _ = cells[
        controls.render_select(settings, "replayed", "Method", {name: name for name in cells}, width=380)
    ]
    method_settings = {name: getattr(method, name) for name in ("learner", "procedure", "folds")}
    seed_study = study.replace_settings(n=source.n, repeats=SEED_SPREAD_REPETITIONS, reps=1, **method_settings)
    render_live_results(
        "splits", seed_study, settings, lambda results: render_seed_spread(results.batches[0]), reps=None
    )


def render_diagrams() -> None:
    folds = controls.render_segmented_control(
        settings, "shown_folds", "Folds", {k: str(k) for k in sorted(settings["fold_counts"])}
    )
    with create_card_grid():
        for procedure in ("cross-fit", "cross-fit-all"):
            call = TableCall(planned_folds, FIRST_SOURCE, procedure, folds)
            table = call.evaluate(study=study)
            figure = plot_fold_diagram(table, with_counts=False)
            render_card(
                PROCEDURE_LABELS[procedure], figure, table, escape_markdown(PROCEDURES[procedure].summary), call
            )


begin_page("How many splits, and how often?")
# Few repetitions and replications, so that the first visit completes in about fifteen seconds on two cores.
defaults = {
    "view": "folds",
    "dgp": "statin",
    "sizes": [3000],
    "learner": ["tmle"],
    "procedure": ["in-sample", "cross-fit", "cross-fit-all"],
    "fold_counts": [3, 5, 9],
    "base_learner": "super-learner-light",
    "repeats": 3,
    "reps": 12,
    "measure": "bias",
    "shown_n": 0,
    "shown_folds": 5,
    "replayed": "",
}
allowed_values = {
    "view": list(VIEWS),
    "dgp": controls.list_binary_designs(),
    "learner": [name for name, learner in LEARNERS.items() if not learner.estimand.is_pointwise],
    "procedure": list(PROCEDURE_LABELS),
    "measure": MEASURE_NAMES,
    "base_learner": list(BASE_LEARNERS),
}
settings = PageSettings("splits", get_study_defaults() | defaults, allowed_values)
with st.sidebar:
    controls.render_design_select(settings)
    controls.render_pills(settings, "sizes", "Sample sizes, N", (500, 1000, 3000, 5000, 10000), "{:,}".format)
    controls.render_learner_pills(settings, "Estimators")
    controls.render_procedure_pills(settings, PROCEDURE_LABELS)
    for control in (controls.render_fold_pills, controls.render_repetition_slider, controls.render_base_learner_select):
        control(settings)
    controls.render_tuning_settings(settings, is_advanced=False)
    with st.expander("More settings"):
        has_binary_outcome = DESIGNS[settings["dgp"]].traits.has_binary_outcome
        estimands = [LEARNERS[name].estimand for name in settings["learner"]] or [ATE]
        outputs = {name: e.outputs[name].title for e in estimands for name in e.list_outputs(has_binary_outcome)}
        controls.render_select(settings, "contrast", "Effect", outputs)
        for control in (
            controls.render_replication_slider,
            controls.render_share_slider,
            controls.render_clip_slider,
            controls.render_tuning_settings,
            controls.render_design_settings,
        ):
            control(settings)
        controls.render_seed_input(settings)
view = controls.render_segmented_control(settings, "view", "View", VIEWS, label_visibility="collapsed")
study = settings.build_study(n=sorted(settings["sizes"]), folds=sorted(settings["fold_counts"]))
renderers = {
    "folds": render_by_folds,
    "intervals": render_intervals,
    "repetitions": render_repetitions,
    "cost": lambda results: render_cost(build_fold_measure_table(results.batches), results.batches),
}
if view in renderers:
    render_live_results("splits", study, settings, renderers[view])
elif view == "seeds":
    render_seeds()
else:
    st.caption(escape_markdown(f"{describe_data(study)} Seed {study.seed}."))
    with display_errors():
        render_diagrams()
