"""Nuisance models, fitted on weighted training rows to predict test rows, and the compiled lasso."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.causal_forests.lasso import fit_lasso
from cfsim_core.causal_forests.observations import NuisancePredictions, Observations
from cfsim_core.jit import inlined, kernel


class Fold(NamedTuple):
    train: Array  # row numbers, as uint32
    weight: Array  # per training row; sums to 1
    test: Array
    is_local: bool  # True if `weight` holds kernel weights, False if it is uniform


class NuisanceModel(Protocol):
    def predict(self, data: Observations, fold: Fold, predicts_treatment: bool) -> Array:
        """Predict the treatment for `fold.test` if `predicts_treatment`, otherwise the outcome."""


class CompiledLasso(NamedTuple):
    """Linear, or logistic for arms. By default the penalty is tuned in every fit."""

    penalty: float = np.nan  # scikit-learn's `alpha`
    tolerance: float = 1e-5

    def predict(self, data: Observations, fold: Fold, predicts_treatment: bool) -> Array:
        return predict_by_lasso(self.penalty, self.tolerance, data, fold, predicts_treatment)


class NuisanceModels(NamedTuple):
    outcome: NuisanceModel = CompiledLasso()
    treatment: NuisanceModel = CompiledLasso()

    def predict(self, data: Observations, fold: Fold) -> NuisancePredictions:
        return NuisancePredictions(self.outcome.predict(data, fold, False), self.treatment.predict(data, fold, True))


def make_fold(train: Array, test: Array, weight: Array | None = None) -> Fold:
    normalized_weight = np.full(len(train), 1 / len(train)) if weight is None else weight / weight.sum()
    return Fold(train.astype(np.uint32), normalized_weight, test.astype(np.uint32), is_local=weight is not None)


def cross_fit_nuisance(
    model: NuisanceModel, data: Observations, folds: Iterable[Fold], predicts_treatment: bool
) -> Array:
    """Return out-of-fold predictions in row order. The test rows of `folds` must cover all rows."""
    test_rows, predictions = zip(
        *((fold.test, model.predict(data, fold, predicts_treatment)) for fold in folds), strict=True
    )
    return np.concatenate(predictions)[np.argsort(np.concatenate(test_rows))]


@kernel
def predict_by_lasso(
    penalty: float, tolerance: float, data: Observations, fold: Fold, predicts_treatment: bool
) -> Array:
    """Fit on `fold.train` and predict `fold.test`.

    Arm indicators enter the outcome model additively, unpenalized if `penalty` is tuned. With more than two arms,
    the propensities come from one-vs-rest models.
    """
    values = data.treatment if predicts_treatment else data.outcome
    is_logistic, by_arm = predicts_treatment and data.is_discrete, data.is_doubly_robust and not predicts_treatment
    first_column = int(is_logistic and values.shape[1] == 2)
    targets, squared_weight_sum = np.empty((values.shape[1] - first_column, len(fold.train))), 0.0
    for i, row in enumerate(fold.train):
        squared_weight_sum += fold.weight[i] ** 2
        for k in range(len(targets)):
            targets[k, i] = values[row, first_column + k]
    p, n_columns = data.n_covariates, data.table.shape[1] if by_arm else data.n_covariates
    n_penalized, n_effective = p if np.isnan(penalty) else n_columns, 1 / (squared_weight_sum * data.rows_per_cluster)
    coefficients = fit_lasso(
        data.table,
        n_penalized,
        n_columns,
        targets,
        fold.train,
        fold.weight,
        n_effective,
        is_logistic,
        penalty,
        tolerance,
    )
    predictions = np.empty((len(fold.test), n_columns - p if by_arm else values.shape[1]))
    for k in range(predictions.shape[1] - first_column):
        target_coefficients = coefficients[0 if by_arm else k]
        predictions[:, first_column + k] = target_coefficients[0] + (target_coefficients[1 + p + k] if by_arm else 0)
        for j in range(p):
            if target_coefficients[1 + j] != 0:
                for i, row in enumerate(fold.test):
                    predictions[i, first_column + k] += target_coefficients[1 + j] * data.table[row, j]
    if is_logistic:
        _convert_logits_to_probabilities(predictions, first_column)
    return predictions


@inlined
def _convert_logits_to_probabilities(predictions: Array, first_column: int) -> None:
    for probabilities in predictions:
        total = 0.0
        for arm in range(first_column, len(probabilities)):
            # The bound keeps the total above 0.
            probabilities[arm] = 1 / (1 + np.exp(min(-probabilities[arm], 500)))
            total += probabilities[arm]
        if first_column:
            probabilities[0] = 1 - total
        else:
            for arm in range(len(probabilities)):
                probabilities[arm] /= total
