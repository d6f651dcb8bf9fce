"""The release's estimates and cache keys. A deliberate change of numbers must raise the engine version."""

import pytest
import released_cases as cases
from released_cases import read_fixture

from cfsim_core import Study
from cfsim_core.storage.store import _serialize_series_key

# Far above rounding to float32, and far below the effect of other random numbers.
TOLERANCE = {"rel": 1e-4, "abs": 1e-5}


def assert_contains(actual, expected, path="result"):
    """Dictionaries may have additional keys, and floats may differ by TOLERANCE."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} lacks {key!r}"
            assert_contains(actual[key], value, f"{path}[{key!r}]")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected, **TOLERANCE) if isinstance(expected, float) else expected), path


@pytest.mark.parametrize("name", cases.GRIDS)
def test_grid_has_the_released_estimates_and_cache_keys(name, cache, monkeypatch):
    monkeypatch.setattr("sklearn.__version__", "1.9.1")  # the release's, which is part of an estimator's cache key
    actual, expected = cases.compute_grid(name, cache), read_fixture("grids")[name]
    assert list(actual) == list(expected)
    assert_contains(actual, expected)
    assert cases.read_series(cache) == read_fixture("series")[name]


def test_design_with_a_download_has_the_released_cache_key():
    (cell,) = Study(**cases.DOWNLOAD_STUDY).cells
    name, settings = _serialize_series_key(cell.source.identity, cell.method, 2)
    assert {name: settings.decode()} == read_fixture("series")["download"]


@pytest.mark.parametrize("name", cases.FOREST_SETTINGS)
def test_forest_class_has_the_released_estimates(name):
    assert_contains(cases.compute_forest(name), read_fixture("forests")[name])


def test_analysis_has_the_released_tables():
    assert_contains(cases.compute_analysis(), read_fixture("analysis"))


@pytest.mark.parametrize("name", cases.ESTIMATE_OPTIONS)
def test_estimate_json_has_the_released_keys_and_values(name, tmp_path):
    assert_contains(cases.compute_estimate_json(name, tmp_path), read_fixture("estimate")[name])


@pytest.mark.parametrize("name", read_fixture("scripts"))
def test_exported_script_prints_the_released_tables(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = read_fixture("scripts")[name]
    assert any(expected)
    assert_contains(cases.run_script(name), expected)


def test_exported_scripts_call_every_released_table_function():
    lines = (cases.FIXTURES / "released_names.txt").read_text(encoding="utf-8").splitlines()
    declarations = [line for line in lines if line.startswith(("cfsim_core.tables", "cfsim_core.shipped"))]
    scripts = "".join(path.read_text(encoding="utf-8") for path in (cases.FIXTURES / "scripts").iterdir())
    calls = [line.partition(":")[2].partition("(")[0] + "(" for line in declarations]
    assert len(calls) == 16
    assert [call for call in calls if call not in scripts] == []
