"""Karim and Mondol's study of double cross-fit TMLE: published results, and cfsim's in its three scenarios."""

import pandas as pd

from cfsim_core.published import read_figures
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study import Studies
from cfsim_core.studies.study_file import load_study
from cfsim_core.tables.averages import build_fold_measure_table, interval_table

COMPARED_MEASURES = ("bias", "sd", "model_se", "relative_se_error", "coverage")


def load_karim_mondol_figures() -> pd.DataFrame:
    """Load the published TMLE results on `statin` with cfsim's column names. Rows marked `talk` come from plots."""
    table = read_figures("karim-mondol.csv")
    procedure = table["generalization"].map({"none": "in-sample", "1": "cross-fit", "2": "cross-fit-all"})
    table = table.assign(learner="tmle", procedure=procedure, folds=table["splits"].clip(lower=1))
    names = {"empirical_se": "sd", "relative_se_error_pct": "relative_se_error"}
    return table.drop(columns=["generalization", "splits"]).rename(columns=names)


def compare_with_karim_mondol(folds: pd.DataFrame) -> pd.DataFrame:
    """Join the published values, with the suffix `_paper`, to `folds` from `build_fold_measure_table`."""
    keys = ["learner", "procedure", "n", "folds"]
    table = folds.merge(load_karim_mondol_figures(), "left", keys, suffixes=("", "_paper"))
    table = table.sort_values(["n", "folds"]).sort_values(
        "procedure", key=lambda procedure: procedure != "in-sample", kind="stable"
    )
    sorted_table = table.assign(is_second=table["procedure"] == "cross-fit-all").sort_values(
        ["n", "is_second"], kind="stable"
    )
    return sorted_table[
        [*keys, "reps", *(name + suffix for name in COMPARED_MEASURES for suffix in ("", "_mcse", "_paper"))]
    ]


_REDUCED_SETTINGS = {"base_learner": "super-learner-light", "repeats": 5, "reps": 600}
_FIRST_PART, _SECOND_PART = (part.replace_settings(**_REDUCED_SETTINGS) for part in load_study("karim-mondol").parts)
KARIM_MONDOL = PrecomputedStudy(
    "karim-mondol",
    # Generalization 1 gets the 9 folds of Generalization 2 as well, so that the two can be compared there.
    Studies(_FIRST_PART, _SECOND_PART, _SECOND_PART.replace_settings(procedure="cross-fit")),
    lambda results: {
        "folds": build_fold_measure_table(results.batches),
        "intervals": interval_table([batch for batch in results.batches if batch.cell.source.n == 3000]),
    },
)
