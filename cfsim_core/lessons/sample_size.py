"""Lesson 4: the sample size from which cross-fitting lowers the RMSE."""

from typing import Any, ClassVar

from cfsim_core.lessons.lesson import Control, Lesson, Panel, index_rows
from cfsim_core.plots.gaps import plot_dr_gaps
from cfsim_core.plots.performance import plot_curves
from cfsim_core.published.okasa import (
    DR_PROCEDURES,
    LARGE_DR,
    MAIN_REPS,
    OKASA,
    build_dr_gaps_study,
    compare_with_okasa,
    compute_dr_gaps,
)
from cfsim_core.reporting.expressions import (
    DIFFERENCES,
)


def _build_convergence_panel(name: str, sizes: list[int], **settings: Any) -> Panel:
    filters: dict[str, Any] = {"dgp": "main", "n": sizes, "procedure": DR_PROCEDURES} | settings
    table, study = OKASA.read_measures(**filters), OKASA.select_study(**filters)
    if len(sizes) < len(MAIN_REPS):
        return Panel(name, plot_curves(table, "n", "rmse", height=360, has_guide=False), table, study)
    table = table.merge(OKASA.read_table("slopes")[["method", "slope"]])
    published = compare_with_okasa(OKASA.read_table("summary", measure="rmse", **filters))
    table = table.merge(published[["method", "n", "paper"]], "left")
    labelled = table.assign(
        method=table["procedure"] + table["slope"].map(", slope {:.2f}".format).str.replace("-", "−")
    )
    figure = plot_curves(labelled, "n", "rmse", height=360, has_guide=False)
    return Panel(name, figure, table, study, {"learner": settings["learner"].upper()})


class SampleSizeLesson(Lesson):
    number = 4
    precomputed_studies = (OKASA, LARGE_DR)
    controls: ClassVar = {"learner": Control.from_values("Learner", ("x", "dr", "r"), "dr", str.upper)}

    def build_opening_panel(self) -> Panel:
        return _build_convergence_panel(
            "opening", [500, 2000], learner="dr", procedure=["outcome-in-sample", "full", "cross-fit"]
        )

    def build_panels(self, **choices: Any) -> list[Panel]:
        gaps = compute_dr_gaps().query("dgp == 'main'")
        return [
            _build_convergence_panel("curves", list(MAIN_REPS), **choices),
            Panel("gaps", plot_dr_gaps(gaps), gaps, build_dr_gaps_study(dgp="main"), python=DIFFERENCES),
        ]

    def compute_template_values(self) -> dict[str, Any]:
        gaps, slopes = compute_dr_gaps(), OKASA.read_table("slopes").set_index("method")["slope"]
        main = {name: index_rows(rows, "n") for name, rows in gaps.query("dgp == 'main'").groupby("against")}
        largest = index_rows(OKASA.read_measures(dgp="main", n=max(MAIN_REPS)), "method")
        constant = index_rows(gaps.query("dgp == 'constant' and against == 'full'"), "n")
        return {"gap": main, "slope": slopes.to_dict(), "largest": largest, "constant": constant}

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        return "convergence", {
            "dgp": "constant",
            "learner": "dr",
            "procedure": "full,cross-fit",
            "sizes": "250,500,1000,2000",
        }
