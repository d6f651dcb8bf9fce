"""Lesson 3: the variance that sample splitting adds and cross-fitting removes."""

from typing import Any, ClassVar

from cfsim_core.lessons.lesson import FOLDS, PROBES, Control, Lesson, Panel, index_rows
from cfsim_core.plots.effects import plot_sampling_distributions
from cfsim_core.plots.folds import plot_fold_diagram
from cfsim_core.plots.performance import plot_bias_and_variance
from cfsim_core.published.okasa import MAIN_REPS, OKASA
from cfsim_core.shipped.probes import PERCENTILES

_FILTERS: dict[str, Any] = {"dgp": "main", "learner": "dr", "procedure": ["outcome-in-sample", "split", "cross-fit"]}
_N = 2000
_AXIS_HALF_WIDTH = 2.0  # fixed across N, so that the distributions visibly narrow


class RotationLesson(Lesson):
    number = 3
    precomputed_studies = (OKASA,)
    controls: ClassVar = {
        "n": Control.from_values("Sample size, N", MAIN_REPS, _N, "{:,}".format),
        "percentile": Control.from_values("Person, by percentile of the true effect", PERCENTILES, 75),
    }

    def build_opening_panel(self) -> Panel:
        study = OKASA.select_study(**_FILTERS | {"n": _N})
        folds = FOLDS.evaluate(study=study)
        return Panel("opening", plot_fold_diagram(folds), folds, study, python=FOLDS)

    def build_panels(self, **choices: Any) -> list[Panel]:
        filters = _FILTERS | {"n": choices["n"]}
        study, measures = OKASA.select_study(**filters), OKASA.read_measures(**filters)
        probes = OKASA.read_table("probes", percentile=choices["percentile"], **filters)
        error_figure = plot_bias_and_variance(measures.assign(method=measures["procedure"]), height=330)
        distribution_figure = plot_sampling_distributions(
            probes.assign(method=probes["procedure"]), _AXIS_HALF_WIDTH
        ).update_layout(height=330)
        return [
            Panel("parts", error_figure, measures, study, {"measures": index_rows(measures, "procedure")}),
            Panel("distributions", distribution_figure, probes, study, {"truth": probes["truth"].iloc[0]}, PROBES),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        by_size = {n: index_rows(OKASA.read_measures(n=n, **_FILTERS), "procedure") for n in (_N, max(MAIN_REPS))}
        return {"measures": by_size[_N], "largest": by_size[max(MAIN_REPS)]}

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        return "lab", {"n": 1000, "learner": "dr", "procedure": "split,cross-fit,k-fold", "view": "errors"}
