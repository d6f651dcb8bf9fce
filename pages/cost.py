"""CPU time by method and sample size, and accuracy against time."""

import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid, open_card, render_card
from cfsim_app.live import render_live_results
from cfsim_app.shell import begin_page
from cfsim_core.plots.performance import plot_accuracy_against_time, plot_curves, plot_stacked_bars
from cfsim_core.reporting.expressions import (
    REPLICATIONS,
)
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.results.results import Results
from cfsim_core.tables.performance import build_measure_table, build_time_table


def render_results(results: Results) -> None:
    table = build_measure_table(results.batches, "seconds", "nuisance_seconds", "final_seconds", "rmse")
    processors = ", ".join(sorted({name for batch in results.batches for name in batch.processors}))
    render_card(
        "CPU time by sample size",
        plot_curves(table, "n", "seconds"),
        table,
        f"One replication's fits and predictions on one core ({escape_markdown(processors)}), without compilation. "
        "Methods share fits, but each is charged in full, as if it ran alone.",
    )
    with create_card_grid():
        with open_card("Nuisances and last stage") as card:
            n = controls.render_size_control(settings, study.n)
            parts = {"nuisance_seconds": "Nuisances", "final_seconds": "Last stage"}
            rows_at_n = table[table["n"] == n]
            card.render_figure(
                plot_stacked_bars(rows_at_n, parts, f"CPU seconds per replication at N = {n:,}"), rows_at_n
            )
        render_card(
            "Accuracy against time",
            plot_accuracy_against_time(table),
            table,
            "Each line follows one method as N grows. Lower left is better.",
        )
    with open_card("Seconds per replication", expression=REPLICATIONS) as card:
        times = build_time_table(results.batches)
        wide = times.pivot_table(index="method", columns="n", values="mean", sort=False).round(3)
        card.render_table(wide.rename(columns="N = {:,}".format).rename_axis("Method").reset_index(), times)
        st.caption("Means. The CSV adds the standard deviation, the minimum and the maximum.")


begin_page("What does each method cost?")
settings = controls.load_lab_settings()
controls.render_lab_sidebar(settings, controls.render_size_pills, controls.render_share_slider, reps="curve_reps")
study = settings.build_study(n=sorted(settings["sizes"]), reps=settings["curve_reps"])
render_live_results("time", study, settings, render_results, reps="curve_reps")
