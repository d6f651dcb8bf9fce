"""The statistical checks reject faulty columns and accept valid ones."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binom

from benchmarks.data_checks import get_refusal
from benchmarks.faulty_data import FAULTS, draw_valid_table
from benchmarks.ordinary_data import MISSING_TYPES, OUTCOME_TYPES, draw_ordinary_table
from cfsim_core.data.checks.least_squares import rank_features, standardize
from cfsim_core.data.prepare import prepare
from cfsim_core.errors import DataError


def draw_faulty_table(fault, seed=0, row_count=600):
    frame = draw_valid_table(rng := np.random.default_rng(seed), row_count)
    return frame.assign(**FAULTS[fault](frame, rng))


@pytest.mark.parametrize("fault", FAULTS)
def test_error_names_the_faulty_columns_and_excluding_them_succeeds(fault):
    frame = draw_faulty_table(fault)
    faulty = list(frame.filter(like="bad"))
    message = get_refusal(frame)
    assert [name for name in frame if repr(name) in message and name not in ("a", "y")] == faulty
    assert "--exclude" in message
    assert len(prepare(frame, "a", "y", exclude=faulty).rows) == len(frame)


@given(st.sampled_from(list(FAULTS)), st.integers(0, 1000), st.sampled_from([1e-3, 7.0]))
def test_rejection_is_invariant_to_row_order_column_order_and_scale(fault, seed, scale):
    frame = draw_faulty_table(fault, seed).sort_values(["a", "y"]).sample(frac=1, axis="columns", random_state=seed)
    floats = frame.select_dtypes(float)
    assert "'bad'" in get_refusal(frame.assign(**floats * scale))


def test_relation_is_detected_despite_typing_errors():
    for fault in ("outcome is a difference", "log of the outcome"):
        frame = draw_faulty_table(fault)
        frame.loc[:2, "bad"] *= 1.5
        assert "'bad'" in get_refusal(frame)


def test_false_rejection_rate_is_at_most_one_percent():
    settings = list(product((60, 150, 150, 400, 400, 1500), OUTCOME_TYPES, MISSING_TYPES))
    messages = [get_refusal(draw_ordinary_table(seed, *setting)) for seed, setting in enumerate(settings, 500_000)]
    assert sum(map(bool, messages)) <= binom.ppf(0.99, len(settings), 0.01)


def draw_borderline_tables():
    rng = np.random.default_rng(0)
    frame = draw_valid_table(rng, 2000)
    x, a, noise = frame["x0"], frame["a"], rng.normal(size=2000)
    yield frame.assign(y=x + 2 * a)  # no noise, but the treatment matters
    yield frame.assign(y=1000 * x + 2 * a + noise)
    yield frame.assign(y=x + 0.03 * noise)  # a baseline with a correlation of 0.9995, and no effect
    yield frame.assign(x0=np.exp(3 * x), y=np.exp(3 * x) + noise)
    yield frame.assign(x0=x > 0, y=20 * (x > 0) + noise)  # two groups far apart
    yield frame.assign(x0=(3 * x).round(), y=(3 * x).round() + a)
    yield frame.assign(a=rng.binomial(1, expit(8 * x)))  # poor overlap
    yield frame.assign(a=a * (x > 0))  # only some are eligible
    yield frame.assign(y=frame["y"] + 3 * x**2, x2=frame["x2"].mask(x.abs() > 1))  # missing by a covariate
    yield frame.assign(y=frame["y"] + 8 * (x > 1), x2=frame["x2"].mask((x > 1) & (noise > -1)))
    yield frame.assign(x0=(30 * x).round(), y=(30 * x).round() + (noise / 3).round())  # mostly unchanged


@pytest.mark.parametrize("frame", list(draw_borderline_tables()))
def test_strong_predictors_are_accepted(frame):
    assert get_refusal(frame) == ""


def test_covariates_of_randomised_clusters_are_accepted():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        school = np.repeat(np.arange(12), 40)
        frame = pd.DataFrame(rng.integers(100, 900, (12, 4))[school]).add_prefix("x")
        frame = frame.assign(school=school, a=school % 2, y=rng.normal(size=12)[school] + rng.normal(size=480))
        assert prepare(frame, "a", "y", cluster="school").columns[0] == "x0"


def test_covariates_missing_for_whole_clusters_are_accepted():
    for seed in range(30):
        frame = draw_valid_table(rng := np.random.default_rng(seed), 1200).assign(school=np.arange(1200) // 30)
        frame["y"] += 2 * rng.normal(size=40)[frame["school"]]
        frame["x5"] = frame["x5"].mask(frame["school"] < 6)
        assert prepare(frame, "a", "y", cluster="school").n_dropped == 180


def test_outcome_dependent_loss_is_detected_with_few_clusters():
    frame = draw_faulty_table("missing with a high outcome").assign(site=np.arange(600) % 8)
    with pytest.raises(DataError, match="depends on the outcome"):
        prepare(frame, "a", "y", cluster="site")


def test_group_level_treatment_requires_the_cluster_argument():
    frame = draw_valid_table(rng := np.random.default_rng(0), 600).assign(school=np.arange(600) // 15)
    frame["a"] = rng.integers(2, size=40)[frame["school"]]
    assert "'school' determines the treatment" in get_refusal(frame)
    assert prepare(frame, "a", "y", cluster="school").clusters.max() == 39


@pytest.mark.parametrize(("missing", "keeps_all_rows"), [("drop", False), ("indicator", True)])
def test_explicit_missing_policy_skips_the_row_loss_check(missing, keeps_all_rows):
    frame = draw_faulty_table("missing with a high outcome")
    assert "--missing" in get_refusal(frame)
    assert len(prepare(frame, "a", "y", missing=missing).rows) == (600 if keeps_all_rows else frame["bad"].count())


def test_row_loss_is_detected_in_the_treatment_a_column_block_and_scattered_columns():
    frame = draw_valid_table(rng := np.random.default_rng(0), 600, 20)
    is_high = frame["y"] > frame["y"].quantile(0.75)
    assert "'y' in 'a'" in get_refusal(frame.assign(a=frame["a"].mask(is_high)))
    assert "'x3' (150 rows), 'x4' (150 rows)" in get_refusal(frame.assign(**frame[["x3", "x4"]].mask(is_high)))
    column_indices = rng.integers(2, 20, 600)
    scattered = {f"x{index}": frame[f"x{index}"].mask(is_high & (column_indices == index)) for index in range(2, 20)}
    assert "depends on the outcome" in get_refusal(frame.assign(**scattered))


@pytest.mark.parametrize(
    "encode",
    [
        lambda x: pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * x).round(), "D"),
        lambda x: x.rank().astype(int),
        lambda x: pd.Timestamp("2020-01-01") + pd.to_timedelta(x.rank(), "D"),
        lambda x: x.where(x.index % 3 == 0),
    ],
)
def test_a_confounder_is_never_omitted_from_all(encode):
    frame = draw_valid_table(np.random.default_rng(0), 4000)
    assert list(prepare(frame.assign(x5=encode(frame["x5"])), "a", "y").left_out) == ["x5"]
    with pytest.raises(DataError, match=r"'x0' .* predicts both treatment and outcome"):
        prepare(
            frame.assign(x0=encode(frame["x0"])).sort_values("x0", ascending=encode(frame["x0"]).dtype != int), "a", "y"
        )


@given(st.integers(0, 10_000))
def test_forward_selection_agrees_with_refitting_every_candidate(seed):
    rng = np.random.default_rng(seed)
    design = standardize(rng.normal(size=(40, 8)) @ rng.normal(size=(8, 8)))
    target, expected = standardize(rng.normal(size=40)), []
    for _ in range(4):
        errors = {j: np.linalg.lstsq(design[:, [*expected, j]], target)[1][0] for j in range(8) if j not in expected}
        expected.append(min(errors, key=errors.get))
    assert set(rank_features(design, target, 4)) == set(expected)
