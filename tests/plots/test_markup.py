"""Markup in an extension's titles, summaries and covariate names stays text."""

import html
import json
import re

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from streamlit.testing.v1 import AppTest
from support import make_small_study, run_without_progress, wait_until

from cfsim_app import SITE
from cfsim_core import load_extensions, report
from cfsim_core.plots.analysis import plot_balance

TEXT = "<i>*x*</i> &amp; %{meta}"
EXTENSION = f"""
from dataclasses import replace
from cfsim_core.base_learners import BASE_LEARNERS as base_learners
from cfsim_core.dgps import DESIGNS as designs
from cfsim_core.estimators import LEARNERS as learners

TEXT = {TEXT!r}

def build(**settings):
    population = designs["main"].build(**settings)
    subclass = type("Named", (type(population),), {{"covariate_name": lambda self, column: f"{{TEXT}}{{column}}"}})
    object.__setattr__(population, "__class__", subclass)
    return population

DESIGNS = {{"mine": replace(designs["main"], title=TEXT, summary=TEXT, build=build)}}
LEARNERS = {{"mine": replace(learners["t"], title=TEXT, summary=TEXT)}}
BASE_LEARNERS = {{"mine": replace(base_learners["forest"], title=TEXT, summary=TEXT)}}
"""


@pytest.fixture
def extension(tmp_path, monkeypatch):
    (path := tmp_path / "extension.py").write_text(EXTENSION)
    monkeypatch.setenv("CFSIM_EXTENSIONS", str(path))
    load_extensions(path)
    yield
    load_extensions()


def assert_is_literal(figures):
    """plotly decodes entities once, after it has parsed tags and templates."""
    strings = re.findall(r'"([^"]*\*x\*[^"]*)"', json.dumps(figures))
    assert strings
    for string in strings:
        assert not re.search("<i>|%{", string)
        assert TEXT in html.unescape(string)


def test_column_name_is_escaped_once():
    table = pd.DataFrame({"covariate": [TEXT], "raw": [0.1], "weighted": [0.0]})
    assert_is_literal(json.loads(plot_balance(table).to_json()))


@pytest.mark.usefixtures("extension")
def test_report_shows_markup_as_text():
    document = report(
        run_without_progress(make_small_study(dgp="mine", learner="mine,t", base_learner="mine", n=[100, 120]))
    )
    scripts = re.findall(r'<script type="application/json">(.*?)</script>', document, re.DOTALL)
    figures = [json.loads(script) for script in scripts]
    assert_is_literal(figures)
    assert "<b>truth</b>" in json.dumps(figures)
    assert re.search(r"&#37;{meta}  <b>\d</b>", json.dumps(figures))
    assert not re.search("<i>.x|<em>x", document)


@pytest.mark.usefixtures("extension")
@pytest.mark.parametrize(
    ("page", "query"),
    [
        *(("lab", f"view={view}") for view in ("ranking", "errors", "people")),
        ("inside", "part=data"),
        ("inside", "part=method"),
        ("forests", "view=kernel&learner=causal-forest"),
        *(("glossary", f"view={view}") for view in ("learners", "designs")),
    ],
)
def test_page_shows_markup_as_text(page, query):
    app = AppTest.from_file(SITE / "app.py", default_timeout=120).switch_page(f"pages/{page}.py")
    settings = f"dgp=mine&learner=mine&base_learner=mine&n=100&p=5&trees=8&validation=40&reps=2&{query}"
    app.query_params.update(setting.split("=") for setting in settings.split("&"))
    wait_until(lambda: not app.run().get("skeleton") and all(button.label != "Stop" for button in app.button))
    assert not app.exception
    if page != "glossary" and query != "part=method":
        assert_is_literal([json.loads(chart.proto.spec) for chart in app.get("plotly_chart")])
    fields = ("body", "label", "help")
    sources = [str(getattr(getattr(node, "proto", None), name, "")) for node in app._tree for name in fields]
    sources += [option.content for group in app.get("button_group") for option in group.proto.options]
    rendered = MarkdownIt().render("\n\n".join(sources))
    assert "&lt;i&gt;*x*" in rendered
    assert not re.search("<i>|<em>x", rendered)
