"""Lesson 2: overfitting bias from in-sample nuisance predictions."""

from typing import Any, ClassVar

import pandas as pd

from cfsim_core.lessons.lesson import PROBES, PROPENSITIES, Control, Lesson, Panel, index_rows
from cfsim_core.plots.distributions import plot_propensities, plot_standardized_errors
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Studies, Study
from cfsim_core.tables.replay import propensity_table

_LEAF_SIZES = (1, 5, 20)
_AIPW = Study(
    n=1000,
    p=10,
    learner="aipw",
    procedure="in-sample,full,k-fold",
    base_learner="forest",
    min_leaf=_LEAF_SIZES,
    repeats=1,
    reps=300,
    validation=200,
)


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    cells = [cell for cell in results.study.cells if cell.method.learner == "dr"]
    return {
        "propensities": pd.concat(
            propensity_table(cell).assign(min_leaf=cell.method.get_setting("min_leaf")) for cell in cells
        )
    }


_PRECOMPUTED = PrecomputedStudy(
    "overfitting", Studies(_AIPW, _AIPW.replace_settings(learner="dr", reps=60)), _build_tables
)


def _build_propensity_panel(name: str, **settings: Any) -> Panel:
    table = _PRECOMPUTED.read_table("propensities", **settings)
    means = table.pivot_table("propensity", "procedure", "treatment").rename(columns={0: "untreated", 1: "treated"})
    template_values = {"mean": means.to_dict("index")}
    return Panel(
        name,
        plot_propensities(table),
        table,
        _PRECOMPUTED.select_study(learner="dr", **settings),
        template_values,
        PROPENSITIES,
    )


class OverfittingLesson(Lesson):
    number = 2
    precomputed_studies = (_PRECOMPUTED,)
    controls: ClassVar = {
        "min_leaf": Control.from_values("Minimum leaf size", _LEAF_SIZES, 1),
        "learner": Control("Estimator", {"aipw": "AIPW: the average effect", "dr": "DR: each person's effect"}, "aipw"),
    }

    def build_opening_panel(self) -> Panel:
        return _build_propensity_panel("opening", min_leaf=1, procedure=["in-sample", "k-fold"])

    def build_panels(self, **choices: Any) -> list[Panel]:
        probes = _PRECOMPUTED.read_table("probes", **choices)
        # DR reports no standard error, so use its empirical SD at each test point.
        empirical_sd = probes.groupby(["procedure", "percentile"], dropna=False)["estimate"].transform("std")
        errors = probes.assign(z=(probes["estimate"] - probes["truth"]) / probes["se"].fillna(empirical_sd))
        template_values = {
            "learner": choices["learner"],
            "measures": index_rows(_PRECOMPUTED.read_measures(**choices), "procedure"),
        }
        return [
            Panel(
                "errors",
                plot_standardized_errors(errors),
                errors,
                _PRECOMPUTED.select_study(**choices),
                template_values,
                PROBES,
            ),
            _build_propensity_panel("propensities", min_leaf=choices["min_leaf"]),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        settings = {"aipw": ("aipw", 1), "aipw_large_leaves": ("aipw", _LEAF_SIZES[-1]), "dr": ("dr", 1)}
        return {
            name: index_rows(_PRECOMPUTED.read_measures(learner=learner, min_leaf=leaf_size), "procedure")
            for name, (learner, leaf_size) in settings.items()
        }

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        shared = {"n": 1000, "p": 10, "min_leaf": choices["min_leaf"]}
        return "inside", shared | {"learner": "dr", "procedure": "k-fold,in-sample"}
