"""One data set, and the intermediate results of one method on it."""

import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid, open_card, render_card
from cfsim_app.export import register_downloads, register_script
from cfsim_app.jobs import get_limits, get_shared_registry
from cfsim_app.live import display_errors, render_live_call
from cfsim_app.shell import begin_page
from cfsim_core.dgps import DESIGNS
from cfsim_core.estimators import LEARNERS
from cfsim_core.lessons.reference import render_formula_table
from cfsim_core.plots import replication as plots
from cfsim_core.plots.folds import plot_fold_diagram
from cfsim_core.plots.style import get_learner_colour
from cfsim_core.reporting.expressions import (
    FIRST_SCENARIO,
    TableCall,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.reporting.scripts import build_replay_script
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.describe import describe_clipping, describe_data, describe_methods
from cfsim_core.tables.replay import Replay, build_correlation_table, data_table, people_table, replay_cell


def render_data() -> None:
    observations, correlations = people_table(scenario, index), build_correlation_table(scenario, index)
    with open_card("The design", escape_markdown(DESIGNS[scenario.dgp].summary)):
        st.markdown(render_formula_table(scenario.population.formulas()))
    with create_card_grid():
        render_card(
            "Observed outcomes",
            plots.plot_by_arm(observations, "outcome", "Outcome Y"),
            observations,
            "All that an analyst sees.",
        )
        if "propensity" in observations:
            render_card(
                "Potential outcomes",
                plots.plot_potential_outcomes(observations),
                observations,
                "Every observation untreated, and treated. Only a simulation can show both.",
            )
            render_card(
                "Overlap",
                plots.plot_by_arm(observations, "propensity", "True propensity e(X)", (0, 1)),
                observations,
                f"{observations['treatment'].mean():.0%} of these {len(observations):,} observations are treated.",
            )
        render_card(
            "True effects",
            plots.plot_true_effects(observations),
            observations,
            f"Their mean is {observations['effect'].mean():.2f}.",
        )
    render_card(
        "Correlations",
        plots.plot_correlations(correlations),
        correlations,
        f"Of the first {len(correlations)} covariates.",
    )


def render_method(replay: Replay) -> None:
    learner, procedure = LEARNERS[method.learner], PROCEDURES[method.procedure]
    with open_card("Who does what") as card:
        card.render_figure(plot_fold_diagram(replay.folds), replay.folds)
        st.caption(procedure.summary if learner.holds_out else "This learner fits its outcome models on all rows.")
    if len(replay.nuisances):
        caption = "What the learner is given for each row that estimates the effect. Perfect models lie on the line."
        caption += f" {describe_clipping(replay.diagnostics, method.compute_clip_bound(scenario.n))}"
        render_card(
            "Estimated against true nuisances", plots.plot_nuisances(replay.nuisances), replay.nuisances, caption
        )
    with create_card_grid():
        if len(replay.pseudo_outcomes):
            render_card(
                "Pseudo-outcomes",
                plots.plot_pseudo_outcomes(replay.pseudo_outcomes),
                replay.pseudo_outcomes,
                "Noisy proxies for each observation's effect. The last stage regresses them on the covariates.",
            )
        render_card(
            "The result",
            plots.plot_final_estimates(replay.effects, get_learner_colour(method.learner)),
            replay.effects,
            "Estimated effects at the test points"
            + (", in the first repetition." if (method.repeats or 1) > 1 else "."),
        )


begin_page("What happens inside one replication?")
settings = controls.load_lab_settings()
controls.render_lab_sidebar(settings, controls.render_size_slider, controls.render_share_slider, reps=None)
study = settings.build_study(reps=1)
st.caption(escape_markdown(f"{describe_data(study)} {describe_methods(study.cells)} Seed {study.seed}."))
cells = {cell.method.label: cell for cell in study.cells}
with st.container(horizontal=True, vertical_alignment="bottom"):
    parts = {"method": "The method at work", "data": "The design and its data"}
    part = controls.render_segmented_control(settings, "part", "View", parts, label_visibility="collapsed")
    cell = cells[controls.render_select(settings, "replayed", "Method", {label: label for label in cells}, width=240)]
    index = settings.render_widget(
        "replication", st.number_input, "Replication", min_value=0, max_value=99_999, width=150
    )
scenario, method = cell.scenario, cell.method
settings.write_query_parameters()
calls = [TableCall(function, FIRST_SCENARIO, index) for function in (data_table, people_table) if part == "data"]
register_script(lambda: build_replay_script(study, cell, index, *calls))
with display_errors():
    if scenario.n * scenario.test_point_shape[1] <= get_limits().download_cells:
        register_downloads({"data.csv": lambda: data_table(scenario, index)})
    if part == "data":
        render_data()
    else:
        learner = LEARNERS[method.learner]
        st.markdown(f"{escape_markdown(learner.summary)} &ensp; $\\displaystyle {learner.formula}$")
        render_live_call(
            "inside", render_method, get_shared_registry(), (scenario, [method]), replay_cell, scenario, index, method
        )
