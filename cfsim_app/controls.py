"""Sidebar widgets for the settings of a study."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import streamlit as st

from cfsim_app.page_settings import PageSettings, get_study_defaults
from cfsim_core.base_learners import BASE_LEARNERS, ORACLE, ORACLE_FINAL_LEARNER
from cfsim_core.dgps import DESIGNS
from cfsim_core.dgps.settings import SHARE
from cfsim_core.estimators import LEARNERS
from cfsim_core.measures import MEASURES
from cfsim_core.reporting.markdown import escape_label, escape_markdown
from cfsim_core.settings import DEFAULT, Setting
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.settings import get_study_settings

Value = TypeVar("Value")

MAX_PLOTTED_COVARIATES = 6
_SLIDER_INTERVALS = 10


def load_lab_settings(**extra_allowed_values: list[str]) -> PageSettings:
    """Load the settings of the conditional-effect pages. A default batch takes about ten seconds on two cores."""
    defaults = {
        "learner": ["t", "x", "dr"],
        "procedure": ["full", "split", "cross-fit"],
        "base_learner": "forest",
        "reps": 15,
        "view": "ranking",
        "sizes": [250, 500, 1000, 2000, 4000],
        "shares": [0.1, 0.25, 0.5, 0.75, 0.9],
        "curve_reps": 8,
        "over": "n",
        "repeats": 1,
        "percentile": 75,
        "covariate": 0,
        "measure": "rmse",
        "shown_n": 0,
        "replayed": "",
        "replication": 0,
        "part": "method",
    }
    allowed_values = {
        "dgp": list_binary_designs(),
        "learner": [name for name, learner in LEARNERS.items() if learner.estimand.is_pointwise],
        "base_learner": list(BASE_LEARNERS),
        "final_learner": [None, *(set(BASE_LEARNERS) - {ORACLE})],
        "over": ["n", "share"],
        "percentile": range(101),
        "covariate": range(MAX_PLOTTED_COVARIATES),
        "measure": MEASURES,
        "replication": range(100_000),
        "part": ["method", "data"],
    }
    return PageSettings("lab", get_study_defaults() | defaults, allowed_values | extra_allowed_values)


def list_binary_designs() -> list[str]:
    return [name for name, design in DESIGNS.items() if design.traits.treatment == "binary"]


def _format_summaries(registry: Mapping[str, Any], names: Iterable[str]) -> str:
    return "\n\n".join(
        f"**{escape_markdown(registry[name].title)}**: {escape_markdown(registry[name].summary)}" for name in names
    )


def render_setting(settings: PageSettings, setting: Setting, default_label: str | None = None) -> None:
    """Render the widget for `setting`. `default_label` is the label of None, which selects the default."""
    label, help_text = escape_label(setting.label), escape_markdown(setting.help) or None
    value = settings[setting.name]

    def format_option(option: Any) -> str:
        return (default_label or DEFAULT) if option == DEFAULT else setting.format(option)

    options: list[Any] = [DEFAULT] if default_label or value is None else []
    if setting.choices is not None:
        widget, options = st.selectbox, [*options, *setting.choices]
    else:
        # A link can hold a value between the steps.
        widget, options = st.select_slider, [*options, *sorted({*_list_steps(setting), value} - {None})]  # type: ignore[assignment]
    settings.render_widget(setting.name, widget, label, options=options, format_func=format_option, help=help_text)


def _list_steps(setting: Setting) -> Iterable[float]:
    if setting.steps:
        return setting.steps
    # An open end of the range is as far from the default as the default is from 0.
    center = setting.default or 0
    low = center - abs(center) if setting.minimum is None else setting.minimum
    high = max(center + (abs(center) or 1), low + 1) if setting.maximum is None else setting.maximum
    steps = np.linspace(low, high, _SLIDER_INTERVALS + 1, endpoint=not setting.excludes_maximum)
    return [round(step) if setting.type is int else float(f"{step:.6g}") for step in steps]


def _render_study_setting(settings: PageSettings, name: str, default_label: str | None = None) -> None:
    render_setting(settings, get_study_settings()[name], default_label)


def _render_design_setting(settings: PageSettings, setting: Setting) -> None:
    suffix = "" if setting.default is None else f" ({setting.format(setting.default)})"
    render_setting(settings, setting, f"as designed{suffix}")


def render_design_settings(settings: PageSettings, is_advanced: bool = True) -> None:
    """Render the design's settings except `share`, which some pages sweep."""
    for setting in DESIGNS[settings["dgp"]].declared_settings.values():
        if setting.is_advanced == is_advanced and setting.name != SHARE.name:
            _render_design_setting(settings, setting)


def render_tuning_settings(settings: PageSettings, is_advanced: bool = True) -> None:
    """Render the settings of the selected learners and of the base learners that they use."""
    learners = [LEARNERS[name] for name in settings["learner"]]
    names = [settings["base_learner"], settings["propensity_learner"], settings["final_learner"]]
    names += [learner.defaults.final_learner for learner in learners]
    names += [ORACLE_FINAL_LEARNER] * (settings["base_learner"] == ORACLE)
    owners: list[Any] = [*(BASE_LEARNERS[name] for name in names if name), *learners]
    for name, setting in {name: s for owner in owners for name, s in owner.declared_settings.items()}.items():
        if setting.is_advanced == is_advanced:
            is_optional = get_study_settings()[name].default is None
            has_label = is_optional and setting.default is not None
            render_setting(settings, setting, f"default ({setting.format(setting.default)})" if has_label else None)


def render_pills(
    settings: PageSettings, name: str, label: str, steps: Iterable[float], format_value: Callable[[Any], str]
) -> None:
    values = sorted({*steps, *settings[name]})
    settings.render_widget(name, st.pills, label, options=values, format_func=format_value, selection_mode="multi")


