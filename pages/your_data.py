"""The analysis of an uploaded file."""

from typing import Any

import streamlit as st

from cfsim_app.analysis_views import AnalysisViews
from cfsim_app.column_roles import render_role_controls
from cfsim_app.covariate_panel import adapt_message, render_covariate_panel
from cfsim_app.jobs import get_private_registry
from cfsim_app.live import display_errors
from cfsim_app.shell import begin_page
from cfsim_app.upload import EXAMPLE, render_table_input
from cfsim_core.analysis.request import AnalysisRequest, create_observed_source
from cfsim_core.analysis.summaries import describe_comparison
from cfsim_core.base_learners import BASE_LEARNERS, ORACLE
from cfsim_core.data.example import TRUE_AVERAGE_EFFECT
from cfsim_core.estimands.estimand import CATE
from cfsim_core.estimators import LEARNERS
from cfsim_core.plots.averages import PROCEDURE_LABELS
from cfsim_core.reporting.markdown import escape_markdown

VIEWS = {
    "Average effect": AnalysisViews.render_average,
    "Overlap and balance": AnalysisViews.render_overlap,
    "Who gains most?": AnalysisViews.render_conditional,
    "Which method suits my data?": AnalysisViews.render_suitability,
}


def render_select(label: str, titles: dict[Any, str], default: str | None = None) -> Any:
    index = list(titles).index(default) if default else 0
    return st.selectbox(label, list(titles), index, titles.__getitem__, f"own-{label}", persist_state="session")


def render_method_controls(is_conditional: bool) -> dict[str, Any]:
    default_option: dict[Any, str] = {None: "Default"}
    learners = {
        name: learner.title
        for name, learner in LEARNERS.items()
        if (learner.estimand is CATE if is_conditional else not learner.estimand.is_pointwise)
    }
    models = {name: model.title for name, model in BASE_LEARNERS.items() if name != ORACLE}
    with st.expander("Method", expanded=is_conditional):
        return {
            "learner": render_select("Learner", learners, "causal-forest")
            if is_conditional
            else render_select("Estimator", learners),
            "base_learner": render_select("Base learner", default_option | models),
            "procedure": render_select("Procedure", default_option | PROCEDURE_LABELS),
            "folds": render_select("Folds", default_option | {count: str(count) for count in range(2, 16)}),
            "repeats": render_select(
                "Repetitions", default_option | {count: str(count) for count in (1, 5, 10, 25, 50, 100)}
            ),
            "clip": render_select(
                "Propensity clipping", default_option | {bound: str(bound) for bound in (0.001, 0.01, 0.05, 0.1)}
            ),
        }


begin_page("What is the effect in your data?")
st.query_params.clear()
with display_errors():
    with st.sidebar:
        upload = render_table_input()
        roles = render_role_controls(upload)
    if upload.key == EXAMPLE:
        st.caption(f"A generated example, until you upload a file. Its true average effect is {TRUE_AVERAGE_EFFECT:g}.")
    data = render_covariate_panel(upload, roles)
    if data:
        st.markdown(escape_markdown(describe_comparison(data)))
    if notes := [*upload.table.notes, *(data.notes if data else ())]:
        st.caption("\n".join(f"- {adapt_message(note)}" for note in notes))
    if data is None:
        st.stop()
    if not data.covariates:
        request = AnalysisRequest.from_settings(create_observed_source(data))
        AnalysisViews(data, request, get_private_registry(request.observed.digest), upload, {}).render_unadjusted()
        st.stop()
    options = {"default": "Average effect", "required": True, "label_visibility": "collapsed"}
    view = VIEWS[st.segmented_control("View", list(VIEWS), key="own-view", persist_state="session", **options)]  # type: ignore[call-overload]
    with st.sidebar:
        settings = render_method_controls(view is AnalysisViews.render_conditional)
        seed = st.number_input("Seed", 0, key="own-seed", persist_state="session")
    request = AnalysisRequest.from_settings(create_observed_source(data, seed), **settings)
    view(AnalysisViews(data, request, get_private_registry(request.observed.digest), upload, settings | {"seed": seed}))
