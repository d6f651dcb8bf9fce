"""The base class of the four public causal forests, with EconML's interface."""

from abc import ABC, abstractmethod
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from cfsim_core.arrays import Array
from cfsim_core.causal_forests.checks import convert_clusters, convert_columns, convert_labels
from cfsim_core.causal_forests.effects import Effects
from cfsim_core.causal_forests.honest_forest import HonestForest
from cfsim_core.causal_forests.observations import MIN_PROPENSITY, Observations, build_observations
from cfsim_core.causal_forests.ortho_forest import OrthoForest
from cfsim_core.errors import DataError, SettingsError
from cfsim_core.forest.parameters import (
    Categories,
    InvalidParameterError,
    MaxDepth,
    ParameterSchema,
    RandomState,
    validate_parameters,
)

Seed = int | np.random.RandomState | None


class CommonParameters(ParameterSchema):
    categories: Categories
    max_depth: MaxDepth
    random_state: RandomState


class ForestEstimator(BaseEstimator, ABC):
    _parameter_schema: ClassVar[type[CommonParameters]]
    _is_doubly_robust: ClassVar[bool]

    categories: Any
    random_state: Seed
    discrete_treatment = True
    min_propensity = MIN_PROPENSITY

    @abstractmethod
    def _grow_forest(
        self, x: Array, data: Observations, clusters: Array | None, seed: int
    ) -> HonestForest | OrthoForest: ...

    def fit(
        self, Y: ArrayLike, T: ArrayLike, *, X: ArrayLike, W: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the nuisance models and the forest.

        Parameters
        ----------
        Y : array-like of shape (n_rows,)
            Outcome.
        T : array-like of shape (n_rows,) or (n_rows, n_treatments)
            Treatment: one column of arm labels if discrete, otherwise one or more numeric columns.
        X : array-like of shape (n_rows, n_features)
            Covariates with which the effect may vary. A vector is one column.
        W : array-like of shape (n_rows, n_controls), optional
            Controls, used by the nuisance models but not by the splits.
        groups : array-like of shape (n_rows,), optional
            Cluster labels. Folds and subsamples take whole clusters.

        Returns
        -------
        self

        Raises
        ------
        SettingsError
            If a constructor parameter is invalid.
        DataError
            For non-finite values, mismatched shapes, a constant `T`, or an arm with fewer than 4 rows or clusters.
        """
        try:
            validate_parameters(self, self._parameter_schema)
        except InvalidParameterError as error:
            raise SettingsError(str(error)) from None
        x = convert_columns(X, "X")
        clusters = convert_clusters(groups, len(x))
        treatment_flags = {"is_discrete": self.discrete_treatment, "is_doubly_robust": self._is_doubly_robust}
        data = build_observations(x, W, T, Y, clusters, min_propensity=self.min_propensity, **treatment_flags)
        arms = None
        if self.discrete_treatment:
            data, arms = self._order_arms(data, convert_labels(T, "T")[0].tolist())
        self.forest_ = self._grow_forest(
            x, data, clusters, int(check_random_state(self.random_state).randint(2**31 - 1))
        )
        self.arms_, self._columns = arms, _get_column_names(X)
        return self

    def effect(self, X: ArrayLike, *, T0: Any = None, T1: Any = None) -> Array:
        """Estimate the conditional average effect of changing the treatment from `T0` to `T1`.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Test points.
        T0, T1 : scalar or array-like, optional
            Baseline and target treatment: one value, or one per point. With several continuous treatments, the
            shape is (n_treatments,) or (n_points, n_treatments). The defaults are the first and second arm, or
            0 and 1 for a continuous treatment.

        Returns
        -------
        ndarray of shape (n_points,)
        """
        effects = self._estimate_effects(X)
        return np.sum(effects.values * self._build_contrast(T0, T1, effects), axis=1)

    def effect_interval(
        self, X: ArrayLike, *, T0: Any = None, T1: Any = None, alpha: float = 0.05
    ) -> tuple[Array, Array]:
        """Compute pointwise confidence intervals for `effect`. They account for variance, not for bias.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Test points.
        T0, T1 : scalar or array-like, optional
            Baseline and target treatment, as in `effect`.
        alpha : float in (0, 1), default=0.05
            The confidence level is 1 - `alpha`.

        Returns
        -------
        lower, upper : ndarray of shape (n_points,)
        """
        effects = self._estimate_effects(X)
        contrast = self._build_contrast(T0, T1, effects)
        return _compute_interval(
            np.sum(effects.values * contrast, axis=1), effects.compute_standard_error(contrast), alpha
        )

    def const_marginal_effect(self, X: ArrayLike) -> Array:
        """Estimate the effect of each arm against the first, or the slope in each continuous treatment.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Test points.

        Returns
        -------
        ndarray of shape (n_points, n_effects)
            `n_effects` is the number of arms minus 1, or the number of continuous treatments.
        """
        return self._estimate_effects(X).values

    def const_marginal_effect_interval(self, X: ArrayLike, *, alpha: float = 0.05) -> tuple[Array, Array]:
        """Compute pointwise confidence intervals for `const_marginal_effect`.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Test points.
        alpha : float in (0, 1), default=0.05
            The confidence level is 1 - `alpha`.

        Returns
        -------
        lower, upper : ndarray of shape (n_points, n_effects)
        """
        effects = self._estimate_effects(X)
        return _compute_interval(effects.values, effects.standard_errors, alpha)

    def kernel_weights(self, X: ArrayLike) -> Array:
        """Compute the forest's weight on each training row at each test point.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Test points.

        Returns
        -------
        ndarray of shape (n_points, n_rows)
            Each point's weights sum to 1. `ForestDRLearner` averages the kernels of its effects.
        """
        return np.array([self.forest_.compute_kernel_weights(point) for point in self._validate_points(X)])

    @property
    def feature_importances_(self) -> Array:
        """Each column of `X`'s fraction of the effect heterogeneity, with shape (n_features,).

        Splits at depths 0 to 4 count, divided by (1 + depth)^2. The values sum to 1, or are 0 if there is no split.
        """
        check_is_fitted(self, "forest_")
        return self.forest_.feature_importances

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unmodified, as scikit-learn's `clone` requires."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _validate_points(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "forest_")
        if self._columns and (names := _get_column_names(X)) and names != self._columns:
            raise DataError(f"X has the columns {names}, but the forest was fitted on {self._columns}.")
        return convert_columns(X, "X")

    def _estimate_effects(self, X: ArrayLike) -> Effects:
        points = self._validate_points(X)
        return self.forest_.estimate_effects(points)

    def _order_arms(self, data: Observations, observed_arms: list[Any]) -> tuple[Observations, list[Any]]:
        arms = observed_arms if isinstance(self.categories, str) else list(self.categories)
        if len(arms) != len(observed_arms) or set(arms) != set(observed_arms):
            raise DataError(f"categories lists {arms}, but T has the arms {observed_arms}.")
        treatment = data.treatment.take([observed_arms.index(arm) for arm in arms], axis=1)
        if data.is_doubly_robust:
            data.table[:, data.n_covariates :] = treatment
        return data._replace(treatment=treatment), arms

    def _build_contrast(self, start: Any, end: Any, effects: Effects) -> Array:
        shape = effects.values.shape
        return self._encode_treatment(end, 1, shape) - self._encode_treatment(start, 0, shape)

    def _encode_treatment(self, treatment: Any, default: int, shape: tuple[int, ...]) -> Array:
        """Encode a treatment value, or one per point, as coefficients on the marginal effects."""
        name = f"T{default}"
        if self.arms_ is None:
            level = convert_columns(np.atleast_1d(default if treatment is None else treatment), name)
            level = level.T if np.ndim(treatment) == 1 and shape[1] > 1 else level
        else:
            labels, index = convert_labels(np.atleast_1d(self.arms_[default] if treatment is None else treatment), name)
            if unknown_labels := [label for label in labels.tolist() if label not in self.arms_]:
                raise DataError(f"{name} holds {unknown_labels[0]!r}, but the arms are {self.arms_}.")
            level = np.eye(len(self.arms_))[[self.arms_.index(label) for label in labels.tolist()], 1:][index]
        try:
            return np.broadcast_to(level, shape)
        except ValueError:
            raise DataError(
                f"{name} of shape {np.shape(treatment)} "
                f"cannot be broadcast to {shape[0]} points and {shape[1]} effects."
            ) from None


def _get_column_names(table: ArrayLike) -> list[Any]:
    return list(getattr(table, "columns", ()))


def _compute_interval(values: Array, standard_errors: Array, alpha: float) -> tuple[Array, Array]:
    if not 0 < alpha < 1:
        raise SettingsError(f"alpha must be between 0 and 1, not {alpha}.")
    margin = -NormalDist().inv_cdf(alpha / 2) * standard_errors
    return values - margin, values + margin
