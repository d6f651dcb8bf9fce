"""The nuisance functions of one rotation: fitted on each role's rows, or the population's true functions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners import BaseLearner
from cfsim_core.dgps import Population, Sample
from cfsim_core.errors import DataError
from cfsim_core.stage.fits import FitCache, FitRequest, FitTimings, PredictionRequest
from cfsim_core.stage.procedures import Role, Rotation

MIN_ROWS_PER_ARM = 2


@dataclass(frozen=True)
class ModelConfiguration:
    """A method's models and settings. A nuisance learner of None selects the population's true function."""

    outcome: BaseLearner | None
    propensity: BaseLearner | None
    final: BaseLearner | None
    clip: float | None
    settings: Mapping[str, Any]
    population: Population | None = None


@dataclass(frozen=True)
class NuisanceModels:
    fits: FitCache
    configuration: ModelConfiguration
    timings: FitTimings

    def predict_propensity(self, rotation: Rotation, request: PredictionRequest) -> Array:
        """E[A | X], or with more than two arms a column for the probability of each."""
        learner, sample = self.configuration.propensity, self.fits.sample
        if learner is None:
            return self._population.propensity(self._get_covariates(request))
        rows = require_every_arm(sample, rotation.propensity, "propensity")
        treatment = sample.treatment[rows]
        if sample.arms in (2, None):
            return self._predict(
                FitRequest("propensity", learner, rows, treatment, is_probability=sample.arms == 2), request
            )
        fits = [
            FitRequest(f"propensity{arm}", learner, rows, (treatment == arm).astype(float), is_probability=True)
            for arm in range(sample.arms or 0)
        ]
        probabilities = np.column_stack([self._predict(fit, request) for fit in fits]).clip(np.finfo(float).tiny)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict_arm_outcome(self, arm: int, rotation: Rotation, request: PredictionRequest) -> Array:
        if self.configuration.outcome is None:
            return self._population.outcome_mean(self._get_covariates(request), arm)
        rows = require_every_arm(self.fits.sample, rotation.outcome, "outcome")
        return self._predict(
            self._build_outcome_request(f"mu{arm}", rows[self.fits.sample.treatment[rows] == arm]), request
        )

    def predict_mean_outcome(self, rotation: Rotation, request: PredictionRequest) -> Array:
        if self.configuration.outcome is None:
            return self._population.mean_outcome(self._get_covariates(request))
        return self._predict(self._build_outcome_request("m", rotation.outcome), request)

    def predict_joint_outcome(
        self, arm: int, force_treatment: bool, rotation: Rotation, request: PredictionRequest
    ) -> Array:
        if self.configuration.outcome is None:
            return self._population.outcome_mean(self._get_covariates(request), arm)
        fit = self._build_outcome_request("mu", require_every_arm(self.fits.sample, rotation.outcome, "outcome"))
        is_forced = force_treatment and self.configuration.outcome.can_force_column
        return self._predict(replace(fit, treatment="forced" if is_forced else "included"), replace(request, arm=arm))

    def _build_outcome_request(self, name: str, rows: Array) -> FitRequest:
        assert self.configuration.outcome is not None
        sample = self.fits.sample
        return FitRequest(
            name, self.configuration.outcome, rows, sample.outcome[rows], is_probability=sample.has_binary_outcome
        )

    def _predict(self, fit: FitRequest, request: PredictionRequest) -> Array:
        def request_prediction(request: PredictionRequest) -> Array:
            return self.fits.predict(fit, request, self.timings, "nuisance")

        if request.rows is None or not request.out_of_bag:
            return request_prediction(request) if request.rows is None or len(request.rows) else np.empty(0)
        is_training_row = np.isin(request.rows, fit.rows)
        prediction = np.empty(len(request.rows))
        if is_training_row.any():
            out_of_bag_prediction = request_prediction(PredictionRequest(arm=request.arm, out_of_bag=True))
            prediction[is_training_row] = out_of_bag_prediction[
                np.searchsorted(fit.rows, request.rows[is_training_row])
            ]
        if not is_training_row.all():
            prediction[~is_training_row] = request_prediction(
                PredictionRequest(request.rows[~is_training_row], request.arm)
            )
        return prediction

    @property
    def _population(self) -> Population:
        assert self.configuration.population is not None
        return self.configuration.population

    def _get_covariates(self, request: PredictionRequest) -> Array:
        return self.fits.points if request.rows is None else self.fits.sample.x[request.rows]


def require_every_arm(sample: Sample, rows: Array, role: Role) -> Array:
    if sample.arms is None:
        return rows

    def count_by_arm(treatment: Array) -> Array:
        return np.bincount(treatment.astype(np.intp), minlength=sample.arms or 0)

    def format_counts(counts: Array) -> str:
        if len(counts) == 2:
            return f"{counts[1]} treated and {counts[0]} untreated rows"
        return f"{', '.join(map(str, counts))} rows of the arms"

    if (counts := count_by_arm(sample.treatment[rows])).min() < MIN_ROWS_PER_ARM:
        if sample.clusters is not None:
            arm = int(counts.argmin())
            cluster_count = len(np.unique(sample.clusters[sample.treatment == arm]))
            raise DataError(
                f"Folds take whole clusters, and only {cluster_count} clusters hold rows of arm {arm}. "
                f"So the {role} model would get {format_counts(counts)}. Use fewer folds."
            )
        raise DataError(
            f"The {role} model would get {format_counts(counts)}, and needs {MIN_ROWS_PER_ARM} of each. "
            f"The data set has {format_counts(count_by_arm(sample.treatment))}."
        )
    return rows
