"""An uploaded table. Nothing here enters the URL or a shared cache."""

from dataclasses import dataclass
from typing import Any

import streamlit as st
from starlette.formparsers import MultiPartParser

from cfsim_app.export import render_download_button
from cfsim_app.jobs import get_limits
from cfsim_app.server.workshop import get_workshop
from cfsim_app.session_cache import cache_in_session, clear_session_cache
from cfsim_core.data import example
from cfsim_core.data.limits import DEFAULT_LIMITS
from cfsim_core.data.reading import FORMATS, read_upload
from cfsim_core.data.table import Table
from cfsim_core.reporting.markdown import escape_markdown

EXAMPLE = "example"
_FILE = "uploaded file"

# The server would otherwise pass uploads above 1 MB through a temporary file.
MultiPartParser.spool_max_size = DEFAULT_LIMITS.max_bytes


@dataclass(frozen=True)
class Upload:
    key: str  # changes with the file and with how it is read
    name: str
    table: Table
    reading: dict[str, Any]  # the options with which it was read


def render_table_input() -> Upload:
    """Render the upload widgets. Return the uploaded table, or the example if there is none."""
    if (workshop := get_workshop()) and not workshop.allows_uploads:
        st.caption("Uploads are off on this server, because its connection is not encrypted.")
    else:
        _render_uploader()
    if not (file := st.session_state.get(_FILE)):
        upload = _create_example()
        render_download_button("The example as CSV", upload.name, lambda: upload.table.frame, type="tertiary")
        return upload
    file_id, name, content = file
    if not st.session_state["uploader"] and st.button(f"Remove {escape_markdown(name)}", icon=":material/close:"):
        _replace_file(None)
        st.rerun()
    with st.expander("How to read it"):
        widget_values = {
            "sheet": st.text_input("Sheet", placeholder="the first with data", **persist_widget(file_id, "sheet")),
            "header_row": st.number_input(
                "Header row", 1, value=None, placeholder="detected", **persist_widget(file_id, "header")
            ),
            "decimal": st.selectbox(
                "Decimal mark", [".", ","], None, placeholder="detected", **persist_widget(file_id, "decimal")
            ),
            "encoding": st.text_input("Encoding", placeholder="such as cp1251", **persist_widget(file_id, "encoding")),
        }
    options: dict[str, Any] = {option: value or None for option, value in widget_values.items()}
    key = f"{file_id} {options}"
    with st.spinner("Reading the file…"):
        table = cache_in_session("table", key, lambda: read_upload(content, name, get_limits().data, **options))
        return Upload(key, name, table, options)


def persist_widget(*key_parts: object) -> dict[str, Any]:
    """Return the widget arguments that preserve its value across pages."""
    return {"key": repr(key_parts), "persist_state": "session"}


def _render_uploader() -> None:
    def store_file() -> None:
        # The widget drops its file when the user opens another page.
        file = st.session_state["uploader"]
        _replace_file(file and (file.file_id, file.name, file.getvalue()))

    extensions = [extension.lstrip(".") for extension in FORMATS]
    help_text = "CSV, Excel, Parquet, Stata, SPSS, SAS or R."
    st.file_uploader("Your file", extensions, key="uploader", on_change=store_file, help=help_text)
    destination = "the computer that runs cfsim"
    if workshop := get_workshop():
        connection = "encrypted" if workshop.uses_tls else "**unencrypted**, so others on the network can read it"
        destination = f"the instructor's server, {connection}"
    st.caption(f"A file is sent to {destination}. It is held in memory for this session, and never saved.")


def _replace_file(file: tuple[str, str, bytes] | None) -> None:
    st.session_state[_FILE] = file
    clear_session_cache()


@st.cache_resource(show_spinner=False)
def _create_example() -> Upload:
    return Upload(EXAMPLE, "example.csv", Table(example.example_table()), {})
