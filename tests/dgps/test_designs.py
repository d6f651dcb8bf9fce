import numpy as np
import pytest
from scipy import stats

from cfsim_core import Study
from cfsim_core.dgps.okasa import draw_correlation_factor
from cfsim_core.estimands import ATE


def make_scenario(**settings):
    return Study(**{"learner": "causal-forest", "n": 40_000, "p": 6} | settings).cells[0].scenario


@pytest.mark.parametrize(("dgp", "alpha"), [("zero", 1 / 4), ("constant", 1 / 12), ("main", 1 / 8)])
def test_propensity_matches_published_formula(dgp, alpha):
    x = make_scenario(dgp=dgp).points
    expected = alpha * (1 + stats.beta(2, 4).pdf(np.sin(np.pi * x[:, 0] * x[:, 1] * x[:, 2] * x[:, 3])))
    np.testing.assert_allclose(make_scenario(dgp=dgp).population.propensity(x), expected)


@pytest.mark.parametrize(
    ("dgp", "effect"),
    [("zero", 0), ("constant", 1), ("step", 2), ("linear", 1.75), ("disjoint", -0.5), ("main", 1.66337)],
)
def test_effect_matches_reference_value(dgp, effect):
    assert make_scenario(dgp=dgp).population.effect(np.array([[1, 0.5, 0.5, 0.5, 0]])) == pytest.approx(
        effect, abs=1e-5
    )


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5, 0.7, 0.95])
def test_share_setting_controls_treated_fraction_with_overlap(share):
    scenario = make_scenario(share=share)
    sample = scenario.draw(0)
    e = scenario.population.propensity(sample.x)
    assert sample.treatment.mean() == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / scenario.n))
    assert 0 < e.min() < e.max() < 1


@pytest.mark.parametrize("dgp", ["main", "interaction", "smooth", "three-arm", "exp-dose"])
def test_outcome_residuals_have_expected_mean_and_sd(dgp):
    scenario = make_scenario(dgp=dgp, noise=0.5)
    sample, population = scenario.draw(0), scenario.population
    noise = sample.outcome - population.outcome_mean(sample.x, sample.treatment)
    assert noise.std() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(2 * scenario.n))
    assert abs(stats.ttest_1samp(sample.outcome - population.mean_outcome(sample.x), 0).statistic) < 4


def test_correlations_have_beta_marginals():
    """Joe (2006): each is Beta(p / 2, p / 2) on (-1, 1)."""
    rng = np.random.default_rng(0)
    matrices = np.array([(f := draw_correlation_factor(6, rng)) @ f.T for _ in range(1500)])
    np.testing.assert_allclose(matrices[:, range(6), range(6)], 1)
    for i, j in ((0, 1), (2, 5), (4, 5)):
        assert stats.kstest((matrices[:, i, j] + 1) / 2, stats.beta(3, 3).cdf).pvalue > 0.001


def test_validation_points_depend_on_seed_but_not_n():
    np.testing.assert_array_equal(make_scenario(n=100).points, make_scenario(n=200).points)
    assert not np.array_equal(make_scenario(seed=1).points, make_scenario().points)
    assert not np.array_equal(make_scenario(n=100).draw(0).x, make_scenario(n=100).draw(1).x)


@pytest.mark.parametrize(("dgp", "average"), [("main", 1), ("step", 1.5), ("linear", 1.5), ("statin", -0.1081)])
def test_true_average_effects(dgp, average):
    assert make_scenario(dgp=dgp).compute_truth(ATE)[0] == pytest.approx(average, abs=3e-4)
