"""Several methods side by side on the same data."""

import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid, open_card, render_card, render_measure_table, render_ranking_card
from cfsim_app.live import render_live_results
from cfsim_app.shell import begin_page
from cfsim_core.plots.effects import plot_effect_curves, plot_estimated_against_true, plot_sampling_distributions
from cfsim_core.plots.performance import plot_bias_and_variance
from cfsim_core.reporting.expressions import (
    BATCHES,
    TableCall,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.tables.effects import effect_tables, find_test_point
from cfsim_core.tables.performance import build_measure_table

# A browser draws every changed chart from scratch, so a view has no more than fit on a projector.
VIEWS = {
    "ranking": "Distribution and ranking",
    "errors": "Where the error lies",
    "people": "Across test points",
    "table": "All measures",
}


def build_effect_call(attribute: str, point_index: int = 0, covariate: int = 0) -> TableCall:
    return TableCall(effect_tables, TableCall(tuple, BATCHES), point_index, covariate, attribute=attribute)


def render_ranking(batches: tuple[Batch, ...]) -> None:
    scenario = batches[0].cell.scenario
    # The slider is rendered after the plot that reads its value.
    point_index = find_test_point(scenario, settings["percentile"])
    tables, get_covariate_name = effect_tables(batches, point_index, 0), scenario.population.covariate_name
    with create_card_grid():
        with open_card(
            "One test point, many samples",
            key="one-person-many-samples",
            expression=build_effect_call("at_person", point_index),
        ) as card:
            card.render_figure(plot_sampling_distributions(tables.at_person, tables.reach), tables.at_person)
            settings.render_widget(
                "percentile", st.slider, "Test point, by percentile of the true effect", min_value=0, max_value=100
            )
            covariate_values = ", ".join(
                f"{escape_markdown(get_covariate_name(j))} = {value:.2f}"
                for j, value in enumerate(scenario.points[point_index, :3])
            )
            st.caption(
                f"This test point has {covariate_values} and a true effect of {batches[0].truth[point_index]:.2f}. "
                "Each tick is one replication. Grey is the normal curve that an unbiased method of the same variance "
                "would have."
            )
        render_ranking_card(batches)


def render_errors(batches: tuple[Batch, ...]) -> None:
    scenario = batches[0].cell.scenario
    get_covariate_name = scenario.population.covariate_name
    with create_card_grid():
        with open_card(
            "Effect along a covariate", expression=build_effect_call("along_covariate", covariate=settings["covariate"])
        ) as card:
            columns = range(scenario.points.shape[1])[: controls.MAX_PLOTTED_COVARIATES]
            covariate = controls.render_segmented_control(
                settings, "covariate", "Covariate", {j: get_covariate_name(j) for j in columns}
            )
            tables = effect_tables(batches, 0, covariate)
            card.render_figure(
                plot_effect_curves(tables.along_covariate, get_covariate_name(covariate), tables.reach),
                tables.along_covariate,
            )
            name = escape_markdown(get_covariate_name(covariate))
            st.caption(f"Averages over test points with similar {name}. Bands hold 90% of the replications.")
        parts = build_measure_table(batches, "bias2", "variance", "mse")
        render_card(
            "Bias² and variance",
            plot_bias_and_variance(parts),
            parts,
            "Bias is what stays wrong however often you sample; variance is what changes from sample to sample.",
        )


def render_test_points(batches: tuple[Batch, ...]) -> None:
    tables = effect_tables(batches, 0, 0)
    render_card(
        "Estimated against true effects",
        plot_estimated_against_true(tables.across_people, tables.reach),
        tables.across_people,
        "Each dot is a test point: grey in the first replication, coloured on average. A flat cloud means shrinkage.",
        build_effect_call("across_people"),
    )


def render_results(results: Results) -> None:
    if view == "table":
        render_measure_table(results)
        return
    if len({batch.cell.method.estimand for batch in results.batches}) > 1:
        st.info("These learners have different estimands. Choose those with one, or see All measures.")
        return
    render_view = {"ranking": render_ranking, "errors": render_errors, "people": render_test_points}[view]
    render_view(tuple(batch for batch in results.batches if batch.indices))


begin_page("Which method finds the effect?")
settings = controls.load_lab_settings(view=list(VIEWS))
controls.render_lab_sidebar(settings, controls.render_size_slider, controls.render_share_slider)
view = controls.render_segmented_control(settings, "view", "View", VIEWS, label_visibility="collapsed")
render_live_results("lab", settings.build_study(), settings, render_results)
