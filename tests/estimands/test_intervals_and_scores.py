import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, t

from cfsim_core.estimands import compute_scores
from cfsim_core.estimands.intervals import (
    Estimates,
    Interval,
    aggregate_by_mean,
    aggregate_by_median,
    compute_bounds,
    pool_estimates,
)
from cfsim_core.storage.entry import Entry


def test_bounds_are_normal_students_or_the_methods_own():
    assert compute_bounds(Estimates(1.0, 2.0)) == pytest.approx(norm.interval(0.95, 1, 2))
    assert compute_bounds(Estimates(1.0, 2.0), 7) == pytest.approx(t.interval(0.95, 7, 1, 2))
    assert compute_bounds(Estimates(1.0, 2.0, 0.5, 9.0), 7) == (0.5, 9.0)
    assert Interval.from_estimates(Estimates(1.0)) == (1.0, None, None, None)


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([aggregate_by_mean, aggregate_by_median]))
def test_pooling_normal_bounds_equals_pooling_their_standard_errors(seed, part_count, rule):
    rng = np.random.default_rng(seed)
    parts = Estimates(rng.normal(size=(part_count, 3)), rng.uniform(0.1, 2, (part_count, 3)))
    with_bounds = Estimates(parts.value, None, *compute_bounds(parts))
    np.testing.assert_allclose(*(compute_bounds(pool_estimates(item, rule)) for item in (with_bounds, parts)))


@pytest.mark.parametrize("fields", [(), ("standard_error",), ("ci_low", "ci_high"), Estimates._fields[1:]])
def test_an_entry_stores_each_combination_of_fields(fields):
    estimates = Estimates(np.ones(2), **{name: np.full(2, 2.0 + index) for index, name in enumerate(fields)})
    restored = Entry.from_bytes(Entry(estimates).to_bytes()).estimates
    assert restored.transform(list) == estimates.transform(list)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_the_score_is_unbiased_with_true_propensities_and_any_outcome_model(seed, arm_count):
    rng = np.random.default_rng(seed)
    probabilities, true_means = rng.dirichlet(np.full(arm_count, 3)), rng.normal(size=arm_count)
    # One row for each arm, so that the weighted mean is the exact expectation.
    wrong_means, propensity = (np.tile(row, (arm_count, 1)) for row in (rng.normal(size=arm_count), probabilities))
    scores = compute_scores(true_means, np.arange(arm_count), wrong_means, propensity)
    np.testing.assert_allclose(probabilities @ scores.effects, true_means[1:] - true_means[0], atol=1e-12)
