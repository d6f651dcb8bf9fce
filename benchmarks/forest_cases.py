"""One forest estimator on one design, built with the same settings from cfsim and from EconML."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression

import cfsim_core
from cfsim_core.arrays import Array
from cfsim_core.dgps import Population, econml, okasa
from cfsim_core.seeds import create_rng

# EconML's module, and the arguments that take the outcome and the treatment model.
_ESTIMATORS = {
    "CausalForestDML": ("dml", "model_y", "model_t"),
    "ForestDRLearner": ("dr", "model_regression", "model_propensity"),
    "DMLOrthoForest": ("orf", "model_Y", "model_T"),
    "DROrthoForest": ("orf", "model_Y", "propensity_model"),
}
_NUISANCE_FOREST: dict[str, Any] = {"n_estimators": 100, "max_features": "sqrt", "min_samples_leaf": 5}


class Dataset(NamedTuple):
    outcome: Array
    treatment: Array
    x: Array
    controls: Array | None
    points: Array
    truth: Array  # (points, effects)


@cache
def _build_population(design: str) -> Population:
    design_entry = (okasa.DESIGNS | econml.DESIGNS)[design]
    return design_entry.build(seed=0, **design_entry.default_values)


@dataclass(frozen=True)
class Case:
    estimator: str
    design: str
    n: int
    n_points: int
    models: str  # nuisance models: "default" (each library's default), "linear" or "forest"
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, Any]:
        name = f"{self.estimator} {self.settings.get('criterion', '')}".strip()
        trees = self.settings.get("n_trees") or self.settings.get("n_estimators") or "default"
        return {"estimator": name, "design": self.design, "N": self.n, "trees": trees, "nuisances": self.models}

    def draw_dataset(self, replication: int) -> Dataset:
        population, rng = _build_population(self.design), create_rng("forests", self.design, self.n, replication)
        sample, points = population.draw(self.n, rng), population.covariates(self.n_points, rng)
        columns = getattr(population, "effect_columns", slice(None))
        controls = np.delete(sample.x, columns, axis=1)
        return Dataset(
            sample.outcome,
            sample.treatment,
            sample.x[:, columns],
            controls if controls.size else None,
            points[:, columns],
            population.effect(points).reshape(len(points), -1),
        )

    def compute_intervals(self, dataset: Dataset, seed: int, use_econml: bool) -> Array:
        """Fit and return the 95% interval bounds with shape (2, points, effects). The estimate is their midpoint."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fitted = self._build_estimator(seed, use_econml).fit(
                dataset.outcome, dataset.treatment, X=dataset.x, W=dataset.controls
            )
            bounds = fitted.const_marginal_effect_interval(dataset.points, alpha=0.05)
        return np.reshape(bounds, (2, *dataset.truth.shape))

    def _build_estimator(self, seed: int, use_econml: bool) -> Any:
        module, *model_names = _ESTIMATORS[self.estimator]
        has_arms = getattr(_build_population(self.design), "arms", 2) is not None
        arguments = {**self.settings, "random_state": seed}
        if "DML" in self.estimator:
            arguments["discrete_treatment"] = has_arms
        if self.models != "default":
            arguments.update(zip(model_names, self._build_nuisance_models(seed, use_econml, has_arms), strict=True))
        if use_econml:
            return getattr(import_module(f"econml.{module}"), self.estimator)(**arguments, n_jobs=1, verbose=0)
        return getattr(cfsim_core, self.estimator)(**arguments)

    def _build_nuisance_models(self, seed: int, use_econml: bool, has_arms: bool) -> tuple[Any, Any]:
        if self.models == "linear":
            return Lasso(alpha=0.01), LogisticRegression() if has_arms else Lasso(alpha=0.01)
        econml_models = (RandomForestRegressor, RandomForestClassifier if has_arms else RandomForestRegressor)
        outcome, treatment = econml_models if use_econml else (cfsim_core.ForestRegressor,) * 2
        return outcome(**_NUISANCE_FOREST, random_state=seed), treatment(**_NUISANCE_FOREST, random_state=seed)
