"""The selection of covariates, and the table of how each column was read."""

import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import streamlit as st

from cfsim_app.column_roles import RoleChoices
from cfsim_app.jobs import get_limits
from cfsim_app.session_cache import cache_in_session
from cfsim_app.upload import EXAMPLE, Upload
from cfsim_core.data import example
from cfsim_core.data.classification import is_category
from cfsim_core.data.column_table import ColumnReading, build_column_table
from cfsim_core.data.covariates import Covariate
from cfsim_core.data.messages import format_count, join_items
from cfsim_core.data.prepare import Prepared, prepare
from cfsim_core.errors import CfsimError
from cfsim_core.reporting.markdown import escape_markdown

_SELECT_KEY = "covariate select"
_COVARIATE, _CATEGORICAL = "Covariate", "As categories"
_PREVIEW_ROWS = 50


@dataclass
class _Draft:
    """The selection, stored separately from the widgets, whose options change with the other roles."""

    covariates: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    confirmed: tuple[str, frozenset[str]] | None = None  # the treatment and the covariates
    table_version: int = 0  # a new key discards the table's edits


def render_covariate_panel(upload: Upload, roles: RoleChoices) -> Prepared | None:
    """Return the prepared data, or None until the user has confirmed valid covariates."""
    draft = cache_in_session("covariate draft", upload.key, lambda: _create_draft(upload))
    # A covariate that is given another role stays in the draft, so it is restored when the role is cleared.
    selected = [name for name in draft.covariates if name not in roles.role_by_name]
    is_confirmed = draft.confirmed == (roles.arguments["treatment"], frozenset(draft.covariates))
    data = None
    if roles.prompt:
        st.info(escape_markdown(roles.prompt), icon=":material/arrow_back:")
    elif is_confirmed:
        data = _prepare_data(upload, roles, selected, [name for name in draft.categorical if name in selected])
    title = (
        "Covariates and columns"
        if data is None
        else f"Covariates: {escape_markdown(join_items(data.covariates)) or 'none'}"
    )
    with st.expander(title, expanded=data is None):
        if not roles.prompt:
            _render_selection(draft, roles, selected, is_confirmed)
        columns_tab, rows_tab = st.tabs(["How each column was read", "First rows"])
        with columns_tab:
            _render_column_table(draft, roles, data.column_table if data else _preview_readings(draft, roles, selected))
        rows_tab.dataframe(upload.table.frame.head(_PREVIEW_ROWS), hide_index=True)
    return data


def adapt_message(text: str) -> str:
    """Convert a core message to Markdown, with widget labels instead of command-line flags."""
    return escape_markdown(
        re.sub(r" \(--[a-z-]+\)", "", text.replace("na_values (--na-values)", "“Values that mean missing”"))
    )


def _create_draft(upload: Upload) -> _Draft:
    if upload.key != EXAMPLE:
        return _Draft()
    return _Draft(list(example.COVARIATES), confirmed=(example.TREATMENT, frozenset(example.COVARIATES)))


def _prepare_data(upload: Upload, roles: RoleChoices, covariates: list[str], categorical: list[str]) -> Prepared | None:
    arguments: dict[str, Any] = roles.arguments | {"covariates": covariates, "categorical": categorical}
    try:
        return cache_in_session(
            "prepared",
            (upload.key, arguments),
            lambda: prepare(upload.table.frame, limits=get_limits().data, **arguments),
        )
    except CfsimError as error:
        st.error(adapt_message(str(error)), icon=":material/error:")
        return None


def _render_selection(draft: _Draft, roles: RoleChoices, selected: list[str], is_confirmed: bool) -> None:
    available = {name: info for name, info in roles.descriptions.items() if name not in roles.role_by_name}

    def select_covariates(names: list[str]) -> None:
        draft.covariates, draft.table_version = list(names), draft.table_version + 1

    def confirm_covariates() -> None:
        draft.confirmed = roles.arguments["treatment"], frozenset(draft.covariates)

    st.markdown(
        "**Covariates must precede the treatment.** Adjusting for anything measured after it gives a wrong effect, "
        "and no test can tell which columns those are."
    )
    st.session_state[_SELECT_KEY] = selected
    st.multiselect(
        "Covariates",
        list(available),
        key=_SELECT_KEY,
        on_change=lambda: select_covariates(st.session_state[_SELECT_KEY]),
        placeholder="Choose columns here, or tick them below",
        label_visibility="collapsed",
        select_all=False,
    )
    with st.container(horizontal=True):
        label = (
            f"Confirm {format_count(len(selected), 'covariate')}"
            if selected
            else "Confirm no covariates (randomised trial)"
        )
        st.button(
            label, on_click=confirm_covariates, disabled=is_confirmed, type="primary" if selected else "secondary"
        )
        usable = [name for name, info in available.items() if info.is_default_covariate]
        st.button("Select all usable columns", on_click=select_covariates, args=(usable,), type="tertiary")


def _preview_readings(draft: _Draft, roles: RoleChoices, selected: list[str]) -> tuple[ColumnReading, ...]:
    """Classify each column by its values alone. Integer columns are tested after confirmation."""
    columns = (roles.columns[name] for name in selected)
    covariates = [Covariate(column, column.name in draft.categorical or is_category(column)) for column in columns]
    return build_column_table(roles.columns.values(), roles.role_by_name, covariates, slice(None), {}, {})


def _render_column_table(draft: _Draft, roles: RoleChoices, readings: tuple[ColumnReading, ...]) -> None:
    table = pd.DataFrame(
        {
            "Column": reading.name,
            _COVARIATE: reading.role == "covariate",
            "Role": reading.role,
            "Kind": reading.kind,
            _CATEGORICAL: reading.name in draft.categorical,
            "Levels": join_items(reading.levels) if reading.levels else format_count(reading.n_levels, "value"),
            "Reference": reading.reference,
            "Missing": reading.n_missing,
            "Note": None if reading.name in roles.role_by_name else roles.descriptions[reading.name].why_not,
        }
        for reading in readings
    )
    key = f"column table {id(draft)} {draft.table_version} {roles.role_by_name}"

    def apply_edits() -> None:
        for index, edits in st.session_state[key]["edited_rows"].items():
            name = readings[int(index)].name
            if name in roles.role_by_name:  # the sidebar sets its role, so undo the edit
                draft.table_version += 1
                continue
            for heading, names in ((_COVARIATE, draft.covariates), (_CATEGORICAL, draft.categorical)):
                if heading in edits and edits[heading] != (name in names):
                    (names.append if edits[heading] else names.remove)(name)

    read_only = [heading for heading in table.columns if heading not in (_COVARIATE, _CATEGORICAL)]
    description = "How each column was read"
    st.data_editor(
        table, hide_index=True, disabled=read_only, key=key, on_change=apply_edits, placeholder="", alt=description
    )
