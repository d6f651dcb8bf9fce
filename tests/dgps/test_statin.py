"""The statin design against its published figures, and its true functions against its own draws."""

import numpy as np
import pytest

from cfsim_core.arrays import Array
from cfsim_core.dgps import DESIGNS, Sample

POPULATION = DESIGNS["statin"].build(seed=0)
ROUNDING_TOLERANCE = 0.00005  # the published figures have four decimals


@pytest.fixture(scope="module")
def sample() -> Sample:
    return POPULATION.draw(1_000_000, np.random.default_rng(0))


def assert_mean(values: Array, expected: float, tolerance: float = 0) -> None:
    assert values.mean() == pytest.approx(expected, abs=4 * values.std() / np.sqrt(len(values)) + tolerance)


def test_risk_difference(sample: Sample) -> None:
    assert_mean(POPULATION.effect(sample.x), -0.1081, ROUNDING_TOLERANCE)


def test_share_treated(sample: Sample) -> None:
    assert_mean(sample.treatment, 0.2696, ROUNDING_TOLERANCE)


def test_outcome_prevalence(sample: Sample) -> None:
    assert_mean(sample.outcome, 0.3118, ROUNDING_TOLERANCE)


def test_observed_covariates_remove_the_confounding(sample: Sample) -> None:
    e = POPULATION.propensity(sample.x)
    assert_mean(sample.outcome * (sample.treatment / e - (1 - sample.treatment) / (1 - e)), -0.1081, ROUNDING_TOLERANCE)
    assert sample.outcome[sample.treatment == 1].mean() > sample.outcome[sample.treatment == 0].mean()


def test_residuals_from_the_true_nuisances_are_unrelated_to_the_covariates(sample: Sample) -> None:
    for residual in (
        sample.treatment - POPULATION.propensity(sample.x),
        sample.outcome - POPULATION.outcome_mean(sample.x, sample.treatment),
    ):
        for column in sample.x.T:
            assert_mean(residual * (column > np.median(column)), 0)


def test_covariate_names_match_column_distributions(sample: Sample) -> None:
    columns = {POPULATION.covariate_name(j): column for j, column in enumerate(sample.x.T)}
    assert list(columns) == ["diabetes", "age", "risk score", "log LDL"]
    assert set(np.unique(columns["diabetes"])) == set(np.unique(sample.outcome)) == {0, 1}
    assert set(np.unique(columns["age"])) == set(range(40, 76))
    assert 0 < columns["risk score"].min() < columns["risk score"].max() < 1
    assert_mean(columns["log LDL"] - 0.005 * columns["age"], np.log(100))


def test_design_has_a_binary_outcome_and_no_settings() -> None:
    assert DESIGNS["statin"].traits.has_binary_outcome
    assert not DESIGNS["statin"].settings
