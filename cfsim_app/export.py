"""The Export menu of a view: its link, its reproduction script and its files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode, urlsplit

import pandas as pd
import streamlit as st

from cfsim_app.server.workshop import get_workshop
from cfsim_core.data.export import spreadsheet_csv
from cfsim_core.reporting.expressions import (
    Expression,
)
from cfsim_core.reporting.scripts import STUDY_FILE, ReproductionScript, build_study_script
from cfsim_core.studies.study import Studies, Study

_KEY = "export state"


@dataclass
class _ExportState:
    build_script: Callable[[], ReproductionScript] | None = None
    expressions: dict[str, Expression] = field(default_factory=dict)  # the table of each card, by card key
    files: dict[str, Callable[[], str | pd.DataFrame]] = field(default_factory=dict)  # built on download


def register_script(build_script: Callable[[], ReproductionScript]) -> None:
    _get_export_state().build_script = build_script


def register_study(study: Study | Studies) -> None:
    state = _get_export_state()
    state.build_script = lambda: build_study_script(study, *state.expressions.values())


def register_expression(card_key: str, expression: Expression) -> None:
    _get_export_state().expressions[card_key] = expression


def register_downloads(files: Mapping[str, Callable[[], str | pd.DataFrame]]) -> None:
    _get_export_state().files |= files


def render_local_command() -> None:
    if build_script := _get_export_state().build_script:
        st.markdown("On your own computer, this command has no such limit:")
        st.code(build_script().command, "bash", wrap_lines=True)


def render_export_button() -> None:
    """Render the menu with the previous run's exports, as opening it causes no full rerun. Then reset them."""
    _render_popover()
    st.session_state[_KEY] = _ExportState()


def _get_export_state() -> _ExportState:
    return st.session_state.setdefault(_KEY, _ExportState())


@st.fragment
def _render_popover() -> None:
    popover = st.popover("Export", icon=":material/ios_share:", key="export", on_change="rerun")
    if not popover.open:
        return
    state = _get_export_state()
    python, command, study_file = state.build_script() if state.build_script else (None, None, None)
    texts = {"Link": (_build_link(), None), "Python": (python, "python"), "Command": (command, "bash")}
    texts = {name: entry for name, entry in (texts | {"Study file": (study_file, "toml")}).items() if entry[0]}
    files = ({STUDY_FILE: lambda: study_file} if study_file else {}) | state.files
    with popover, st.container(width=560):
        if not texts:
            st.caption("There is nothing to export until this page shows a result.")
            return
        for tab, (text, language) in zip(st.tabs(list(texts)), texts.values(), strict=True):
            tab.code(text, language, wrap_lines=True, height=260 if len(text or "") > 700 else "content")
        with st.container(horizontal=True):
            for name, build_content in files.items():
                render_download_button(name, name, build_content)
        st.caption("Each figure has its own buttons for its table and its picture.")


def render_download_button(
    label: str, name: str, build_content: Callable[[], str | pd.DataFrame], **options: object
) -> None:
    def serialize_content() -> str:
        return content if isinstance(content := build_content(), str) else spreadsheet_csv(content)

    options = {"key": f"file-{name}", "icon": ":material/download:"} | options
    st.download_button(label, serialize_content, file_name=name, on_click="ignore", **options)  # type: ignore[arg-type]


def _build_link() -> str | None:
    """Return the view's URL, or None for a page without query parameters."""
    if not (settings := st.query_params.to_dict()):
        return None
    page = urlsplit(st.context.url or "")
    # A loopback URL is unreachable for a workshop's other clients.
    workshop, is_loopback = get_workshop(), page.hostname in ("localhost", "127.0.0.1")
    origin = workshop.urls[0] if workshop and is_loopback else f"{page.scheme}://{page.netloc}"
    return f"{origin}{page.path}?{urlencode(settings, safe=',')}"
