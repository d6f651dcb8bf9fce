import numpy as np
import pytest
from scipy import stats
from support import make_small_study, run_without_progress

from cfsim_core import Study

ROW_COUNT = 200_000


def make_scenario(confounding, **settings):
    return Study(n=ROW_COUNT, p=5, confounding=confounding, **settings).cells[0].scenario


@pytest.mark.parametrize(("rho", "share"), [(0.5, None), (1, 0.8)])
def test_confounding_shifts_only_the_noise_by_a_truncated_normal_mean(rho, share):
    unconfounded, confounded = (make_scenario(strength, share=share, noise=2) for strength in (None, rho))
    unconfounded_sample, confounded_sample, population = unconfounded.draw(0), confounded.draw(0), confounded.population
    assert np.array_equal(unconfounded_sample.x, confounded_sample.x)
    assert np.array_equal(unconfounded_sample.treatment, confounded_sample.treatment)
    assert np.array_equal(unconfounded.true_effects, confounded.true_effects)
    causal = unconfounded.population.outcome_mean(confounded_sample.x, confounded_sample.treatment)
    assert stats.kstest((confounded_sample.outcome - causal) / 2, "norm").pvalue > 0.001

    x, threshold = confounded_sample.x[:50], stats.norm.isf(population.propensity(confounded_sample.x[:50]))
    for arm, tail in ((1, stats.truncnorm(threshold, np.inf)), (0, stats.truncnorm(-np.inf, threshold))):
        selection = population.outcome_mean(x, arm) - unconfounded.population.outcome_mean(x, arm)
        assert selection == pytest.approx(2 * rho * tail.mean())
        residuals = (
            confounded_sample.outcome - population.outcome_mean(confounded_sample.x, confounded_sample.treatment)
        )[confounded_sample.treatment == arm]
        assert abs(residuals.mean()) < 4 * stats.sem(residuals)


def test_zero_confounding_equals_the_default():
    assert np.array_equal(make_scenario(0).draw(0).outcome, make_scenario(None).draw(0).outcome)


def test_true_nuisances_do_not_remove_the_bias():
    results = run_without_progress(
        make_small_study(n=2000, reps=30, learner="aipw", base_learner="oracle", repeats=1, confounding=[0, 0.5])
    )
    unconfounded, confounded = (results.batch(confounding=strength).measures["bias"] for strength in (0, 0.5))
    e = results.batches[0].cell.scenario.population.propensity(make_scenario(None).draw(0).x)
    expected = np.mean(0.5 * stats.norm.pdf(stats.norm.ppf(e)) / (e * (1 - e)))
    assert abs(unconfounded.value) < 4 * unconfounded.mcse
    assert abs(confounded.value - expected) < 4 * confounded.mcse
