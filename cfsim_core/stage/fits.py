"""The fits of one replication: each is computed once, and its time counts for every method that uses it."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from cfsim_core.arrays import Array
from cfsim_core.base_learners import BaseLearner, Model, Problem
from cfsim_core.dgps import Sample
from cfsim_core.errors import DataError
from cfsim_core.seeds import derive_seed, hash_array

Value = TypeVar("Value")
Phase = Literal["nuisance", "final"]

# The capacity of the model cache. An evicted model is refitted, with the same result.
_MAX_MODEL_BYTES = 300 * 2**20


@dataclass(frozen=True, eq=False)
class FitRequest:
    """A regression of `target` on the covariates of `rows`."""

    name: str
    learner: BaseLearner
    rows: Array
    target: Array
    weight: Array | None = None
    is_probability: bool = False
    treatment: Literal["ignored", "included", "forced"] = "ignored"  # as a last column

    @cached_property
    def key(self) -> Hashable:
        arrays = (self.rows, self.target, self.weight)
        return (self.name, self.learner, self.treatment, *(hash_array(a) for a in arrays if a is not None))


@dataclass(frozen=True, eq=False)
class PredictionRequest:
    """A prediction at `rows` of the sample, or at the test points if `rows` is None."""

    rows: Array | None = None
    arm: int | None = None  # the treatment to assume, for a fit that includes it
    out_of_bag: bool = False  # predict the fit's training rows, instead of `rows`
    columns: Array | None = None  # to average with a forest's weights, instead of its target

    @property
    def key(self) -> Hashable:
        return (*(None if a is None else hash_array(a) for a in (self.rows, self.columns)), self.arm, self.out_of_bag)


class Step(NamedTuple):
    phase: Phase
    seconds: float
    is_prediction: bool = False  # at the test points


@dataclass
class FitTimings:
    """The shared steps that one method used, and its models' diagnostics."""

    steps: dict[Hashable, Step] = field(default_factory=dict)
    reports: dict[Hashable, tuple[str, dict[str, float]]] = field(default_factory=dict)

    def sum_seconds(self) -> dict[str, float]:
        steps = self.steps.values()
        return {
            "seconds": sum(step.seconds for step in steps),
            "nuisance_seconds": sum(step.seconds for step in steps if step.phase == "nuisance"),
            "final_seconds": sum(step.seconds for step in steps if step.phase == "final"),
            "fit_seconds": sum(step.seconds for step in steps if not step.is_prediction),
            "prediction_seconds": sum(step.seconds for step in steps if step.is_prediction),
        }


class FitCache:
    def __init__(self, sample: Sample, points: Array, seed: int) -> None:
        self.sample, self.points, self.seed = sample, points, seed
        self._seconds: dict[Hashable, float] = {}
        self._results: dict[Hashable, Any] = {}
        self._reports: dict[Hashable, dict[str, float]] = {}
        self._encoded_tables: dict[Hashable, tuple[Array, Array]] = {}
        self._models: LRUCache[Hashable, Model] = LRUCache(
            _MAX_MODEL_BYTES, lambda model: min(model.nbytes, _MAX_MODEL_BYTES)
        )

    def clear_fits(self) -> None:
        """Clear the models and predictions, such as between repetitions. The encoded tables stay cached."""
        for cache in (self._results, self._reports, self._models):
            cache.clear()

    def get_encoded_tables(self, learner: BaseLearner, timings: FitTimings, phase: Phase) -> tuple[Array, Array]:
        """The training rows and the test points, encoded for the learner."""

        def encode_tables() -> tuple[Array, Array]:
            encoder = learner.encoder(self.sample.x)
            return np.ascontiguousarray(encoder(self.sample.x)), encoder(self.points)

        key = ("tables", type(learner))
        if key not in self._encoded_tables:
            self._encoded_tables[key] = self._run_timed(key, encode_tables)
        timings.steps.setdefault(key, Step(phase, self._seconds[key]))
        return self._encoded_tables[key]

    def predict(self, fit: FitRequest, request: PredictionRequest, timings: FitTimings, phase: Phase) -> Array:
        training, points = self.get_encoded_tables(fit.learner, timings, phase)
        key = (fit.key, request.key)
        if key not in self._results:
            model = self._get_or_fit_model(fit, training, should_cache=phase == "nuisance")
            self._results[key] = self._run_timed(
                key, lambda: self._compute_prediction(model, fit, request, training, points)
            )
        timings.steps.setdefault(fit.key, Step(phase, self._seconds[fit.key]))
        timings.steps.setdefault(key, Step(phase, self._seconds[key], request.rows is None and not request.out_of_bag))
        role = "last stage" if phase == "final" else "propensity" if fit.name.startswith("propensity") else "outcome"
        timings.reports[fit.key] = (role, self._reports[fit.key])
        prediction: Array = self._results[key]
        return prediction

    def derive_fit_seed(self, name: str, rows: Array) -> int:
        """A function of `name` and `rows`, so that a method's results are independent of the other methods."""
        return derive_seed(self.seed, name, hash_array(rows))

    def _run_timed(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        start = time.thread_time()
        result = compute()
        self._seconds.setdefault(key, time.thread_time() - start)
        return result

    def _get_or_fit_model(self, fit: FitRequest, training: Array, should_cache: bool) -> Model:
        if fit.key in self._models:
            return self._models[fit.key]
        table = training[fit.rows]
        if fit.treatment != "ignored":
            table = _append_column(table, self.sample.treatment[fit.rows])
        seed = self.derive_fit_seed(fit.name, fit.rows)
        is_forced, clusters = fit.treatment == "forced", self.sample.get_clusters(fit.rows)
        problem = Problem(table, fit.target, fit.weight, fit.is_probability, is_forced, seed, clusters)
        model = self._run_timed(fit.key, lambda: fit.learner.fit(problem))
        self._reports[fit.key] = model.diagnostics
        if should_cache:
            self._models[fit.key] = model
        return model

    def _compute_prediction(
        self, model: Model, fit: FitRequest, request: PredictionRequest, training: Array, points: Array
    ) -> Array:
        rows = fit.rows if request.out_of_bag else request.rows
        table = points if rows is None else training[rows]
        if request.arm is not None:
            table = _append_column(table, request.arm)
        if request.columns is not None:
            prediction = model.average(request.columns, training[fit.rows], table)
        elif request.out_of_bag:
            if self.sample.clusters is not None and not fit.learner.bags_clusters:
                raise DataError(f"{fit.learner} draws rows, not clusters, so it has no out-of-bag rows. Use k-fold.")
            prediction = model.predict_out_of_bag(table)
            # With few trees a row can be in every bootstrap sample. The leave-one-out mean also excludes it.
            leave_one_out_means = (fit.target.sum() - fit.target) / (len(fit.target) - 1)
            prediction = np.where(np.isnan(prediction), leave_one_out_means, prediction)
        else:
            prediction = model.predict(table)
        if not np.isfinite(prediction).all():
            raise DataError(f"The {fit.name} model predicted missing or infinite values.")
        return prediction


def _append_column(table: Array, values: Array | int) -> Array:
    return np.column_stack([table, np.broadcast_to(values, len(table)).astype(table.dtype)])
