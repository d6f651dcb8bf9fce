"""Page settings, which persist across pages in the session state and across reloads in the URL."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import streamlit as st

from cfsim_app.display import render_error
from cfsim_app.export import register_study
from cfsim_app.jobs import get_limits, unsubscribe_inactive_views
from cfsim_core.dgps import DESIGNS
from cfsim_core.errors import LimitError, SettingsError
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.settings import DEFAULT
from cfsim_core.studies.settings import get_design_settings, get_study_settings, validate_setting
from cfsim_core.studies.study import Study

Value = TypeVar("Value")

LINK_FORMAT = "1"
MAX_LINK_VALUES = 100  # of one setting; a page draws a widget option for each
# The study setting that validates each page-specific setting.
_STUDY_SETTING_BY_SWEEP = {"sizes": "n", "shares": "share", "curve_reps": "reps", "fold_counts": "folds"}


def get_study_defaults() -> dict[str, Any]:
    """Return one default per setting. This is not a constant because extensions add settings."""
    return {
        name: s.default[0] if isinstance(s.default, tuple) else s.default for name, s in get_study_settings().items()
    }


class PageSettings:
    """One group of pages' settings. A list default marks a setting with several values."""

    def __init__(self, group: str, defaults: Mapping[str, Any], allowed_values: Mapping[str, Any]) -> None:
        """`allowed_values` limits some settings to the values that these pages can show."""
        self.defaults, self.allowed_values = dict(defaults), allowed_values
        self._key, self._link_error_key = f"settings of {group}", f"bad link to {group}"
        if self._key not in st.session_state:
            st.session_state[self._key] = self.defaults | self._read_query_parameters(group)
        if self._link_error_key in st.session_state:  # until a setting is changed, since the page reruns by itself
            st.error(escape_markdown(st.session_state[self._link_error_key]), icon=":material/link_off:")
        self._group = group
        self._values: dict[str, Any] = st.session_state[self._key]
        for name, default in self.defaults.items():  # an edited extension can add a setting
            self._values.setdefault(name, default)
        for name, values in allowed_values.items():
            # An edited extension can remove a value.
            if any(value not in values for value in (self[name] if isinstance(self[name], list) else [self[name]])):
                self[name] = self.defaults[name]

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def render_widget(self, name: str, widget: Callable[..., Value], label: str, **options: Any) -> Value:
        """Render `widget`, bound to the setting `name`. None is displayed as DEFAULT."""
        key = f"{self._group}-{name}"
        st.session_state[key] = DEFAULT if self[name] is None else self[name]

        def store_value() -> None:
            st.session_state.pop(self._link_error_key, None)
            self[name] = None if st.session_state[key] == DEFAULT else st.session_state[key]
            self.write_query_parameters()  # a widget in a live view reruns only that view

        return widget(label, key=key, on_change=store_value, **options)

    def build_study(self, **changes: Any) -> Study:
        """Build the study. If the settings are invalid or exceed a limit, show the error and stop the script."""
        # A setting that this design lacks has no widget, and keeps its value for other designs.
        inapplicable = get_design_settings().keys() - DESIGNS[self["dgp"]].declared_settings.keys()
        try:
            study = Study(**{name: self[name] for name in get_study_settings().keys() - inapplicable} | changes)
        except SettingsError as error:
            st.info(escape_markdown(str(error)), icon=":material/tune:")
            st.stop()
        self.write_query_parameters()
        register_study(study)
        try:
            get_limits().require_size(study.cells)
        except LimitError as error:
            render_error(error)
            unsubscribe_inactive_views()
            st.stop()
        return study

    def write_query_parameters(self) -> None:
        # Defaults are written too, so that a link keeps its meaning when they change.
        parameters = {"v": LINK_FORMAT, "for": self._group} | {
            name: ",".join(map(str, value)) if isinstance(value, list) else DEFAULT if value is None else str(value)
            for name, value in self._values.items()
            if value != []
        }
        if parameters != st.query_params.to_dict():
            st.query_params.from_dict(parameters)

    def _read_query_parameters(self, group: str) -> dict[str, Any]:
        parameters = st.query_params.to_dict()
        if parameters.pop("for", group) != group:
            return {}
        try:
            if (version := parameters.pop("v", LINK_FORMAT)) != LINK_FORMAT:
                raise SettingsError(
                    f"It has format {version:.20}, and this version of cfsim reads format {LINK_FORMAT}."
                )
            return {
                name: self._parse_parameter(name, text) for name, text in parameters.items() if name in self.defaults
            }
        except SettingsError as error:
            st.session_state[self._link_error_key] = (
                f"This link cannot be used, so the default settings are shown. {error}"
            )
            return {}

    def _parse_parameter(self, name: str, text: str) -> Any:
        setting = _STUDY_SETTING_BY_SWEEP.get(name, name)
        if text.count(",") >= MAX_LINK_VALUES:
            raise SettingsError(f"{name}: a link holds at most {MAX_LINK_VALUES} values of a setting.")
        parsed = (
            validate_setting(setting, text) if setting in get_study_settings() else self._convert_parameter(name, text)
        )
        values = list(parsed) if isinstance(parsed, tuple) else [parsed]
        is_list = isinstance(self.defaults[name], list)
        for value in values:
            if (name in self.allowed_values and value not in self.allowed_values[name]) or (is_list and value is None):
                raise SettingsError(f"{name}: this page does not offer {DEFAULT if value is None else value}.")
        if len(values) > 1 and not is_list:
            raise SettingsError(f"{name}: this page takes one value, not {len(values)}.")
        return values if is_list else values[0]

    def _convert_parameter(self, name: str, text: str) -> Any:
        """Convert a view-only setting to the type of its default."""
        try:
            return type(self.defaults[name])(text[:60])
        except ValueError:
            raise SettingsError(f"{name}: should be a number, not {text!r:.60}.") from None
