"""The public interface of the four causal forests."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cfsim_core import CausalForestDML, DMLOrthoForest, DROrthoForest, ForestDRLearner
from cfsim_core.dgps.econml import DESIGNS
from cfsim_core.errors import DataError, SettingsError

FORESTS = {
    "mse": partial(CausalForestDML, discrete_treatment=True, random_state=0),
    "het": partial(CausalForestDML, discrete_treatment=True, criterion="het", random_state=0),
    "dr": partial(ForestDRLearner, n_estimators=100, random_state=0),
    "dml-ortho": partial(DMLOrthoForest, discrete_treatment=True, n_trees=40, random_state=0),
    "dr-ortho": partial(DROrthoForest, n_trees=40, random_state=0),
}
parametrize_forests = pytest.mark.parametrize("create_forest", FORESTS.values(), ids=FORESTS)
POINTS = np.random.default_rng(1).uniform(-0.8, 0.8, (30, 2))


def draw_data(design="smooth", n=1000):
    population = DESIGNS[design].build(seed=0, **DESIGNS[design].default_values)
    sample = population.draw(n, np.random.default_rng(0))
    data = {"Y": sample.outcome, "T": sample.treatment, "X": sample.x[:, :2], "W": sample.x[:, 2:]}
    return data, population.effect(POINTS).reshape(len(POINTS), -1)


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def compute_interval_width(forest, **levels):
    low, high = forest.effect_interval(POINTS, **levels)
    return high - low


def test_econml_guide_small_examples():
    np.random.seed(123)
    T = np.array([0, 1] * 60)
    W = np.array([0, 1, 1, 0] * 30).reshape(-1, 1)
    Y = (0.2 * W[:, 0] + 1) * T + 0.5
    common_arguments = {"n_trees": 1, "max_depth": 1, "subsample_ratio": 1, "model_Y": LinearRegression()}
    # A single shallow tree has high variance: EconML's doubly robust example prints 1.35 for 1.2.
    for estimator, tolerance in (
        (DMLOrthoForest(model_T=LinearRegression(), **common_arguments), 0.02),
        (DROrthoForest(propensity_model=LogisticRegression(), **common_arguments), 0.15),
    ):
        assert estimator.fit(Y, T, X=W, W=W).effect(W[:2]) == pytest.approx([1.0, 1.2], abs=tolerance)


def test_econml_guide_large_example():
    np.random.seed(123)
    X = np.random.uniform(-1, 1, size=(4000, 1))
    W = np.random.normal(size=(4000, 50))
    support = np.random.choice(50, 4, replace=False)
    T = np.dot(W[:, support], np.random.normal(size=4)) + np.random.normal(size=4000)
    Y = np.exp(2 * X[:, 0]) * T + np.dot(W[:, support], np.random.normal(size=4)) + 0.5
    estimator = DMLOrthoForest(n_trees=100, max_depth=5, model_Y=Lasso(alpha=0.01), model_T=Lasso(alpha=0.01))
    X_test = np.linspace(-1, 1, 30).reshape(-1, 1)
    assert compute_rms(estimator.fit(Y, T, X=X, W=W).effect(X_test) - np.exp(2 * X_test[:, 0])) < 0.2


@parametrize_forests
@pytest.mark.parametrize("design", ["smooth", "three-arm"])
def test_effects_have_low_rmse_and_intervals_cover(create_forest, design):
    data, truth = draw_data(design, 3000)
    forest = create_forest().fit(**data)
    low, high = forest.const_marginal_effect_interval(POINTS)
    assert compute_rms(forest.const_marginal_effect(POINTS) - truth) < 0.35
    assert np.mean((low < truth) & (truth < high)) >= 0.8
    assert forest.kernel_weights(POINTS[:3]).sum(axis=1) == pytest.approx(1)


@parametrize_forests
def test_kernel_weights_and_importances_identify_the_effect_modifier(create_forest):
    data, _ = draw_data(n=2000)
    forest = create_forest().fit(**data | {"Y": data["Y"] + 4 * data["T"] * data["X"][:, 0]})
    assert forest.feature_importances_.sum() == pytest.approx(1)
    assert forest.feature_importances_[0] > 0.8
    assert forest.kernel_weights([[0.5, 0]])[0] @ np.abs(data["X"][:, 0] - 0.5) < 0.3


@pytest.mark.parametrize("create_forest", [CausalForestDML, partial(CausalForestDML, criterion="het"), DMLOrthoForest])
def test_two_continuous_treatments_are_estimated_jointly(create_forest):
    data, _ = draw_data(n=2000)
    rng = np.random.default_rng(2)
    t = data["W"][:, :1] + rng.normal(size=(2000, 2)) * [1, 10]
    y = t[:, 0] * data["X"][:, 0] + 0.3 * t[:, 1] + data["W"][:, 0]
    forest = create_forest(random_state=0).fit(**data | {"Y": y, "T": t})
    slopes = forest.const_marginal_effect(POINTS)
    assert compute_rms(slopes[:, 0] - POINTS[:, 0]) < 0.2
    assert compute_rms(slopes[:, 1] - 0.3) < 0.03
    assert forest.effect(POINTS, T0=[0, 1], T1=[2, 0]) == pytest.approx(slopes @ [2, -1])


@parametrize_forests
def test_effects_are_equivariant_to_affine_outcome_transforms(create_forest):
    data, _ = draw_data()
    first, second = create_forest().fit(**data), create_forest().fit(**data | {"Y": 1e9 - 1000 * data["Y"]})
    # Not exact: rounding can change which of two nearly tied cuts is selected.
    assert compute_rms(second.effect(POINTS) / -1000 - first.effect(POINTS)) < 0.02
    assert compute_rms(compute_interval_width(second) / 1000 - compute_interval_width(first)) < 0.05


@parametrize_forests
def test_arm_swap_and_row_permutation_stay_within_seed_variation(create_forest):
    data, _ = draw_data()
    order = np.random.default_rng(0).permutation(1000)

    def compute_mean_effect(data, seeds=range(4)):
        return np.mean([create_forest(random_state=seed).fit(**data).effect(POINTS) for seed in seeds], axis=0)

    effect = compute_mean_effect(data)
    noise = compute_rms(compute_mean_effect(data, range(4, 8)) - effect)
    assert compute_rms(compute_mean_effect(data | {"T": 1 - data["T"]}) + effect) < 2.5 * noise
    assert (
        compute_rms(compute_mean_effect({name: values[order] for name, values in data.items()}) - effect) < 2.5 * noise
    )


@parametrize_forests
def test_named_arms_and_contrasts(create_forest):
    data, _ = draw_data("three-arm")
    names = np.array(["none", "low", "high"])
    numbered = create_forest().fit(**data)
    named = create_forest(categories=list(names)).fit(**data | {"T": pd.Series(names[data["T"].astype(int)])})
    effects = numbered.const_marginal_effect(POINTS)
    assert named.effect(POINTS) == pytest.approx(effects[:, 0])
    assert named.effect(POINTS, T0="low", T1="high") == pytest.approx(effects[:, 1] - effects[:, 0])
    assert numbered.effect(POINTS[:2], T1=[2, 1]) == pytest.approx([effects[0, 1], effects[1, 0]])
    assert compute_interval_width(numbered, T0=2, T1=1) == pytest.approx(
        compute_interval_width(named, T0="low", T1="high")
    )
    assert (compute_interval_width(numbered, alpha=0.5) < compute_interval_width(numbered)).all()


@parametrize_forests
def test_grouped_duplicate_rows_do_not_narrow_intervals(create_forest):
    data, _ = draw_data(n=300)
    copies = {name: np.repeat(values, 5, axis=0) for name, values in data.items()}
    original = create_forest(max_depth=1).fit(**data)
    grouped = create_forest(max_depth=1).fit(**copies, groups=np.repeat(np.arange(300), 5))
    assert compute_interval_width(grouped).mean() > 0.75 * compute_interval_width(original).mean()


@pytest.mark.parametrize("create_forest", [CausalForestDML, partial(DMLOrthoForest, n_trees=2)])
def test_nuisance_training_excludes_the_predicted_rows_group(create_forest):
    x, y, t = np.repeat(np.random.default_rng(0).normal(size=(3, 40)), 5, axis=1)
    name = "model_y" if create_forest is CausalForestDML else "model_Y"
    forest = create_forest(**{name: KNeighborsRegressor(1)}).fit(y, t, X=x, groups=np.repeat(np.arange(40), 5))
    nuisances = forest.nuisances_ if create_forest is CausalForestDML else forest.local_nuisances([0])
    assert (nuisances.outcome[:, 0] != y).all()


class MinimalLinearModel:
    def fit(self, x, y):
        self.slopes = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y)[0]
        return self

    def predict(self, x):
        return x @ self.slopes[:-1] + self.slopes[-1]


@pytest.mark.parametrize(
    ("outcome", "propensity"),
    [
        (MinimalLinearModel(), KNeighborsClassifier(10)),
        (make_pipeline(StandardScaler(), LinearRegression()), MinimalLinearModel()),
    ],
)
def test_models_without_sample_weights(outcome, propensity):
    data, truth = draw_data(n=2000)
    forest = DROrthoForest(n_trees=9, model_Y=outcome, propensity_model=propensity, min_propensity=0.1, random_state=0)
    assert compute_rms(forest.fit(**data).effect(POINTS) - truth[:, 0]) < 0.6


def test_poor_overlap_gives_finite_intervals_and_reports_clipping():
    data, _ = draw_data(n=300)
    t = data["W"][:, 0] > 0
    t[np.argsort(data["W"][:, 0])[:3]] = True
    forest = ForestDRLearner(model_propensity=LogisticRegression(), random_state=0).fit(**data | {"T": t})
    assert np.isfinite(forest.effect_interval(POINTS)).all()
    assert forest.share_clipped_ == 3 / 300


@parametrize_forests
def test_clone_and_pickle_reproduce_intervals(create_forest):
    data, _ = draw_data(n=300)
    forest = create_forest().fit(**data)
    for copy in (clone(forest).fit(**data), pickle.loads(pickle.dumps(forest))):
        assert np.array_equal(copy.effect_interval(POINTS), forest.effect_interval(POINTS))


@parametrize_forests
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"T": np.ones(60)}, "T is constant"),
        ({"T": np.arange(60) < 2}, "Arm True of T is too small: it has 2 of the 4 rows"),
        ({"T": np.arange(60) < 9, "groups": np.arange(60) // 3}, "3 of the 4 clusters"),
        ({"T": np.zeros((60, 2))}, "T must be one column"),
        ({"T": np.r_[np.nan, np.arange(59) % 2]}, "T has missing .* 1 of 60"),
        ({"T": [None] + ["a", "b"] * 29 + ["a"]}, "T has missing"),
        ({"Y": np.zeros(59)}, "Y has 59 rows, but X has 60"),
        ({"Y": np.zeros((60, 2))}, "Y must be one column"),
        ({"Y": np.r_[np.inf, np.zeros(59)]}, "Y has missing"),
        ({"W": np.zeros((61, 2))}, "W has 61 rows"),
        ({"W": pd.DataFrame({"age": np.r_[np.nan, np.nan, np.zeros(58)]})}, "W, column age, .* 2 of 60"),
        ({"X": np.full((60, 1), "a")}, "X must hold only numbers"),
        ({"X": None}, "X must be a vector or a matrix"),
        ({"groups": np.arange(6)}, "groups has 6 rows"),
    ],
)
def test_invalid_data_raises_data_error(create_forest, overrides, message):
    with pytest.raises(DataError, match=message):
        create_forest().fit(**draw_data(n=60)[0] | overrides)


@pytest.mark.parametrize("create_forest", [CausalForestDML, DMLOrthoForest])
def test_degenerate_continuous_treatments_raise_data_error(create_forest):
    data, _ = draw_data(n=60)
    with pytest.raises(DataError, match="T is constant"):
        create_forest().fit(**data | {"T": np.full(60, 0.1)})
    with pytest.raises(DataError, match="collinear"):
        create_forest().fit(**data | {"T": np.outer(data["Y"], [1, 2])})
    with pytest.raises(DataError, match="at least 2 clusters"):
        create_forest().fit(**data, groups=np.arange(60) % 3)


@pytest.mark.parametrize(
    ("forest", "message"),
    [
        (CausalForestDML(criterion="gini"), "criterion"),
        (CausalForestDML(max_samples=0.8), "max_samples"),
        (CausalForestDML(max_samples=31), "only half of 60"),
        (CausalForestDML(model_t=LogisticRegression()), "model_t is a classifier"),
        (ForestDRLearner(model_propensity=SVC()), "without predict_proba"),
        (ForestDRLearner(cv=1), "cv"),
        (DMLOrthoForest(n_trees=0), "n_trees"),
        (DMLOrthoForest(model_Y_final="lasso"), "model_Y_final must be"),
        (DROrthoForest(min_propensity=0), "min_propensity"),
        (DROrthoForest(categories="sorted"), "categories"),
        (DROrthoForest(lambda_reg=np.inf), "lambda_reg"),
        (DMLOrthoForest(subsample_ratio=np.nan), "subsample_ratio"),
        (CausalForestDML(max_samples=1), "max_samples"),
        (CausalForestDML(max_depth=0), "max_depth"),
        (CausalForestDML(discrete_treatment="yes"), "discrete_treatment"),
    ],
)
def test_invalid_parameters_raise_settings_error(forest, message):
    with pytest.raises(SettingsError, match=message):
        forest.fit(**draw_data(n=60)[0])


@parametrize_forests
def test_invalid_prediction_arguments_raise(create_forest):
    data, _ = draw_data(n=100)
    with pytest.raises(NotFittedError):
        create_forest().effect(POINTS)
    forest = create_forest().fit(**data | {"X": pd.DataFrame(data["X"], columns=["a", "b"])})
    for points, levels, message in [
        (np.zeros((2, 3)), {}, "3 columns, but the forest was fitted on 2"),
        ([[0, np.nan]], {}, "X, column 1, has missing"),
        (pd.DataFrame(POINTS, columns=["b", "a"]), {}, "has the columns"),
        (POINTS, {"T1": 2}, "T1 holds 2"),
        (POINTS, {"T0": [0, 1]}, "cannot be broadcast to 30 points"),
    ]:
        with pytest.raises(DataError, match=message):
            forest.effect(points, **levels)
    with pytest.raises(SettingsError, match="alpha"):
        forest.effect_interval(POINTS, alpha=95)


def test_causal_forest_matches_econml_on_the_same_residuals():
    econml_forest = pytest.importorskip("econml.grf").CausalForest(400, n_jobs=1, random_state=0)
    from cfsim_core.causal_forests.honest_forest import HonestForest

    data, _ = draw_data()
    t = data["T"] - 0.5
    values, variances = econml_forest.fit(data["X"], t, data["Y"]).predict_and_var(POINTS)
    effects = HonestForest.from_residuals(data["X"], data["Y"], t, 400, 0).estimate_effects(POINTS)
    assert compute_rms(effects.values - values) < 0.4 * np.sqrt(variances.mean())
    assert compute_rms(effects.standard_errors) == pytest.approx(np.sqrt(variances.mean()), rel=0.2)


def test_warm_up_compiles_all_signatures_without_importing_scikit_learn():
    script = """
import gc, sys, numba, numpy as np
from cfsim_core.causal_forests.honest_forest import HonestForest
from cfsim_core.causal_forests.ortho_forest import OrthoForest
from cfsim_core.execution.warm_up import list_kernel_warm_ups, run_warm_ups

def count_signatures():
    return sum(len(f.signatures) for f in gc.get_objects() if type(f) is numba.core.registry.CPUDispatcher)

run_warm_ups(step for step in list_kernel_warm_ups() if step.name != "forest")
before, x = count_signatures(), np.random.default_rng(0).random((400, 3))
t, groups = np.arange(400) % 3, np.arange(400) // 2
for columns in (x[:, :1], np.asfortranarray(x)):
    forests = [OrthoForest.fit(columns, t, x[:, 0], x, 4, 0, groups, doubly_robust=flag) for flag in (False, True)]
    forests[0].predict_nuisances(columns[0])
    for forest in [*forests, HonestForest.from_scores(columns, x, 8, 0, groups)]:
        forest.estimate_effects(columns[:1]), forest.estimate_effects(columns[:9])
        forest.compute_kernel_weights(columns[0])
assert count_signatures() == before
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
