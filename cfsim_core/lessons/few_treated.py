"""Lesson 5: a small treated share and large inverse propensity weights."""

from typing import Any, ClassVar

import pandas as pd

from cfsim_core.lessons.lesson import FOLDS, PROBES, PROPENSITIES, Control, Lesson, Panel, index_rows
from cfsim_core.plots.effects import plot_sampling_distributions
from cfsim_core.plots.folds import plot_fold_diagram
from cfsim_core.plots.performance import plot_curves
from cfsim_core.plots.replication import plot_by_arm
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Study
from cfsim_core.tables.replay import propensity_table

_SHARES, _CLIP_BOUNDS = (0.5, 0.25, 0.1, 0.05), (0.001, 0.01, 0.05)
_LEAST_CLIPPED_DR: dict[str, Any] = {"learner": "dr", "clip": _CLIP_BOUNDS[0]}
_AXIS_HALF_WIDTH = 3.0


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    cells = {share: results.batch(share=share, **_LEAST_CLIPPED_DR).cell for share in _SHARES}
    return {"propensities": pd.concat(propensity_table(cell).assign(share=share) for share, cell in cells.items())}


_PRECOMPUTED = PrecomputedStudy(
    "few-treated",
    Study(
        dgp="constant",
        share=_SHARES,
        learner="x,dr,ndr,r",
        procedure="cross-fit",
        clip=_CLIP_BOUNDS,
        reps=80,
        validation=500,
    ),
    _build_tables,
)


def _build_fold_panel(name: str, share: float) -> Panel:
    study = _PRECOMPUTED.select_study(share=share, **_LEAST_CLIPPED_DR)
    folds = FOLDS.evaluate(study=study)
    template_values = {
        "share": share,
        "min_treated": folds["treated"].min(),
        "treated": folds.query("rotation == 1")["treated"].sum(),
    }
    return Panel(name, plot_fold_diagram(folds), folds, study, template_values, FOLDS)


class FewTreatedLesson(Lesson):
    number = 5
    precomputed_studies = (_PRECOMPUTED,)
    controls: ClassVar = {
        "share": Control.from_values("Share treated", _SHARES, _SHARES[-1], "{:.0%}".format),
        "clip": Control.from_values("Propensities clipped at", _CLIP_BOUNDS, 0.01),
    }

    def build_opening_panel(self) -> Panel:
        return _build_fold_panel("opening", _SHARES[-1])

    def build_panels(self, **choices: Any) -> list[Panel]:
        share, clip = choices["share"], choices["clip"]
        by_share, probes = _PRECOMPUTED.read_measures(clip=clip), _PRECOMPUTED.read_table("probes", **choices)
        probes = probes.assign(method=probes["learner"].str.upper())
        propensities = _PRECOMPUTED.read_table("propensities", share=share)
        study = _PRECOMPUTED.select_study(**choices)
        template_values = choices | {"measures": index_rows(_PRECOMPUTED.read_measures(**choices), "learner")}
        rmse_figure = plot_curves(by_share.assign(method=by_share["learner"].str.upper()), "share", "rmse", height=340)
        distribution_figure = plot_sampling_distributions(probes, _AXIS_HALF_WIDTH).update_layout(height=340)
        return [
            Panel("shares", rmse_figure, by_share, _PRECOMPUTED.select_study(clip=clip), template_values),
            Panel("tails", distribution_figure, probes, study, template_values, PROBES),
            Panel(
                "overlap",
                plot_by_arm(propensities, "propensity", "Estimated propensity", (0, 1)),
                propensities,
                study,
                template_values,
                PROPENSITIES,
            ),
            _build_fold_panel("folds", share),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        imbalanced = {
            clip: index_rows(_PRECOMPUTED.read_measures(share=_SHARES[-1], clip=clip), "learner")
            for clip in _CLIP_BOUNDS
        }
        return {
            "imbalanced": imbalanced,
            "balanced": index_rows(_PRECOMPUTED.read_measures(share=0.5, clip=0.01), "learner"),
        }

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        methods = {"learner": "x,dr,ndr,r", "procedure": "cross-fit", "validation": 500}
        return "lab", {"dgp": "constant"} | methods | choices
