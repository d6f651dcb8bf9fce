"""Karim and Mondol's application: obesity and diabetes in NHANES 2017-18."""

import streamlit as st

from cfsim_app import controls
from cfsim_app.average_views import render_cost, render_seed_spread
from cfsim_app.display import create_card_grid, render_card
from cfsim_app.export import register_downloads, register_script
from cfsim_app.jobs import get_shared_registry
from cfsim_app.live import display_errors, render_live_batches
from cfsim_app.page_settings import PageSettings
from cfsim_app.shell import begin_page
from cfsim_core.analysis.request import create_observed_source
from cfsim_core.base_learners import BASE_LEARNERS, ORACLE
from cfsim_core.data.nhanes import OUTCOME, TREATMENT, nhanes
from cfsim_core.data.prepare import Prepared, prepare
from cfsim_core.data.sources import NHANES
from cfsim_core.plots.averages import plot_by_folds
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.reporting.scripts import build_analysis_script
from cfsim_core.results.batch import Batch
from cfsim_core.studies.describe import describe_methods
from cfsim_core.studies.study import Cell, build_methods
from cfsim_core.tables.averages import add_shared_start, build_fold_estimate_table

VIEWS = {"folds": "By folds", "seeds": "By repetitions", "cost": "Cost"}
EXPORTED_SETTINGS = ("procedure", "folds", "repeats", "base_learner")
PROCEDURES = ["in-sample", "cross-fit", "cross-fit-all"]


@st.cache_resource(show_spinner="Getting the data…")
def load_survey() -> Prepared:
    table = nhanes()
    return prepare(table, TREATMENT, OUTCOME, table.columns.drop(["id", TREATMENT, OUTCOME]))


def render_results(batches: list[Batch]) -> None:
    table = add_shared_start(
        build_fold_estimate_table([batch for batch in batches if batch.replications], observed.seed)
    )
    if view == "cost":
        render_cost(table, batches)
        return
    with create_card_grid():
        caption = "With 95% intervals. The paper found 0.085 to 0.093 with splitting, from 100 repetitions."
        render_card("Risk difference", plot_by_folds(table, "estimate", "Risk difference", error="se"), table, caption)
        caption = "In the paper it rises under Generalization 1, and stays near 0.0157 under Generalization 2."
        render_card("Standard error", plot_by_folds(table, "se", "Standard error"), table, caption)
    st.caption(
        "The rows are split into folds, which take turns to estimate the effect. Generalization 1 fits the models of "
        "obesity and of diabetes on one other fold each; Generalization 2 gives each half of all the other rows."
    )


begin_page("Does obesity raise the risk of diabetes?")
defaults = {"view": "folds", "fold_counts": [3, 5, 9, 15], "base_learner": "super-learner-light", "repeats": 3}
defaults["seed"] = 0
settings = PageSettings(
    "nhanes", defaults, {"view": list(VIEWS), "base_learner": list(BASE_LEARNERS.keys() - {ORACLE})}
)
st.caption(
    escape_markdown(f"Data: {NHANES.credit} {NHANES.terms} Survey weights are ignored, so draw no clinical conclusion.")
)
view = controls.render_segmented_control(settings, "view", "View", VIEWS, label_visibility="collapsed")
with st.sidebar:
    if view != "seeds":
        controls.render_fold_pills(settings)
        controls.render_repetition_slider(settings)
    controls.render_base_learner_select(settings)
    controls.render_seed_input(settings)
settings.write_query_parameters()
with display_errors():
    data = load_survey()
    observed = create_observed_source(data, settings["seed"], "nhanes")
    grid = {"procedure": PROCEDURES, "folds": sorted(settings["fold_counts"]), "repeats": settings["repeats"]}
    if view == "seeds":
        grid = {"procedure": "cross-fit", "folds": 3, "repeats": 100}
    methods, _ = build_methods(observed.traits, learner="tmle", base_learner=settings["base_learner"], **grid)
    cells = [Cell(observed, method, 1) for method in methods]
    description = f"{observed.n:,} observations from 2017–18, {len(data.covariates)} covariates. TMLE."
    st.caption(escape_markdown(f"{description} {describe_methods(cells)} Seed {observed.seed}."))
    analyses = [
        {name: getattr(method, name) for name in EXPORTED_SETTINGS} | {"seed": observed.seed} for method in methods
    ]
    register_script(lambda: build_analysis_script("nhanes.csv", data, analyses, source_command="cfsim example nhanes"))
    register_downloads({"nhanes.csv": nhanes})
    render_live_batches(
        "nhanes",
        cells,
        (lambda batches: render_seed_spread(batches[0])) if view == "seeds" else render_results,
        get_shared_registry(),
    )
