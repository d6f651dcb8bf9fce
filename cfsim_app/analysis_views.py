"""The views of an uploaded data set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import pandas as pd
import streamlit as st

from cfsim_app.display import create_card_grid, open_card, render_card, render_ranking_card
from cfsim_app.export import register_script
from cfsim_app.live import render_live_batches, render_live_call
from cfsim_app.server.job_registry import JobRegistry
from cfsim_app.upload import EXAMPLE, Upload
from cfsim_core.analysis import summaries, unadjusted
from cfsim_core.analysis.plasmode import SHAPES, PlasmodeSettings, PlasmodeSource, get_published_advice
from cfsim_core.analysis.request import AnalysisRequest
from cfsim_core.analysis.row_nuisances import RowNuisances, compute_row_nuisances
from cfsim_core.data.prepare import Prepared
from cfsim_core.estimands.intervals import Interval
from cfsim_core.plots import analysis as plots
from cfsim_core.plots.averages import plot_intervals_by_method
from cfsim_core.plots.replication import plot_by_arm
from cfsim_core.plots.style import get_learner_colour
from cfsim_core.reporting.markdown import escape_label, escape_markdown
from cfsim_core.reporting.scripts import build_analysis_script
from cfsim_core.results.batch import Batch
from cfsim_core.studies.describe import describe_clipping, describe_methods
from cfsim_core.studies.method import Method
from cfsim_core.studies.study import Cell
from cfsim_core.tables.averages import build_fold_estimate_table


@dataclass(frozen=True)
class AnalysisViews:
    data: Prepared
    request: AnalysisRequest
    registry: JobRegistry
    upload: Upload
    settings: dict[str, Any]  # the values of the method widgets

    def render_average(self) -> None:
        self._register_script(["comparison"])
        headline, comparison_cells = self.request.average_cells, self.request.comparison_cells
        st.caption(escape_markdown(f"{self.request.average.label}. {describe_methods(headline)}"))

        def render(batches: list[Batch]) -> None:
            if batches[0].replications:
                pooled = batches[: len(headline)]
                effects = summaries.summarize_average_effects(pooled, self.request.observed)
                self._render_estimate(effects, " ".join(summaries.describe_diagnostics(pooled)))
            if completed := [batch for batch in batches[len(headline) :] if batch.indices]:
                table = build_fold_estimate_table(completed, self.request.observed.seed)
                caption = (
                    "One repetition each, under five seeds, with 95% intervals. The result above pools many, so its "
                    f"seed matters less. {summaries.IN_SAMPLE_WARNING}"
                )
                figure = plot_intervals_by_method(table, self.request.average.estimand.title)
                render_card("Across procedures, folds and seeds", figure, table, caption)

        render_live_batches("analysis", [*headline, *comparison_cells], render, self.registry)

    def render_unadjusted(self) -> None:
        self._register_script([])
        effects = unadjusted.compute_unadjusted_effects(self.request.observed.sample)
        self._render_estimate(effects, unadjusted.DESCRIPTION)

    def render_overlap(self) -> None:
        self._register_script(["overlap", "balance"])
        method = self.request.scoring_method
        st.caption(
            escape_markdown(f"Held-out propensities. {describe_methods([Cell(self.request.observed, method, 1)])}")
        )

        def render(nuisances: RowNuisances) -> None:
            overlap, balance = (
                summaries.build_overlap_table(self.data, nuisances),
                summaries.build_balance_table(self.data, nuisances),
            )
            clipping = describe_clipping(nuisances.diagnostics, method.compute_clip_bound(self.request.observed.n))
            plotted_count = min(len(balance), plots.MAX_COVARIATES)
            with create_card_grid():
                figure = plot_by_arm(overlap, "propensity", "Estimated propensity", (0, 1))
                render_card(
                    "Overlap",
                    figure,
                    overlap,
                    f"Where only one arm has observations, nothing can be compared. {clipping}",
                )
                caption = (
                    f"The {plotted_count} least balanced of {len(balance)} columns. Below 0.1 is usually accepted."
                )
                render_card("Balance", plots.plot_balance(balance), balance, caption)

        self._render_with_nuisances(method, render)

    def render_conditional(self) -> None:
        self._register_script(["effects", "groups"])
        cell, scoring = self.request.conditional_cell, self.request.scoring_method
        st.caption(escape_markdown(f"{cell.method.label}. {describe_methods([cell])}"))

        def render(nuisances: RowNuisances, batches: list[Batch]) -> None:
            if len(batches[0].replications) < cell.reps:
                st.skeleton(height=380)
                return
            effects, colour = (
                summaries.build_row_effect_table(self.data, batches[0]),
                get_learner_colour(cell.method.learner),
            )
            groups = summaries.build_group_effect_table(self.data, effects, nuisances)
            note = "Whiskers are 95% intervals." if "ci_low" in effects else "This learner has no valid intervals."
            with create_card_grid():
                caption = f"Each row's effect comes from a model that never saw that row. {note}"
                render_card("Effect for each row", plots.plot_sorted_effects(effects, colour), effects, caption)
                caption = "If the measured effects, with their 95% intervals, rise too, the differences are real."
                render_card("Effects by group", plots.plot_group_effects(groups, colour), groups, caption)

        def render_batches(nuisances: RowNuisances) -> None:
            render_live_batches("analysis", [cell], lambda batches: render(nuisances, batches), self.registry)

        self._render_with_nuisances(scoring, render_batches)

    def render_suitability(self) -> None:
        observed, method, names = self.request.observed, self.request.plasmode_method, self.data.columns
        with st.container(horizontal=True, vertical_alignment="bottom"):
            shape = st.selectbox("Planted effect", list(SHAPES), format_func=lambda s: SHAPES[s].title, width=170)
            default_columns = [names[column] for column in PlasmodeSettings().find_feature_indices(self.data)]
            along = st.multiselect("Varying along", names, default_columns, max_selections=3)
            size = st.select_slider("Mean, in outcome SDs", (0.1, 0.25, 0.5, 1.0, 2.0), 0.5, width=200)
        plasmode = PlasmodeSettings(
            shape,
            along or default_columns,
            size,
            st.session_state.setdefault("planted replications", PlasmodeSettings.reps),
        )
        self._register_script(["ranking"], **{f"planted_{name}": value for name, value in vars(plasmode).items()})

        def render_add_button() -> None:
            if st.button(f"Add {PlasmodeSettings.reps} replications", icon=":material/add:"):
                st.session_state["planted replications"] += PlasmodeSettings.reps
                st.rerun()

        def render_batches(nuisances: RowNuisances) -> None:
            cells = plasmode.build_cells(self.data, observed, nuisances, method)
            source = cast(PlasmodeSource, cells[0].source)
            setting = f"{source.n:,} of your rows, with treatments drawn as fitted ({source.share:.0%} treated)."
            st.caption(
                escape_markdown(
                    f"{setting} {describe_methods(cells)} Evaluated on {len(source.true_effects):,} other rows."
                )
            )

            def render(batches: list[Batch]) -> None:
                with create_card_grid():
                    render_ranking_card([batch for batch in batches if batch.indices])
                    with open_card("The paper's advice", "Okasa (2022), from other designs than yours."):
                        st.markdown(get_published_advice(observed.n, source.share))

            render_live_batches("analysis", cells, render, self.registry, render_extra_buttons=render_add_button)

        self._render_with_nuisances(method, render_batches)

    def _render_with_nuisances(self, method: Method, render: Callable[[RowNuisances], None]) -> None:
        observed = self.request.observed
        render_live_call(
            "nuisances", render, self.registry, (observed, [method]), compute_row_nuisances, observed, method
        )

    def _register_script(self, tables: list[str], **extra_settings: Any) -> None:
        upload, source_command = self.upload, "cfsim example" * (self.upload.key == EXAMPLE)
        analyses = [self.settings | extra_settings]
        register_script(
            lambda: build_analysis_script(upload.name, self.data, analyses, tables, upload.reading, source_command)
        )

    def _render_estimate(self, intervals: dict[str, Interval], caption: str) -> None:
        titles = {name: name.replace("-", " ").capitalize() for name in intervals}
        titles[next(iter(intervals))] = escape_label(self.request.average.estimand.title)
        with open_card("The estimate", escape_markdown(caption)) as card:
            with st.container(horizontal=True):
                for name, interval in intervals.items():
                    bounds = None if interval.ci_low is None else f"{interval.ci_low:.4g} to {interval.ci_high:.4g}"
                    with st.container(gap=None):
                        st.metric(titles[name], f"{interval.estimate:.4g}")
                        st.markdown(f"95% interval: {bounds}" if bounds else "No interval")
                if self.data.covariates:
                    y, is_treated = self.data.outcome, self.data.treatment == 1
                    st.metric("Unadjusted difference", f"{y[is_treated].mean() - y[~is_treated].mean():.4g}")
            card.add_download(
                pd.DataFrame([{"contrast": name} | interval._asdict() for name, interval in intervals.items()])
            )
