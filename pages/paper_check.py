"""Our results beside the papers'."""

import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid, open_card, render_card
from cfsim_app.export import register_downloads, register_study
from cfsim_app.live import display_errors
from cfsim_app.page_settings import PageSettings
from cfsim_app.shell import begin_page
from cfsim_core.dgps import DESIGNS
from cfsim_core.measures import MEASURES
from cfsim_core.plots.averages import plot_by_folds
from cfsim_core.plots.gaps import plot_against_published, plot_dr_gaps
from cfsim_core.published import check, karim_mondol
from cfsim_core.published.karim_mondol import KARIM_MONDOL, load_karim_mondol_figures
from cfsim_core.published.okasa import COMPARED_MEASURES, OKASA, build_dr_gaps_study, compute_dr_gaps
from cfsim_core.reporting.expressions import (
    DIFFERENCES,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.studies.describe import describe_provenance
from cfsim_core.studies.study import Studies, Study

VIEWS = {"okasa": "Okasa", "dr": "Cross-fit or out-of-bag?", "tmle": "Karim and Mondol", "departures": "Departures"}
SHIPPED_DESIGNS = list(dict.fromkeys(name for part in OKASA.study.parts for name in part.dgp))


def render_provenance(study: Study | Studies) -> None:
    st.caption(escape_markdown(describe_provenance(study, OKASA.metadata["engine"])))
    register_study(study)


def render_design_control() -> str:
    help_text = "\n\n".join(f"**{name}**: {DESIGNS[name].summary}" for name in SHIPPED_DESIGNS)
    return controls.render_segmented_control(
        settings, "dgp", "Design", {name: name for name in SHIPPED_DESIGNS}, help=help_text
    )


def render_okasa() -> None:
    rmse = check.build_okasa_cells()
    with create_card_grid("large"):
        with st.container():
            st.container(key="reading-verdict").markdown(check.render_section("Okasa"))
            st.markdown(check.render_section("Okasa: misses"))
        caption = f"Twelve methods in each design and N. The strip is ±{check.MAIN_TOLERANCE:.0%}."
        render_card("All RMSEs", plot_against_published(rmse, "RMSE", check.MAIN_TOLERANCE), rmse, caption)
    with st.container(horizontal=True, gap="medium"):
        design = render_design_control()
        measure = controls.render_segmented_control(
            settings, "measure", "Measure", {name: MEASURES[name].title for name in COMPARED_MEASURES}
        )
    cells = check.build_okasa_cells(measure)
    with open_card("Side by side", check.render_section("Key")) as card:
        design_rows = cells[cells["dgp"] == design]
        card.render_table(check.build_okasa_table(design_rows), design_rows)
    with open_card("Agreement") as card:
        card.render_table(check.build_agreement_table(cells))
    render_provenance(OKASA.study)
    register_downloads(
        {"summary.csv": lambda: OKASA.read_table("summary"), "probes.csv": lambda: OKASA.read_table("probes")}
    )


def render_dr() -> None:
    gaps = compute_dr_gaps()
    with create_card_grid("large"):
        with st.container():
            st.container(key="reading-verdict").markdown(check.render_section("Out-of-bag"))
            design = render_design_control()
        design_rows = gaps[gaps["dgp"] == design]
        render_card(
            "Paired differences",
            plot_dr_gaps(design_rows),
            design_rows,
            "Below zero, cross-fitting wins. Bands are 95% intervals.",
            DIFFERENCES,
        )
    with open_card("Against out-of-bag nuisances", check.render_section("Out-of-bag: key")) as card:
        card.render_table(check.build_dr_table(), gaps)
    render_provenance(build_dr_gaps_study())


def render_tmle() -> None:
    folds = KARIM_MONDOL.read_table("folds")
    st.markdown(check.render_section("Karim and Mondol"))
    with open_card("By folds", "Whiskers are 95% Monte Carlo intervals.") as card:
        name = controls.render_measure_select(settings, karim_mondol.COMPARED_MEASURES, "tmle_measure")
        card.render_figure(
            plot_by_folds(folds, name, MEASURES[name].title, published=load_karim_mondol_figures()), folds
        )
    with open_card("Side by side", check.render_section("Key")) as card:
        card.render_table(check.build_karim_mondol_table(), check.build_karim_mondol_cells())
    render_provenance(KARIM_MONDOL.study)
    register_downloads({"replications.csv": lambda: KARIM_MONDOL.read_table("probes")})


begin_page("Do we reproduce the papers?")
defaults = {"view": "okasa", "dgp": "main", "measure": "rmse", "tmle_measure": "relative_se_error", "seed": 0}
allowed_values = {"view": list(VIEWS), "dgp": SHIPPED_DESIGNS, "measure": list(COMPARED_MEASURES), "seed": [0]}
allowed_values["tmle_measure"] = karim_mondol.COMPARED_MEASURES
settings = PageSettings("paper_check", defaults, allowed_values)
view = controls.render_segmented_control(settings, "view", "View", VIEWS, label_visibility="collapsed")
settings.write_query_parameters()
with display_errors():
    if view == "departures":
        st.markdown(check.render_section("Departures"), anchors=False)
    else:
        {"okasa": render_okasa, "dr": render_dr, "tmle": render_tmle}[view]()