def render_design_select(settings: PageSettings) -> None:
    names = settings.allowed_values["dgp"]
    get_title = lambda name: DESIGNS[name].title  # noqa: E731
    settings.render_widget(
        "dgp", st.selectbox, "Design", options=names, format_func=get_title, help=_format_summaries(DESIGNS, names)
    )
    render_design_settings(settings, is_advanced=False)


def render_size_slider(settings: PageSettings) -> None:
    _render_study_setting(settings, "n")


def render_size_pills(settings: PageSettings) -> None:
    render_pills(settings, "sizes", "Sample sizes, N", get_study_settings()["n"].steps, "{:,}".format)


def render_share_slider(settings: PageSettings) -> None:
    if setting := DESIGNS[settings["dgp"]].declared_settings.get(SHARE.name):
        _render_design_setting(settings, setting)


def render_learner_pills(settings: PageSettings, label: str = "Learners") -> None:
    names = settings.allowed_values["learner"]
    get_title = lambda name: escape_label(LEARNERS[name].title)  # noqa: E731
    help_text = _format_summaries(LEARNERS, names)
    settings.render_widget(
        "learner", st.pills, label, options=names, format_func=get_title, selection_mode="multi", help=help_text
    )


def render_procedure_pills(settings: PageSettings, titles: Mapping[str, str] | None = None) -> None:
    titles = titles or {name: name for name in PROCEDURES}
    help_text = "\n\n".join(f"**{title}**: {PROCEDURES[name].summary}" for name, title in titles.items())
    options = {"options": list(titles), "format_func": titles.get, "help": help_text}
    settings.render_widget("procedure", st.pills, "Procedures", selection_mode="multi", **options)


def render_segmented_control(
    settings: PageSettings, name: str, label: str, titles: Mapping[Value, str], **options: Any
) -> Value:
    """Render a single choice with all options visible."""
    labels = {value: escape_label(title) for value, title in titles.items()}  # rendered as Markdown
    return _render_single_choice(settings, name, st.segmented_control, label, labels, required=True, **options)


def render_select(settings: PageSettings, name: str, label: str, titles: Mapping[Value, str], **options: Any) -> Value:
    """Render a single choice as a drop-down list."""
    return _render_single_choice(settings, name, st.selectbox, label, titles, **options)


def _render_single_choice(
    settings: PageSettings,
    name: str,
    widget: Callable[..., Any],
    label: str,
    titles: Mapping[Value, str],
    **options: Any,
) -> Value:
    """Reset the setting if it is not in `titles`, and render `widget` if there are several options."""
    if settings[name] not in titles:
        settings[name] = settings.defaults[name] if settings.defaults[name] in titles else list(titles)[-1]
    if len(titles) > 1:
        option_titles = {DEFAULT if value is None else value: title for value, title in titles.items()}
        settings.render_widget(
            name, widget, label, options=list(option_titles), format_func=option_titles.get, **options
        )
    return settings[name]


def render_measure_select(settings: PageSettings, names: Iterable[str], setting: str = "measure") -> str:
    titles = {name: MEASURES[name].title for name in names}
    return render_select(settings, setting, "Measure", titles, width=300, label_visibility="collapsed")


def render_size_control(settings: PageSettings, sizes: Iterable[int]) -> int:
    return render_segmented_control(settings, "shown_n", "N", {n: f"{n:,}" for n in sorted(sizes)})


def render_base_learner_select(settings: PageSettings) -> None:
    get_title = lambda name: BASE_LEARNERS[name].title  # noqa: E731
    names = [name for name in BASE_LEARNERS if name in settings.allowed_values["base_learner"]]
    options = {"options": names, "format_func": get_title, "help": _format_summaries(BASE_LEARNERS, names)}
    settings.render_widget("base_learner", st.selectbox, "Base learner", **options)


def render_final_learner_select(settings: PageSettings) -> None:
    names = {DEFAULT: "Same as the base learner"} | {k: v.title for k, v in BASE_LEARNERS.items() if k != ORACLE}
    settings.render_widget("final_learner", st.selectbox, "Last stage", options=list(names), format_func=names.get)


def render_splitting_controls(settings: PageSettings) -> None:
    _render_study_setting(settings, "folds", DEFAULT)
    render_repetition_slider(settings)


def render_repetition_slider(settings: PageSettings) -> None:
    _render_study_setting(settings, "repeats")


def render_fold_pills(settings: PageSettings) -> None:
    render_pills(settings, "fold_counts", "Folds", range(3, 16), str)


def render_clip_slider(settings: PageSettings) -> None:
    _render_study_setting(settings, "clip", DEFAULT)


def render_validation_slider(settings: PageSettings) -> None:
    _render_study_setting(settings, "validation")


def render_seed_input(settings: PageSettings) -> None:
    settings.render_widget("seed", st.number_input, "Seed", min_value=0, step=1)


def render_replication_slider(settings: PageSettings, name: str = "reps") -> None:
    render_setting(settings, replace(get_study_settings()["reps"], name=name))


def render_lab_sidebar(
    settings: PageSettings, *data_controls: Callable[[PageSettings], None], reps: str | None = "reps"
) -> None:
    with st.sidebar:
        for control in (
            render_design_select,
            *data_controls,
            render_learner_pills,
            render_procedure_pills,
            render_base_learner_select,
        ):
            control(settings)
        render_tuning_settings(settings, is_advanced=False)
        with st.expander("More settings"):
            if reps:
                render_replication_slider(settings, reps)
            for control in (
                render_final_learner_select,
                render_splitting_controls,
                render_clip_slider,
                render_tuning_settings,
                render_design_settings,
                render_validation_slider,
                render_seed_input,
            ):
                control(settings)
