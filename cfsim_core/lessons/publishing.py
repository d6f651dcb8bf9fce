"""Lesson 8: Monte Carlo error in rankings, and unobserved confounding. Settings that are not precomputed run live."""

from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd

from cfsim_core.lessons.lesson import Control, Lesson, Panel, index_rows
from cfsim_core.plots.gaps import plot_gaps
from cfsim_core.plots.performance import plot_bias, plot_ranking
from cfsim_core.reporting.expressions import (
    BATCHES,
    TableCall,
)
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Study
from cfsim_core.tables.performance import build_measure_table
from cfsim_core.tables.ranking import describe_ranking, narrowing, ranking

_REPLICATION_COUNTS, _CONFOUNDING_STRENGTHS = (10, 50, 200), (None, 0.25, 0.5)
# Small enough for 30 clients to run different settings concurrently.
_STUDY = Study(n=500, p=20, learner="t,sw,x,r", procedure="cross-fit", trees=100, validation=500)


def _summarize_batches(batches: Sequence[Batch]) -> dict[str, pd.DataFrame]:
    bias = build_measure_table(batches, "bias")
    return {"ranking": ranking(batches), "gaps": narrowing(batches), "bias": bias}


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    tables_by_name: dict[str, list[pd.DataFrame]] = {}
    for strength in _CONFOUNDING_STRENGTHS:
        batches = [batch for batch in results.batches if batch.cell.scenario.get_setting("confounding") == strength]
        for replication_count in _REPLICATION_COUNTS:
            for name, table in _summarize_batches(
                [batch.select_replications(range(replication_count)) for batch in batches]
            ).items():
                tables_by_name.setdefault(name, []).append(
                    table.assign(confounding=strength or float("nan"), asked=replication_count)
                )
    return {name: pd.concat(tables) for name, tables in tables_by_name.items()}


_PRECOMPUTED = PrecomputedStudy(
    "publishing",
    _STUDY.replace_settings(confounding=_CONFOUNDING_STRENGTHS, reps=_REPLICATION_COUNTS[-1]),
    _build_tables,
)


def _read_tables(reps: int, confounding: float | None) -> dict[str, pd.DataFrame]:
    return {
        name: _PRECOMPUTED.read_table(name, asked=reps, confounding=confounding) for name in ("ranking", "gaps", "bias")
    }


def _build_panels(tables: dict[str, pd.DataFrame], study: Study) -> list[Panel]:
    ranks, gaps, bias = tables["ranking"], tables["gaps"], tables["bias"]
    panels = [
        Panel(
            "ranking",
            plot_ranking(ranks),
            ranks,
            study,
            {"ranking_summary": describe_ranking(ranks)},
            TableCall(ranking, BATCHES),
        )
    ]
    if len(gaps):
        figure = plot_gaps(gaps, "reps", "Replications", "RMSE minus the leader's", height=300)
        panels.append(
            Panel("gaps", figure, gaps, study, {"leader": gaps["leader"].iloc[0]}, TableCall(narrowing, BATCHES))
        )
    bias_figure = plot_bias(bias, min_upper_limit=1.2)
    return [*panels, Panel("bias", bias_figure, bias, study, {"low": bias["bias"].min(), "high": bias["bias"].max()})]


class PublishingLesson(Lesson):
    number = 8
    precomputed_studies = (_PRECOMPUTED,)
    controls: ClassVar = {
        "reps": Control.from_values("Replications", _REPLICATION_COUNTS, _REPLICATION_COUNTS[-1]),
        "confounding": Control(
            "Hidden confounder", dict(zip(_CONFOUNDING_STRENGTHS, ("none", "weak", "strong"), strict=True)), None
        ),
        "n": Control.from_values("Your N", (250, 500, 1000, 2000), 500, "{:,}".format),
        "share": Control("Your share treated", {0.1: "10%", None: "25%", 0.5: "50%"}, None),
    }

    def build_opening_panel(self) -> Panel:
        ranks = _read_tables(_REPLICATION_COUNTS[0], None)["ranking"]
        ranks_without_errors = ranks.assign(mcse=0.0, rank=range(1, len(ranks) + 1))
        return Panel(
            "opening", plot_ranking(ranks_without_errors), ranks, _STUDY.replace_settings(reps=_REPLICATION_COUNTS[0])
        )

    def build_panels(self, **choices: Any) -> list[Panel]:
        return _build_panels(_read_tables(choices["reps"], choices["confounding"]), _STUDY.replace_settings(**choices))

    def build_live_study(self, **choices: Any) -> Study | None:
        """Build the study to run live, or return None if `choices` are precomputed."""
        is_shipped = all(choices[name] == self.defaults[name] for name in ("n", "share"))
        return None if is_shipped else _STUDY.replace_settings(**choices)

    def build_live_panels(self, results: Results) -> list[Panel]:
        return _build_panels(
            _summarize_batches([batch for batch in results.batches if batch.indices]), results.study.parts[0]
        )

    def compute_template_values(self) -> dict[str, Any]:
        ranks = {
            replication_count: _read_tables(replication_count, None)["ranking"].to_dict("records")
            for replication_count in _REPLICATION_COUNTS
        }
        bias_by_strength = {
            strength: index_rows(_read_tables(_REPLICATION_COUNTS[-1], strength)["bias"], "learner")
            for strength in (None, 0.5)
        }
        return {"ranks": ranks, "unconfounded": bias_by_strength[None], "confounded": bias_by_strength[0.5]}

    def get_exercise_link(self, **choices: Any) -> tuple[str, dict[str, Any]]:
        methods = {"learner": "dr", "procedure": "full,split,cross-fit", "base_learner": "oracle", "view": "table"}
        return "lab", {"n": 2000, "p": 20, "confounding": 0.5} | methods
