"""The two public forests whose nuisances are refitted in every node and at every test point."""

from typing import Annotated, Any, ClassVar, cast

from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.utils.validation import check_is_fitted

from cfsim_core.arrays import Array
from cfsim_core.causal_forests.estimator import CommonParameters, ForestEstimator, Seed
from cfsim_core.causal_forests.nuisances import NuisanceModel, NuisanceModels
from cfsim_core.causal_forests.observations import MIN_PROPENSITY, NuisancePredictions, Observations
from cfsim_core.causal_forests.ortho_forest import OrthoForest, OrthoSettings
from cfsim_core.causal_forests.scikit_models import create_nuisance_model
from cfsim_core.forest.growth import NO_LIMIT
from cfsim_core.forest.parameters import PositiveInteger, RealNumber


class _LocalParameters(CommonParameters):
    n_trees: PositiveInteger
    min_leaf_size: PositiveInteger
    subsample_ratio: Annotated[RealNumber, Field(gt=0, le=1, description="a float in (0, 1]")]
    lambda_reg: Annotated[RealNumber, Field(ge=0, description="a float >= 0")]


class _LocalForest(ForestEstimator):
    _parameter_schema = _LocalParameters
    _treatment_model_name: ClassVar[str]

    n_trees: int
    min_leaf_size: int
    max_depth: int | None
    subsample_ratio: float
    lambda_reg: float

    def local_nuisances(self, point: ArrayLike | None) -> NuisancePredictions:
        """Cross-fit the final nuisance models with the kernel weights of one test point.

        Parameters
        ----------
        point : array-like of shape (n_features,) or None
            Test point. With None, the models are fitted with uniform weights.

        Returns
        -------
        NuisancePredictions
            Predictions for all training rows. `outcome` has shape (n_rows, 1), or (n_rows, n_arms) in
            `DROrthoForest`. `treatment` has shape (n_rows, n_treatments), or (n_rows, n_arms) for unclipped
            propensities.
        """
        check_is_fitted(self, "forest_")
        return cast(OrthoForest, self.forest_).predict_nuisances(point)

    def _grow_forest(self, x: Array, data: Observations, clusters: Array | None, seed: int) -> OrthoForest:
        constraints = OrthoSettings().constraints._replace(
            min_leaf=int(self.min_leaf_size), min_split=2, max_depth=int(self.max_depth or NO_LIMIT)
        )
        node_models, final_models = (
            NuisanceModels(
                self._create_model("model_Y", suffix, seed, predicts_arms=False),
                self._create_model(self._treatment_model_name, suffix, seed, predicts_arms=data.is_discrete),
            )
            for suffix in ("", "_final")
        )
        settings = OrthoSettings(
            constraints, self.subsample_ratio, self.lambda_reg, self.min_propensity, node_models, final_models
        )
        return OrthoForest.from_observations(x, data, int(self.n_trees), seed, clusters, settings)

    def _create_model(self, name: str, suffix: str, seed: int, predicts_arms: bool) -> NuisanceModel:
        name = name if getattr(self, name + suffix) is None else name + suffix
        return create_nuisance_model(getattr(self, name), name, seed, predicts_arms=predicts_arms)


