"""The regression forest as a scikit-learn estimator."""

import warnings
from math import isqrt, log2
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from cfsim_core.arrays import Array, require_finite
from cfsim_core.forest.bagging import BaggedForest, ForestSettings
from cfsim_core.forest.parameters import (
    Boolean,
    IntegerAtLeastTwo,
    MaxFeatures,
    ParameterSchema,
    PositiveInteger,
    RandomState,
    validate_parameters,
)
from cfsim_core.forest.ranks import RankScale
from cfsim_core.forest.tree import SplitRule


class _RegressorParameters(ParameterSchema):
    n_estimators: PositiveInteger
    max_features: MaxFeatures
    min_samples_split: IntegerAtLeastTwo
    min_samples_leaf: PositiveInteger
    count_duplicates: Boolean
    random_state: RandomState


def count_candidates(max_features: float | str | None, n_features: int) -> int:
    """Return the number of candidate features per node, interpreting `max_features` as scikit-learn does."""
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    if isinstance(max_features, Real):
        return max(1, int(float(max_features) * n_features))
    return {"sqrt": isqrt(n_features), "log2": max(1, int(log2(n_features))), None: n_features}[max_features]  # type: ignore[index]


class ForestRegressor(RegressorMixin, BaseEstimator):
    """A single-threaded random forest for regression.

    Parameters shared with scikit-learn's `RandomForestRegressor` have the same meaning.

    Parameters
    ----------
    n_estimators : int, default=200
        Number of trees.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        Candidate features per node: a count, a fraction, a function of the feature count, or None for all.
    min_samples_split : int, default=6
        Minimum number of rows required to split a node.
    min_samples_leaf : int, default=1
        Minimum number of rows in a leaf.
    count_duplicates : bool, default=False
        If True, the two minimums count a row with its bootstrap multiplicity, as R's ranger does.
    random_state : int, RandomState or None, default=None
        Seed of the bootstrap samples and the candidate features.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag predictions for the training rows.
    n_features_in_ : int
        Number of columns of `X` in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names of `X` in `fit`, if it had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from cfsim_core import ForestRegressor
    >>> X = np.random.default_rng(0).random((200, 3))
    >>> ForestRegressor(random_state=0).fit(X, X[:, 0]).predict(X[:5]).shape
    (5,)
    """

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        max_features: float | str | None = "sqrt",
        min_samples_split: int = 6,
        min_samples_leaf: int = 1,
        count_duplicates: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.count_duplicates = count_duplicates
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Covariates.
        y : array-like of shape (n_rows,)
            Target.
        sample_weight : array-like of shape (n_rows,), optional
            Non-negative weights, to which the bootstrap sampling probabilities are proportional.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a constructor parameter or an array is invalid; a `DataError` for non-finite values.
        """
        validate_parameters(self, _RegressorParameters)
        x, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_all_finite=False)
        require_finite(x, "X", getattr(self, "feature_names_in_", None))
        require_finite(target, "y")
        weight = None if sample_weight is None else _check_sample_weight(sample_weight, x, ensure_non_negative=True)
        rule = SplitRule(count_candidates(self.max_features, x.shape[1]), 0, int(self.min_samples_leaf))
        settings = ForestSettings(
            int(self.n_estimators), rule, int(self.min_samples_split), bool(self.count_duplicates)
        )
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self._scale = RankScale.from_columns(x)
        self._training_ranks = self._scale.compute_ranks(x)
        self._forest = BaggedForest.from_ranks(self._training_ranks, target, weight, settings, seed)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict the target as the mean over the trees.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features)
            Test points.

        Returns
        -------
        ndarray of shape (n_points,)
        """
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False, ensure_all_finite=False)
        require_finite(x, "X", getattr(self, "feature_names_in_", None))
        return self._forest.predict(self._scale.compute_ranks(x))

    @property
    def oob_prediction_(self) -> Array:
        """Out-of-bag predictions with shape (n_rows,), computed on access.

        A row that is in every bootstrap sample gets NaN, with a warning.
        """
        check_is_fitted(self)
        prediction = self._forest.predict_out_of_bag(self._training_ranks)
        if n_missing := np.isnan(prediction).sum():
            warnings.warn(
                f"{n_missing} rows are in every bootstrap sample, so oob_prediction_ is NaN. Increase n_estimators.",
                stacklevel=2,
            )
        return prediction
