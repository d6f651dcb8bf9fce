"""The computations that the fixtures record. They use released names only, so the release can run them too."""

import io
import json
import sqlite3
import time
from contextlib import closing, redirect_stdout
from dataclasses import is_dataclass
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from streamlit.testing.v1 import AppTest

import cfsim_core
from cfsim_core import Studies, Study, estimate, load_extensions, run
from cfsim_core.cli import main
from cfsim_core.data.example import example_table

FIXTURES = Path(__file__).parent / "fixtures"
# The digest of an extension is part of its cache keys. The suffix keeps formatters away from the file.
EXTENSION = FIXTURES / "my_lab.py.txt"
APP = Path(cfsim_core.__file__).parents[1] / "app.py"

DESIGNS = "main,zero,disjoint,constant,step,linear,interaction,bump,ridge,exp-dose,three-arm,smooth,statin"
LEARNERS = "s,sw,t,x,dr,ndr,r,causal-forest,dr-forest,dml-ortho-forest,dr-ortho-forest"
AVERAGE_LEARNERS = "tmle,aipw,ipw,g-formula"
PROCEDURES = "in-sample,outcome-in-sample,full,split,cross-fit,cross-fit-all,k-fold"
BASE_LEARNERS = (
    "forest,glm,lasso,additive,stack,boosting,super-learner,super-learner-light,super-learner-no-network,oracle"
)
SMALL = {"n": 240, "p": 6, "trees": 8, "validation": 4, "reps": 1, "seed": 3}
CACHED_STUDIES = {
    "conditional": SMALL | {"learner": "t,dr,causal-forest", "reps": 3},
    "average": SMALL | {"learner": "tmle,ipw", "base_learner": "glm", "repeats": 2, "reps": 3},
}
DOWNLOAD_STUDY = {"dgp": "mindsets", "n": 240, "learner": "t", "procedure": "full"}
GRIDS = {
    "designs": {"dgp": DESIGNS, "learner": "causal-forest"},
    "design settings": {"learner": "t", "share": 0.4, "noise": 0.5, "confounding": 0.5, "reps": 2},
    "learners": {"learner": LEARNERS},
    "average learners": {"dgp": "statin", "learner": AVERAGE_LEARNERS, "base_learner": "glm", "repeats": 2},
    "contrasts": {"dgp": "statin", "learner": "tmle", "repeats": 1, "contrast": "risk-ratio,odds-ratio"},
    "procedures": {"learner": "dr", "procedure": PROCEDURES, "folds": 4, "repeats": 2},
    "method settings": {"learner": "causal-forest", "criterion": "het", "min_leaf": 3, "clip": 0.1},
    "base learners": {"learner": "r", "procedure": "split", "base_learner": BASE_LEARNERS},
    "estimator": {"learner": "dr", "procedure": "k-fold", "base_learner": Ridge(2.0), "propensity_learner": "glm"},
    "extension": {"dgp": "wave", "learner": "u,r", "procedure": "k-fold", "base_learner": "neighbours"},
}
COVARIATES = ["prior_score", "age", "family_income", "area"]
ESTIMATE_OPTIONS = {
    "default": "--outcome=exam_score --repeats=2",
    "clustered": "--outcome=exam_score --cluster=school_id --learner=aipw --base-learner=glm --folds=3 --seed=5",
    "conditional": "--outcome=exam_score --learner=causal-forest --trees=8 --base-learner=glm",
    "binary": "--outcome=passed --base-learner=glm --repeats=2 --clip=0.1",
}
FOREST_SETTINGS = {
    "CausalForestDML": {"n_estimators": 16, "discrete_treatment": True},
    "ForestDRLearner": {"n_estimators": 16},
    "DMLOrthoForest": {"n_trees": 9, "discrete_treatment": True},
    "DROrthoForest": {"n_trees": 9},
}


def read_fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def run_study(study, cache, **options):
    return run(study, cache=cache, workers=1, progress=False, **options)


def read_cache_rows(directory):
    with closing(sqlite3.connect(Path(directory) / "cache.db")) as connection:
        return dict(connection.execute("SELECT key, value FROM Cache"))


def read_series(directory):
    """The settings record of each series, by series name."""
    rows = read_cache_rows(directory)
    return {key.split("/")[0]: rows[key].decode() for key in sorted(rows) if key.endswith("/settings")}


def compute_grid(name, cache, **changes):
    """Each cell's estimates, and the mean standard error or interval width where it has one."""
    load_extensions(*[EXTENSION] * (name == "extension"))
    try:
        results = run_study(Study(**SMALL | GRIDS[name] | changes), cache)
        summary = results.summary()
        assert not summary["failed"].any(), results.warnings()
        keys = [column for column in summary if column not in ("measure", "value", "mcse", "reps", "failed")]
        values = {}
        for key, rows in summary.groupby(keys, sort=False, dropna=False):
            settings = {column: value for column, value in zip(keys, key, strict=True) if pd.notna(value)}
            spread = rows.loc[rows["measure"].isin(["model_se", "width"]), "value"].dropna()
            label = " ".join(map(str, settings.values()))
            values[label] = [*np.ravel(results.estimates(**settings)).tolist(), *spread]
        return values
    finally:
        load_extensions()


