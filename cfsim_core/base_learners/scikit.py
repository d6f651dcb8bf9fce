"""Any scikit-learn estimator as a base learner, and the built-in `glm`, `lasso` and `boosting`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.fold_assignment import assign_inner_folds
from cfsim_core.base_learners.interface import BaseLearner, Model, Problem

# scikit-learn is imported lazily: the import takes a second, and forests do not need it.

_INNER_FOLDS = 5
_BOOSTING_BINS = 255
_MIN_ROWS_FOR_EARLY_STOPPING = 50


class ScikitLearner(BaseLearner):
    """A base learner that fits a scikit-learn estimator. Subclasses implement `estimator`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> @dataclass(frozen=True)
    ... class RidgeLearner(ScikitLearner):
    ...     def estimator(self, problem):
    ...         return Ridge(alpha=1.0)
    >>> x = np.array([[-1.0], [0.0], [1.0]])
    >>> RidgeLearner().fit(Problem(x, 3 * x[:, 0], None, False, False, seed=0)).predict(x)
    array([-2.,  0.,  2.])
    """

    @abstractmethod
    def estimator(self, problem: Problem) -> Any:
        """Create an unfitted estimator for `problem`.

        Parameters
        ----------
        problem : Problem
            The regression that the estimator will be fitted to.

        Returns
        -------
        scikit-learn estimator
            A new instance, since `fit` modifies it. A classifier must implement `predict_proba`, and is valid only
            if `problem.is_probability`.
        """

    def fit(self, problem: Problem) -> Model:
        """Fit the result of `estimator` to `problem`.

        Every `random_state` that is None is set from `problem.seed`. Weights are passed as `sample_weight`; if the
        estimator has no such parameter, rows are resampled in proportion to them. A constant target is predicted as
        that constant, unless `has_out_of_bag` is true.

        Parameters
        ----------
        problem : Problem
            The training data and the seed.

        Returns
        -------
        Model
            The fitted model. For a classifier it predicts the probability of 1.
        """
        from sklearn.dummy import DummyRegressor

        # Classifiers reject a single class, and a constant target needs no tuning.
        is_constant = np.ptp(problem.target) == 0 and not self.has_out_of_bag
        estimator = DummyRegressor() if is_constant else self.estimator(problem)
        set_random_states(estimator, problem.seed)
        fitted = fit_weighted(estimator, problem.table, problem.target, problem.weight, problem.seed)
        return ScikitModel(fitted, problem.table.nbytes)


@dataclass(frozen=True)
class ScikitModel(Model):
    estimator: Any
    training_bytes: int

    def predict(self, table: Array) -> Array:
        return predict_mean(self.estimator, table)

    def predict_out_of_bag(self, table: Array) -> Array:
        fitted = self.estimator
        is_classifier = hasattr(fitted, "oob_decision_function_")
        prediction = fitted.oob_decision_function_ @ fitted.classes_ if is_classifier else fitted.oob_prediction_
        # scikit-learn predicts 0 for a row that is in every bootstrap sample.
        bags = getattr(fitted, "estimators_samples_", [])
        bag_counts = sum(np.bincount(bag, minlength=len(table)) > 0 for bag in bags)
        return np.where(bag_counts == max(1, len(bags)), np.nan, prediction)

    @property
    def nbytes(self) -> int:
        # The true size is unknown; a hundred trees take about ten times the memory of the training table.
        return 10 * self.training_bytes


def set_random_states(estimator: Any, seed: int) -> None:
    """Set every `random_state` parameter that is None, including nested ones, from `seed`."""
    names = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(names, seed % 2**31))


def find_weight_argument(estimator: Any) -> str | None:
    """Return the keyword for sample weights in `estimator.fit`, or None if it has none."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, final_step = estimator.steps[-1]
        return (argument := find_weight_argument(final_step)) and f"{name}__{argument}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def fit_weighted(estimator: Any, x: Array, target: Array, weight: Array | None, seed: int) -> Any:
    """Fit with `weight` if `estimator` accepts sample weights; otherwise resample rows in proportion to `weight`."""
    if weight is None:
        return estimator.fit(x, target)
    if argument := find_weight_argument(estimator):
        return estimator.fit(x, target, **{argument: weight / weight.mean()})
    # Systematic resampling: each row is drawn its expected number of times, rounded up or down.
    positions = (np.arange(len(x)) + np.random.default_rng(seed).random()) / len(x)
    rows = np.searchsorted(np.cumsum(weight)[:-1] / weight.sum(), positions, side="right")
    return estimator.fit(x[rows], target[rows])


def predict_mean(estimator: Any, x: Array) -> Array:
    """Predict the conditional mean: for a classifier of 0 and 1, the probability of 1."""
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(x) @ estimator.classes_)
    return np.asarray(estimator.predict(x), np.float64).reshape(len(x))


def _add_standard_scaler(estimator: Any) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), estimator)


@dataclass(frozen=True)
class Glm(ScikitLearner):
    def estimator(self, problem: Problem) -> Any:
        from sklearn.linear_model import LinearRegression, LogisticRegression

        if problem.is_probability:
            return _add_standard_scaler(LogisticRegression(C=np.inf, tol=1e-6, max_iter=500))
        # Without scaling, a column of order 1e6 would make the solver treat the others as rounding error.
        return _add_standard_scaler(LinearRegression())


@dataclass(frozen=True)
class ScikitLasso(ScikitLearner):
    def estimator(self, problem: Problem) -> Any:
        from sklearn.linear_model import LassoCV, LogisticRegressionCV
        from sklearn.model_selection import PredefinedSplit

        n_rows = len(problem.target)
        n_positive = problem.target.sum()
        minority_count = int(min(n_positive, n_rows - n_positive)) if problem.is_probability else n_rows
        folds = PredefinedSplit(assign_inner_folds(problem, max(2, min(_INNER_FOLDS, minority_count))))
        if not problem.is_probability:
            return _add_standard_scaler(LassoCV(alphas=30, eps=1e-2, cv=folds, tol=1e-3))
        return _add_standard_scaler(
            LogisticRegressionCV(
                # A pure noise column enters near C = 1 / (sd sqrt(n)); the grid spans that point.
                Cs=np.geomspace(0.05, 10, 10) / (problem.target.std() * np.sqrt(n_rows)),
                l1_ratios=[1],
                solver="liblinear",
                intercept_scaling=100,  # liblinear penalises the intercept; this makes that negligible
                scoring="neg_log_loss",
                cv=folds,
                use_legacy_attributes=False,
            )
        )


@dataclass(frozen=True)
class Boosting(ScikitLearner):
    def encoder(self, x: Array) -> Callable[[Array], Array]:
        """Bin once per sample. With weights, scikit-learn's binning takes far longer than growing the trees."""
        edges = np.quantile(x, np.linspace(0, 1, _BOOSTING_BINS + 1)[1:-1], axis=0, method="lower").T
        return lambda x: np.column_stack(list(map(np.searchsorted, edges, x.T))).astype(np.float64)

    def estimator(self, problem: Problem) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        estimator_class = HistGradientBoostingClassifier if problem.is_probability else HistGradientBoostingRegressor
        # Most of the 100 iterations would fit noise. But early stopping holds out 10% of the rows, ignoring clusters.
        min_class_size = (
            np.bincount(problem.target.astype(int)).min() if problem.is_probability else len(problem.target)
        )
        return estimator_class(
            early_stopping=bool(problem.clusters is None and min_class_size >= _MIN_ROWS_FOR_EARLY_STOPPING)
        )
