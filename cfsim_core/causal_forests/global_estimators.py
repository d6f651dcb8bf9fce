"""The two public forests whose nuisances are cross-fitted once, on all rows."""

from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from cfsim_core.arrays import Array
from cfsim_core.causal_forests import CRITERIA
from cfsim_core.causal_forests.estimator import CommonParameters, ForestEstimator, Seed
from cfsim_core.causal_forests.honest_forest import HonestForest, HonestSettings
from cfsim_core.causal_forests.nuisances import Fold, cross_fit_nuisance, make_fold
from cfsim_core.causal_forests.observations import (
    MIN_PROPENSITY,
    NuisancePredictions,
    Observations,
    compute_strata,
    orthogonalize,
)
from cfsim_core.causal_forests.scikit_models import create_nuisance_model, is_auto
from cfsim_core.errors import DataError, SettingsError
from cfsim_core.forest.growth import NO_LIMIT, TreeConstraints
from cfsim_core.forest.parameters import Boolean, IntegerAtLeastTwo, MaxFeatures, PositiveInteger, RealNumber
from cfsim_core.forest.regressor import ForestRegressor, count_candidates
from cfsim_core.stage.procedures import PROCEDURES

# Breiman's settings for regression.
_AUTO_FOREST = ForestRegressor(100, max_features=1 / 3, min_samples_leaf=5)


class _GlobalParameters(CommonParameters):
    cv: IntegerAtLeastTwo
    n_estimators: PositiveInteger
    criterion: Annotated[str, Field(pattern=f"^({'|'.join(CRITERIA)})$", description=f"one of {CRITERIA}")]
    min_samples_split: IntegerAtLeastTwo
    min_samples_leaf: PositiveInteger
    max_features: Annotated[
        MaxFeatures | Literal["auto"],
        Field(description="an int >= 1, a float in (0, 1], 'auto', 'sqrt', 'log2' or None"),
    ]
    max_samples: Annotated[
        IntegerAtLeastTwo | Annotated[RealNumber, Field(gt=0, le=0.5)],
        Field(description="an int >= 2 or a float in (0, 0.5]"),
    ]
    min_balancedness_tol: Annotated[RealNumber, Field(ge=0, le=0.5, description="a float in [0, 0.5]")]
    subforest_size: IntegerAtLeastTwo
    discrete_treatment: Boolean
    min_propensity: Annotated[RealNumber, Field(gt=0, lt=0.5, description="a float in (0, 0.5)")]


class _GlobalForest(ForestEstimator):
    _parameter_schema = _GlobalParameters
    _model_names: ClassVar[tuple[str, str]]  # parameter names of the outcome model and the treatment model

    cv: int
    n_estimators: int
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    max_features: float | str | None
    max_samples: float
    min_balancedness_tol: float
    subforest_size: int
    criterion = "mse"

    def _grow_forest(self, x: Array, data: Observations, clusters: Array | None, seed: int) -> HonestForest:
        n_units = len(x) if clusters is None else int(clusters.max()) + 1
        settings, folds = self._build_settings(x.shape[1], n_units), self._build_folds(data, clusters, n_units, seed)
        self.nuisances_ = NuisancePredictions(
            *(self._cross_fit_best_model(data, folds, predicts_treatment, seed) for predicts_treatment in (False, True))
        )
        responses, regressors = orthogonalize(data, np.arange(len(x), dtype=np.uint32), self.nuisances_)
        if data.is_doubly_robust:
            self.share_clipped_ = float(np.mean(self.nuisances_.treatment[data.treatment == 1] < data.min_propensity))
            return HonestForest.from_scores(x, responses, self.n_estimators, seed, clusters, settings)
        return HonestForest.from_residuals(x, responses, regressors, self.n_estimators, seed, clusters, settings)

    def _build_settings(self, n_features: int, n_units: int) -> HonestSettings:
        sample_fraction = self.max_samples / n_units if isinstance(self.max_samples, Integral) else self.max_samples
        if sample_fraction > 0.5:
            raise SettingsError(f"max_samples is {self.max_samples}, but a tree can draw only half of {n_units}.")
        constraints = TreeConstraints(
            min_leaf=int(self.min_samples_leaf),
            min_split=int(self.min_samples_split),
            min_child_fraction=0.5 - float(self.min_balancedness_tol),
            max_depth=int(self.max_depth or NO_LIMIT),
            max_candidates=count_candidates(None if is_auto(self.max_features) else self.max_features, n_features),
        )
        return HonestSettings(constraints, float(sample_fraction), int(self.subforest_size), self.criterion)

    def _build_folds(self, data: Observations, clusters: Array | None, n_units: int, seed: int) -> list[Fold]:
        if n_units < self.cv:
            raise DataError(f"cv={self.cv} needs at least {self.cv} rows or groups, but there are {n_units}.")
        plan = PROCEDURES["k-fold"].build_plan(compute_strata(data), self.cv, np.random.default_rng(seed), clusters)
        folds = [make_fold(rotation.outcome, rotation.effect) for rotation in plan.rotations]
        if data.is_discrete and not all(data.treatment[fold.train].any(axis=0).all() for fold in folds):
            raise DataError(f"An arm of T is too small: all its groups are in one fold. Increase cv={self.cv}.")
        return folds

    def _cross_fit_best_model(
        self, data: Observations, folds: list[Fold], predicts_treatment: bool, seed: int
    ) -> Array:
        """Cross-fit one nuisance. For "auto", select the lasso or a forest by held-out squared error."""
        name = self._model_names[predicts_treatment]
        configured_model, predicts_arms = getattr(self, name), predicts_treatment and data.is_discrete
        candidates = [
            cross_fit_nuisance(
                create_nuisance_model(model, name, seed, predicts_arms=predicts_arms), data, folds, predicts_treatment
            )
            for model in ([configured_model, _AUTO_FOREST] if is_auto(configured_model) else [configured_model])
        ]
        return min(
            candidates, key=lambda predictions: _compute_mean_squared_error(data, predictions, predicts_treatment)
        )


