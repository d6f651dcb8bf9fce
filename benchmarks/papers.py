"""Comparisons with the papers beyond the shipped results. Results are cached, so an interrupted run resumes."""

import sys

import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from benchmarks.harness import print_table
from cfsim_core import CfsimError, Study, estimate, run
from cfsim_core.data.nhanes import OUTCOME, TREATMENT, nhanes
from cfsim_core.published.okasa import compare_with_okasa, load_okasa_study
from cfsim_core.tables.averages import build_fold_measure_table


def compare_mindsets() -> None:
    table = compare_with_okasa(run(load_okasa_study(dgp="mindsets", n=[500, 2000], reps=30)).summary()).query(
        "measure == 'rmse'"
    )
    columns = ["n", "paper_name", "value", "mcse", "paper", "difference_pct"]
    print_table("RMSE on mindsets at the paper's settings", table[columns].to_dict("records"))
    gaps = table["difference_pct"].abs()
    print(f"Difference from the paper: median {gaps.median():.1f}%, largest {gaps.max():.1f}%.")


def compare_correlation_matrices() -> None:
    """Measure the RMSE's sensitivity to the unknown correlation matrix and to the forest implementation."""
    study, rows = Study(n=8000, learner="t", reps=3), []
    for seed in range(12):
        results = run(study.replace_settings(seed=seed), progress=False)
        truth = results.batches[0].cell.source.true_effects
        rows.append({"seed": seed, "effect SD": truth.std(), "rmse": results.batches[0].measures["rmse"].value})
    print_table("T-learner on main at N = 8,000, by seed", rows)
    peer = RandomForestRegressor(200, max_features="sqrt", min_samples_split=4)
    print(
        f"Seed 0 on scikit-learn's forest: {run(study.replace_settings(base_learner=peer)).batches[0].measures['rmse']}"
    )


def measure_oracle_coverage() -> None:
    settings = {"procedure": "split,cross-fit", "folds": [3, 4, 5, 10, 15], "repeats": 1, "reps": 3000}
    table = build_fold_measure_table(
        run(Study(dgp="statin", n=3000, learner="tmle,aipw", base_learner="oracle", **settings)).batches
    )
    print_table(
        "Coverage with true nuisances", table[["method", "folds", "coverage", "coverage_mcse"]].to_dict("records")
    )


def estimate_nhanes() -> None:
    table: pd.DataFrame = nhanes()
    covariates = table.columns.drop(["id", TREATMENT, OUTCOME])
    print("\nNHANES")
    print(estimate(table, TREATMENT, OUTCOME, covariates=covariates, base_learner="super-learner-no-network"))


PARTS = {
    "matrices": compare_correlation_matrices,
    "oracle": measure_oracle_coverage,
    "mindsets": compare_mindsets,
    "nhanes": estimate_nhanes,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        try:
            PARTS[name]()
        except CfsimError as error:
            print(f"\nSkipped {name}: {error}")
