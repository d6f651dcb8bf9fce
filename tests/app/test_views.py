"""Every view under unusual settings, without a browser, and with plotly's validation switched on."""

import time
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from streamlit.testing.v1 import AppTest
from support import wait_until

from cfsim_app import SITE
from cfsim_app.display import Card
from cfsim_core import load_extensions
from cfsim_core.plots import style
from cfsim_core.storage.store import DiskStore

SMALL_QUERY = "n=150&p=5&trees=8&validation=40&reps=3&curve_reps=2&sizes=100,200&repeats=2&fold_counts=3,4"
CASES = [
    *(("lab", f"view={view}") for view in ("ranking", "errors", "people")),
    ("lab", "view=errors&dgp=statin&reps=1"),
    ("lab", "view=people&dgp=zero&base_learner=oracle"),
    ("lab", "dgp=zero&base_learner=oracle&learner=t,dr"),
    ("lab", "dgp=statin&learner=sw,ndr,causal-forest,dr-ortho-forest&reps=1"),
    ("lab", "share=0.05&n=100&reps=8"),
    ("convergence", ""),
    ("convergence", "over=share&shares=0.25,0.5&dgp=constant"),
    ("cost", "sizes=100"),
    ("inside", ""),
    ("inside", "learner=t"),
    ("inside", "part=data&confounding=0.5"),
    *(("paper_check", f"view={view}&dgp=zero&measure=sd") for view in ("okasa", "dr", "tmle")),
    ("lesson_8", "view=answer&n=250&reps=10&share=0.1&confounding=0.5"),
    ("inside", "learner=x&procedure=k-fold&dgp=statin"),
    ("inside", "learner=dml-ortho-forest"),
    ("forests", "dgp=three-arm&n=400"),
    ("forests", "dgp=three-arm&n=400&view=kernel&learner=dr-ortho-forest"),
    ("forests", "dgp=exp-dose&view=kernel"),
    ("forests", "dgp=main&view=kernel&learner=dr-forest&procedure=cross-fit"),
    *(("splits", f"view={view}") for view in ("folds", "intervals", "repetitions", "cost", "diagrams")),
    ("splits", "view=seeds&base_learner=glm"),
    ("splits", "learner=ipw,g-formula&reps=1&dgp=main"),
    ("splits", "learner=tmle,ipw&contrast=odds-ratio&procedure=split,k-fold&base_learner=oracle"),
]


@pytest.fixture(autouse=True)
def validated_figures(monkeypatch):
    figure = go.Figure
    monkeypatch.setattr(style, "go", type("go", (), {"Figure": lambda spec, **_: figure(spec)}))


def wait_until_rendered(app):
    def has_finished():
        time.sleep(0.05)
        app.run()
        return not app.get("skeleton") and not any(button.label == "Stop" for button in app.button)

    wait_until(has_finished)
    assert [error.value for error in app.exception] == []
    return app


def open_page(page, query=""):
    app = AppTest.from_file(SITE / "app.py", default_timeout=120).switch_page(f"pages/{page}.py")
    app.query_params.update(part.split("=") for part in f"{SMALL_QUERY}&{query}".split("&") if part)
    return wait_until_rendered(app)


def find_tables(value):
    """List the data frames in an object that an exported script prints."""
    if isinstance(value, pd.DataFrame):
        return [value]
    items = vars(value).values() if is_dataclass(value) else value if isinstance(value, list) else ()
    return [table for item in items for table in find_tables(item)]


def format_rows(table):
    return set(table.to_csv(index=False, float_format="%.12g").splitlines())


