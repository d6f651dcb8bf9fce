import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SMALL_OPTIONS, make_small_study, run_cfsim, run_without_progress

from cfsim_core import load_extensions
from cfsim_core.dgps import DESIGNS
from cfsim_core.errors import SettingsError

REPOSITORY_ROOT = Path(__file__).parents[2]
EXAMPLE = (REPOSITORY_ROOT / "examples" / "my_lab.py").read_text()


@pytest.fixture
def load_source(tmp_path):
    def write_and_load(text):
        (tmp_path / "extension.py").write_text(text)
        load_extensions(tmp_path / "extension.py")

    yield write_and_load
    load_extensions()


def test_documented_example_runs():
    manual = (REPOSITORY_ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    assert EXAMPLE[EXAMPLE.index("def wave") :] in manual
    command = next(line for line in manual.splitlines() if line.startswith("cfsim simulate"))
    process = run_cfsim(*shlex.split(command)[1:], *SMALL_OPTIONS, "--csv", cwd=REPOSITORY_ROOT)
    rmse = pd.read_csv(io.StringIO(process.stdout)).query("measure == 'rmse'").set_index("learner")["value"]
    assert rmse["u"] != rmse["r"] > 0


@pytest.mark.parametrize(
    ("settings", "old", "new"),
    [
        ({"dgp": "wave", "learner": "t"}, "return 1 + np.sin", "return 5 + np.sin"),
        ({"learner": "u", "procedure": "full"}, '"u", (stage', '"u", 2 * (stage'),
        ({"learner": "t", "base_learner": "neighbours"}, "min(25,", "min(3,"),
    ],
)
def test_editing_an_extension_invalidates_cached_results(load_source, tmp_path, settings, old, new):
    load_source(EXAMPLE)
    study = make_small_study(**settings)
    expected = run_without_progress(study).estimates()
    (tmp_path / "extension.py").write_text(EXAMPLE.replace(old, new))
    assert not np.allclose(run_without_progress(study).estimates(), expected)
    load_source(EXAMPLE)
    np.testing.assert_array_equal(run_without_progress(study).estimates(), expected)


def test_wrong_estimate_shape_is_reported_as_failure(load_source):
    load_source(EXAMPLE.replace('return stage.regress("u", ', "return ("))
    assert (
        "returned the shape (120,), not (30,)"
        in run_without_progress(make_small_study(learner="u", procedure="full")).warnings()[0]
    )


def test_built_in_results_do_not_depend_on_extensions(load_source):
    expected = make_small_study().cells
    load_source(EXAMPLE)
    assert make_small_study().cells == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ny = x / 0", "line 2: ZeroDivisionError"),
        ("def", "SyntaxError"),
        ("x = 1", "defines none of"),
        ("DESIGNS = {'a': 1}", "dictionary from names to Designs"),
        (EXAMPLE.replace('"wave":', '"main":'), "'main' is already registered"),
        (EXAMPLE.replace('"wave":', '"My wave":'), "lower-case"),
        (EXAMPLE.replace('rows.", Neighbours)', 'rows.", dict)'), "should build a BaseLearner"),
    ],
    ids=range(7),
)
def test_invalid_extension_raises_and_leaves_registries_unchanged(load_source, text, message):
    load_source(EXAMPLE)
    with pytest.raises(SettingsError, match=message):
        load_source(text)
    assert "wave" in DESIGNS
    assert DESIGNS["main"].code is None
