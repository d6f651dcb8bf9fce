"""The honest trees and their estimates, compared with reference implementations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from cfsim_core.causal_forests.effects import subtract_noise
from cfsim_core.causal_forests.honest_forest import HonestForest, HonestSettings
from cfsim_core.forest.growth import TreeConstraints, advance_growth, collect_trees, start_growth
from cfsim_core.forest.moments import allocate_moments
from cfsim_core.forest.ranks import RankScale
from cfsim_core.forest.routing import MAX_SWEEP_SPLITS
from cfsim_core.forest.subsamples import create_subsampler


def draw_residuals(n, n_treatments=1, p=3, seed=0):
    rng = np.random.default_rng(seed)
    x, t = rng.random((n, p)), rng.normal(size=(n, n_treatments)) + rng.normal(size=(n, 1))
    return x, 3 * x[:, 0] * t[:, 0] + t[:, -1] + rng.normal(size=n), t


def create_growth(
    ranks, responses, regressors, constraints, *, trees=1, refits=False, clusters=None, sample_fraction=0.5, seed=0
):
    sampler = create_subsampler(np.arange(len(ranks)), clusters, sample_fraction)
    moments = allocate_moments(responses, regressors)
    return start_growth(
        ranks, moments, sampler, constraints, n_trees=trees, bag_size=4, refits_children=refits, seed=seed
    )


def get_leaf_members(trees, leaf):
    return trees.members[trees.member_starts[leaf] : trees.member_starts[leaf + 1]]


def compute_reference_gain(criterion, y, t, is_left):
    design = np.column_stack([t, np.ones(len(t))])
    if criterion == "mse":
        fits = [design[side] @ np.linalg.lstsq(design[side], y[side])[0] for side in (is_left, ~is_left)]
        return sum(np.sum(fit**2) for fit in fits)
    rho = y - design @ np.linalg.lstsq(design, y)[0]
    if t.shape[1]:
        rho = (rho * design @ np.linalg.inv(design.T @ design))[:, :-1]
    return sum(np.sum(rho[side].sum(axis=0) ** 2) / side.sum() for side in (is_left, ~is_left))


@pytest.mark.parametrize(("criterion", "n_treatments"), [("mse", 1), ("het", 1), ("het", 3), ("het", 0)])
@pytest.mark.parametrize("n", [40, 300], ids=["exact cuts", "bins"])
@pytest.mark.parametrize("seed", range(3))
def test_root_split_maximizes_gain_over_valid_cuts(criterion, n_treatments, n, seed):
    x, y, t = draw_residuals(n, n_treatments or 2, p=20, seed=seed)
    y, t = (y[:, None], t) if n_treatments else (np.column_stack([y, t]), t[:, :0])
    x = np.round(30 * x)  # fewer values than bins
    ranks, constraints = RankScale.from_columns(x).compute_ranks(x), TreeConstraints(3, 2, 0.2, max_depth=1)
    growth = create_growth(ranks, y, t, constraints, refits=criterion == "mse", seed=seed)
    split_rows = advance_growth(growth, False, True).copy()
    advance_growth(growth, True, True)
    trees = collect_trees(growth)

    def compute_split_gain(feature, threshold):
        sides = [ranks[rows, feature] <= threshold for rows in (split_rows, trees.members)]
        if any(min(side.sum(), (~side).sum()) < max(3, 0.2 * len(side)) for side in sides):
            return -1
        return compute_reference_gain(criterion, y[split_rows], t[split_rows], sides[0])

    max_gain = max(compute_split_gain(feature, threshold) for feature in range(20) for threshold in range(31))
    assert compute_split_gain(trees.splits[0]["feature"], trees.splits[0]["threshold"]) == pytest.approx(
        max_gain, rel=1e-4
    )


def test_splits_are_independent_of_estimation_sample_outcomes():
    x, y, t = draw_residuals(600)
    ranks = RankScale.from_columns(x).compute_ranks(x)

    def grow_trees(y):
        growth = create_growth(ranks, y[:, None], t, TreeConstraints(), refits=True)
        advance_growth(growth, False, False)
        return collect_trees(growth)

    first = grow_trees(y)
    y[first.members] = 1e6 * np.arange(len(first.members))
    assert len(first.splits) > 5
    assert np.array_equal(first.splits, grow_trees(y).splits)


def test_half_samples_and_honest_samples_contain_whole_clusters():
    x, y, t = draw_residuals(400)
    clusters = np.random.default_rng(0).integers(60, size=400)
    growth = create_growth(
        RankScale.from_columns(x).compute_ranks(x),
        y[:, None],
        t,
        TreeConstraints(),
        trees=8,
        clusters=clusters,
        sample_fraction=0.4,
    )
    split_rows = []
    while len(rows := advance_growth(growth, False, True)):
        split_rows.append(rows.copy())
    trees = collect_trees(growth)
    estimation_rows = [get_leaf_members(trees, tree) for tree in range(8)]
    for rows in split_rows + estimation_rows:
        assert np.array_equal(np.sort(rows), np.flatnonzero(np.isin(clusters, clusters[rows])))
    assert not any(set(a) & set(b) for a, b in zip(split_rows, estimation_rows, strict=True))
    first, second = (set(clusters[np.concatenate(split_rows[k : k + 4] + estimation_rows[k : k + 4])]) for k in (0, 4))
    assert max(len(first), len(second)) <= 30 < len(first | second)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(5, 400), st.integers(1, 20), st.integers(1, 8), st.integers(1, 6), st.integers(1, 200))
def test_leaf_members_are_routed_to_their_leaf(n, p, min_leaf, depth, n_values):
    x, y, t = draw_residuals(n, p=p, seed=n)
    x = np.floor(n_values * x)
    forest = HonestForest.from_residuals(
        x, y, t, 8, 0, settings=HonestSettings(TreeConstraints(min_leaf, max_depth=depth))
    )
    trees, leaves = forest.forests[0], forest.forests[0].find_leaf_indices(forest.scale.compute_ranks(x))
    for tree in range(8):
        tree_leaves = range(trees.starts[tree], trees.starts[tree + 1])
        assert len(tree_leaves) <= 2**depth
        for leaf in tree_leaves:
            assert (leaves[get_leaf_members(trees, leaf), tree] == leaf).all()
            assert len(get_leaf_members(trees, leaf)) >= min_leaf or len(tree_leaves) == 1
    assert np.isfinite(forest.estimate_effects(x).standard_errors).all()


def test_routing_is_correct_above_max_sweep_splits():
    x, y, _ = draw_residuals(6000)
    forest = HonestForest.from_scores(x, y, 8, 0, settings=HonestSettings(TreeConstraints(1, 2)))
    leaves = forest.forests[0].find_leaf_indices(forest.scale.compute_ranks(x))[:, 0]
    assert forest.forests[0].starts[1] > MAX_SWEEP_SPLITS + 1
    assert all(
        (leaves[get_leaf_members(forest.forests[0], leaf)] == leaf).all() for leaf in range(forest.forests[0].starts[1])
    )


@pytest.mark.parametrize("n_treatments", [0, 1, 2])
def test_estimate_and_standard_error_match_kernel_weight_formulas(n_treatments):
    x, y, t = draw_residuals(500, n_treatments or 1)
    if n_treatments:
        forest, design = HonestForest.from_residuals(x, y, t, 40, 0), np.column_stack([t, np.ones(500)])
    else:
        forest, design = HonestForest.from_scores(x, y, 40, 0), np.ones((500, 1))
    leaves = forest.forests[0].find_leaf_indices(forest.scale.compute_ranks(x[:1]))[0]
    by_tree = np.array([np.isin(np.arange(500), get_leaf_members(forest.forests[0], leaf)) for leaf in leaves], float)
    by_tree /= by_tree.sum(axis=1, keepdims=True)
    weights = by_tree.mean(axis=0)
    inverse = np.linalg.inv(design.T * weights @ design)
    theta = inverse @ (design.T * weights @ y)
    errors = by_tree @ (design * (y - design @ theta)[:, None]) @ inverse
    between = errors.reshape(10, 4, -1).mean(axis=1).var(axis=0)
    noise = errors.reshape(10, 4, -1).var(axis=1, ddof=1).mean(axis=0) / 4
    d, q = between - noise, np.maximum(between, noise) * np.sqrt(2 / 10)
    variance = d + q * norm.pdf(d / q) / norm.cdf(d / q)

    effects, effect_slice = forest.estimate_effects(x[:1]), slice(n_treatments or 1)
    assert forest.compute_kernel_weights(x[0]) == pytest.approx(weights)
    assert effects.values[0] == pytest.approx(theta[effect_slice])
    assert effects.standard_errors[0] ** 2 == pytest.approx(variance[effect_slice])


def test_variance_is_positive_when_noise_exceeds_between_bag_variance():
    variance = subtract_noise(np.array([0.0, 0.0, 5.0]), np.array([0.0, 1.0, 1.0]), 100_000)
    assert variance[0] == 0 < variance[1] < 1e-3
    assert variance[2] == pytest.approx(4)


def test_constant_scores_give_constant_effect_and_zero_importances():
    forest = HonestForest.from_scores(draw_residuals(200)[0], np.full(200, 0.1), 8, 0)
    effects = forest.estimate_effects(np.zeros((1, 3)))
    assert (effects.values[0, 0], effects.standard_errors[0, 0]) == pytest.approx((0.1, 0))
    assert not forest.feature_importances.any()


def test_scores_share_subsamples_for_contrast_standard_errors():
    x, y, t = draw_residuals(500)
    forest = HonestForest.from_scores(x, np.column_stack([y, y + 1, t]), 40, 0)
    effects = forest.estimate_effects(x[:5])
    assert effects.compute_standard_error(np.array([1, -1, 0])) == pytest.approx(0, abs=0.02)
    assert np.array_equal(*(np.sort(trees.members) for trees in forest.forests[1:]))
    assert forest.compute_kernel_weights(x[0], score=2) @ t == pytest.approx(effects.values[0, 2])
