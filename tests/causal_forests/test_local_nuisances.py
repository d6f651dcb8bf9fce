"""The compiled lasso compared with scikit-learn's, and the orthogonal forests with reference implementations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import linear_model

from cfsim_core.causal_forests.lasso import fit_lasso
from cfsim_core.causal_forests.nuisances import CompiledLasso, NuisanceModels, make_fold
from cfsim_core.causal_forests.observations import build_observations
from cfsim_core.causal_forests.ortho_forest import OrthoForest, OrthoSettings
from cfsim_core.causal_forests.scikit_models import ScikitNuisance, create_nuisance_model


def fit_weighted_lasso(x, y, weight, penalty=np.nan, logistic=False):
    fold, p = make_fold(np.arange(len(x)), np.arange(0), weight), x.shape[1]
    n_effective = 1 / np.sum(fold.weight**2)
    return fit_lasso(x, p, p, y[None].astype(float), fold.train, fold.weight, n_effective, logistic, penalty, 1e-6)[0]


def draw_confounded_data(n, arms=2, seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.random((n, 2)), rng.normal(size=(n, 3))
    t = np.digitize(w[:, 0] / 2 + rng.normal(size=n), np.linspace(-1.5, 1.5, arms + 1)[1:-1])
    return x, t, 2 * x[:, 0] * t + 2 * w[:, 0] + rng.normal(size=n) / 2, w


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(30, 200), st.integers(2, 20), st.sampled_from([0.003, 0.05, 1.0]), st.sampled_from([0, 1e6]))
def test_fixed_penalty_matches_scikit_learn_weighted_lasso(n, p, penalty, shift):
    rng = np.random.default_rng(n)
    x, weight = rng.normal(size=(n, p)) * rng.uniform(0.2, 5, p) + shift, rng.random(n)
    y = x[:, 0] - x[:, 1] + rng.normal(size=n) + shift
    expected = linear_model.Lasso(penalty, tol=1e-12, max_iter=10**5).fit(x, y, sample_weight=weight)
    fitted = fit_weighted_lasso(x, y, weight, penalty)
    assert fitted[0] + x @ fitted[1:] == pytest.approx(expected.predict(x), abs=2e-3)


def test_the_logistic_lasso_meets_its_optimality_conditions():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(500, 10)), rng.random(500)
    y = rng.random(500) < expit(x[:, 0] - 2 * x[:, 1] - 1)
    fitted = fit_weighted_lasso(x, y, weight, 0.02, logistic=True)
    residual = weight / weight.sum() * (y - expit(fitted[0] + x @ fitted[1:]))
    gradient, is_active = residual @ x, fitted[1:] != 0
    assert residual.sum() == pytest.approx(0, abs=1e-5)
    assert gradient[is_active] == pytest.approx(0.02 * np.sign(fitted[1:][is_active]), abs=1e-5)
    assert 0 < np.abs(gradient[~is_active]).max() <= 0.02


def test_tuned_penalty_error_is_within_20_percent_of_cross_validation():
    aic_errors, cv_errors = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, slopes = rng.normal(size=(150, 60)), np.r_[1, -1, 0.5, 0.25, np.zeros(56)]
        y = x @ slopes + rng.normal(size=150)
        aic_errors.append(np.sum((fit_weighted_lasso(x, y, None)[1:] - slopes) ** 2))
        cv_errors.append(np.sum((linear_model.LassoCV(cv=3, alphas=30).fit(x, y).coef_ - slopes) ** 2))
    assert np.mean(aic_errors) < 1.2 * np.mean(cv_errors)


def test_constant_columns_and_targets_and_separated_arms_give_finite_predictions():
    x = np.column_stack([np.linspace(-1, 1, 100), np.full(100, 0.1)])
    data = build_observations(x, None, x[:, 0] > 0, np.full(100, 0.3), None, is_discrete=True, is_doubly_robust=True)
    rows = np.arange(100)
    outcome, propensities = NuisanceModels().predict(data, make_fold(rows, rows))
    assert outcome == pytest.approx(0.3)
    assert np.array_equal(propensities[:, 1] > 0.5, x[:, 0] > 0)
    assert CompiledLasso().predict(data, make_fold(rows[:40], rows), True)[:, 1] == pytest.approx(0)


def test_only_default_lasso_maps_to_compiled_lasso():
    assert create_nuisance_model(linear_model.Lasso(0.3), "model", 0) == CompiledLasso(0.3)
    assert isinstance(create_nuisance_model(linear_model.Lasso(0.3, positive=True), "model", 0), ScikitNuisance)


@pytest.mark.parametrize("doubly_robust", [False, True])
@pytest.mark.parametrize("arms", [2, 3])
def test_the_effect_is_a_local_linear_fit_on_cross_fitted_local_nuisances(doubly_robust, arms):
    x, t, y, w = draw_confounded_data(800, arms)
    linear = ScikitNuisance(linear_model.LinearRegression(), "model", 0)
    ortho_settings = OrthoSettings(final_models=NuisanceModels(linear, linear))
    forest = OrthoForest.fit(x, t, y, w, 16, 0, doubly_robust=doubly_robust, settings=ortho_settings)
    point, table, in_arm = np.array([0.3, 0.6]), np.hstack([x, w]), np.eye(arms)[t]
    weights = 2 * forest.compute_kernel_weights(point)

    def cross_fit_reference(table, target, test_table):
        predictions = np.empty(target.shape)
        for half in (forest.half == 0, forest.half == 1):
            assert weights[half].sum() == pytest.approx(1)
            model = linear_model.LinearRegression().fit(table[half], target[half], weights[half])
            predictions[~half] = model.predict(test_table[~half])
        return predictions

    propensities, with_arm = cross_fit_reference(table, in_arm, table), np.hstack([table, in_arm])
    if doubly_robust:
        arm_tables = [np.hstack([table, np.tile(arm, (800, 1))]) for arm in np.eye(arms)]
        means = np.column_stack([cross_fit_reference(with_arm, y, test_table) for test_table in arm_tables])
        potential_outcomes = means + in_arm * (y[:, None] - means) / np.maximum(propensities, 0.01)
        response, levels = potential_outcomes[:, 1:] - potential_outcomes[:, :1], np.ones((800, 1))
    else:
        response, levels = y - cross_fit_reference(table, y, table), (in_arm - propensities)[:, 1:]
    design = np.hstack([levels, levels * x[:, :1], levels * x[:, 1:]])
    penalty = np.diag(np.repeat([0, 0.01, 0.01], levels.shape[1]))
    fitted = np.linalg.solve(design.T * weights @ design + penalty, design.T * weights @ response)
    assert forest.estimate_effects(point[None]).values[0] == pytest.approx(np.r_[1, point] @ fitted.reshape(3, -1))
    assert forest.predict_nuisances(point).treatment == pytest.approx(propensities)


def test_the_compiled_and_the_python_loop_grow_the_same_trees():
    class PythonLoopLasso:
        predict = CompiledLasso(tolerance=3e-3).predict

    x, t, y, w = draw_confounded_data(1000)
    python_loop_settings = OrthoSettings(node_models=NuisanceModels(PythonLoopLasso(), CompiledLasso()))
    first, second = OrthoForest.fit(x, t, y, w, 4, 0), OrthoForest.fit(x, t, y, w, 4, 0, settings=python_loop_settings)
    assert len(first.forests[0].splits) > 8
    assert all(np.array_equal(a.splits, b.splits) for a, b in zip(first.forests, second.forests, strict=True))


def test_local_nuisances_fit_a_varying_slope_better_than_global_nuisances():
    rng = np.random.default_rng(0)
    x, w = rng.uniform(-1, 1, (3000, 1)), rng.normal(size=(3000, 2))
    dose = 2 * np.sign(x[:, 0]) * w[:, 0]
    t = dose + rng.normal(size=3000)
    forest = OrthoForest.fit(x, t, 2 * x[:, 0] * t + 3 * dose, w, 50, 0, discrete=False)
    is_near_point = x[:, 0] > 0.5
    local_error, global_error = (
        np.std((forest.predict_nuisances(point).treatment[:, 0] - dose)[is_near_point]) for point in ([0.7], None)
    )
    assert local_error < 0.4 < 1.5 < global_error
    assert forest.estimate_effects(np.array([[0.7]])).values[0, 0] == pytest.approx(1.4, abs=0.4)


def test_nuisance_prediction_is_independent_of_the_rows_outcome():
    x, t, y, w = draw_confounded_data(200)
    first, second = (OrthoForest.fit(x, t, outcome, w, 4, 0) for outcome in (y, y + 1e6 * (np.arange(200) == 7)))
    assert first.predict_nuisances(None).outcome[7] == second.predict_nuisances(None).outcome[7]
    assert first.predict_nuisances(x[7]).outcome[7] == second.predict_nuisances(x[7]).outcome[7]
