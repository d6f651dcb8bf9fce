"""The interface between a stage and a base learner. Extensions implement it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from cfsim_core.arrays import Array
from cfsim_core.base_learners.warm_ups import SCIKIT_LEARN
from cfsim_core.jit import WarmUp


@dataclass(frozen=True)
class Problem:
    """One regression problem: the argument of `BaseLearner.fit`.

    The arrays may be shared with other fits, so a learner must not modify them.

    Parameters
    ----------
    table : array of shape (n_rows, n_columns)
        The covariates, as encoded by `BaseLearner.encoder`. If the regression includes the treatment, it is
        appended as the last column, without encoding.
    target : array of shape (n_rows,)
        The values whose conditional mean is estimated.
    weight : array of shape (n_rows,) or None
        Non-negative row weights, on any scale. None means equal weights.
    is_probability : bool
        Whether `target` contains only 0 and 1, so that predictions are probabilities.
    forces_last_column : bool
        Whether the last column must be a split candidate in every tree node. See `BaseLearner.can_force_column`.
    seed : int
        A 64-bit seed. It must be the only source of randomness in the fit.
    clusters : array of shape (n_rows,) or None
        Each row's cluster label. Resampling and cross-validation must keep a cluster's rows together.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.array([[0.0], [1.0], [2.0]])
    >>> problem = Problem(x, 2 * x[:, 0], weight=None, is_probability=False, forces_last_column=False, seed=0)
    """

    table: Array
    target: Array
    weight: Array | None
    is_probability: bool
    forces_last_column: bool
    seed: int
    clusters: Array | None = None


class Model(ABC):
    """A fitted regression: the result of `BaseLearner.fit`.

    Subclasses implement `predict` and `nbytes`. `BaseLearner` has an example.
    """

    @abstractmethod
    def predict(self, table: Array) -> Array:
        """Predict the conditional mean of the target.

        Parameters
        ----------
        table : array of shape (n_points, n_columns)
            Encoded covariates, with the columns of `Problem.table`.

        Returns
        -------
        array of shape (n_points,)
            Finite predictions: probabilities of 1 if `Problem.is_probability`.
        """

    def predict_out_of_bag(self, table: Array) -> Array:
        """Predict each training row from the bootstrap samples that exclude it.

        Called only if `BaseLearner.has_out_of_bag` is true. The default raises TypeError.

        Parameters
        ----------
        table : array of shape (n_rows, n_columns)
            The training rows, in the order of `Problem.table`. A treatment column may be set to one arm.

        Returns
        -------
        array of shape (n_rows,)
            The predictions, with NaN for a row that is in every bootstrap sample.
        """
        raise TypeError(f"{type(self).__name__} has no out-of-bag predictions.")

    def average(self, columns: Array, training_table: Array, table: Array) -> Array:
        """Average `columns` with the weights that `predict` gives to the training targets.

        Only forests implement this. The default raises TypeError.

        Parameters
        ----------
        columns : array of shape (n_rows, k)
            The values to average, one row per training row.
        training_table : array of shape (n_rows, n_columns)
            The encoded covariates of the training rows.
        table : array of shape (n_points, n_columns)
            The encoded covariates of the prediction points.

        Returns
        -------
        array of shape (n_points, k)
            The weighted mean of each column at each point.
        """
        raise TypeError(f"{type(self).__name__} has no training-row weights, so it does not implement average().")

    @property
    def diagnostics(self) -> dict[str, float]:
        """Named statistics of the fit, such as ensemble weights, for the replication table. Empty by default."""
        return {}

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The approximate memory that the model retains, in bytes. The model cache evicts by this size."""


class BaseLearner(ABC):
    """A regression method for nuisance models and final stages.

    Subclasses implement `fit`. Learners that compare equal share their fits, so define them as frozen dataclasses.

    Attributes
    ----------
    can_force_column : bool
        Whether `fit` honours `Problem.forces_last_column`.
    bags_clusters : bool
        Whether bootstrap samples draw whole clusters. Out-of-bag prediction on clustered data requires it.

    Examples
    --------
    >>> import numpy as np
    >>> @dataclass(frozen=True)
    ... class MeanModel(Model):
    ...     mean: float
    ...     nbytes = 8
    ...
    ...     def predict(self, table):
    ...         return np.full(len(table), self.mean)
    >>> @dataclass(frozen=True)
    ... class MeanLearner(BaseLearner):
    ...     def fit(self, problem):
    ...         return MeanModel(np.average(problem.target, weights=problem.weight))
    >>> x = np.zeros((2, 1))
    >>> MeanLearner().fit(Problem(x, np.array([1.0, 3.0]), None, False, False, seed=0)).predict(x)
    array([2., 2.])
    """

    can_force_column = False
    bags_clusters = False

    @property
    def has_out_of_bag(self) -> bool:
        """Whether the fitted models implement `Model.predict_out_of_bag`."""
        return False

    @property
    def warm_ups(self) -> tuple[WarmUp, ...]:
        """What to import and compile before the clock starts."""
        return (SCIKIT_LEARN,)

    def encoder(self, x: Array) -> Callable[[Array], Array]:
        """Build the function that encodes covariates, once per sample. The default is the identity.

        It sees the rows of every fold, so it may learn only the scale of each covariate. All instances of a class
        share the encoded tables, so it must not depend on the learner's parameters.

        Parameters
        ----------
        x : array of shape (n_observations, n_covariates)
            The covariates of the whole sample.

        Returns
        -------
        callable
            Maps covariates of shape (n_points, n_covariates) to a table with n_points rows.
        """
        return lambda x: x

    @abstractmethod
    def fit(self, problem: Problem) -> Model:
        """Fit one regression, without modifying the learner.

        Parameters
        ----------
        problem : Problem
            The training data and the seed. Equal problems must give equal models.

        Returns
        -------
        Model
            The fitted model.
        """
