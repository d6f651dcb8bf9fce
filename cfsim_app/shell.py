"""The navigation and the heading of every page."""

from importlib.resources import files
from typing import Any

import streamlit as st

from cfsim_app import SITE
from cfsim_app.export import render_export_button
from cfsim_app.jobs import reset_active_views
from cfsim_core.errors import SettingsError
from cfsim_core.lessons import LESSONS
from cfsim_core.lessons.reference import render_glossary
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.studies.extensions import load_environment_extensions

_NAVIGATION = {  # section: file: title
    "": {"start": "Start"},
    "Lessons": {f"lesson_{number}": f"{number}. {lesson.question}" for number, lesson in LESSONS.items()},
    "Lab": {
        "lab": "Compare methods",
        "convergence": "Convergence",
        "cost": "Computation time",
        "inside": "Inside one replication",
        "forests": "Forests",
        "splits": "Splits and repetitions",
    },
    "Real data": {"nhanes": "NHANES", "your_data": "Your data"},
    "Reference": {"paper_check": "Paper check", "glossary": "Glossary and formulas"},
}
_STYLE, _SCRIPT = (files(__package__).joinpath(name).read_text("utf-8") for name in ("site.css", "pictures.js"))


def get_page_path(name: str) -> str:
    return str(SITE / "pages" / f"{name}.py")


def build_navigation() -> Any:
    st.session_state["has_navigation"] = True
    reset_active_views()
    # An emoji, since a Material icon in the tab would be fetched from Google.
    st.set_page_config(page_icon="🔀", layout="wide")
    st.html(f"<style>{_STYLE}</style>")
    st.html(f"<div id='picture-script'></div><script>{_SCRIPT}</script>", unsafe_allow_javascript=True)
    sections = {
        section: [st.Page(get_page_path(name), title=title) for name, title in titles.items()]
        for section, titles in _NAVIGATION.items()
    }
    return st.navigation(sections, position="top")


def begin_page(question: str, has_results: bool = True) -> None:
    # Until app.py has run once, Streamlit runs a file in pages/ directly.
    if "has_navigation" not in st.session_state:
        build_navigation()
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center", key="heading"):
        st.title(question, anchor=False)
        if has_results:
            for render_button in (_render_glossary_button, render_export_button):
                with st.container(width="content"):
                    render_button()
    try:
        load_environment_extensions()
    except SettingsError as error:
        st.error(escape_markdown(str(error)), icon=":material/error:")
        st.stop()


@st.fragment
def _render_glossary_button() -> None:
    popover = st.popover("Glossary", type="tertiary", icon=":material/book_2:", key="glossary", on_change="rerun")
    if popover.open:
        with popover, st.container(width=560):
            st.page_link(
                get_page_path("glossary"), label="Formulas for each learner and design", icon=":material/function:"
            )
            st.markdown(render_glossary(), anchors=False)
