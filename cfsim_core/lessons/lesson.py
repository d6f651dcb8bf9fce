"""The base class of lessons. Each lesson has a Markdown template in text/, and its code supplies the variables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pandas as pd
import plotly.graph_objects as go

from cfsim_core.reporting.expressions import (
    CELL,
    FIRST_SOURCE,
    RESULTS,
    SUMMARY,
    Expression,
    ForEachCell,
    TableCall,
)
from cfsim_core.reporting.markdown import MarkdownTemplate
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.shipped.probes import probe_table
from cfsim_core.studies.describe import describe_provenance
from cfsim_core.studies.study import Studies, Study, merge_studies
from cfsim_core.tables.replay import planned_folds, propensity_table

# Expressions for `Panel.python` that several lessons need.
FOLDS = TableCall(planned_folds, FIRST_SOURCE, "cross-fit", 3)
PROBES = TableCall(probe_table, RESULTS)
PROPENSITIES = ForEachCell(TableCall(propensity_table, CELL), learner="dr")


class Control(NamedTuple):
    """A single-choice widget of a lesson."""

    label: str
    options: Mapping[Any, str]  # value to display label
    default: Any

    @classmethod
    def from_values(
        cls, label: str, values: Iterable[Any], default: Any, format_label: Callable[[Any], str] = str
    ) -> "Control":
        return cls(label, {value: format_label(value) for value in values}, default)


@dataclass(frozen=True)
class Panel:
    """A figure with its data and the study that produced the data."""

    name: str  # the template section "Figure: <name>" holds the title and caption
    figure: go.Figure
    table: pd.DataFrame
    study: Study | Studies
    template_values: Mapping[str, Any] = field(default_factory=dict)  # variables of the title and caption
    python: Expression = SUMMARY  # computes `table` from the `results` of `study`


class Guess(NamedTuple):
    """The multiple-choice question that opens a lesson."""

    question: str
    options: list[str]
    correct_index: int


class Lesson(ABC):
    number: ClassVar[int]
    controls: ClassVar[dict[str, Control]]
    precomputed_studies: ClassVar[tuple[PrecomputedStudy, ...]]

    @abstractmethod
    def build_opening_panel(self) -> Panel:
        """Build the panel that accompanies the question."""

    @abstractmethod
    def build_panels(self, **choices: Any) -> list[Panel]:
        """Build the answer's panels. `choices` has a value for each control."""

    @abstractmethod
    def compute_template_values(self) -> dict[str, Any]:
        """Compute the variables of the text template, which are independent of the controls."""

    @abstractmethod
    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        """Return the page name and the query parameters of the exercise."""

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: control.default for name, control in self.controls.items()}

    @property
    def question(self) -> str:
        return self._template.title

    @property
    def guess(self) -> Guess:
        question, *options = self.render_text("Guess").split("\n- ")
        correct_index = next(index for index, option in enumerate(options) if option.startswith("[x]"))
        return Guess(question.strip(), [option[len("[x] ") :].strip() for option in options], correct_index)

    def render_text(self, section: str) -> str:
        """Render `section` (Setting, Answer, Why, Exercise or Solution) as Markdown."""
        return self._template.render_section(section, **self._template_values)

    def render_title_and_caption(self, panel: Panel) -> tuple[str, str]:
        """Render the title and caption of `panel`."""
        title, _, caption = self._template.render_section(f"Figure: {panel.name}", **panel.template_values).partition(
            "\n"
        )
        return title, caption.strip()

    def describe_panels(self, panels: Sequence[Panel]) -> str:
        return describe_provenance(
            merge_studies(panel.study for panel in panels), self.precomputed_studies[0].metadata["engine"]
        )

    @cached_property
    def _template(self) -> MarkdownTemplate:
        return MarkdownTemplate(Path(__file__).parent / "text" / f"{self.number}.md")

    @cached_property
    def _template_values(self) -> dict[str, Any]:
        return self.compute_template_values()


def index_rows(table: pd.DataFrame, column: str) -> dict[Any, dict[Any, Any]]:
    """Index the rows of `table` by `column`, so that a template can write `dr['full'].rmse`."""
    return table.set_index(column).to_dict("index")
