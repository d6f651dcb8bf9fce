"""Orthogonal random forests (Oprescu, Syrgkanis and Wu 2019).

The rows are halved, and each half grows honest trees whose nodes refit the nuisances before they split.
At a target point, nuisances fitted on one half with its kernel weights predict the other half. A weighted
local linear regression on the residuals or scores of both halves then gives the effect.
"""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cfsim_core.arrays import Array
from cfsim_core.causal_forests.checks import convert_clusters, convert_columns, convert_point, convert_points
from cfsim_core.causal_forests.effects import Effects, compute_mean_outer_product
from cfsim_core.causal_forests.node_residuals import grow_on_node_residuals
from cfsim_core.causal_forests.nuisances import Fold, NuisanceModels, cross_fit_nuisance, make_fold
from cfsim_core.causal_forests.observations import (
    MIN_PROPENSITY,
    NuisancePredictions,
    Observations,
    build_observations,
    compute_strata,
    count_effects,
    orthogonalize,
)
from cfsim_core.errors import DataError
from cfsim_core.folds import compute_stratified_order
from cfsim_core.forest.growth import TreeConstraints, start_growth
from cfsim_core.forest.honest import HonestTrees, compute_feature_importances
from cfsim_core.forest.moments import allocate_moments
from cfsim_core.forest.ranks import RankScale
from cfsim_core.forest.subsamples import create_subsampler

_POINT_BATCH_SIZE = 1024


class OrthoSettings(NamedTuple):
    constraints: TreeConstraints = TreeConstraints(min_leaf=10, min_child_fraction=0.1, max_depth=10)
    subsample_ratio: float = 0.7  # fraction of a little bag's half-sample drawn by each tree
    slope_penalty: float = 0.01
    min_propensity: float = MIN_PROPENSITY
    node_models: NuisanceModels = NuisanceModels()
    final_models: NuisanceModels = NuisanceModels()


_DEFAULTS = OrthoSettings()