def compute_forest(name):
    rng = np.random.default_rng(0)
    x, w = rng.random((300, 3)), rng.random((300, 2))
    treatment = (rng.random(300) < 0.3 + 0.4 * w[:, 0]).astype(int)
    outcome = w[:, 0] + 2 * x[:, 0] * treatment + rng.standard_normal(300)
    forest = getattr(cfsim_core, name)(random_state=1, **FOREST_SETTINGS[name]).fit(outcome, treatment, X=x, W=w)
    return {
        "effect": np.ravel(forest.effect(x[:4])).tolist(),
        "interval": np.ravel(forest.effect_interval(x[:4], alpha=0.1)).tolist(),
        "importances": forest.feature_importances_.tolist(),
    }


def make_students():
    frame = example_table(5).head(400)
    return frame.assign(passed=(frame["exam_score"] > frame["exam_score"].median()).astype(int))


def compute_analysis():
    settings = {"learner": "dr", "trees": 8, "seed": 2, "planted_reps": 2, "workers": 1}
    analysis = estimate(make_students(), "coached", "exam_score", covariates=COVARIATES, **settings)
    values = {"average": [analysis.estimate, analysis.se, analysis.ci_low, analysis.ci_high]}
    for table in ("overlap", "balance", "effects", "groups", "ranking"):
        values |= {f"{table}.{column}": value for column, value in summarize_table(getattr(analysis, table)).items()}
    return values


def compute_estimate_json(name, directory):
    make_students().to_csv(path := Path(directory) / "students.csv", index=False)
    roles = ["--treatment=coached", f"--covariates={','.join(COVARIATES)}"]
    with redirect_stdout(io.StringIO()) as output:
        assert main(["estimate", str(path), *roles, *ESTIMATE_OPTIONS[name].split(), "--workers=1", "--json"]) == 0
    return json.loads(output.getvalue())


def summarize_table(table):
    """The count and the mean magnitude of each numeric column, without timings. Measures count as columns."""
    if {"measure", "value"} <= set(table):
        table = table.reset_index(drop=True).pivot(columns="measure", values="value")
    numeric = table.select_dtypes("number").astype(float).dropna(axis="columns", how="all")
    columns = (column for column in numeric if "seconds" not in column)
    return {column: [int(numeric[column].count()), float(numeric[column].abs().mean())] for column in columns}


def find_tables(value):
    """The data frames in an object that an exported script prints."""
    if isinstance(value, pd.DataFrame):
        return [value]
    if hasattr(value, "ci_low"):
        return [pd.DataFrame([value.to_dict()])]
    items = vars(value).values() if is_dataclass(value) else value if isinstance(value, list) else ()
    return [table for item in items for table in find_tables(item)]


def make_reduced_study(**settings):
    """A lesson's script names a study that takes hours, so its size is reduced."""
    size_count = len(np.atleast_1d(settings.get("n", 0)))
    return Study(**settings | {"n": [200, 240, 280, 320][:size_count], "p": 5, "trees": 8, "validation": 40, "reps": 3})


def run_script(name):
    """A summary of each table that the script prints. It writes its input file to the working directory."""
    source, printed = (FIXTURES / "scripts" / f"{name}.py.txt").read_text(encoding="utf-8"), []
    example_table().head(400).to_csv("example.csv", index=False)
    with patch.object(cfsim_core, "Study", make_reduced_study if name.startswith("lesson") else Study):
        exec(source, {"print": printed.append})
    return [summarize_table(table) for table in find_tables(printed)]


def make_study_with_parts():
    shared = {"dgp": ["main", "step"], "n": [200, 400], "reps": [3, 2], "p": 7, "validation": 50, "seed": 11}
    return Studies(
        Study(**shared, learner="t,causal-forest", share=[None, 0.3], trees=12, min_leaf=2, criterion="het"),
        Study(**shared, learner="dr", procedure="split,k-fold", folds=4, propensity_learner="glm", noise=0.5),
        Study(**shared, learner="r", base_learner="lasso", final_learner="additive", clip=0.05, confounding=0.25),
        Study(dgp="statin", n=300, learner="tmle", contrast="odds-ratio", repeats=3, seed=11),
    )


def describe_cells(study):
    scenario_settings = ("dgp", "n", "share", "p", "noise", "confounding", "validation", "seed")
    method_settings = ("learner", "procedure", "base_learner", "propensity_learner", "final_learner", "trees")
    method_settings += ("min_leaf", "criterion", "folds", "repeats", "clip", "contrast")
    return [
        " ".join(str(getattr(cell.scenario, name)) for name in scenario_settings)
        + " | "
        + " ".join(str(getattr(cell.method, name)) for name in method_settings)
        + f" | {cell.reps}"
        for cell in study.cells
    ]


def open_link(link, session_state=(), timeout=120):
    """The page at `link`, once its computations have finished."""
    page, _, query = link.partition("?")
    app = AppTest.from_file(APP, default_timeout=timeout).switch_page(f"pages/{page}.py")
    app.query_params.update(parse_qsl(query, keep_blank_values=True))
    for key, value in session_state:
        app.session_state[key] = value
    deadline = time.monotonic() + timeout
    while app.run().get("skeleton") or any(button.label == "Stop" for button in app.button):
        assert time.monotonic() < deadline, f"{page} did not finish within timeout={timeout} seconds"
        time.sleep(0.1)
    assert [error.value for error in app.exception] == []
    return app


def get_query(app):
    return {name: value[0] if isinstance(value, list) else value for name, value in app.query_params.items()}
