"""An adapter from any model with `fit` and `predict` to `NuisanceModel`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import clone, is_classifier

from cfsim_core.arrays import Array, require_finite
from cfsim_core.base_learners.scikit import find_weight_argument, fit_weighted, set_random_states
from cfsim_core.causal_forests.nuisances import CompiledLasso, Fold, NuisanceModel
from cfsim_core.causal_forests.observations import Observations
from cfsim_core.errors import SettingsError


def is_auto(model: Any) -> bool:
    return isinstance(model, str) and model == "auto"


def create_nuisance_model(model: Any, name: str, seed: int, *, predicts_arms: bool = False) -> NuisanceModel:
    """Wrap `model`. "auto" and a `Lasso` with only `alpha` set map to `CompiledLasso`, which has the same objective."""
    if is_auto(model):
        return CompiledLasso()
    if isinstance(model, type) or not hasattr(model, "fit") or not hasattr(model, "predict"):
        raise SettingsError(f"{name} must be 'auto' or a model with fit and predict, not {model!r}.")
    is_plain_lasso = type(model) is linear_model.Lasso and model.get_params() == type(model)(model.alpha).get_params()
    if is_plain_lasso and model.alpha > 0 and not predicts_arms:
        return CompiledLasso(float(model.alpha))
    model = clone(model, safe=False)
    if hasattr(model, "get_params"):
        set_random_states(model, seed)
    if hasattr(model, "__sklearn_tags__") and is_classifier(model):
        if not predicts_arms:
            raise SettingsError(f"{name} is a classifier, but only a discrete treatment can take one.")
        if not hasattr(model, "predict_proba"):
            raise SettingsError(f"{name} is a classifier without predict_proba, so it cannot estimate propensities.")
    return ScikitNuisance(model, name, seed)


@dataclass(frozen=True)
class ScikitNuisance:
    estimator: Any
    name: str
    seed: int

    def predict(self, data: Observations, fold: Fold, predicts_treatment: bool) -> Array:
        covariates = data.table[:, : data.n_covariates]
        if predicts_treatment and data.is_discrete:
            predictions = self._predict_probabilities(covariates, data.treatment, fold)
        elif data.is_doubly_robust:
            model, test = self._fit_clone(data.table, data.outcome[:, 0], fold), covariates[fold.test]
            tables = (np.hstack([test, np.tile(arm, (len(test), 1))]) for arm in np.eye(data.treatment.shape[1]))
            predictions = np.column_stack([model.predict(table) for table in tables])
        else:
            predictions = self._predict_means(covariates, data.treatment if predicts_treatment else data.outcome, fold)
        require_finite(predictions, f"The prediction of {self.name}")
        return np.ascontiguousarray(predictions, np.float64)

    def _fit_clone(self, table: Array, target: Array, fold: Fold) -> Any:
        model, x, y = clone(self.estimator, safe=False), table[fold.train], target[fold.train]
        if not fold.is_local:
            model.fit(x, y)
        elif argument := find_weight_argument(model):
            # Kernel weights are passed unscaled, summing to 1, which affects the strength of a penalty such as C.
            model.fit(x, y, **{argument: fold.weight})
        else:
            fit_weighted(model, x, y, fold.weight, self.seed)
        return model

    def _predict_means(self, table: Array, targets: Array, fold: Fold) -> Array:
        return np.column_stack([self._fit_clone(table, target, fold).predict(table[fold.test]) for target in targets.T])

    def _predict_probabilities(self, table: Array, indicators: Array, fold: Fold) -> Array:
        probabilities, is_arm_observed = (
            np.zeros((len(fold.test), indicators.shape[1])),
            indicators[fold.train].any(axis=0),
        )
        if is_arm_observed.sum() == 1:
            # Classifiers raise an error on a single class.
            return probabilities + is_arm_observed
        if hasattr(self.estimator, "predict_proba"):
            model = self._fit_clone(table, indicators.argmax(axis=1), fold)
            probabilities[:, getattr(model, "classes_", is_arm_observed)] = model.predict_proba(table[fold.test])
        else:
            probabilities[:, 1:] = self._predict_means(table, indicators[:, 1:], fold)
            probabilities[:, 0] = 1 - probabilities.sum(axis=1)
        return probabilities
