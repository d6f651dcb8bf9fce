"""A lesson: first its question, then its answer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from cfsim_app import controls
from cfsim_app.display import create_card_grid, open_card
from cfsim_app.export import register_downloads, register_study
from cfsim_app.live import display_errors, render_live_results
from cfsim_app.page_settings import LINK_FORMAT, PageSettings
from cfsim_app.shell import begin_page, get_page_path
from cfsim_core.lessons import LESSONS
from cfsim_core.lessons.handout import render_handout
from cfsim_core.lessons.lesson import Lesson, Panel
from cfsim_core.lessons.publishing import PublishingLesson
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.studies.study import merge_studies


def render_lesson(number: int) -> None:
    lesson = LESSONS[number]
    begin_page(f"{number}\\. {lesson.question}")
    allowed_values = {name: list(control.options) for name, control in lesson.controls.items()}
    allowed_values |= {"view": ["question", "answer"], "seed": [0]}
    settings = PageSettings(f"lesson_{number}", lesson.defaults | {"view": "question", "seed": 0}, allowed_values)
    settings.write_query_parameters()
    register_downloads({"handout.html": render_handout})
    with display_errors():
        (_render_question if settings["view"] == "question" else _render_answer)(lesson, settings)


def _render_question(lesson: Lesson, settings: PageSettings) -> None:
    def reveal_answer(index: int | None) -> None:
        settings["view"], st.session_state[f"guess {lesson.number}"] = "answer", index

    guess, (panels, provenance) = lesson.guess, _build_precomputed_panels(lesson, None)
    with create_card_grid("large"):
        with st.container(key="reading-setting", height="stretch", vertical_alignment="distribute"):
            st.markdown(lesson.render_text("Setting"))
            with st.container(border=True):
                st.markdown(f":primary[**Your guess.**] {guess.question}")
                with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                    for index, option in enumerate(guess.options):
                        st.button(option, type="primary", on_click=reveal_answer, args=(index,))
                    st.button("Just show me", type="tertiary", on_click=reveal_answer, args=(None,))
        _render_panel(lesson, panels[0])
    _render_provenance(panels, provenance)


def _render_answer(lesson: Lesson, settings: PageSettings) -> None:
    guess, guessed_index = lesson.guess, st.session_state.get(f"guess {lesson.number}")
    badge = (
        ""
        if guessed_index is None
        else ":green-badge[You were right] "
        if guessed_index == guess.correct_index
        else ":orange-badge[Not what you guessed] "
    )
    answer = (
        f"{guess.question} {badge}:primary[**{guess.options[guess.correct_index]}.**] {lesson.render_text('Answer')}"
    )
    st.container(key="reading-answer").markdown(answer)
    with st.container(horizontal=True, gap="medium"):
        for name, control in lesson.controls.items():
            controls.render_segmented_control(settings, name, control.label, control.options)
    choices = {name: settings[name] for name in lesson.controls}
    with st.container():
        if isinstance(lesson, PublishingLesson) and (study := lesson.build_live_study(**choices)):
            render_live_results(
                "lesson",
                study,
                settings,
                lambda results: _render_panels(lesson, lesson.build_live_panels(results)),
                None,
            )
        else:
            panels, provenance = _build_precomputed_panels(lesson, tuple(choices.items()))
            _render_panels(lesson, panels)
            _render_provenance(panels, provenance)
    _render_explanation(lesson, choices)
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        back_options = {"type": "tertiary", "icon": ":material/arrow_back:", "args": ("view", "question")}
        st.button("Back to the question", on_click=settings.__setitem__, **back_options)  # type: ignore[arg-type]
        next_page = f"lesson_{lesson.number + 1}" if lesson.number + 1 in LESSONS else "your_data"
        label = "Next lesson" if next_page != "your_data" else "Now try your own data"
        st.page_link(get_page_path(next_page), label=label, icon=":material/arrow_forward:", icon_position="right")


def _render_explanation(lesson: Lesson, choices: dict[str, Any]) -> None:
    page, settings = lesson.get_exercise_link(**choices)
    explanation, exercise = st.columns([3, 2], gap="large")
    explanation.subheader("Why", anchor=False)
    explanation.container(key="reading-why").markdown(lesson.render_text("Why"))
    with exercise, st.card("Exercise", icon=":material/science:", height="content"):
        st.container(key="reading-exercise").markdown(lesson.render_text("Exercise"))
        link = f"{page}?{urlencode({'v': LINK_FORMAT} | settings)}"
        st.link_button("Open the lab", link, type="primary", icon=":material/open_in_new:")
        st.expander("Solution").markdown(lesson.render_text("Solution"))


@lru_cache(maxsize=256)
def _build_precomputed_panels(lesson: Lesson, choices: tuple[tuple[str, Any], ...] | None) -> tuple[list[Panel], str]:
    panels = [lesson.build_opening_panel()] if choices is None else lesson.build_panels(**dict(choices))
    return panels, lesson.describe_panels(panels)


def _render_panels(lesson: Lesson, panels: Sequence[Panel]) -> None:
    with create_card_grid(count=3 if len(panels) == 3 else 2):
        for panel in panels:
            _render_panel(lesson, panel)


def _render_panel(lesson: Lesson, panel: Panel) -> None:
    with open_card(*lesson.render_title_and_caption(panel), key=panel.name, expression=panel.python) as card:
        card.render_figure(panel.figure, panel.table)


def _render_provenance(panels: Sequence[Panel], provenance: str) -> None:
    st.caption(escape_markdown(provenance))
    register_study(merge_studies(panel.study for panel in panels))
