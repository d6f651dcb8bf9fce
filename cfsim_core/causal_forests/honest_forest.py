"""The causal and the doubly robust forest, given nuisances that are already cross-fitted.

Both solve E[J theta - A | x] = 0, with the leaf means of J and A averaged over trees before solving:
    causal:         t = (treatment residuals, 1),  J = t t',  A = outcome residual x t
    doubly robust:  J = 1,  A = the scores
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.causal_forests import CRITERIA
from cfsim_core.causal_forests.checks import (
    convert_clusters,
    convert_column,
    convert_columns,
    convert_point,
    convert_points,
    require_variation,
)
from cfsim_core.causal_forests.effects import Effects, compute_mean_outer_product
from cfsim_core.errors import SettingsError
from cfsim_core.forest.growth import TreeConstraints, advance_growth, collect_trees, start_growth
from cfsim_core.forest.honest import HonestTrees, compute_feature_importances
from cfsim_core.forest.moments import Moments, allocate_moments
from cfsim_core.forest.ranks import RankScale
from cfsim_core.forest.subsamples import create_subsampler

_POINT_BATCH_SIZE = 256


@dataclass(frozen=True)
class HonestSettings:
    constraints: TreeConstraints = TreeConstraints()  # noqa: RUF009
    sample_fraction: float = 0.45  # fraction of the rows or clusters drawn by each tree
    bag_size: int = 4
    criterion: str = "mse"  # the criteria are equivalent without treatment residuals

    def __post_init__(self) -> None:
        if self.criterion not in CRITERIA:
            raise SettingsError(f"criterion must be 'mse' or 'het', not {self.criterion!r}.")


_DEFAULTS = HonestSettings()


@dataclass(frozen=True)
class HonestForest:
    scale: RankScale
    forests: tuple[HonestTrees, ...]  # one, or one for each score on the same subsamples
    leaf_moments: tuple[Array, ...]  # (leaves, k) for each: the means of A, then of J unless it is 1
    treatment_scales: Array  # standard deviations of the treatment residuals; empty for scores
    bag_size: int
    n_rows: int

    @classmethod
    def from_residuals(
        cls,
        x: Array,
        outcome_residual: Array,
        treatment_residuals: Array,
        trees: int,
        seed: int,
        clusters: Array | None = None,
        settings: HonestSettings = _DEFAULTS,
    ) -> "HonestForest":
        """Fit the causal forest, with one effect per column of `treatment_residuals`."""
        x = convert_columns(x, "X")
        outcome = convert_column(outcome_residual, "The outcome residual", len(x))
        treatments = convert_columns(treatment_residuals, "The treatment residual", len(x))
        require_variation(treatments, "The treatment residual")
        scale, forests = _grow_forests(x, [allocate_moments(outcome, treatments)], trees, seed, clusters, settings)
        treatment_scales = treatments.std(axis=0)
        t = np.column_stack([(treatments - treatments.mean(axis=0)) / treatment_scales, np.ones(len(x))])
        moments = np.hstack([(outcome - outcome.mean()) * t, (t[:, :, None] * t[:, None, :]).reshape(len(x), -1)])
        return cls(
            scale, forests, (forests[0].compute_leaf_means(moments),), treatment_scales, settings.bag_size, len(x)
        )

    @classmethod
    def from_scores(
        cls,
        x: Array,
        scores: Array,
        trees: int,
        seed: int,
        clusters: Array | None = None,
        settings: HonestSettings = _DEFAULTS,
    ) -> "HonestForest":
        """Fit the doubly robust forest, with one effect per column of `scores`."""
        x = convert_columns(x, "X")
        columns = convert_columns(scores, "The score", len(x)).T[:, :, None]
        moments = [allocate_moments(score, score[:, :0]) for score in columns]
        scale, forests = _grow_forests(x, moments, trees, seed, clusters, settings)
        return cls(
            scale,
            forests,
            tuple(map(HonestTrees.compute_leaf_means, forests, columns)),
            np.empty(0),
            settings.bag_size,
            len(x),
        )

    @property
    def feature_importances(self) -> Array:
        return compute_feature_importances(self.forests)

    @property
    def nbytes(self) -> int:
        return sum(forest.nbytes for forest in self.forests) + sum(
            array.nbytes for array in (*self.leaf_moments, self.scale.edges)
        )

    def compute_kernel_weights(self, point: Array, score: int | None = None) -> Array:
        """Return one weight per training row, summing to 1: the kernel of column `score`, or the mean kernel."""
        ranks = self.scale.compute_ranks(convert_point(point, len(self.scale.edges)))
        forests = self.forests if score is None else [self.forests[score]]
        return np.mean(
            [forest.compute_kernel_weights(forest.find_leaf_indices(ranks)[0], self.n_rows) for forest in forests],
            axis=0,
        )

    def estimate_effects(self, points: Array) -> Effects:
        ranks = self.scale.compute_ranks(convert_points(points, len(self.scale.edges)))
        batch_results = [
            self._estimate_batch(batch)
            for batch in np.split(ranks, range(_POINT_BATCH_SIZE, len(ranks), _POINT_BATCH_SIZE))
        ]
        values, between, noise = map(np.concatenate, zip(*batch_results, strict=True))
        return Effects(values, between, noise, self.forests[0].n_trees // self.bag_size)

    def _estimate_batch(self, ranks: Array) -> tuple[Array, Array, Array]:
        pairs = zip(self.forests, self.leaf_moments, strict=True)
        by_tree = np.concatenate(
            [moments.take(forest.find_leaf_indices(ranks), axis=0) for forest, moments in pairs], axis=2
        )
        mean = np.ones(by_tree.shape[1]) @ by_tree / by_tree.shape[1]
        values, errors = (
            self._solve_moments(mean, by_tree) if len(self.treatment_scales) else (mean, by_tree - mean[:, None])
        )
        by_bag = np.mean([errors[:, index :: self.bag_size] for index in range(self.bag_size)], axis=0)
        between = compute_mean_outer_product(by_bag)
        return values, between, (compute_mean_outer_product(errors) - between) / (self.bag_size - 1)

    def _solve_moments(self, mean: Array, by_tree: Array) -> tuple[Array, Array]:
        """Return theta and each tree's error J^-1 (A_b - J_b theta), both without the intercept."""
        n_parameters = len(self.treatment_scales) + 1
        inverse = np.linalg.pinv(mean[:, n_parameters:].reshape(-1, n_parameters, n_parameters), hermitian=True)
        theta = np.einsum("pij,pj->pi", inverse, mean[:, :n_parameters])
        a_coefficients = inverse[:, :, :-1] / self.treatment_scales
        j_coefficients = (theta[:, :, None, None] * a_coefficients[:, None]).reshape(len(mean), n_parameters**2, -1)
        errors = by_tree @ np.concatenate([a_coefficients, -j_coefficients], axis=1)
        return theta[:, :-1] / self.treatment_scales, errors


def _grow_forests(
    x: Array, moment_problems: list[Moments], trees: int, seed: int, clusters: Array | None, settings: HonestSettings
) -> tuple[RankScale, tuple[HonestTrees, ...]]:
    scale, clusters, forests = RankScale.from_columns(x), convert_clusters(clusters, len(x)), []
    ranks = scale.compute_ranks(x)
    for moments in moment_problems:
        growth = start_growth(
            ranks,
            moments,
            create_subsampler(np.arange(len(x)), clusters, settings.sample_fraction),
            settings.constraints,
            # Rounded up to whole bags; the variance estimate needs at least two.
            n_trees=settings.bag_size * max(2, ceil(trees / settings.bag_size)),
            bag_size=settings.bag_size,
            refits_children=settings.criterion == "mse" and moments.regressors.shape[1] > 0,
            seed=seed,
        )
        advance_growth(growth, False, False)
        forests.append(collect_trees(growth))
    return scale, tuple(forests)
