"""Lesson 6: interval coverage, and the variance due to the random split."""

from typing import Any, ClassVar

import pandas as pd

from cfsim_core.lessons.lesson import Control, Lesson, Panel, index_rows
from cfsim_core.plots.averages import plot_by_folds, plot_seed_spread, plot_zip
from cfsim_core.published.karim_mondol import KARIM_MONDOL, load_karim_mondol_figures
from cfsim_core.reporting.expressions import (
    BATCHES,
    TableCall,
)
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Study
from cfsim_core.tables.averages import interval_table, seed_spread

_N, _FOLDS, _REPETITIONS = 3000, (3, 5, 9), (1, 5, 25, 100)
_PROCEDURES = {"cross-fit": "1: one fold each", "cross-fit-all": "2: all other rows"}
_MAX_RESAMPLES = 1000
_SEED_SPREAD = TableCall(seed_spread, BATCHES.select(-1), _REPETITIONS, with_replacement=True)


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    spreads = (
        seed_spread(batch, _REPETITIONS, with_replacement=True)
        .groupby("repetitions")
        .head(_MAX_RESAMPLES)
        .assign(procedure=batch.cell.method.procedure, folds=batch.cell.method.folds)
        for batch in results.batches
    )
    return {"seeds": pd.concat(spreads)}


_SEED_STUDY = PrecomputedStudy(
    "seeds",
    Study(dgp="statin", n=_N, learner="tmle", procedure=list(_PROCEDURES), folds=_FOLDS, repeats=100, reps=1),
    _build_tables,
)


def _build_interval_panel(name: str, **settings: Any) -> Panel:
    table = KARIM_MONDOL.read_table("intervals", **settings)
    template_values = {"coverage": table["covers"].mean(), "reps": len(table)}
    figure = plot_zip(table).update_layout(height=330)
    return Panel(
        name,
        figure,
        table,
        KARIM_MONDOL.select_study(n=_N, **settings),
        template_values,
        TableCall(interval_table, BATCHES),
    )


class IntervalsLesson(Lesson):
    number = 6
    precomputed_studies = (KARIM_MONDOL, _SEED_STUDY)
    controls: ClassVar = {
        "folds": Control.from_values("Folds", _FOLDS, 9),
        "procedure": Control("Generalization", _PROCEDURES, "cross-fit"),
    }

    def build_opening_panel(self) -> Panel:
        return _build_interval_panel("opening", procedure="in-sample")

    def build_panels(self, **choices: Any) -> list[Panel]:
        # With 3 folds the two generalizations are identical.
        method = choices | ({"procedure": "cross-fit"} if choices["folds"] == 3 else {})
        folds, seeds = (
            KARIM_MONDOL.read_table("folds", n=_N, folds=list(_FOLDS)),
            _SEED_STUDY.read_table("seeds", **method),
        )
        folds = folds[folds["procedure"] == choices["procedure"]]
        error_figure = plot_by_folds(folds, "model_se", "Standard error", secondary_measure=("sd", "Real spread"))
        error_values = {
            "selected": KARIM_MONDOL.read_table("folds", n=_N, **choices).iloc[0],
            "folds": choices["folds"],
        }
        seed_values = {"sd": seeds.groupby("repetitions")["estimate"].std().to_dict()}
        seed_figure = plot_seed_spread(seeds, "estimate", "Estimated risk difference", "tmle").update_layout(height=330)
        return [
            Panel(
                "errors",
                error_figure,
                folds,
                KARIM_MONDOL.select_study(n=_N, folds=list(_FOLDS), procedure=list(_PROCEDURES)),
                error_values,
            ),
            _build_interval_panel("intervals", **method),
            Panel("seeds", seed_figure, seeds, _SEED_STUDY.select_study(**method), seed_values, _SEED_SPREAD),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        by_procedure = {
            name: index_rows(rows, "folds")
            for name, rows in KARIM_MONDOL.read_table("folds", n=_N).groupby("procedure")
        }
        seeds = (
            _SEED_STUDY.read_table("seeds", procedure="cross-fit-all", folds=5).groupby("repetitions")["estimate"].std()
        )
        published = load_karim_mondol_figures().query("procedure == 'in-sample' and n == @_N")["coverage"].item()
        return {
            "published": published,
            "unsplit": by_procedure["in-sample"][1],
            "generalization_1": by_procedure["cross-fit"],
            "generalization_2": by_procedure["cross-fit-all"],
            "seed_sd": dict(seeds),
        }

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        return "splits", {"sizes": 1000, "procedure": ",".join(_PROCEDURES), "repeats": 2, "reps": 20}
