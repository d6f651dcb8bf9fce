"""Okasa's meta-learner study: published results, and cfsim's at the same settings."""

from typing import Any

import numpy as np
import pandas as pd

from cfsim_core.estimators import LEARNERS
from cfsim_core.published import read_figures
from cfsim_core.results.batch import compute_paired_difference
from cfsim_core.results.results import Results
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.method import Method
from cfsim_core.studies.study import Studies, Study, merge_studies
from cfsim_core.studies.study_file import load_study
from cfsim_core.tables.performance import build_slope_table

COMPARED_MEASURES = {"rmse": "RMSE", "mae": "ABS_BIAS", "sd": "SD"}  # measure name in cfsim to name in the paper
_SUFFIXES = {"full": "F", "outcome-in-sample": "F", "split": "S", "cross-fit": "C"}
_BASELINE_PROCEDURES = ("outcome-in-sample", "full", "k-fold")
DR_PROCEDURES = [*_BASELINE_PROCEDURES, "cross-fit"]
_OTHER_DESIGNS = ["zero", "disjoint", "constant", "step", "linear"]


def load_okasa_figures() -> pd.DataFrame:
    """Load the tables of Okasa (2022) with the paper's names: dgp, method (such as X-F), n, measure, value."""
    return read_figures("okasa.csv")


def load_okasa_study(**overrides: Any) -> Studies:
    """Load the paper's twelve methods at its settings, with `overrides` applied."""
    return Studies(*(part.replace_settings(**overrides) for part in load_study("okasa").parts if "main" in part.dgp))


def compare_with_okasa(summary: pd.DataFrame) -> pd.DataFrame:
    """Inner-join `summary` with the published values, adding `paper_name`, `paper` and `difference_pct`."""
    comparable = summary[(summary["learner"] != "dr") | ~summary["procedure"].isin(["full", "k-fold"])]
    pairs = list(zip(comparable["learner"], comparable["procedure"], strict=True))
    names = [learner.upper() + f"-{_SUFFIXES[procedure]}" * LEARNERS[learner].holds_out for learner, procedure in pairs]
    paper = load_okasa_figures().rename(columns={"method": "paper_name", "value": "paper"})
    paper["measure"] = paper["measure"].map({paper_name: name for name, paper_name in COMPARED_MEASURES.items()})
    table = comparable.assign(method=[Method(*pair).label for pair in pairs], paper_name=names).merge(paper)
    return table.assign(difference_pct=100 * (table["value"] / table["paper"] - 1))


def measure_agreement(comparison: pd.DataFrame) -> pd.DataFrame:
    """Compute one measure's median and maximum percent difference and rank correlation, by design and N."""
    rows = [
        {"dgp": cells["dgp"].iloc[0], "n": cells["n"].iloc[0], "reps": cells["reps"].max()}
        | {"median_pct": cells["difference_pct"].abs().median(), "largest_pct": cells["difference_pct"].abs().max()}
        | {"rank_correlation": np.corrcoef(cells["value"].rank(), cells["paper"].rank())[0, 1]}
        for _, cells in comparison.groupby(["dgp", "n"], sort=False)
    ]
    return pd.DataFrame(rows)


def _build_parts_with_out_of_bag_dr(**overrides: Any) -> tuple[Any, ...]:
    parts = load_okasa_study(**overrides).parts
    return *parts, parts[-1].replace_settings(procedure="full")


def _build_dr_gap_table(results: Results) -> pd.DataFrame:
    """Compute the RMSE of cross-fit DR minus that of each baseline procedure, paired by data set."""
    rows = []
    for cross_fit in results.batches:
        scenario, method = cross_fit.cell.scenario, cross_fit.cell.method
        if (method.learner, method.procedure) != ("dr", "cross-fit"):
            continue
        for baseline in results.batches:
            if (
                baseline.cell.source == scenario
                and baseline.cell.method.learner == "dr"
                and baseline.cell.method.procedure in _BASELINE_PROCEDURES
            ):
                gap, pair_count = compute_paired_difference(cross_fit, baseline, "rmse")
                assert gap is not None
                rows.append(
                    {
                        "dgp": scenario.dgp,
                        "n": scenario.n,
                        "against": baseline.cell.method.procedure,
                        "reps": pair_count,
                    }
                    | {"cross_fit": cross_fit.measures["rmse"].value, "other": baseline.measures["rmse"].value}
                    | {"gap": gap.value, "gap_mcse": gap.mcse}
                )
    return pd.DataFrame(rows)


def _build_tables(results: Results) -> dict[str, pd.DataFrame]:
    main = Results(results.study, [batch for batch in results.batches if batch.cell.scenario.dgp == "main"])
    return {
        "slopes": build_slope_table(main, "rmse"),
        "dr_gaps": _build_dr_gap_table(results),
    }


MAIN_REPS = {500: 300, 2000: 120, 8000: 40, 32000: 16}
OKASA = PrecomputedStudy(
    "okasa",
    Studies(
        *_build_parts_with_out_of_bag_dr(dgp="main", n=list(MAIN_REPS), reps=list(MAIN_REPS.values())),
        *_build_parts_with_out_of_bag_dr(dgp=_OTHER_DESIGNS, n=[500, 2000, 8000], reps=[120, 40, 12]),
        load_okasa_study()
        .parts[-1]
        .replace_settings(dgp="main", n=list(MAIN_REPS), reps=[100, 40, 12, 5], procedure="k-fold"),
    ),
    _build_tables,
)
# Tests whether the gap between `full` and `cross-fit` closes beyond the paper's largest N.
LARGE_DR = PrecomputedStudy(
    "large-dr",
    load_okasa_study().parts[-1].replace_settings(dgp="main", n=128_000, reps=3, procedure="full,cross-fit"),
    lambda results: {"dr_gaps": _build_dr_gap_table(results)},
)


def compute_dr_gaps() -> pd.DataFrame:
    table = pd.concat([OKASA.read_table("dr_gaps"), LARGE_DR.read_table("dr_gaps")], ignore_index=True)
    return table.sort_values("dgp", key=lambda names: names.map(["main", *_OTHER_DESIGNS].index), kind="stable")


def build_dr_gaps_study(**settings: Any) -> Study | Studies:
    return merge_studies([OKASA.select_study(learner="dr", procedure=DR_PROCEDURES, **settings), LARGE_DR.study])
