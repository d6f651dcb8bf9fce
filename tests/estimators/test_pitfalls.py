"""Regression tests for bugs reported in other causal inference libraries."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from support import (
    SPLITTING_PROCEDURES,
    apply_method_to_sample,
    draw_confounded_sample,
    make_small_study,
    run_without_progress,
)

from cfsim_core.dgps import Sample
from cfsim_core.errors import DataError
from cfsim_core.estimands import ATE
from cfsim_core.estimators import Estimates
from cfsim_core.storage.entry import Entry, pool_repetitions

PROPENSITY_LEARNERS = ["x", "dr", "ndr", "r", "causal-forest", "dr-forest", "tmle", "aipw", "ipw"]


@pytest.mark.parametrize("procedure", SPLITTING_PROCEDURES)
@pytest.mark.parametrize("learner", ["x", "dr", "ndr", "r", "causal-forest", "dr-forest", "tmle", "aipw", "g-formula"])
def test_an_outcome_does_not_leak_into_its_own_nuisances(learner, procedure):
    sample = draw_confounded_sample(60)
    settings = {"learner": learner, "procedure": procedure, "folds": 4, "base_learner": KNeighborsRegressor(1)}
    before = apply_method_to_sample(sample, trees=8, **settings)
    row = before.plan.rotations[0].effect[0]
    after = apply_method_to_sample(
        replace(sample, outcome=sample.outcome + 1e6 * (np.arange(60) == row)), trees=8, **settings
    )
    names = before.diagnostics.intermediate_values.keys() - {"pseudo-outcome"}
    assert names & {"mu0", "m"}
    for name in names:
        np.testing.assert_equal(
            after.diagnostics.get_row_values(name, 60)[row], before.diagnostics.get_row_values(name, 60)[row]
        )


@pytest.mark.parametrize("procedure", ["in-sample", "outcome-in-sample", "full", *SPLITTING_PROCEDURES[1:]])
def test_only_in_sample_propensities_overfit_random_treatment(procedure):
    rng = np.random.default_rng(0)
    sample = Sample(rng.random((200, 20)), rng.integers(2, size=200).astype(float), rng.random(200))
    e = apply_method_to_sample(sample, learner="dr", procedure=procedure, trees=100).diagnostics.get_row_values(
        "propensity", 200
    )
    expected = 1 if procedure == "in-sample" else 0.5
    # An AUC's variance is 1 / (3 n); held out it is up to twice that, as pairs of rows predict each other.
    assert roc_auc_score(sample.treatment, e) == pytest.approx(expected, abs=3 * np.sqrt(2 / 600))


@pytest.mark.parametrize("learner", PROPENSITY_LEARNERS)
def test_two_treated_rows_raise_with_arm_counts(learner):
    sample = replace(draw_confounded_sample(60), treatment=(np.arange(60) < 2).astype(float))
    with pytest.raises(DataError, match="2 treated and 58 untreated"):
        apply_method_to_sample(sample, learner=learner, procedure="cross-fit", folds=3, trees=8)


def test_failed_replications_are_counted_and_reported():
    results = run_without_progress(make_small_study(n=100, share=0.05, reps=12, learner="dr", procedure="cross-fit"))
    scenario = results.batches[0].cell.scenario
    expected_failures = [index for index in range(12) if scenario.draw(index).treatment.sum() < 6]
    assert 0 < len(expected_failures) < 12
    assert set(results.summary()["failed"]) == {len(expected_failures)}
    assert list(results.replications().dropna(subset="failure")["replication"]) == expected_failures
    assert f"{len(expected_failures)} of 12 replications failed" in results.warnings()[0]


@pytest.mark.parametrize("learner", PROPENSITY_LEARNERS)
def test_propensities_of_0_and_1_are_clipped_and_reported(learner):
    sample = draw_confounded_sample(100)
    sample = replace(sample, treatment=(sample.x[:, 0] > 0).astype(float))
    result = apply_method_to_sample(sample, learner=learner, procedure="k-fold", base_learner="glm", clip=0.02, trees=8)
    assert np.isfinite(result.estimate).all()
    assert result.diagnostics.summarize()["clipped"] > 0.8
    assert result.diagnostics.summarize().get("largest_weight", 0) <= 50.0001


def test_clipping_diagnostics_match_propensities():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 1))
    sample = Sample(x, (rng.random(500) < 1 / (1 + np.exp(-8 * x[:, 0]))).astype(float), rng.random(500))
    diagnostics = apply_method_to_sample(sample, learner="dr", procedure="k-fold", base_learner="glm").diagnostics
    e = diagnostics.get_row_values("propensity", 500)
    assert diagnostics.summarize()["clipped"] == np.isin(e, [0.01, 0.99]).mean() > 0.4
    assert diagnostics.summarize()["largest_weight"] == pytest.approx(np.max(1 / np.where(sample.treatment, e, 1 - e)))


def test_tmle_stays_within_a_skewed_outcomes_range():
    sample = draw_confounded_sample(150)
    sample = replace(sample, outcome=np.exp(2 * sample.x[:, 0]) + np.random.default_rng(1).standard_normal(150))
    result = apply_method_to_sample(sample, learner="tmle", base_learner="glm")
    assert np.nanmin(result.diagnostics.get_row_values("mu0", 150)) < sample.outcome.min()
    assert np.isfinite(result.diagnostics.get_row_values("mu0", 150)).all()
    assert abs(result.estimate[0]) < 3 * result.standard_error[0] < np.ptp(sample.outcome)
    with pytest.raises(DataError, match="The outcome is 3 in every row"):
        apply_method_to_sample(replace(sample, outcome=np.full(150, 3.0)), learner="tmle", base_learner="glm")


def test_repetitions_are_pooled_by_the_median_rule():
    pooled = pool_repetitions(
        [Entry(Estimates(np.array([value]), np.array([0.5]))) for value in (1.0, 2.0, 4.0)], ATE.pool
    )
    assert (pooled.estimate[0], pooled.estimates.standard_error[0]) == pytest.approx((2, np.sqrt(1.25)))


def test_repetitions_have_different_partitions():
    plans = [
        apply_method_to_sample(draw_confounded_sample(), repetition=r, learner="aipw", base_learner="glm").plan
        for r in range(3)
    ]
    assert len({frozenset(frozenset(rotation.effect) for rotation in plan.rotations) for plan in plans}) == 3


@pytest.mark.parametrize("procedure", ["in-sample", *SPLITTING_PROCEDURES])
def test_x_learner_recovers_constant_effect(procedure):
    result = apply_method_to_sample(
        draw_confounded_sample(noise=0), learner="x", procedure=procedure, base_learner=LinearRegression()
    )
    np.testing.assert_allclose(result.estimate, 2)


@pytest.mark.parametrize("learner", ["tmle", "aipw"])
def test_clustered_duplicates_do_not_shrink_the_standard_error(learner):
    original, rows = draw_confounded_sample(200), np.repeat(np.arange(200), 5)
    settings = {"learner": learner, "procedure": "k-fold", "base_learner": "glm", "clip": 0.01}
    original_se, clustered_se, unclustered_se = (
        apply_method_to_sample(sample, **settings).standard_error[0]
        for sample in (original, replace(original.select_rows(rows), clusters=rows), original.select_rows(rows))
    )
    assert clustered_se == pytest.approx(original_se, rel=0.1)
    assert unclustered_se < 0.55 * original_se


@pytest.mark.parametrize("procedure", ["full", "k-fold", "cross-fit"])
def test_duplicates_do_not_leak_within_a_cluster(procedure):
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    sample = Sample(rng.random((40, 5))[rows], (rows % 2).astype(float), rng.standard_normal(40)[rows], clusters=rows)
    m = apply_method_to_sample(sample, learner="r", procedure=procedure, trees=60).diagnostics.get_row_values("m", 200)
    assert np.corrcoef(m, sample.outcome)[0, 1] < 3 / np.sqrt(40)
