"""The introduction, the glossary and the formulas, as Markdown for the pages and the handout."""

from functools import cache
from pathlib import Path

import pandas as pd

from cfsim_core.dgps import DESIGNS
from cfsim_core.estimators import LEARNERS
from cfsim_core.reporting.markdown import MarkdownTemplate, escape_markdown, format_markdown_table
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.study import Study
from cfsim_core.tables.replay import planned_folds

START, GLOSSARY = (MarkdownTemplate(Path(__file__).parent / "text" / f"{name}.md") for name in ("start", "glossary"))
SYMBOLS = START.render_section("Symbols")


@cache
def build_example_folds() -> pd.DataFrame:
    return planned_folds(Study(n=600, p=5).cells[0].source, "cross-fit", 3)


def render_glossary() -> str:
    return "\n\n".join(f"### {heading}\n{GLOSSARY.render_section(heading)}" for heading in GLOSSARY.headings)


def render_learner_formulas() -> str:
    return "\n\n".join(
        f"**{escape_markdown(learner.title)}.** {escape_markdown(learner.summary)}\n\n$$\n{learner.formula}\n$$"
        for learner in LEARNERS.values()
    )


def render_procedure_table() -> str:
    rows = [(f"`{name}`", procedure.summary) for name, procedure in PROCEDURES.items()]
    return format_markdown_table(pd.DataFrame(rows, columns=["Procedure", "Training rows"]))


def render_formula_table(formulas: dict[str, str]) -> str:
    return format_markdown_table(
        pd.DataFrame(
            [(escape_markdown(name), f"${latex}$") for name, latex in formulas.items()], columns=["Part", "Formula"]
        )
    )


def render_design_formulas(name: str) -> str:
    """Render the summary and formulas of design `name` at its default settings."""
    design = DESIGNS[name]
    formulas = design.build(seed=0, **design.default_values).formulas()
    return f"{escape_markdown(design.summary)}\n\n{render_formula_table(formulas)}"
