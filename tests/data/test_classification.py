"""Integer codes are adjusted for correctly, whether they are quantities or categories."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from scipy.stats import binom

from benchmarks.data_checks import draw_coded_table
from cfsim_core import estimate
from cfsim_core.data.prepare import prepare
from cfsim_core.errors import DataError


@pytest.mark.parametrize(
    ("row_count", "level_count", "shape"),
    [(1500, 45, "categories"), (1500, 150, "categories"), (500, 4, "categories"), (1500, 60, "curved")],
)
def test_the_default_removes_the_confounding_of_integer_codes(row_count, level_count, shape):
    frame = draw_coded_table(1, row_count, level_count, shape)
    analysis = estimate(frame, "a", "y", covariates="all", repeats=2, workers=1)
    assert abs(analysis.estimate) < 3 * analysis.se < smf.ols("y ~ a + code", frame).fit().params["a"]


def test_a_curved_continuous_confounder_is_removed():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, 1500)
    frame = pd.DataFrame(rng.normal(size=(1500, 5))).add_prefix("z").assign(x=x, a=rng.binomial(1, expit(x**2 - 1)))
    analysis = estimate(
        frame.assign(y=2 * x**2 + rng.normal(size=1500)), "a", "y", covariates="all", repeats=2, workers=1
    )
    assert abs(analysis.estimate) < 3 * analysis.se < 0.25


@pytest.mark.parametrize("level_count", [5, 60, 400])
def test_quantities_are_encoded_as_one_feature(level_count):
    tables = (draw_coded_table(seed, 800, level_count, "linear") for seed in range(100))
    expanded_count = sum(prepare(table, "a", "y", ["code"]).x.shape[1] > 1 for table in tables)
    assert expanded_count <= binom.ppf(0.999, 100, 0.008)


def test_level_means_give_the_fixed_effects_estimate():
    frame = draw_coded_table(0, 900, 90, "categories")
    frame["x0"] += frame["a"] + frame["code"] % 7
    data = prepare(frame, "a", "y", ["x0", "x1", "code"], categorical=["code"])
    assert data.columns == ("x0", "x1", "code (share treated)", "code (mean covariates)")
    coefficients = np.linalg.lstsq(np.c_[data.treatment, data.x, np.ones(900)], data.outcome)[0]
    assert coefficients[0] == pytest.approx(smf.ols("y ~ a + x0 + x1 + C(code)", frame).fit().params["a"], abs=1e-6)


def test_decimal_codes_are_classified_as_categories():
    frame = draw_coded_table(0, 1500, 45, "categories")
    assert prepare(frame.assign(code=250 + frame["code"] / 10), "a", "y").column_table[5].kind == "category"


def test_declared_categories_equal_the_same_codes_as_text():
    frame = draw_coded_table(0, 300, 5, "linear")
    as_text = prepare(frame.assign(code="c" + frame["code"].astype(str)), "a", "y")
    np.testing.assert_array_equal(prepare(frame, "a", "y", categorical="code").x, as_text.x)


def test_confounding_codes_with_too_few_rows_each_are_rejected():
    with pytest.raises(DataError, match="'code' act as categories that predict both"):
        prepare(draw_coded_table(0, 3000, 1000, "categories"), "a", "y")
