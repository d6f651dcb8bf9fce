import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from support import make_small_study, run_without_progress

from cfsim_core import Study, dump_study, load_study
from cfsim_core.errors import SettingsError
from cfsim_core.estimators import LEARNERS
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.study import scale_replications
from cfsim_core.studies.study_file import parse_study


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dgp": "mian"}, "dgp: unknown name 'mian'"),
        ({"n": "many"}, "n: should be a valid integer"),
        ({"n": 5}, "n: should be greater"),
        ({"n": True}, "expected a number"),
        ({"share": 25}, "share: should be less"),
        ({"clip": float("nan")}, "clip"),
        ({"learner": []}, "choose at least one"),
        ({"tree": 5}, "Unknown setting 'tree'"),
        ({"n": [100, 200, 300], "reps": [5, 6]}, "one for each"),
        ({"n": 1_000_000}, "rows times covariates"),
        ({"n": range(20, 2000), "trees": range(1, 500)}, "combinations"),
        ({"dgp": "mindsets", "n": 9000}, "limit is 8,000"),
        ({"dgp": "mindsets", "base_learner": "oracle"}, "true nuisances of these data are unknown"),
        ({"learner": "dr", "procedure": "full", "base_learner": "lasso"}, "out-of-bag"),
        ({"learner": "tmle", "contrast": "odds-ratio"}, "outcome of 0 and 1"),
        ({"base_learner": LogisticRegression()}, "is a classifier"),
        ({"base_learner": LogisticRegression}, "neither"),
    ],
)
def test_invalid_settings_raise_settings_error(settings, message):
    with pytest.raises(SettingsError, match=message):
        Study(**settings)


@pytest.mark.parametrize("base_learner", ["forest", Ridge(), "oracle"], ids=str)
def test_resolved_methods_have_distinct_estimates(base_learner):
    learners = ["s", "sw", "t", "x", "dr", "ndr", "r"]
    study = make_small_study(
        learner=learners, procedure=list(PROCEDURES), base_learner=base_learner, folds=[3, 4], reps=1, n=200
    )
    estimates = [next(batch.read_entries()).estimate.tobytes() for batch in run_without_progress(study).batches]
    assert len(set(estimates)) == len(estimates) > 15
    assert any("is the same as" in note for note in study.notes)


@given(
    st.lists(st.sampled_from(list(LEARNERS)), min_size=1, max_size=3),
    st.lists(st.none() | st.floats(0.05, 0.95), min_size=1, max_size=3),
    st.integers(0, 2**53 - 1),
)
def test_study_round_trips_through_toml(learners, shares, seed):
    study = Study(learner=learners, share=shares, seed=seed)
    assert parse_study(dump_study(study)) == study


def test_load_study_accepts_bom_crlf_and_mixed_case(tmp_path):
    (file := tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbfDGP = "Main"\r\n\r\nBase-Learner = " GLM"\r\nn = "50, 90"\r\n'
    )
    assert load_study(file) == Study(base_learner="glm", n=[50, 90])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no settings"),
        (b"n = ", "not valid TOML"),
        (b"format = 2\nn = 50", "format 2"),
        (b"n = " + b"[" * 5000, "nested"),
        (b"#" * 70_000, "limit"),
        (b"part = 3", r"\[\[part\]\]"),
        ("n = 50".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_files_raise_settings_error(tmp_path, content, message):
    (file := tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(SettingsError, match=message):
        load_study(file)


def test_shipped_studies_match_published_grids():
    okasa, karim = load_study("okasa"), load_study("karim-mondol")
    assert len(okasa.cells) == 12 * (6 * 4 + 3)
    assert {(cell.source.n, cell.reps) for cell in okasa.cells} == {
        (500, 2000),
        (2000, 1000),
        (8000, 500),
        (32000, 250),
    }
    assert {cell.reps for cell in scale_replications(okasa, 0.01).cells} == {20, 10, 5, 3}
    cross_fit_cells = {(n, "cross-fit", folds) for n in (3000, 5000) for folds in (3, 5, 10)}
    other_cells = {
        (3000, "cross-fit-all", 5),
        (3000, "cross-fit-all", 9),
        (3000, "in-sample", None),
        (5000, "in-sample", None),
    }
    assert {
        (cell.source.n, cell.method.procedure, cell.method.folds) for cell in karim.cells
    } == cross_fit_cells | other_cells
