"""Caches, study files, links and shipped results that the release wrote."""

import shutil
from urllib.parse import parse_qsl

import pandas as pd
import pytest
import released_cases as cases
from released_cases import FIXTURES, read_fixture

from cfsim_core import Study, load_study, report
from cfsim_core.shipped.precomputed import PrecomputedStudy
from cfsim_core.studies.study_file import parse_study


@pytest.fixture
def released_cache(cache):
    cache.mkdir()
    shutil.copy(FIXTURES / "cache.db", cache)
    return cache


@pytest.mark.parametrize("options", [{}, {"engine": 2}], ids=["normal run", "engine 2"])
@pytest.mark.parametrize("name", cases.CACHED_STUDIES)
def test_cache_gives_its_numbers_without_computing(name, options, released_cache):
    stored_rows = cases.read_cache_rows(released_cache)
    summary = cases.run_study(Study(**cases.CACHED_STUDIES[name]), released_cache, **options).summary()
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    # The measures include timings, which a recomputation would change.
    actual = expected[["learner", "procedure", "measure"]].merge(summary)[list(expected)]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-7)
    assert cases.read_cache_rows(released_cache) == stored_rows


def test_report_has_the_generator_tag(released_cache):
    html = report(cases.run_study(Study(**cases.CACHED_STUDIES["conditional"]), released_cache))
    assert '<meta name="generator" content="cfsim document 1">' in html


def test_study_file_with_parts_gives_the_same_cells():
    study = load_study(FIXTURES / "study.toml")
    assert cases.describe_cells(study) == read_fixture("cells")
    assert study.cells == cases.make_study_with_parts().cells


def test_shipped_results_of_format_1_open():
    shipped = PrecomputedStudy("large-dr", Study(), results_directory=FIXTURES / "shipped")
    assert (shipped.metadata["format"], shipped.metadata["engine"]) == (1, 2)
    expected = pd.read_parquet(FIXTURES / "shipped" / "large-dr" / "summary.parquet").query("measure == 'rmse'")
    assert list(shipped.read_measures()["rmse"]) == list(expected["value"])
    cells = parse_study("\n".join(shipped.metadata["study"])).cells
    assert shipped.read_table("probes")["cell"].nunique() == len(cells) == len(expected)


@pytest.mark.parametrize(("page", "query"), read_fixture("links").items(), ids=list(read_fixture("links")))
def test_link_opens_with_the_same_settings(page, query, monkeypatch):
    monkeypatch.setenv("CFSIM_DATA", "")
    app = cases.open_link(f"{page}?{query}&unused=1")
    actual, expected = cases.get_query(app), dict(parse_qsl(query, keep_blank_values=True))
    # The page drops unknown parameters when it writes its own settings to the query string.
    assert "unused" not in actual
    assert {name: actual.get(name) for name in expected} == expected
    # NHANES needs a download, which tests do not have.
    assert [error.value for error in app.error if "analytic3cycles" not in error.value] == []
