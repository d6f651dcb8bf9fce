"""Forest estimators and their confidence intervals."""

from collections.abc import Collection

import pandas as pd
import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid, render_card, render_measure_table, render_ranking_card
from cfsim_app.jobs import get_shared_registry
from cfsim_app.live import display_errors, render_live_call, render_live_results
from cfsim_app.page_settings import PageSettings, get_study_defaults
from cfsim_app.shell import begin_page
from cfsim_core.base_learners import BASE_LEARNERS
from cfsim_core.dgps import DESIGNS
from cfsim_core.estimators import LEARNERS
from cfsim_core.estimators.forests import LEARNERS as FORESTS
from cfsim_core.plots import forests as plots
from cfsim_core.plots.performance import plot_stacked_bars
from cfsim_core.plots.style import get_learner_colour
from cfsim_core.reporting.expressions import (
    BATCHES,
    CELL,
    CELLS,
    FIRST_SCENARIO,
    ForEachCell,
    TableCall,
)
from cfsim_core.reporting.markdown import escape_label, escape_markdown
from cfsim_core.results.results import Results
from cfsim_core.studies.describe import describe_data, describe_methods
from cfsim_core.tables.forests import Neighbourhood, coverage_along, curves_with_bands, neighbourhood
from cfsim_core.tables.performance import build_measure_table

VIEWS = {"intervals": "Intervals", "kernel": "Around one test point"}
MAX_PLOTTED_COVARIATES = 5


def render_curves(table: pd.DataFrame) -> None:
    caption = "From the first data set, with the other covariates at their medians. Grey is the truth."
    call = TableCall(curves_with_bands, FIRST_SCENARIO, ForEachCell(CELL.select("method")), covariate, arm)
    render_card("The effect and its 95% band", plots.plot_banded_curves(table, names[covariate]), table, caption, call)


def render_measures(results: Results) -> None:
    batches = [batch for batch in results.batches if batch.indices]
    call = TableCall(coverage_along, BATCHES, covariate, arm)
    coverage = call.evaluate(results=Results(study, batches))
    times = build_measure_table(batches, "fit_seconds", "prediction_seconds")
    parts = {"fit_seconds": "Fitting", "prediction_seconds": f"Predicting for {scenario.validation:,} test points"}
    with create_card_grid():
        caption = "Intervals measure variance, not bias, so they fail where the forest smooths the effect away."
        render_card(
            "Coverage",
            plots.plot_measure_along_covariate(coverage, "coverage", names[covariate]),
            coverage,
            caption,
            call,
        )
        caption = "Averages over test points with similar values. Bands are 95% Monte Carlo intervals."
        render_card(
            "Interval width",
            plots.plot_measure_along_covariate(coverage, "width", names[covariate]),
            coverage,
            caption,
            call,
        )
        caption = "Orthogonal forests refit their nuisances for each test point, so they pay at prediction."
        render_card("Time", plot_stacked_bars(times, parts, "CPU seconds per replication"), times, caption)
        render_ranking_card(batches)
    render_measure_table(results)


def render_neighbourhood(result: Neighbourhood) -> None:
    colour, weight = get_learner_colour(method.learner), result.rows["weight"]
    cell = CELLS.select(methods.index(method))
    call = TableCall(
        neighbourhood, cell.select("scenario"), cell.select("method"), covariate, second_covariate, percentile / 100
    )
    point, axes = (
        (result.point[covariate], result.point[second_covariate]),
        (names[covariate], population.covariate_name(second_covariate)),
    )
    with create_card_grid():
        caption = (
            f"{(weight > 0).sum():,} rows have weight, and count as much as {1 / (weight @ weight):,.0f} equal ones."
        )
        render_card(
            "Kernel weights",
            plots.plot_kernel_weights(result.rows, point, axes, colour),
            result.rows,
            caption,
            call,
            key="whom-the-kernel-weights",
        )
        caption = "The kernel is narrow along the covariates on which the trees split."
        render_card(
            "What the trees split on",
            plots.plot_importances(result.importances, colour),
            result.importances,
            caption,
            call,
        )
    if result.nuisances is None:
        st.caption("To compare local with global nuisances, choose an ortho forest on a fully simulated design.")
    else:
        caption = (
            "For the weighted rows. Local models are fitted with this test point's kernel weights, global ones without."
        )
        render_card(
            "Local against global nuisances",
            plots.plot_local_and_global(result.nuisances, colour),
            result.nuisances,
            caption,
            call,
        )


begin_page("Can a forest say how sure it is?")
defaults = {
    "view": "intervals",
    "dgp": "smooth",
    "learner": ["causal-forest", "dr-forest", "dml-ortho-forest"],
    "procedure": ["k-fold"],
    "base_learner": "forest",
    "validation": 200,
    "reps": 20,
    "covariate": 0,
    "arm": 0,
    "replayed": "",
    "percentile": 75,
}
allowed_values: dict[str, Collection[object]] = {
    "view": list(VIEWS),
    "dgp": list(DESIGNS),
    "learner": list(FORESTS),
    "base_learner": list(BASE_LEARNERS),
}
allowed_values |= {"covariate": range(MAX_PLOTTED_COVARIATES), "arm": range(2), "percentile": range(1, 100)}
settings = PageSettings("forests", get_study_defaults() | defaults, allowed_values)
controls.render_lab_sidebar(settings, controls.render_size_slider, controls.render_share_slider)
study = settings.build_study()
scenario, methods = study.cells[0].scenario, tuple(cell.method for cell in study.cells)
with display_errors():
    population = scenario.population
    effect_columns = range(scenario.points.shape[1])[population.effect_columns][:MAX_PLOTTED_COVARIATES]
    names = {column: population.covariate_name(column) for column in effect_columns}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        view = controls.render_segmented_control(settings, "view", "View", VIEWS, label_visibility="collapsed")
        covariate = controls.render_segmented_control(settings, "covariate", "Along", names)
        effects = range((population.arms or 2) - 1 if view == "intervals" else 1)
        arm = controls.render_segmented_control(
            settings, "arm", "Effect", {effect: f"Arm {effect + 1} against 0" for effect in effects}
        )
    if view == "intervals":
        fits = (scenario, methods)
        render_live_call(
            "curves", render_curves, get_shared_registry(), fits, curves_with_bands, scenario, methods, covariate, arm
        )
        render_live_results("forests", study, settings, render_measures)
    else:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            method_by_label = {method.label: method for method in methods}
            method = method_by_label[
                controls.render_select(
                    settings, "replayed", "Forest", {label: label for label in method_by_label}, width=260
                )
            ]
            label = f"The test point's percentile of {escape_label(names[covariate])}"
            percentile = settings.render_widget("percentile", st.slider, label, min_value=1, max_value=99)
        method_description = describe_methods([study.cells[methods.index(method)]])
        st.caption(escape_markdown(f"{describe_data(study)} {method_description} First data set; seed {study.seed}."))
        st.markdown(f"{escape_markdown(LEARNERS[method.learner].summary)} &ensp; ${LEARNERS[method.learner].formula}$")
        second_covariate = int(covariate == 0)
        arguments = (scenario, method, covariate, second_covariate, percentile / 100)
        render_live_call(
            "curves", render_neighbourhood, get_shared_registry(), (scenario, [method]), neighbourhood, *arguments
        )