class DMLOrthoForest(_LocalForest):
    """An orthogonal random forest on local residuals, for discrete or continuous treatments.

    Parameters
    ----------
    n_trees : int, default=500
        Number of trees in each half of the data.
    min_leaf_size : int, default=10
        Minimum number of rows per child, in both the split sample and the estimation sample.
    max_depth : int or None, default=10
        Maximum tree depth; None for no limit.
    subsample_ratio : float in (0, 1], default=0.7
        Fraction of its little bag's half-sample drawn by each tree.
    lambda_reg : float, default=0.01
        Ridge penalty on the slopes of the local linear regression, in the units of X.
    model_T : estimator or "auto", default="auto"
        Model of T given X and W, refitted in every node. "auto" is a lasso tuned by the corrected AIC.
    model_Y : estimator or "auto", default="auto"
        Model of Y given X and W, refitted in every node. "auto" is a lasso tuned by the corrected AIC.
    model_T_final : estimator or None, default=None
        Replaces `model_T` at the test points, where it is fitted with kernel weights; None reuses `model_T`.
    model_Y_final : estimator or None, default=None
        Replaces `model_Y` at the test points, where it is fitted with kernel weights; None reuses `model_Y`.
    discrete_treatment : bool, default=False
        Whether T holds arm labels rather than continuous values.
    categories : array-like or "auto", default="auto"
        Arm labels, control first. "auto" sorts the labels of T.
    random_state : int, RandomState or None, default=None
        Seed of the sample splitting, the trees and the nuisance models.

    Attributes
    ----------
    arms_ : list or None
        Arm labels, control first; None for a continuous treatment.
    feature_importances_ : ndarray of shape (n_features,)
        Each covariate's fraction of the effect heterogeneity.

    Examples
    --------
    >>> import numpy as np
    >>> from cfsim_core import DMLOrthoForest
    >>> rng = np.random.default_rng(0)
    >>> X, T = rng.random((500, 2)), rng.integers(2, size=500)
    >>> Y = X[:, 0] * T + rng.normal(size=500)
    >>> forest = DMLOrthoForest(n_trees=50, discrete_treatment=True, random_state=0).fit(Y, T, X=X)
    >>> forest.effect(X[:3]).shape
    (3,)
    >>> lower, upper = forest.effect_interval(X[:3], alpha=0.05)
    """

    _is_doubly_robust = False
    _treatment_model_name = "model_T"

    def __init__(
        self,
        *,
        n_trees: int = 500,
        min_leaf_size: int = 10,
        max_depth: int | None = 10,
        subsample_ratio: float = 0.7,
        lambda_reg: float = 0.01,
        model_T: Any = "auto",
        model_Y: Any = "auto",
        model_T_final: Any = None,
        model_Y_final: Any = None,
        discrete_treatment: bool = False,
        categories: Any = "auto",
        random_state: Seed = None,
    ) -> None:
        self._store_parameters(locals())


class DROrthoForest(_LocalForest):
    """An orthogonal random forest on local doubly robust scores, for two or more arms.

    Parameters
    ----------
    n_trees : int, default=500
        Number of trees in each half of the data.
    min_leaf_size : int, default=10
        Minimum number of rows per child, in both the split sample and the estimation sample.
    max_depth : int or None, default=10
        Maximum tree depth; None for no limit.
    subsample_ratio : float in (0, 1], default=0.7
        Fraction of its little bag's half-sample drawn by each tree.
    lambda_reg : float, default=0.01
        Ridge penalty on the slopes of the local linear regression, in the units of X.
    propensity_model : estimator or "auto", default="auto"
        Model of the arm given X and W, refitted in every node. "auto" is a logistic lasso.
    model_Y : estimator or "auto", default="auto"
        Model of Y given X, W and an indicator of each arm, refitted in every node. "auto" is a lasso tuned by the
        corrected AIC.
    propensity_model_final : estimator or None, default=None
        Replaces `propensity_model` at the test points, where it is fitted with kernel weights; None reuses
        `propensity_model`.
    model_Y_final : estimator or None, default=None
        Replaces `model_Y` at the test points, where it is fitted with kernel weights; None reuses `model_Y`.
    min_propensity : float, default=0.01
        Lower clipping bound of the propensities; above 0 and below 1 / n_arms.
    categories : array-like or "auto", default="auto"
        Arm labels, control first. "auto" sorts the labels of T.
    random_state : int, RandomState or None, default=None
        Seed of the sample splitting, the trees and the nuisance models.

    Attributes
    ----------
    arms_ : list
        Arm labels, control first.
    feature_importances_ : ndarray of shape (n_features,)
        Each covariate's fraction of the effect heterogeneity.

    Examples
    --------
    >>> import numpy as np
    >>> from cfsim_core import DROrthoForest
    >>> rng = np.random.default_rng(0)
    >>> X, T = rng.random((500, 2)), rng.integers(2, size=500)
    >>> Y = X[:, 0] * T + rng.normal(size=500)
    >>> forest = DROrthoForest(n_trees=50, random_state=0).fit(Y, T, X=X)
    >>> forest.effect(X[:3]).shape
    (3,)
    >>> lower, upper = forest.effect_interval(X[:3], alpha=0.05)
    """

    _is_doubly_robust = True
    _treatment_model_name = "propensity_model"

    def __init__(
        self,
        *,
        n_trees: int = 500,
        min_leaf_size: int = 10,
        max_depth: int | None = 10,
        subsample_ratio: float = 0.7,
        lambda_reg: float = 0.01,
        propensity_model: Any = "auto",
        model_Y: Any = "auto",
        propensity_model_final: Any = None,
        model_Y_final: Any = None,
        min_propensity: float = MIN_PROPENSITY,
        categories: Any = "auto",
        random_state: Seed = None,
    ) -> None:
        self._store_parameters(locals())
