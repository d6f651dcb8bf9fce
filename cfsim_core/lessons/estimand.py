"""Lesson 1: effect heterogeneity against sampling variance."""

from typing import Any, ClassVar

import pandas as pd

from cfsim_core.lessons.lesson import Control, Lesson, Panel, index_rows
from cfsim_core.plots.distributions import plot_effect_and_sampling_spread
from cfsim_core.plots.effects import plot_replication_lines
from cfsim_core.reporting.expressions import (
    BATCHES,
    TableCall,
)
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Study
from cfsim_core.tables.effects import replication_curves

_CURVES = TableCall(replication_curves, BATCHES)


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    truth = results.batches[0].cell.source.true_effects
    return {"curves": _CURVES.evaluate(results=results), "people": pd.DataFrame({"effect": truth})}


_PRECOMPUTED = PrecomputedStudy("estimand", Study(n=500, learner="t,s,sw", reps=200, validation=10_000), _build_tables)


class EstimandLesson(Lesson):
    number = 1
    precomputed_studies = (_PRECOMPUTED,)
    controls: ClassVar = {
        "learner": Control.from_values("Learner", ("t", "s", "sw"), "s", str.upper),
        "x1": Control.from_values("People with x1 near", (0.12, 0.32, 0.52, 0.72, 0.92), 0.72, "{:.1f}".format),
    }

    def build_opening_panel(self) -> Panel:
        curves = _PRECOMPUTED.read_table("curves", learner="t")
        return Panel(
            "opening",
            plot_replication_lines(curves, "x1"),
            curves,
            _PRECOMPUTED.select_study(learner="t"),
            python=_CURVES,
        )

    def build_panels(self, **choices: Any) -> list[Panel]:
        learner = choices["learner"]
        curves, true_effects = (
            _PRECOMPUTED.read_table("curves", learner=learner),
            _PRECOMPUTED.read_table("people")["effect"],
        )
        position = curves["position"].iloc[(curves["position"] - choices["x1"]).abs().argmin()]
        at_position, study = curves[curves["position"] == position], _PRECOMPUTED.select_study(learner=learner)
        template_values = {"learner": learner.upper(), "x1": position, "truth": at_position["truth"].iloc[0]}
        template_values |= {
            "mean": at_position["estimate"].mean(),
            "sd": at_position["estimate"].std(),
            "effect_sd": true_effects.std(),
        }
        return [
            Panel("lines", plot_replication_lines(curves, "x1", position), curves, study, template_values, _CURVES),
            Panel(
                "slice",
                plot_effect_and_sampling_spread(true_effects, at_position),
                at_position,
                study,
                template_values,
                _CURVES,
            ),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        true_effects = _PRECOMPUTED.read_table("people")["effect"]
        return {
            "measures": index_rows(_PRECOMPUTED.read_measures(), "learner"),
            "average": true_effects.mean(),
            "effect_sd": true_effects.std(),
        }

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        return "lab", {"n": 500, "learner": "s,sw,t", "procedure": "full", "reps": 50, "view": "errors"}