def _compute_mean_squared_error(data: Observations, predictions: Array, predicts_treatment: bool) -> float:
    if data.is_doubly_robust and not predicts_treatment:
        predictions = predictions[data.treatment == 1][:, None]
    return float(np.mean((predictions - (data.treatment if predicts_treatment else data.outcome)) ** 2))


class CausalForestDML(_GlobalForest):
    """A causal forest on cross-fitted residuals, for a discrete treatment or any number of continuous ones.

    Parameters
    ----------
    model_y : estimator or "auto", default="auto"
        Model of Y given X and W. "auto" selects the lasso or a regression forest by held-out squared error.
    model_t : estimator or "auto", default="auto"
        Model of T given X and W; a classifier requires `discrete_treatment`. "auto" selects the lasso or a
        regression forest by held-out squared error.
    discrete_treatment : bool, default=False
        Whether T holds arm labels rather than continuous values.
    categories : array-like or "auto", default="auto"
        Arm labels, control first. "auto" sorts the labels of T.
    cv : int, default=2
        Number of cross-fitting folds, stratified by arm.
    n_estimators : int, default=100
        Number of trees, rounded up to at least two whole little bags.
    criterion : "mse" or "het", default="mse"
        "mse" refits the effect in each child; "het" maximizes effect heterogeneity only.
    max_depth : int or None, default=None
        Maximum tree depth; None for no limit.
    min_samples_split : int, default=10
        Minimum size of a node's split sample required to split it.
    min_samples_leaf : int, default=5
        Minimum number of rows per child, in both the split sample and the estimation sample.
    max_features : int, float, "auto", "sqrt", "log2" or None, default="auto"
        Candidate features per node, as in scikit-learn. "auto" and None mean all.
    max_samples : int or float, default=0.45
        Count or fraction of the rows or groups drawn per tree, at most half. They are divided equally into the
        split sample and the estimation sample.
    min_balancedness_tol : float in [0, 0.5], default=0.45
        Each child has at least the fraction 0.5 - `min_balancedness_tol` of its parent's rows.
    subforest_size : int, default=4
        Number of trees per little bag. The trees of a bag share a half-sample.
    random_state : int, RandomState or None, default=None
        Seed of the sample splitting, the trees and the nuisance models.

    Attributes
    ----------
    arms_ : list or None
        Arm labels, control first; None for a continuous treatment.
    feature_importances_ : ndarray of shape (n_features,)
        Each covariate's fraction of the effect heterogeneity.
    nuisances_ : NuisancePredictions
        Cross-fitted `outcome` of shape (n_rows, 1) and `treatment` of shape (n_rows, n_treatments or n_arms).

    Examples
    --------
    >>> import numpy as np
    >>> from cfsim_core import CausalForestDML
    >>> rng = np.random.default_rng(0)
    >>> X, T = rng.random((500, 2)), rng.integers(2, size=500)
    >>> Y = X[:, 0] * T + rng.normal(size=500)
    >>> forest = CausalForestDML(discrete_treatment=True, random_state=0).fit(Y, T, X=X)
    >>> forest.effect(X[:3]).shape
    (3,)
    >>> lower, upper = forest.effect_interval(X[:3], alpha=0.05)
    """

    _is_doubly_robust = False
    _model_names = ("model_y", "model_t")

    def __init__(
        self,
        *,
        model_y: Any = "auto",
        model_t: Any = "auto",
        discrete_treatment: bool = False,
        categories: Any = "auto",
        cv: int = 2,
        n_estimators: int = 100,
        criterion: str = "mse",
        max_depth: int | None = None,
        min_samples_split: int = 10,
        min_samples_leaf: int = 5,
        max_features: float | str | None = "auto",
        max_samples: float = 0.45,
        min_balancedness_tol: float = 0.45,
        subforest_size: int = 4,
        random_state: Seed = None,
    ) -> None:
        self._store_parameters(locals())