def compare_with_printed(view_table, printed_tables):
    """Assert that a view's table was printed, whole or as measures of the summary. Return the comparison count."""
    if candidates := [table for table in printed_tables if list(table) == list(view_table)]:
        # A view may show one sample size or one measure of the printed rows.
        assert any(format_rows(view_table) <= format_rows(table) for table in candidates)
        return len(view_table)
    comparison_count = 0
    for summary in (table for table in printed_tables if {"measure", "value", "failed"} <= set(table)):
        for measure in (name for name in summary["measure"].unique() if f"{name}_mcse" in view_table):
            rows = view_table.dropna(subset=measure)
            expected = summary.loc[summary["measure"] == measure, "value"].dropna()
            assert np.isin(rows[measure], expected).all(), measure
            comparison_count += len(rows)
    return comparison_count


@pytest.mark.parametrize(("page", "query"), CASES)
def test_a_view_draws_valid_figures_and_exports_python_with_the_same_numbers(page, query, monkeypatch):
    app = open_page(page, query)
    assert [error.value for error in app.error] == []
    assert app.get("plotly_chart")
    if page != "paper_check":
        view_tables, printed = [], []
        monkeypatch.setattr(Card, "add_download", lambda _, table: view_tables.append(table))
        exec(app.run().session_state["export state"].build_script().python, {"print": printed.append})
        assert sum(compare_with_printed(table, find_tables(printed)) for table in view_tables) > 0


@pytest.mark.parametrize(
    "view", ["Average effect", "Overlap and balance", "Who gains most?", "Which method suits my data?"]
)
def test_each_analysis_view_renders_the_example(view, cache):
    app = AppTest.from_file(SITE / "app.py", default_timeout=120).switch_page("pages/your_data.py")
    for key, value in {"own-view": view, "own-Base learner": "glm", "planted replications": 2}.items():
        app.session_state[key] = value
    assert [error.value for error in wait_until_rendered(app).error] == []
    assert app.get("plotly_chart")
    assert not cache.exists()


def test_pages_follow_edits_of_an_extension(tmp_path, monkeypatch):
    example = (SITE / "examples" / "my_lab.py").read_text()
    (file := tmp_path / "mine.py").write_text(example)
    monkeypatch.setenv("CFSIM_EXTENSIONS", str(file))
    try:
        app = open_page("inside", "dgp=wave&learner=u&procedure=k-fold&base_learner=neighbours")
        assert "Wave: N = 150" in app.main.caption[0].value.replace("\\", "")
        assert app.get("plotly_chart")
        file.write_text(example.replace('"wave":', '"swell":'))
        assert "Smooth nonlinear" in wait_until_rendered(app).main.caption[0].value
    finally:
        load_extensions()


@pytest.mark.parametrize(
    ("page", "query", "cause"),
    [
        ("inside", "learner=tmle", "does not offer tmle"),
        ("inside", "v=9", "format 9"),
        ("inside", "folds=one", "folds"),
        pytest.param("inside", f"n={'9' * 5000}", "999", id="huge integer"),
        pytest.param("inside", f"sizes={','.join(map(str, range(20, 200)))}", "at most 100", id="many values"),
        ("inside", "replication=last", "should be a number"),
        ("lesson_5", "seed=0&share=0.3", "does not offer 0"),
        ("lab", "dgp=mindsets", "acic2018"),
        ("nhanes", "", "analytic3cycles"),
    ],
)
def test_invalid_link_or_missing_data_shows_an_error(page, query, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("CFSIM_DATA", "")
    monkeypatch.setattr("cfsim_core.data.sources.get_data_cache_directory", lambda: tmp_path)
    assert cause in open_page(page, f"seed=77&{query}").error[0].value


def test_page_recomputes_replications_that_are_pruned_during_its_run(monkeypatch):
    write, pruned_stores = DiskStore.write, []

    def write_and_prune_once(store, source, index, entries):
        write(store, source, index, entries)
        if not pruned_stores:
            pruned_stores.append(store)
            store.remove(store.list_series())

    monkeypatch.setattr(DiskStore, "write", write_and_prune_once)
    table = open_page("lab", "view=table&learner=t").dataframe[0].value.set_index("Measure")
    assert pruned_stores
    assert table.loc["Replications"].tolist() == ["3"]
