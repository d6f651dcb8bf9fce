"""The additive base learner and the stack, against scikit-learn, closed forms and invariances."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import linear_model

from cfsim_core import Study, run
from cfsim_core.base_learners import Problem
from cfsim_core.base_learners.additive import Additive, Stack
from cfsim_core.base_learners.additive.curves import fit_curves, fit_lines
from cfsim_core.base_learners.additive.gram_lasso import Covariances, GramLasso
from cfsim_core.base_learners.additive.inner_folds import InnerFolds
from cfsim_core.published.okasa import load_okasa_figures

STACK = Stack(trees=30, min_leaf=5)
both_learners = pytest.mark.parametrize("learner", [Additive(), STACK], ids=["additive", "stack"])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def make_problem(x, y, weight=None, is_probability=False, clusters=None):
    return Problem(x, y.astype(float), weight, is_probability, False, 7, clusters)


def compute_rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def test_lasso_on_cross_products_equals_scikit_learns_on_the_training_rows(rng):
    x, weight = rng.normal(size=(300, 12)) + rng.normal(size=(300, 1)), rng.uniform(0.1, 2, 300)
    y, inverse_penalty_weights = 3 + x[:, 0] - x[:, 1] + rng.normal(size=300), rng.uniform(0.5, 1, 12)
    rows = np.column_stack([np.ones(300), x, y]) * np.sqrt(weight)[:, None]
    lasso = GramLasso(
        Covariances.from_held_out_folds([part.T @ part for part in (rows[:100], rows[100:])])[0],
        inverse_penalty_weights,
    )
    x, y, weight = x[100:], y[100:], weight[100:]
    scale = inverse_penalty_weights / np.sqrt(np.cov(x.T, aweights=weight, ddof=0).diagonal())
    for penalty in (5, 0.3, 0.05, 0.01):
        expected = linear_model.Lasso(penalty, tol=1e-12).fit(x * scale, y, weight)
        assert lasso.solve(penalty) == pytest.approx([expected.intercept_, *expected.coef_ * scale], abs=2e-3)


def test_tuned_linear_fit_is_close_to_lasso_cv_on_the_same_folds(rng):
    x = rng.normal(size=(500, 30))
    folds = InnerFolds.from_problem(make_problem(x, x[:, :3].sum(axis=1) + rng.normal(size=500)))
    splits = list(zip(folds.list_training_rows(), folds.held_out, strict=False))
    expected = linear_model.LassoCV(cv=splits).fit(x / x.std(axis=0), folds.target).predict(x / x.std(axis=0))
    assert compute_rmse(fit_lines(folds)[-1].predict(x), expected) < 0.02


@pytest.mark.parametrize(
    "curve",
    [lambda u: 2 * u, lambda u: np.sin(7 * u), lambda u: 1.0 * (u > 0.31), lambda u: 3 * abs(u - 0.7)],
    ids=["line", "wave", "step", "kink"],
)
def test_recovers_a_curve_in_a_skewed_column_among_noise_columns(curve, rng):
    u = rng.random((4000, 15))
    x, truth = u / (1 - u), curve(u[:, 4])
    model = Additive().fit(make_problem(x[:2000], truth[:2000] + 0.3 * rng.normal(size=2000)))
    assert compute_rmse(model.predict(x[2000:]), truth[2000:]) < 0.08


def test_discrete_columns_get_their_weighted_group_means(rng):
    level, has_large_weight = rng.integers(4, size=2000), rng.random(2000) < 0.5
    y, weight = np.array([0, 5, -3, 2])[level] * np.where(has_large_weight, 1, -1), np.where(has_large_weight, 9.0, 1.0)
    means = np.bincount(level, weight * y) / np.bincount(level, weight)
    model = Additive().fit(make_problem(np.column_stack([level, np.ones(2000)]), y, weight))
    assert model.predict(np.column_stack([range(4), np.ones(4)])) == pytest.approx(means, abs=0.1)


def test_a_wide_table_is_screened_without_losing_the_signal(rng):
    x = rng.normal(size=(400, 300))
    model = Additive().fit(make_problem(x[:200], 2 * x[:200, -1] + 0.3 * rng.normal(size=200)))
    assert compute_rmse(model.predict(x[200:]), 2 * x[200:, -1]) < 0.3


def test_memory_stays_below_the_size_of_the_table(rng):
    x = rng.normal(size=(60_000, 30))
    problem = make_problem(x, x[:, 0] ** 2 + rng.normal(size=len(x)))
    tracemalloc.start()
    Additive().fit(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


@both_learners
def test_probabilities_match_a_logistic_model(learner, rng):
    x = rng.normal(size=(3000, 5))
    truth = expit(2 * x[:, 0] - 1)
    assert (
        compute_rmse(learner.fit(make_problem(x, rng.random(3000) < truth, is_probability=True)).predict(x), truth)
        < 0.04
    )


@both_learners
def test_predictions_are_equivariant_to_rescaling(learner, rng):
    x, weight = rng.random((400, 4)), rng.uniform(0.1, 1, 400)
    y = np.sin(5 * x[:, 0]) + rng.normal(size=400)
    expected = learner.fit(make_problem(x, y, weight)).predict(x)
    rescaled = learner.fit(make_problem(1e3 + 1e-3 * x, 1e6 + 50 * y, 1024 * weight)).predict(1e3 + 1e-3 * x)
    assert (rescaled - 1e6) / 50 == pytest.approx(expected, abs=0.02)


@both_learners
def test_targets_of_zero_weight_rows_are_ignored(learner, rng):
    x, weight = rng.random((300, 3)), 1.0 * (np.arange(300) >= 100)
    y = 2 * x[:, 0] + rng.normal(size=300)
    corrupted = learner.fit(make_problem(x, np.where(weight > 0, y, 1e6), weight))
    assert corrupted.predict(x) == pytest.approx(learner.fit(make_problem(x, y, weight)).predict(x))


def test_inner_folds_do_not_split_clusters(rng):
    clusters = rng.integers(40, size=200)
    folds = InnerFolds.from_problem(make_problem(rng.random((200, 2)), rng.random(200), clusters=clusters))
    assert sorted(np.concatenate(folds.held_out)) == list(range(200))
    assert sum(len(set(clusters[rows])) for rows in folds.held_out) == len(set(clusters))


@both_learners
def test_clusters_prevent_overfitting_to_duplicated_rows(learner, rng):
    clusters = np.repeat(np.arange(80), 5)
    x, y = rng.random((80, 10))[clusters], rng.normal(size=80)[clusters]
    assert learner.fit(make_problem(x, y, clusters=clusters)).predict(x).std() < 0.4
    assert learner.fit(make_problem(x, y)).predict(x).std() > 0.6


def test_held_out_predictions_explain_no_variance_in_pure_noise(rng):
    folds = InnerFolds.from_problem(make_problem(rng.random((200, 100)), rng.normal(size=200)))
    assert compute_rmse(folds.predict_held_out(fit_curves(folds)), folds.target) > 0.97


@both_learners
def test_a_constant_target_or_one_cluster_gives_the_mean(learner, rng):
    x, y = rng.random((30, 3)), rng.random(30)
    assert learner.fit(make_problem(x, np.full(30, 0.1))).predict(x) == pytest.approx(0.1)
    assert learner.fit(make_problem(x, y, clusters=np.zeros(30))).predict(x) == pytest.approx(y.mean())
    assert learner.fit(make_problem(np.ones((30, 3)), y)).predict(x) == pytest.approx(y.mean(), abs=0.05)


@both_learners
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 40),
    columns=st.lists(st.integers(0, 4), min_size=1, max_size=6),
    is_probability=st.booleans(),
    weight_power=st.sampled_from([0, 1, 60]),
    is_clustered=st.booleans(),
)
def test_degenerate_samples_give_finite_deterministic_predictions(
    learner, seed, n, columns, is_probability, weight_power, is_clustered
):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x = np.column_stack([z, z > 1, z.round(), np.full(n, 3), np.exp(8 * rng.normal(size=n))])[:, columns]
    y, clusters = z + rng.normal(size=n), rng.integers(6, size=n) if is_clustered else None
    problem = make_problem(x, y > 1 if is_probability else y, rng.random(n) ** weight_power, is_probability, clusters)
    points = np.vstack([x, x + 1e9, x - 1e9])
    prediction = learner.fit(problem).predict(points)
    assert np.isfinite(prediction).all()
    assert not is_probability or (abs(prediction - 0.5) <= 0.5 + 1e-12).all()
    assert (prediction == learner.fit(problem).predict(points)).all()


def test_stack_weights_favour_the_correctly_specified_candidate(rng):
    x, noise = rng.uniform(-1, 1, (1500, 12)), 0.3 * rng.normal(size=1500)
    smooth = STACK.fit(make_problem(x, np.sin(3 * x[:, :4]).sum(axis=1) + noise)).diagnostics
    assert smooth["weight of additive"] > 0.8
    assert sum(smooth.values()) == pytest.approx(1)

    truth = 2 * x[:, 3] * x[:, 8]  # neither covariate matters alone
    stack = STACK.fit(make_problem(x, truth + noise))
    assert stack.diagnostics["weight of focused forest"] > 0.5
    assert stack.diagnostics["weight of additive"] + stack.diagnostics["weight of linear"] < 0.1
    assert compute_rmse(stack.predict(x), truth) < 0.6 * compute_rmse(
        Additive().fit(make_problem(x, truth + noise)).predict(x), truth
    )


def test_stack_has_lower_rmse_than_additive_on_the_interaction_design(tmp_path):
    study = Study(
        dgp="interaction", p=6, noise=0.3, learner="r", procedure="k-fold", base_learner="oracle", trees=30, reps=2
    )
    results = run(study.replace_settings(final_learner="additive,stack"), workers=1, cache=tmp_path, progress=False)
    additive, stack = (results.batch(final_learner=name).measures["rmse"].value for name in ("additive", "stack"))
    assert additive > 0.4  # with independent covariates, the best sum of curves is off by 0.5 everywhere
    assert stack < 0.7 * additive


def test_published_figures_load():
    figures = load_okasa_figures().set_index(["dgp", "method", "n", "measure"])["value"]
    assert figures["main", "X-F", 2000, "RMSE"] == 0.618
