"""What cross-fitting is, and where to begin."""

import streamlit as st

from cfsim_app.display import create_card_grid, render_figure
from cfsim_app.export import render_download_button
from cfsim_app.server.workshop import get_workshop
from cfsim_app.shell import begin_page, get_page_path
from cfsim_core.lessons import LESSONS
from cfsim_core.lessons.handout import render_handout
from cfsim_core.lessons.reference import START, build_example_folds
from cfsim_core.plots.folds import plot_fold_diagram

begin_page(START.title, has_results=False)
st.query_params.clear()
with create_card_grid("large"):
    with st.container():
        st.container(key="reading-idea").markdown(START.render_section("Idea"))
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Start with lesson 1", type="primary", icon=":material/play_arrow:"):
                st.switch_page(get_page_path("lesson_1"))
            st.page_link(get_page_path("lab"), label="Go straight to the lab", icon=":material/science:")
            render_download_button("Handout", "handout.html", render_handout, type="tertiary")
    with st.container(gap=None):
        render_figure(
            plot_fold_diagram(build_example_folds(), with_counts=False).update_layout(height=270),
            "folds",
            "Who does what",
        )
        st.caption(START.render_section("Figure"), text_alignment="center")
with st.card("Eight lessons of twenty minutes"), create_card_grid():
    for half in (range(1, 5), range(5, 9)):
        with st.container(gap="xxsmall"):
            for number in half:
                st.page_link(get_page_path(f"lesson_{number}"), label=f"**{number}** &ensp; {LESSONS[number].question}")
if workshop := get_workshop():
    addresses = " or ".join(f"`{url}`" for url in workshop.urls)
    st.markdown(f"#### Join at {addresses} with the code `{workshop.code}`", anchors=False, text_alignment="center")
