"""Lesson 7: accuracy against computing time."""

from typing import Any, ClassVar

import pandas as pd

from cfsim_core.lessons.lesson import Control, Lesson, Panel, index_rows
from cfsim_core.plots.forests import plot_measure_along_covariate
from cfsim_core.plots.performance import plot_final_learners
from cfsim_core.reporting.expressions import (
    BATCHES,
    TableCall,
)
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Studies, Study
from cfsim_core.tables.forests import coverage_along

_SIZES, _N = (500, 2000, 8000), 2000
_FORESTS = ["causal-forest", "dr-forest"]
_COVERAGE = TableCall(coverage_along, BATCHES.select(slice(-len(_FORESTS), None)), 0, 0)
_BASE_STUDY = Study(n=_SIZES, reps=[40, 30, 8], validation=1000, learner="t,x", procedure="full")


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    coverage = (
        coverage_along([results.batch(n=n, learner=name) for name in _FORESTS], 0, 0).assign(n=n) for n in _SIZES
    )
    return {"coverage": pd.concat(coverage)}


_PRECOMPUTED = PrecomputedStudy(
    "computing",
    Studies(
        _BASE_STUDY,
        _BASE_STUDY.replace_settings(
            learner="r", procedure="full,split,cross-fit,k-fold", final_learner="forest,additive"
        ),
        _BASE_STUDY.replace_settings(learner=_FORESTS, procedure=None),
    ),
    _build_tables,
)


class ComputingLesson(Lesson):
    number = 7
    precomputed_studies = (_PRECOMPUTED,)
    controls: ClassVar = {"n": Control.from_values("Sample size, N", _SIZES, _N, "{:,}".format)}

    def build_opening_panel(self) -> Panel:
        filters: dict[str, Any] = {"n": _N, "learner": ["t", "x", "r"], "final_learner": [None, "forest"]}
        table = _PRECOMPUTED.read_measures(**filters)
        return Panel("opening", plot_final_learners(table), table, _PRECOMPUTED.select_study(**filters))

    def build_panels(self, **choices: Any) -> list[Panel]:
        table, coverage = _PRECOMPUTED.read_measures(**choices), _PRECOMPUTED.read_table("coverage", **choices)
        template_values = {"measures": index_rows(table[table["learner"].isin(_FORESTS)], "learner")}
        forest_study = _PRECOMPUTED.select_study(learner=_FORESTS, **choices)
        processors = {"processor": ", ".join(_PRECOMPUTED.metadata["processors"])}
        return [
            Panel("frontier", plot_final_learners(table), table, _PRECOMPUTED.select_study(**choices), processors),
            Panel(
                "coverage",
                plot_measure_along_covariate(coverage, "coverage", "x1"),
                coverage,
                forest_study,
                template_values,
                _COVERAGE,
            ),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        by_final_learner = {
            name: index_rows(_PRECOMPUTED.read_measures(n=_N, learner="r", final_learner=name), "procedure")
            for name in ("forest", "additive")
        }
        return by_final_learner | {"causal": index_rows(_PRECOMPUTED.read_measures(learner="causal-forest"), "n")}

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        return "lab", {"dgp": "interaction", "learner": "r,causal-forest", "procedure": "k-fold", "p": 20, "reps": 10}
