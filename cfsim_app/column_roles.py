"""The sidebar's choice of treatment, outcome, cluster and id, and of how missing values are handled."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from cfsim_app.session_cache import cache_in_session
from cfsim_app.upload import EXAMPLE, Upload, persist_widget
from cfsim_core.data import example
from cfsim_core.data.columns import Column, read_columns
from cfsim_core.data.levels import infer_event_code, infer_treated_code
from cfsim_core.data.names import parse_name_list
from cfsim_core.data.roles import ColumnInfo, describe_column

_MISSING_POLICIES = {
    None: "Drop, unless that depends on the outcome",
    "drop": "Drop",
    "indicator": "Keep, with an indicator",
}


@dataclass(frozen=True)
class RoleChoices:
    columns: dict[str, Column]
    descriptions: dict[str, ColumnInfo]
    arguments: dict[str, Any]  # of `prepare`
    prompt: str | None  # requests the next required selection

    @property
    def role_by_name(self) -> dict[str, str]:
        roles = ("id", "cluster", "outcome", "treatment")
        return {self.arguments[role]: role for role in roles if self.arguments[role] is not None}


def render_role_controls(upload: Upload) -> RoleChoices:
    role_container = st.container()
    with st.expander("Missing values"):
        na_text = st.text_input(
            "Values that mean missing",
            placeholder="such as age=999,Refused",
            help="Values or labels, with commas between them. `age=999` applies to one column, and `999` to all.",
            **persist_widget(upload.key, "na values"),
        )
        missing = st.selectbox(
            "Rows that lack a covariate",
            list(_MISSING_POLICIES),
            format_func=_MISSING_POLICIES.__getitem__,
            **persist_widget(upload.key, "missing"),
        )
    na_values = parse_name_list(na_text)

    def describe_table() -> tuple[dict[str, Column], dict[str, ColumnInfo]]:
        columns = read_columns(upload.table.frame, [], na_values)
        return columns, {name: describe_column(column, missing == "indicator") for name, column in columns.items()}

    columns, descriptions = cache_in_session("columns", (upload.key, na_values, missing), describe_table)

    def select_column(label: str, names: list[str], example_name: str | None, placeholder: str) -> str | None:
        index = names.index(example_name) if upload.key == EXAMPLE and example_name in names else None
        return st.selectbox(label, names, index, placeholder=placeholder, **persist_widget(upload.key, label))

    def select_level(label: str, name: str, default_code: int | None) -> str | None:
        options = persist_widget(upload.key, label, name)
        return st.selectbox(label, descriptions[name].levels, default_code, placeholder="Choose a level", **options)

    with role_container:
        names = [name for name, info in descriptions.items() if info.can_be_treatment]
        treatment = select_column("Treatment", names, example.TREATMENT, "Choose a column")
        treated = treatment and select_level("Treated means", treatment, infer_treated_code(columns[treatment]))
        # A column with a non-numeric cell is listed too, so that the error can name the cell.
        names = [
            name for name, info in descriptions.items() if info.can_be_outcome or columns[name].non_numeric_description
        ]
        outcome = select_column("Outcome", [n for n in names if n != treatment], example.OUTCOME, "Choose a column")
        has_event = bool(outcome and descriptions[outcome].levels)
        event = (
            select_level("The event is", outcome, infer_event_code(columns[outcome])) if outcome and has_event else None
        )
        other_names = [name for name in columns if name not in (treatment, outcome)]
        cluster = select_column(
            "Cluster", [n for n in other_names if descriptions[n].can_be_cluster], example.CLUSTER, "None"
        )
        id_name = select_column("Id in exports", other_names, example.ID, "None")
    arguments = {"treatment": treatment, "treated": treated, "outcome": outcome, "event": event, "cluster": cluster}
    arguments |= {"id": id_name, "missing": missing}
    prompt = None
    if treatment is None or outcome is None:
        prompt = "Choose the treatment, which needs exactly two values, and the outcome."
    elif treated is None:
        prompt = f"Choose the level of {treatment} that means treated."
    elif has_event and event is None:
        prompt = f"Choose the level of {outcome} that is the event."
    return RoleChoices(columns, descriptions, {**arguments, "na_values": na_values}, prompt)
