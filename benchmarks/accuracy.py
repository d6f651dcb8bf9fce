"""RMSE of the recommended setting on every design, against the best of Okasa (2022) and the forest X-learner."""

import argparse
from typing import Any

from benchmarks.harness import print_table
from cfsim_core import Study, run
from cfsim_core.dgps import okasa
from cfsim_core.published.okasa import load_okasa_figures
from cfsim_core.results.batch import Batch, compute_paired_difference

RECOMMENDED_STUDY = Study(learner="r", procedure="k-fold", folds=3, base_learner="stack", trees=100, min_leaf=5)
FOREST_X_LEARNER = Study(learner="x", procedure="full", base_learner="forest")

# Designs that were not used to select the recommended setting.
HELD_OUT_DESIGNS = ("bump", "ridge")

REPS = {2000: 30, 8000: 8}
# Maximum RMSE, as a multiple of the lowest published RMSE.
IMPROVEMENT_TARGETS = {2000: 0.7, 8000: 0.5}
IMPROVEMENT_DESIGNS = ("main", "step")
PARITY_TARGET = 1.15


def _compare_with_paper(dgp: str, n: int, rmse: float) -> dict[str, Any]:
    if dgp not in okasa.DESIGNS:
        return {}
    figures = load_okasa_figures()
    figures = figures[(figures.dgp == dgp) & (figures.n == n) & (figures.measure == "RMSE")]
    if dgp not in IMPROVEMENT_DESIGNS:
        # S and SW shrink towards no effect, so they win on `zero` by construction.
        figures = figures[~figures.method.isin(["S", "SW"])]
    best = figures.sort_values("value").iloc[0]
    target = IMPROVEMENT_TARGETS[n] if dgp in IMPROVEMENT_DESIGNS else PARITY_TARGET
    ratio = rmse / best.value
    return {"paper": best.value, "by": best.method, "ratio": ratio, "target": target, "met": ratio <= target}


def _build_row(recommended: Batch, forest: Batch) -> dict[str, Any]:
    scenario, rmse, forest_rmse = recommended.cell.scenario, recommended.measures["rmse"], forest.measures["rmse"]
    difference, reps = compute_paired_difference(recommended, forest, "rmse")
    assert difference is not None
    return {
        "design": scenario.dgp + " (unseen)" * (scenario.dgp in HELD_OUT_DESIGNS),
        "n": scenario.n,
        "reps": reps,
        "failed": len(recommended.failures) + len(forest.failures),
        "rmse (mcse)": str(rmse),
        "forest X": str(forest_rmse),
        "difference": str(difference),
        "seconds": recommended.measures["seconds"].value,
        "forest X seconds": forest.measures["seconds"].value,
    } | _compare_with_paper(scenario.dgp, scenario.n, rmse.value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, help="processes (default: one per core)")
    workers = parser.parse_args().workers
    grid = {"dgp": (*okasa.DESIGNS, "interaction", *HELD_OUT_DESIGNS), "n": list(REPS), "reps": list(REPS.values())}
    recommended, forest = (
        run(study.replace_settings(**grid), workers=workers).batches for study in (RECOMMENDED_STUDY, FOREST_X_LEARNER)
    )
    print_table("RMSE of the R-learner with stacked base learners", map(_build_row, recommended, forest))


if __name__ == "__main__":
    main()
