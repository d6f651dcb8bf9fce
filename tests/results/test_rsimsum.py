"""The R code in docs/average-effects.md, on the output of `--replications`."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support import make_small_study, run_without_progress

from cfsim_core import Studies, dump_study
from cfsim_core.cli import main

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "average-effects.md"


@pytest.fixture
def results(tmp_path):
    """Two designs, an incomplete grid, a learner without standard errors, varied settings and failed replications."""
    shared_settings = {"base_learner": "oracle", "procedure": "full", "reps": 12}
    study = Studies(
        make_small_study(dgp="main,step", learner="aipw,ipw", noise=[0.5, 1], **shared_settings),
        make_small_study(
            dgp="statin", n=20, p=None, learner="tmle", contrast="difference,risk-ratio", **shared_settings
        ),
        make_small_study(learner="t", **shared_settings),
    )
    (tmp_path / "study.toml").write_text(dump_study(study))
    assert main(["run", str(tmp_path / "study.toml"), "--workers=1", f"--replications={tmp_path / 'rows.csv'}"]) == 0
    return run_without_progress(study)


def test_scenario_and_method_identify_each_cell(results, tmp_path):
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert rows.groupby(["scenario", "method"]).size().tolist() == [12] * len(results.batches)
    assert rows["scenario"].iloc[0] == "main n=120 p=5 noise=0.5"


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_documented_r_code_reproduces_the_measures(results, tmp_path):
    if subprocess.run(["Rscript", "-e", "library(rsimsum)"], capture_output=True).returncode:
        pytest.skip("needs the R package rsimsum")
    code = re.search(r"```r\n(.*?)```", MANUAL_PATH.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "script.R").write_text(code + 'write.csv(measures, "measures.csv")\n')
    subprocess.run(["Rscript", "script.R"], cwd=tmp_path, check=True)
    measures = pd.read_csv(tmp_path / "measures.csv").pivot(index=["scenario", "method"], columns="stat", values="est")
    cell_names = results.replications()[["scenario", "method"]].drop_duplicates().itertuples(index=False, name=None)
    batches = {
        name: batch
        for name, batch in zip(cell_names, results.batches, strict=True)
        if not batch.cell.method.estimand.is_pointwise
    }
    assert any(batch.failures for batch in batches.values())
    assert set(measures.index) == set(batches)
    for name, batch in batches.items():
        statistics = {"bias": "bias", "empse": "sd", "cover": "coverage"}
        expected = {
            stat: batch.measures[measure].value for stat, measure in statistics.items() if measure in batch.measures
        }
        actual = measures.loc[name, ["nsim", *statistics]].dropna().to_dict()
        assert actual == pytest.approx(expected | {"nsim": len(batch.indices)})
