"""Any measure over the sample size, or over the share treated."""

import pandas as pd
import streamlit as st

from cfsim_app import controls
from cfsim_app.display import open_card
from cfsim_app.live import render_live_results
from cfsim_app.page_settings import PageSettings
from cfsim_app.shell import begin_page
from cfsim_core.dgps import DESIGNS
from cfsim_core.measures import MEASURES
from cfsim_core.plots.performance import plot_curves
from cfsim_core.reporting.expressions import (
    RESULTS,
    TableCall,
)
from cfsim_core.results.results import Results
from cfsim_core.tables.performance import build_measure_table, build_slope_table

SWEEPS = {"n": "Sample size", "share": "Share treated"}


def render_share_pills(settings: PageSettings) -> None:
    steps = (0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.65, 0.75, 0.85, 0.9, 0.95)
    controls.render_pills(settings, "shares", "Shares treated", steps, "{:.0%}".format)


def render_results(results: Results) -> None:
    measure_names = [name for name in MEASURES if any(name in batch.measures for batch in results.batches)]
    with open_card(f"By {SWEEPS[swept_setting].lower()}") as card:
        measure = controls.render_measure_select(settings, measure_names)
        table = build_measure_table(results.batches, measure)
        if table[measure].isna().all():
            st.info("This measure is not defined here: it needs more replications, or an effect that varies.")
            return
        card.render_figure(plot_curves(table, swept_setting, measure), table)
        st.caption(f"{MEASURES[measure].summary} Bands are 95% Monte Carlo intervals.")
    if swept_setting == "n" and MEASURES[measure].is_positive and len(slopes := build_slope_table(results, measure)):
        rate = MEASURES[measure].root_n_slope
        reference_note = f" Root-N convergence, the best that any method can do, has slope {rate:g}." if rate else ""
        with open_card(
            "Slopes",
            f"Of log {MEASURES[measure].title} on log N, by least squares.{reference_note}",
            expression=TableCall(Results.slopes, RESULTS, measure),
        ) as card:
            display_columns = {
                "Method": slopes["method"],
                "Slope": slopes["slope"].round(3),
                "Monte Carlo error": slopes["mcse"].round(3),
                "Four times the data multiplies it by": (4 ** slopes["slope"]).round(2),
            }
            card.render_table(pd.DataFrame(display_columns), slopes)


begin_page("What does more data buy?")
settings = controls.load_lab_settings()
sweeps = list(SWEEPS) if "share" in DESIGNS[settings["dgp"]].declared_settings else ["n"]
with st.sidebar:
    swept_setting = controls.render_segmented_control(settings, "over", "Vary", {name: SWEEPS[name] for name in sweeps})
if swept_setting == "share":
    controls.render_lab_sidebar(settings, controls.render_size_slider, render_share_pills, reps="curve_reps")
    study = settings.build_study(share=sorted(settings["shares"]), reps=settings["curve_reps"])
else:
    controls.render_lab_sidebar(settings, controls.render_size_pills, controls.render_share_slider, reps="curve_reps")
    study = settings.build_study(n=sorted(settings["sizes"]), reps=settings["curve_reps"])
render_live_results("convergence", study, settings, render_results, reps="curve_reps")
