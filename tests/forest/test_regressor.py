import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from cfsim_core import ForestRegressor
from cfsim_core.errors import DataError
from cfsim_core.forest.bagging import BaggedForest, ForestSettings
from cfsim_core.forest.ranks import RankScale
from cfsim_core.forest.tree import SplitRule

SAMPLE_WEIGHT_XFAIL_REASON = (
    "sample_weight sets sampling probabilities, so it equals row repetition only in distribution"
)


@parametrize_with_checks(
    [ForestRegressor(20, max_features=None, min_samples_split=2)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": SAMPLE_WEIGHT_XFAIL_REASON},
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def fit_reference_tree(x, y, min_split, min_leaf):
    """Return each row's leaf mean, by exhaustive search over the cuts of every column."""
    cuts = [x[:, j] <= value for j in range(x.shape[1]) for value in np.unique(x[:, j])]
    cuts = [left for left in cuts if min(left.sum(), (~left).sum()) >= min_leaf]
    if len(y) < min_split or np.ptp(y) == 0 or not cuts:
        return np.full(len(y), y.mean())
    left = min(cuts, key=lambda left: left.sum() * y[left].var() + (~left).sum() * y[~left].var())
    fitted = np.empty(len(y))
    for side in (left, ~left):
        fitted[side] = fit_reference_tree(x[side], y[side], min_split, min_leaf)
    return fitted


def grow_forest(ranks, y, seed, trees=1, min_split=2, min_leaf=1, rule=None, weight=None):
    rule = rule or SplitRule(ranks.shape[1], 0, min_leaf)
    return BaggedForest.from_ranks(ranks, y, weight, ForestSettings(trees, rule, min_split, True), seed)


def compute_bootstrap_counts(ranks, seed, **options):
    """Recover the bootstrap counts from the weights of a tree without splits."""
    stump = grow_forest(ranks, np.arange(len(ranks), dtype=float), seed, min_split=10**6, **options)
    return stump.average_columns(np.eye(len(ranks)), ranks, ranks[:1])[0] * len(ranks)


@given(st.integers(5, 150), st.integers(1, 20), st.integers(2, 10), st.integers(1, 4), st.integers(0, 10**6))
def test_tree_matches_reference_tree_on_its_bootstrap_sample(n, p, min_split, min_leaf, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 40, (n, p)).astype(float), rng.standard_normal(n)  # fewer distinct values than bins
    ranks = RankScale.from_columns(x).compute_ranks(x)
    in_bag_rows = np.repeat(np.arange(n), compute_bootstrap_counts(ranks, seed).round().astype(int))
    fitted = grow_forest(ranks, y, seed, min_split=min_split, min_leaf=min_leaf).predict(ranks)
    assert len(in_bag_rows) == n
    np.testing.assert_allclose(
        fitted[in_bag_rows], fit_reference_tree(x[in_bag_rows], y[in_bag_rows], min_split, min_leaf), atol=1e-9
    )


def test_sampling_probabilities_are_proportional_to_weights():
    ranks, weight = np.zeros((4, 1), np.uint16), np.array([0.0, 1, 2, 5])
    counts = compute_bootstrap_counts(ranks, 0, trees=4000, weight=weight)
    np.testing.assert_allclose(counts / 4, weight / 8, atol=4 * np.sqrt(0.25 / 16000))
    assert counts[0] == 0


def test_a_forced_column_is_a_candidate_in_every_node():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random((200, 60)), rng.integers(2, size=200)])
    ranks = RankScale.from_columns(x).compute_ranks(x)
    forced, unforced = (
        grow_forest(ranks, x[:, -1], 0, 20, rule=SplitRule(1, n, 1)).predict_out_of_bag(ranks) for n in (1, 0)
    )
    np.testing.assert_array_equal(forced, x[:, -1])
    assert np.abs(unforced - x[:, -1]).mean() > 0.2


def test_out_of_bag_prediction_is_independent_of_the_rows_outcome():
    rng = np.random.default_rng(1)
    x, y = rng.random((80, 4)), rng.standard_normal(80)
    before = ForestRegressor(50, random_state=0).fit(x, y).oob_prediction_
    after = ForestRegressor(50, random_state=0).fit(x, y + 1e6 * (np.arange(80) == 7)).oob_prediction_
    assert after[7] == before[7]
    assert np.abs(after - before).max() > 1e3


@pytest.mark.parametrize("n", [300, 4000])  # covers both sweep_tree and descend_tree
def test_rmse_matches_scikit_learn(n):
    rng = np.random.default_rng(n)
    x = rng.random((n + 2000, 4))
    truth = np.sin(6 * x[:, 0]) + 2 * x[:, 1] * x[:, 2]
    y = truth[:n] + rng.normal(0, 0.5, n)
    settings = {"n_estimators": 60, "max_features": 2, "min_samples_split": 6, "random_state": 0}
    cfsim_rmse, scikit_rmse = (
        np.mean((estimator_class(**settings).fit(x[:n], y).predict(x[n:]) - truth[n:]) ** 2) ** 0.5
        for estimator_class in (ForestRegressor, RandomForestRegressor)
    )
    assert cfsim_rmse < 1.08 * scikit_rmse


@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1.0, 1e6]))
def test_fit_is_affine_equivariant_in_y_and_monotone_invariant_in_x(seed, scale):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((60, 1)), rng.standard_normal(60)
    baseline = ForestRegressor(5, random_state=0).fit(x, y).predict(x)
    transformed = ForestRegressor(5, random_state=0).fit(np.exp(x), scale * (y + 1e6)).predict(np.exp(x))
    np.testing.assert_allclose(transformed / scale - 1e6, baseline, atol=1e-6)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_non_finite_values_raise_with_column_and_count(invalid_value):
    x, y = np.ones((10, 3)), np.arange(10.0)
    x_invalid = x.copy()
    x_invalid[:2, 1] = invalid_value
    with pytest.raises(DataError, match=r"column 1.*2 of 10"):
        ForestRegressor(2).fit(x_invalid, y)
    with pytest.raises(DataError, match=r"column 1.*2 of 10"):
        ForestRegressor(2).fit(x, y).predict(x_invalid)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 5.0),
        ("n_estimators", "5"),
        ("max_features", 1.5),
        ("max_features", np.nan),
        ("max_features", "auto"),
        ("min_samples_split", 1),
        ("min_samples_leaf", None),
        ("count_duplicates", 1),
        ("random_state", -1),
    ],
)
def test_invalid_parameter_raises_with_name_and_value(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of ForestRegressor must be .* Got {value!r}") as error:
        ForestRegressor(**{name: value}).fit(np.eye(8), np.arange(8.0))
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize("max_features", [np.int64(2), np.float32(0.5), np.str_("sqrt")])
def test_numpy_scalars_are_valid_parameters(max_features):
    forest = ForestRegressor(
        np.int32(2), max_features=max_features, count_duplicates=np.True_, random_state=np.random.RandomState(0)
    )
    assert forest.fit(np.eye(8), np.arange(8.0)).predict(np.eye(8)).shape == (8,)