@dataclass(frozen=True)
class OrthoForest:
    data: Observations
    scale: RankScale
    half: Array  # per row: 0 or 1
    forests: tuple[HonestTrees, ...]  # one for each half
    settings: OrthoSettings

    @classmethod
    def fit(
        cls,
        x: ArrayLike,
        treatment: ArrayLike,
        outcome: ArrayLike,
        controls: ArrayLike | None,
        trees: int,
        seed: int,
        clusters: ArrayLike | None = None,
        *,
        doubly_robust: bool = False,
        discrete: bool = True,
        settings: OrthoSettings = _DEFAULTS,
    ) -> "OrthoForest":
        """Grow `trees` trees in each half. Trees split on `x`; the nuisances see the `controls` too."""
        x = convert_columns(x, "X")
        clusters = convert_clusters(clusters, len(x))
        treatment_flags = {"is_discrete": discrete or doubly_robust, "is_doubly_robust": doubly_robust}
        data = build_observations(
            x, controls, treatment, outcome, clusters, min_propensity=settings.min_propensity, **treatment_flags
        )
        return cls.from_observations(x, data, trees, seed, clusters, settings)

    @classmethod
    def from_observations(
        cls, x: Array, data: Observations, trees: int, seed: int, clusters: Array | None, settings: OrthoSettings
    ) -> "OrthoForest":
        """Equivalent to `fit`, for validated input."""
        rng, scale = np.random.default_rng(seed), RankScale.from_columns(x)
        half, ranks = compute_stratified_order(compute_strata(data), rng, clusters) % 2, scale.compute_ranks(x)
        effects = np.zeros((len(x), count_effects(data)))
        moments = allocate_moments(*((effects, effects[:, :0]) if data.is_doubly_robust else (data.outcome, effects)))
        growths = (
            start_growth(
                ranks,
                moments,
                create_subsampler(np.flatnonzero(half == half_index), clusters, settings.subsample_ratio / 2),
                settings.constraints,
                n_trees=trees,
                bag_size=_compute_bag_size(trees),
                refits_children=False,
                seed=int(rng.integers(2**63)),
            )
            for half_index in (0, 1)
        )
        forests = tuple(grow_on_node_residuals(growth, data, settings.node_models) for growth in growths)
        return cls(data, scale, half, forests, settings)

    @property
    def feature_importances(self) -> Array:
        return compute_feature_importances(self.forests)

    @property
    def nbytes(self) -> int:
        return sum(forest.nbytes for forest in self.forests) + self.data.table.nbytes + self.scale.edges.nbytes

    def compute_kernel_weights(self, point: ArrayLike) -> Array:
        """Return one weight per training row. They sum to 0.5 in each half."""
        return self._compute_weights(self._find_leaves(convert_point(point, len(self.scale.edges)))[0]) / 2

    def predict_nuisances(self, point: ArrayLike | None) -> NuisancePredictions:
        """Return cross-fitted predictions for all training rows: local to `point`, or global if it is None."""
        weights = None if point is None else self.compute_kernel_weights(point)
        folds, models = self._build_folds(weights, np.arange(len(self.half))), self.settings.final_models
        return NuisancePredictions(
            cross_fit_nuisance(models.outcome, self.data, folds, False),
            cross_fit_nuisance(models.treatment, self.data, folds, True),
        )

    def estimate_effects(self, points: Array) -> Effects:
        points = convert_points(points, len(self.scale.edges))
        solutions = [
            self._estimate_point(point, leaves)
            for batch in np.split(points, range(_POINT_BATCH_SIZE, len(points), _POINT_BATCH_SIZE))
            for point, leaves in zip(batch, self._find_leaves(batch), strict=True)
        ]
        values, covariances = map(np.array, zip(*solutions, strict=True))
        return Effects(values, covariances)

    def _find_leaves(self, points: Array) -> Array:
        """Return leaf indices with shape (points, halves, trees)."""
        ranks = self.scale.compute_ranks(points)
        return np.stack([forest.find_leaf_indices(ranks) for forest in self.forests], axis=1)

    def _compute_weights(self, leaves: Array) -> Array:
        first, second = (
            forest.compute_kernel_weights(half_leaves, len(self.half))
            for forest, half_leaves in zip(self.forests, leaves, strict=True)
        )
        return first + second

    def _build_folds(self, weights: Array | None, rows: Array) -> list[Fold]:
        halves = [rows[self.half[rows] == half_index] for half_index in (0, 1)]
        if weights is None:
            return [make_fold(*halves), make_fold(*halves[::-1])]
        train_rows = [half_rows[weights[half_rows] > 0] for half_rows in halves]
        return [make_fold(train, test, weights[train]) for train, test in zip(train_rows, halves[::-1], strict=True)]

    def _estimate_point(self, point: Array, leaves: Array) -> tuple[Array, Array]:
        data, weights = self.data, self._compute_weights(leaves)
        folds = self._build_folds(weights, np.flatnonzero(weights > 0))
        rows = np.concatenate([fold.test for fold in folds])
        if data.is_discrete and not data.treatment[rows].any(axis=0).all():
            raise DataError(
                "An arm of T has no rows with positive kernel weight at a test point. "
                "Increase the tree count or leaf size."
            )
        fold_results = [
            orthogonalize(data, fold.test, self.settings.final_models.predict(data, fold)) for fold in folds
        ]
        responses, regressors = map(np.concatenate, zip(*fold_results, strict=True))
        offsets, weight = data.table[rows, : len(point)] - point, weights[rows]
        penalty = self.settings.slope_penalty
        if data.is_doubly_robust:
            theta = fit_local_linear(responses, np.ones((len(rows), 1)), offsets, weight, penalty)[0]
            errors = responses - theta
        else:
            theta = fit_local_linear(responses, regressors, offsets, weight, penalty)[:, 0]
            jacobian = regressors.T * (weight / 2) @ regressors
            inverse_jacobian = _solve_linear_system(jacobian, np.eye(len(theta)))
            errors = (responses - regressors @ theta[:, None]) * regressors @ inverse_jacobian
        return theta, self._compute_covariance(leaves, rows, errors)

    def _compute_covariance(self, leaves: Array, rows: Array, errors: Array) -> Array:
        """Return the mean square, over the little bags of both halves, of a bag's error J^-1 (A - J theta).

        Each bag's error is weighted by its kernel.
        """
        by_row = np.empty((len(self.half), errors.shape[1]))
        by_row[rows] = errors
        by_tree = np.array(
            [
                forest.compute_leaf_means(by_row, half_leaves)
                for forest, half_leaves in zip(self.forests, leaves, strict=True)
            ]
        )
        n_trees = leaves.shape[1]
        bag_size = _compute_bag_size(n_trees)
        starts = np.arange(0, n_trees, bag_size)
        by_bag = np.add.reduceat(by_tree, starts, axis=1) / np.minimum(bag_size, n_trees - starts)[:, None]
        return compute_mean_outer_product(by_bag.reshape(-1, errors.shape[1]))


def fit_local_linear(responses: Array, regressors: Array, offsets: Array, weight: Array, penalty: float) -> Array:
    """Return alpha minimizing sum_i w_i (response_i - (alpha + beta offset_i)' regressors_i)^2 + penalty |beta|^2."""
    sqrt_weight, n_levels = np.sqrt(weight)[:, None], regressors.shape[1]
    levels = regressors * sqrt_weight
    design = np.hstack([levels, *(offsets * level[:, None] for level in levels.T)])
    gram = design.T @ design
    slope_indices = np.arange(n_levels, len(gram))
    gram[slope_indices, slope_indices] += penalty
    return _solve_linear_system(gram, design.T @ (responses * sqrt_weight))[:n_levels]


def _solve_linear_system(matrix: Array, right_hand_side: Array) -> Array:
    try:
        return np.linalg.solve(matrix, right_hand_side)
    except np.linalg.LinAlgError:
        raise DataError(
            "The local regression is singular at a test point: T does not vary there given X and W."
        ) from None


def _compute_bag_size(n_trees: int) -> int:
    return ceil(n_trees / ceil(sqrt(n_trees)))
