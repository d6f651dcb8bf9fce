"""Each candidate and the mixture weights against reference implementations; then the ensemble on degenerate data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from cfsim_core.arrays import Array
from cfsim_core.base_learners import BASE_LEARNERS, Model, Problem
from cfsim_core.base_learners.forest import Forest
from cfsim_core.base_learners.mixture import minimize_log_loss, minimize_squared_error
from cfsim_core.base_learners.scikit import predict_mean
from cfsim_core.base_learners.super_learner import LIGHT_SUPER_LEARNER, PAPER_SUPER_LEARNER, SuperLearner
from cfsim_core.base_learners.super_learner.candidates import (
    Candidate,
    FittedCandidate,
    Linear,
    Mean,
    Network,
    Splines,
    Trees,
)
from cfsim_core.base_learners.super_learner.glm import LOGISTIC_RIDGE
from cfsim_core.base_learners.super_learner.network import Perceptron
from cfsim_core.base_learners.super_learner.preprocessing import PreprocessedProblem, ProblemScaler
from cfsim_core.base_learners.super_learner.splines import SMOOTHING
from cfsim_core.errors import DataError, SettingsError

# Every kind of candidate, at a size that keeps the tests short.
SMALL_SUPER_LEARNER = SuperLearner((Linear(), Splines(4), Splines(6), Network(2), Trees(20, 5), Mean()), folds=3)

both_targets = pytest.mark.parametrize("is_probability", [True, False], ids=["binary", "continuous"])
deterministic_settings = settings(max_examples=40, derandomize=True, database=None, deadline=None)
seeds = st.integers(0, 2**32)


def make_problem(is_probability: bool, n: int = 300, seed: int = 0, weighted: bool = False) -> Problem:
    """Two continuous columns, then a treatment."""
    rng = np.random.default_rng(seed)
    table = np.column_stack([rng.uniform(-2, 2, (n, 2)), rng.integers(0, 2, n)])
    score = 2 * np.tanh(2 * table[:, 0]) + 0.5 * table[:, 1] - table[:, 2]
    target = (rng.random(n) < expit(score)).astype(float) if is_probability else score + rng.normal(0, 0.5, n)
    return Problem(table, target, rng.exponential(size=n) if weighted else None, is_probability, False, seed)


def preprocess_problem(problem: Problem, n_folds: int = 3) -> PreprocessedProblem:
    return PreprocessedProblem.from_problem(problem, ProblemScaler.from_problem(problem), n_folds)


def get_ensemble_weights(model: Model) -> dict[str, float]:
    prefix = "weight of "
    return {name.removeprefix(prefix): value for name, value in model.diagnostics.items() if name.startswith(prefix)}


def compute_rmse(first: Array, second: Array) -> float:
    return float(np.sqrt(np.mean((first - second) ** 2)))


def assert_matches_on_every_fold(
    fitted: FittedCandidate, estimator: Any, inputs: Array, preprocessed: PreprocessedProblem
) -> None:
    def predict_reference(rows: Array) -> Array:
        return predict_mean(estimator.fit(inputs[rows], preprocessed.target[rows], preprocessed.weight[rows]), inputs)

    np.testing.assert_allclose(fitted.predict(preprocessed.table), predict_reference(preprocessed.fold >= 0), atol=1e-5)
    for fold in range(preprocessed.n_folds):
        is_held_out = preprocessed.fold == fold
        np.testing.assert_allclose(
            fitted.held_out[is_held_out], predict_reference(~is_held_out)[is_held_out], atol=1e-5
        )


@both_targets
def test_mean_matches_scikit_learn(is_probability: bool) -> None:
    preprocessed = preprocess_problem(make_problem(is_probability, weighted=True))
    assert_matches_on_every_fold(Mean().fit(preprocessed), DummyRegressor(), preprocessed.table, preprocessed)


@both_targets
def test_linear_matches_scikit_learn(is_probability: bool) -> None:
    preprocessed = preprocess_problem(make_problem(is_probability, weighted=True))
    estimator = LogisticRegression(C=1 / LOGISTIC_RIDGE, tol=1e-10) if is_probability else LinearRegression()
    assert_matches_on_every_fold(
        Linear().fit(preprocessed),
        estimator,
        preprocessed.table / [*preprocessed.table.std(axis=0)[:2], 1],
        preprocessed,
    )


@both_targets
@pytest.mark.parametrize("n_functions", [4, 6])
def test_splines_match_scipys_basis_and_optimiser(is_probability: bool, n_functions: int) -> None:
    preprocessed = preprocess_problem(make_problem(is_probability, weighted=True))
    knots = np.arange(-3, n_functions + 1) / (n_functions - 3)
    unit = (preprocessed.table - preprocessed.table.min(axis=0)) / np.ptp(preprocessed.table, axis=0)
    design = np.column_stack([*(BSpline.design_matrix(u, knots, 3).toarray() for u in unit.T[:2]), unit[:, 2]])

    def compute_objective(coefficients: Array) -> float:
        scores, curves = design @ coefficients, coefficients[:-1].reshape(2, -1)
        roughness = SMOOTHING * np.square(np.diff(curves, 2)).sum()
        if not is_probability:
            return (preprocessed.weight @ (scores - preprocessed.target) ** 2 + roughness) / 2
        ridge = LOGISTIC_RIDGE * (np.square(np.diff(curves)).sum() + coefficients[-1] ** 2)
        return preprocessed.weight @ (np.logaddexp(0, scores) - preprocessed.target * scores) + (roughness + ridge) / 2

    scores = design @ minimize(compute_objective, np.zeros(design.shape[1])).x
    prediction = Splines(n_functions).fit(preprocessed).predict(preprocessed.table)
    np.testing.assert_allclose(prediction, expit(scores) if is_probability else scores, atol=1e-4)


@both_targets
def test_network_gradient_matches_finite_differences(is_probability: bool) -> None:
    preprocessed = preprocess_problem(make_problem(is_probability, weighted=True))
    network = Perceptron.from_rng(3, 2, is_probability, np.random.default_rng(0))
    data = (np.vstack([preprocessed.table.T, np.ones(300)]), preprocessed.target, preprocessed.weight)
    numerical = approx_fprime(
        network.parameters, lambda parameters: network.compute_loss_and_gradient(parameters, *data)[0]
    )
    np.testing.assert_allclose(network.compute_loss_and_gradient(network.parameters, *data)[1], numerical, atol=1e-3)


@both_targets
def test_network_approximates_scikit_learn(is_probability: bool) -> None:
    preprocessed = preprocess_problem(make_problem(is_probability, n=2000))
    estimator_class = MLPClassifier if is_probability else MLPRegressor
    estimator = estimator_class(hidden_layer_sizes=(2,), activation="tanh", solver="lbfgs", tol=1e-6, max_iter=2000)
    # The best of three starts, since some end in a poor local minimum.
    starts = (estimator.set_params(random_state=seed).fit(preprocessed.table, preprocessed.target) for seed in range(3))
    reference = min(
        (predict_mean(fitted, preprocessed.table) for fitted in starts),
        key=lambda p: compute_rmse(p, preprocessed.target),
    )
    network, linear = (
        compute_rmse(candidate.fit(preprocessed).predict(preprocessed.table), reference)
        for candidate in (Network(2), Linear())
    )
    assert network < linear / 10


def test_paper_forest_approximates_scikit_learn_with_min_leaf_20() -> None:
    preprocessed = preprocess_problem(make_problem(True, n=1000), n_folds=2)
    forest = next(candidate for candidate in PAPER_SUPER_LEARNER.library if candidate.title == "forest")
    actual = forest.fit(preprocessed).predict(preprocessed.table)

    def compute_rmse_to_reference(min_leaf: int) -> float:
        estimator = RandomForestRegressor(300, min_samples_leaf=min_leaf, max_features="sqrt", random_state=0)
        return compute_rmse(actual, estimator.fit(preprocessed.table, preprocessed.target).predict(preprocessed.table))

    assert compute_rmse_to_reference(20) < min(0.02, compute_rmse_to_reference(10), compute_rmse_to_reference(40))


@pytest.mark.parametrize("candidate", [*SMALL_SUPER_LEARNER.library, Trees(40, 1, out_of_bag=True)], ids=repr)
def test_held_out_prediction_does_not_depend_on_the_held_out_target(candidate: Candidate) -> None:
    preprocessed = preprocess_problem(make_problem(True))
    flipped = replace(preprocessed, target=np.concatenate([1 - preprocessed.target[:1], preprocessed.target[1:]]))
    assert candidate.fit(flipped).held_out[0] == pytest.approx(candidate.fit(preprocessed).held_out[0], abs=1e-5)


def test_rows_in_every_bootstrap_sample_get_a_held_out_prediction() -> None:
    assert np.isfinite(Trees(2, 5, out_of_bag=True).fit(preprocess_problem(make_problem(False))).held_out).all()


@both_targets
@deterministic_settings
@given(seed=seeds, n_candidates=st.integers(1, 6), has_duplicates=st.booleans())
def test_mixture_loss_does_not_exceed_scipy_optimum(
    is_probability: bool, seed: int, n_candidates: int, has_duplicates: bool
) -> None:
    rng = np.random.default_rng(seed)
    score, weight = rng.normal(size=80), rng.exponential(size=80)
    target = (rng.random(80) < expit(score)).astype(float) if is_probability else expit(score)
    predictions = expit(score + rng.uniform(0, 3, (n_candidates, 1)) * rng.normal(size=(n_candidates, 80)))
    if has_duplicates:
        predictions[-1] = predictions[0]

    def compute_loss(coefficients: Array) -> float:
        error = coefficients @ predictions - target
        return weight @ (-np.log(1 - np.abs(error)) if is_probability else error**2)

    actual = (minimize_log_loss if is_probability else minimize_squared_error)(predictions, target, weight)
    reference = minimize(
        lambda coefficients: compute_loss(coefficients / coefficients.sum()),
        np.full(n_candidates, 0.5),
        bounds=[(1e-12, 1)] * n_candidates,
    )
    assert actual.min() >= 0
    assert actual.sum() == pytest.approx(1)
    assert compute_loss(actual) <= reference.fun + 1e-5


@both_targets
def test_prediction_is_the_reported_mixture_of_the_candidates(is_probability: bool) -> None:
    problem = make_problem(is_probability)
    model, preprocessed = SMALL_SUPER_LEARNER.fit(problem), preprocess_problem(problem)
    expected = sum(
        get_ensemble_weights(model)[candidate.title] * candidate.fit(preprocessed).predict(preprocessed.table)
        for candidate in SMALL_SUPER_LEARNER.library
    )
    np.testing.assert_allclose(model.predict(problem.table), problem.target.min() + np.ptp(problem.target) * expected)


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("super-learner", ["linear", "splines 4", "splines 6", "network", "forest", "mean"]),
        ("super-learner-light", ["linear", "splines 4", "forest", "mean"]),
    ],
)
def test_named_libraries_report_their_weights(name: str, titles: list[str]) -> None:
    model = BASE_LEARNERS[name].build().fit(make_problem(True))
    assert list(model.diagnostics) == [
        *(f"weight of {title}" for title in titles),
        "failed_candidates",
        "constant_columns",
    ]
    assert sum(get_ensemble_weights(model).values()) == pytest.approx(1)
    assert model.diagnostics["failed_candidates"] == model.diagnostics["constant_columns"] == 0


@dataclass(frozen=True)
class FailingCandidate(Candidate):
    raises: bool

    @property
    def title(self) -> str:
        return "broken"

    def fit(self, preprocessed: PreprocessedProblem) -> FittedCandidate:
        if self.raises:
            raise np.linalg.LinAlgError
        return FittedCandidate(lambda table: np.full(len(table), np.nan), np.full(len(preprocessed.target), np.nan), 0)


@pytest.mark.parametrize("raises", [True, False])
def test_failed_candidate_is_reported_and_changes_nothing_else(raises: bool) -> None:
    problem = make_problem(True)
    model = replace(SMALL_SUPER_LEARNER, library=(FailingCandidate(raises), *SMALL_SUPER_LEARNER.library)).fit(problem)
    assert (model.diagnostics["failed_candidates"], model.diagnostics["weight of broken"]) == (1, 0)
    np.testing.assert_array_equal(model.predict(problem.table), SMALL_SUPER_LEARNER.fit(problem).predict(problem.table))


def test_falls_back_to_the_mean_when_every_candidate_fails() -> None:
    problem = make_problem(False)
    model = SuperLearner((FailingCandidate(True),), folds=3).fit(problem)
    np.testing.assert_allclose(model.predict(problem.table), problem.target.mean())


def test_splines_too_large_to_fit_count_as_failed() -> None:
    table = np.random.default_rng(0).random((30, 700))
    model = SuperLearner((Splines(6), Mean()), folds=3).fit(Problem(table, table[:, 0], None, False, False, 0))
    assert (model.diagnostics["failed_candidates"], model.diagnostics["weight of mean"]) == (1, 1)


def test_constant_columns_are_reported_and_ignored() -> None:
    problem = make_problem(True)
    model = SMALL_SUPER_LEARNER.fit(replace(problem, table=np.column_stack([np.full((300, 2), 7), problem.table])))
    assert (model.diagnostics["constant_columns"], model.diagnostics["failed_candidates"]) == (2, 0)
    shifted_table = np.column_stack([np.zeros((300, 2)), problem.table])
    np.testing.assert_array_equal(model.predict(shifted_table), SMALL_SUPER_LEARNER.fit(problem).predict(problem.table))


@both_targets
def test_rare_and_repeated_indicators_fail_no_candidate(is_probability: bool) -> None:
    """Each of them is constant in one inner fold."""
    problem = make_problem(is_probability)
    table = np.column_stack([np.eye(300, 40), np.eye(300, 5), problem.table])
    model = SMALL_SUPER_LEARNER.fit(replace(problem, table=table))
    assert model.diagnostics["failed_candidates"] == 0
    assert compute_rmse(model.predict(table), problem.target) < 0.8 * problem.target.std()


def test_separated_classes_fail_no_candidate() -> None:
    table = make_problem(True).table
    target = (table[:, 0] > 0).astype(float)
    model = SMALL_SUPER_LEARNER.fit(Problem(table, target, None, True, False, 0))
    assert model.diagnostics["failed_candidates"] == 0
    np.testing.assert_array_equal(model.predict(table).round(), target)


@both_targets
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_constant_target_is_predicted_exactly(is_probability: bool, value: float) -> None:
    problem = replace(make_problem(is_probability), target=np.full(300, value))
    assert set(SMALL_SUPER_LEARNER.fit(problem).predict(problem.table)) == {value}


def test_predictions_are_equivariant_to_rescaling() -> None:
    problem = make_problem(False)
    rescaled = replace(problem, table=problem.table * [1e-9, 1e9, 3] + [0, 1e9, 5], target=1e6 + 1e3 * problem.target)
    first, second = (LIGHT_SUPER_LEARNER.fit(variant).predict(variant.table) for variant in (problem, rescaled))
    assert compute_rmse((second - 1e6) / 1e3, first) < 0.01


def test_zero_weight_rows_are_ignored() -> None:
    problem = make_problem(False, weighted=True)
    padded = replace(
        problem,
        table=np.vstack([problem.table, [1e6] * 3]),
        target=np.append(problem.target, 1e6),
        weight=np.append(problem.weight, 0),
    )
    np.testing.assert_array_equal(
        SMALL_SUPER_LEARNER.fit(padded).predict(problem.table), SMALL_SUPER_LEARNER.fit(problem).predict(problem.table)
    )
    with pytest.raises(DataError, match="weight 0"):
        SMALL_SUPER_LEARNER.fit(replace(problem, weight=np.zeros(300)))


@pytest.mark.parametrize("candidate", SMALL_SUPER_LEARNER.library, ids=repr)
def test_every_candidate_uses_row_weights(candidate: Candidate) -> None:
    has_large_weight = np.arange(300) % 2 == 0
    problem = replace(make_problem(False), target=10.0 * has_large_weight, weight=np.where(has_large_weight, 99.0, 1.0))
    prediction = SuperLearner((candidate,), folds=3).fit(problem).predict(problem.table)
    assert prediction.mean() == pytest.approx(9.9, abs=0.2)


def make_duplicated_noise_problem() -> Problem:
    """60 clusters of five identical rows, with a target that is independent of the covariates."""
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    return Problem(
        rng.random((60, 3))[clusters], rng.random(60)[clusters], None, False, False, 0, clusters=3 * clusters
    )


@pytest.mark.parametrize("out_of_bag", [True, False])
def test_clusters_prevent_duplicated_rows_from_inflating_the_forest_weight(out_of_bag: bool) -> None:
    problem, learner = make_duplicated_noise_problem(), SuperLearner((Trees(50, 1, out_of_bag), Mean()), folds=5)
    assert (np.ptp(preprocess_problem(problem).fold.reshape(60, 5), axis=1) == 0).all()
    assert learner.fit(problem).diagnostics["weight of forest"] < 0.5
    assert learner.fit(replace(problem, clusters=None)).diagnostics["weight of forest"] > 0.9


def test_forest_receives_clusters_and_the_forced_column(monkeypatch: pytest.MonkeyPatch) -> None:
    received_problems, fit = [], Forest.fit
    monkeypatch.setattr(Forest, "fit", lambda self, problem: received_problems.append(problem) or fit(self, problem))
    SMALL_SUPER_LEARNER.fit(replace(make_duplicated_noise_problem(), forces_last_column=True))
    assert len(received_problems) == 1 + SMALL_SUPER_LEARNER.folds
    for problem in received_problems:
        assert problem.forces_last_column
        assert len(problem.clusters) == len(problem.target)
        assert set(np.unique(problem.clusters, return_counts=True)[1]) == {5}


@both_targets
@deterministic_settings
@given(seed=seeds, n=st.integers(2, 30), p=st.integers(1, 8), weighted=st.booleans(), clustered=st.booleans())
def test_degenerate_tables_give_finite_deterministic_predictions(
    is_probability: bool, seed: int, n: int, p: int, weighted: bool, clustered: bool
) -> None:
    rng = np.random.default_rng(seed)
    table = rng.poisson(rng.choice([0.05, 1, 100], p), (n, p)) * 10.0 ** rng.integers(-8, 8, p)
    target = (rng.random(n) < rng.random()).astype(float) if is_probability else rng.standard_cauchy(n)
    weight, clusters = rng.lognormal(0, 2, n) if weighted else None, rng.integers(0, 4, n) if clustered else None
    problem = Problem(table, target, weight, is_probability, p > 1, seed, clusters)
    model = SMALL_SUPER_LEARNER.fit(problem)
    prediction = model.predict(3 * table)
    assert np.isfinite(prediction).all()
    assert not is_probability or 0 <= prediction.min() <= prediction.max() <= 1
    assert sum(get_ensemble_weights(model).values()) == pytest.approx(1)
    assert model.diagnostics["failed_candidates"] == 0 or (clustered and np.ptp(clusters) == 0)
    np.testing.assert_array_equal(SMALL_SUPER_LEARNER.fit(problem).predict(3 * table), prediction)


def test_library_can_exclude_a_candidate() -> None:
    assert (
        "weight of network" not in SMALL_SUPER_LEARNER.exclude_candidates("network").fit(make_problem(True)).diagnostics
    )
    with pytest.raises(SettingsError, match="netwrok"):
        SMALL_SUPER_LEARNER.exclude_candidates("netwrok")
