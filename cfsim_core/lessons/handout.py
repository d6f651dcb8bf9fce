"""The offline handout: the lessons at their default settings, the glossary and the formulas."""

from functools import cache

from cfsim_core.dgps import DESIGNS
from cfsim_core.lessons import LESSONS, reference
from cfsim_core.lessons.lesson import Lesson, Panel
from cfsim_core.plots.folds import plot_fold_diagram
from cfsim_core.reporting.document import Document, Figure


@cache
def render_handout() -> str:
    document = Document(reference.START.title)
    document.add_markdown(reference.START.render_section("Idea"))
    document.add_figures(
        Figure(
            "Who does what",
            plot_fold_diagram(reference.build_example_folds()),
            reference.START.render_section("Figure"),
        )
    )
    contents = (f"{number}. [{lesson.question}](#lesson-{number})" for number, lesson in LESSONS.items())
    document.add_markdown(
        "\n".join(contents) + "\n\nAt the end are a [glossary](#glossary) and the [formulas](#formulas)."
    )
    for lesson in LESSONS.values():
        _add_lesson(document, lesson)
    document.add_heading(reference.GLOSSARY.title, "glossary")
    document.add_markdown(reference.render_glossary())
    document.add_heading("Formulas", "formulas")
    document.add_markdown(
        f"{reference.SYMBOLS}\n\n{reference.render_learner_formulas()}\n\n{reference.render_procedure_table()}"
    )
    for name in dict.fromkeys(
        dgp for lesson in LESSONS.values() for dgp in lesson.build_opening_panel().study.parts[0].dgp
    ):
        document.add_markdown(f"### {DESIGNS[name].title}\n{reference.render_design_formulas(name)}")
    return document.render_html()


def _add_lesson(document: Document, lesson: Lesson) -> None:
    def build_figure(panel: Panel) -> Figure:
        title, caption = lesson.render_title_and_caption(panel)
        return Figure(title, panel.figure, caption)

    guess, panels = lesson.guess, lesson.build_panels(**lesson.defaults)
    document.add_heading(f"{lesson.number}. {lesson.question}", f"lesson-{lesson.number}")
    document.add_markdown(lesson.render_text("Setting"))
    document.add_figures(build_figure(lesson.build_opening_panel()))
    document.add_markdown(
        f"### Your guess\n{guess.question}\n\n" + "\n".join(f"- {option}" for option in guess.options)
    )
    document.add_details("Answer", f"**{guess.options[guess.correct_index]}.** {lesson.render_text('Answer')}")
    document.add_figures(*map(build_figure, panels))
    document.add_note(lesson.describe_panels(panels))
    document.add_markdown(f"### Why\n{lesson.render_text('Why')}\n\n### Exercise\n{lesson.render_text('Exercise')}")
    document.add_details("Solution", lesson.render_text("Solution"))