class ForestDRLearner(_GlobalForest):
    """An honest forest on cross-fitted doubly robust scores, for two or more arms.

    Parameters
    ----------
    model_regression : estimator or "auto", default="auto"
        Model of Y given X, W and an indicator of each arm. "auto" selects the lasso or a regression forest by
        held-out squared error.
    model_propensity : estimator or "auto", default="auto"
        Model of the arm given X and W. "auto" selects the lasso or a regression forest by held-out squared error.
    min_propensity : float, default=0.01
        Lower clipping bound of the propensities; above 0 and below 1 / n_arms.
    categories : array-like or "auto", default="auto"
        Arm labels, control first. "auto" sorts the labels of T.
    cv : int, default=2
        Number of cross-fitting folds, stratified by arm.
    n_estimators : int, default=1000
        Number of trees, rounded up to at least two whole little bags.
    max_depth : int or None, default=None
        Maximum tree depth; None for no limit.
    min_samples_split : int, default=5
        Minimum size of a node's split sample required to split it.
    min_samples_leaf : int, default=5
        Minimum number of rows per child, in both the split sample and the estimation sample.
    max_features : int, float, "auto", "sqrt", "log2" or None, default="auto"
        Candidate features per node, as in scikit-learn. "auto" and None mean all.
    max_samples : int or float, default=0.45
        Count or fraction of the rows or groups drawn per tree, at most half. They are divided equally into the
        split sample and the estimation sample.
    min_balancedness_tol : float in [0, 0.5], default=0.45
        Each child has at least the fraction 0.5 - `min_balancedness_tol` of its parent's rows.
    subforest_size : int, default=4
        Number of trees per little bag. The trees of a bag share a half-sample.
    random_state : int, RandomState or None, default=None
        Seed of the sample splitting, the trees and the nuisance models.

    Attributes
    ----------
    arms_ : list
        Arm labels, control first.
    feature_importances_ : ndarray of shape (n_features,)
        Each covariate's fraction of the effect heterogeneity.
    nuisances_ : NuisancePredictions
        Cross-fitted `outcome` and unclipped `treatment` predictions, each of shape (n_rows, n_arms).
    share_clipped_ : float
        Fraction of rows whose propensity for the observed arm was clipped to `min_propensity`.

    Examples
    --------
    >>> import numpy as np
    >>> from cfsim_core import ForestDRLearner
    >>> rng = np.random.default_rng(0)
    >>> X, T = rng.random((500, 2)), rng.integers(2, size=500)
    >>> Y = X[:, 0] * T + rng.normal(size=500)
    >>> forest = ForestDRLearner(n_estimators=100, random_state=0).fit(Y, T, X=X)
    >>> forest.effect(X[:3]).shape
    (3,)
    >>> lower, upper = forest.effect_interval(X[:3], alpha=0.05)
    """

    _is_doubly_robust = True
    _model_names = ("model_regression", "model_propensity")

    def __init__(
        self,
        *,
        model_regression: Any = "auto",
        model_propensity: Any = "auto",
        min_propensity: float = MIN_PROPENSITY,
        categories: Any = "auto",
        cv: int = 2,
        n_estimators: int = 1000,
        max_depth: int | None = None,
        min_samples_split: int = 5,
        min_samples_leaf: int = 5,
        max_features: float | str | None = "auto",
        max_samples: float = 0.45,
        min_balancedness_tol: float = 0.45,
        subforest_size: int = 4,
        random_state: Seed = None,
    ) -> None:
        self._store_parameters(locals())
