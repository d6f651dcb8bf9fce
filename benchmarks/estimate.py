"""End-to-end time and memory of `cfsim estimate`: large files, and forests against DoubleML."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.harness import CFSIM, measure_seconds, print_table, run_and_measure_memory
from cfsim_core import Study

TREES, FOLDS = 100, 5
FOREST_OPTIONS = (
    f"--learner aipw --procedure k-fold --folds {FOLDS} --repeats 1 --base-learner forest --trees {TREES} --clip 0.01"
)


def write_sample_csv(directory: str, n: int) -> Path:
    """Write a sample of `n` rows whose true average effect is 1."""
    sample, path = Study(n=n, p=48).cells[0].source.draw(0), Path(directory) / f"{n}.csv"
    table = pd.DataFrame(sample.x).add_prefix("x").assign(a=sample.treatment, y=sample.outcome)
    table.to_csv(path, index=False, float_format="%.6g")
    return path


def time_command(path: Path, options: str) -> dict[str, Any]:
    command = [*CFSIM, "estimate", str(path), "--treatment", "a", "--outcome", "y", "--all-covariates", "--json"]
    command += options.split()
    seconds, (output, megabytes) = measure_seconds(partial(run_and_measure_memory, command))
    result = json.loads(output)
    return {"n": result["n"], "seconds": seconds, "MB": megabytes} | {
        key: result[key] for key in ("repeats", "estimate", "se")
    }


def fit_doubleml(path: Path) -> DoubleMLIRM:
    settings = {"n_estimators": TREES, "max_features": "sqrt", "min_samples_split": 6}
    models = RandomForestRegressor(**settings), RandomForestClassifier(**settings)
    return DoubleMLIRM(DoubleMLData(pd.read_csv(path), "y", "a"), *models, n_folds=FOLDS).fit()


def compare_with_doubleml(path: Path) -> dict[str, Any]:
    row, (seconds, peer) = (
        time_command(path, f"{FOREST_OPTIONS} --workers 1"),
        measure_seconds(partial(fit_doubleml, path)),
    )
    return row | {
        "DoubleML s": seconds,
        "its estimate": peer.coef[0],
        "its se": peer.se[0],
        "times": seconds / row["seconds"],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        small, medium, large = (write_sample_csv(directory, n) for n in (2000, 20_000, 200_000))
        subprocess.run([*CFSIM, "simulate", "--n", "50", "--reps", "1"], capture_output=True, check=True)  # compiles
        print_table(f"AIPW with {TREES} trees and {FOLDS} folds, one core", map(compare_with_doubleml, (small, medium)))
        print_table(
            "The defaults, in all processes together", (time_command(path, "") for path in (small, medium, large))
        )
        print_table("One repetition of the default", [time_command(medium, "--repeats 1")])
