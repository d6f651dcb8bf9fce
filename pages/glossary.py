"""The glossary and the formulas."""

import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid
from cfsim_app.live import display_errors
from cfsim_app.page_settings import PageSettings
from cfsim_app.shell import begin_page
from cfsim_core.dgps import DESIGNS
from cfsim_core.estimators import LEARNERS
from cfsim_core.lessons import reference
from cfsim_core.reporting.markdown import escape_label, escape_markdown

VIEWS = {"words": "Words", "learners": "Learners", "procedures": "Procedures", "designs": "Designs"}

begin_page("What does that mean?", has_results=False)
settings = PageSettings("glossary", {"view": "words", "dgp": "main"}, {"view": list(VIEWS), "dgp": list(DESIGNS)})
view = controls.render_segmented_control(settings, "view", "View", VIEWS, label_visibility="collapsed")
settings.write_query_parameters()
if view == "words":
    with create_card_grid():
        for heading in reference.GLOSSARY.headings:
            st.card(heading).markdown(reference.GLOSSARY.render_section(heading))
elif view == "learners":
    st.caption(reference.SYMBOLS)
    with create_card_grid():
        for learner in LEARNERS.values():
            with st.card(escape_label(learner.title)):
                st.markdown(escape_markdown(learner.summary))
                st.latex(learner.formula)
elif view == "procedures":
    st.markdown(reference.render_procedure_table())
else:
    with st.container(width=360):
        controls.render_design_select(settings)
    with display_errors():
        st.markdown(reference.render_design_formulas(settings["dgp"]))
