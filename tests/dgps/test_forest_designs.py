"""The draws of the forest designs agree with their true functions."""

import numpy as np
import pytest

from cfsim_core.dgps.econml import DESIGNS
from cfsim_core.errors import SettingsError


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_residuals_from_the_true_nuisances_are_unpredictable(design):
    population = design.build(seed=0, **design.default_values)
    sample = population.draw(40_000, np.random.default_rng(0))
    x, propensities = sample.x, population.propensity(sample.x)
    if population.arms == 3:
        treatment, mean = np.eye(3)[sample.treatment.astype(int)], population.mean_outcome(x)
    else:
        treatment, mean = sample.treatment, population.outcome_mean(x, propensities)
    residuals = np.column_stack([treatment - propensities, sample.outcome - mean])
    products = residuals[:, :, None] * np.column_stack([np.ones(len(x)), x])[:, None]
    assert np.abs(products.mean(axis=0) / products.std(axis=0)).max() < 4 / np.sqrt(len(x))


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_the_effect_is_a_difference_of_means_and_ignores_the_controls(design):
    population = design.build(seed=0, **design.default_values)
    x, other_x = population.covariates(20, np.random.default_rng(0)).reshape(2, 10, -1)
    other_x[:, population.effect_columns] = x[:, population.effect_columns]
    for arm, effect in enumerate(population.effect(other_x).reshape(10, -1).T, start=1):
        assert population.outcome_mean(x, arm) - population.outcome_mean(x, 0) == pytest.approx(effect)
    assert "Effect" in population.formulas()
    with pytest.raises(SettingsError, match="at least"):
        design.build(seed=0, p=3, noise=1)
