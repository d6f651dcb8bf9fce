"""A regression problem, prepared once for all candidates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.ensemble_model import Predictor
from cfsim_core.base_learners.fold_assignment import assign_inner_folds
from cfsim_core.base_learners.interface import Problem


@dataclass(frozen=True)
class ColumnScale:
    """Scales non-constant columns. Results have shape (n_columns, n_rows), the layout that the solvers use."""

    minimum: Array
    span: Array
    is_binary: Array
    centre: Array  # on the unit scale, as is `sd`
    sd: Array

    @classmethod
    def from_table(cls, table: Array) -> "ColumnScale":
        columns = np.ascontiguousarray(table.T)
        minimum = columns.min(axis=1, keepdims=True)
        span = columns.max(axis=1, keepdims=True) - minimum
        # Moments are taken on the unit scale, where squares neither overflow nor underflow.
        unit = (columns - minimum) / span
        is_binary = ((unit == 0) | (unit == 1)).all(axis=1)
        centre = unit.mean(axis=1, keepdims=True)
        sd = np.sqrt(np.square(unit - centre).mean(axis=1, keepdims=True))
        # Dividing a rare indicator by its standard deviation would leave it almost unpenalised.
        sd[is_binary] = 1
        return cls(minimum, span, is_binary, centre, sd)

    def normalize_columns(self, table: Array) -> Array:
        """Map each column's training range to [0, 1]."""
        return (np.ascontiguousarray(table.T) - self.minimum) / self.span

    def standardize_columns(self, table: Array) -> Array:
        return (self.normalize_columns(table) - self.centre) / self.sd


@dataclass(frozen=True)
class ProblemScaler:
    """Drops constant columns, and maps the target to [0, 1] and predictions back."""

    is_varying: Array  # of each column
    target_min: float
    target_span: float
    is_probability: bool

    @classmethod
    def from_problem(cls, problem: Problem) -> "ProblemScaler":
        is_varying = (problem.table != problem.table[0]).any(axis=0)
        return cls(is_varying, float(problem.target.min()), float(np.ptp(problem.target)), problem.is_probability)

    def select_columns(self, table: Array) -> Array:
        return np.asarray(table[:, self.is_varying], np.float64)

    def scale_target(self, target: Array) -> Array:
        return (np.asarray(target, np.float64) - self.target_min) / (self.target_span or 1)

    def unscale_prediction(self, prediction: Array) -> Array:
        if self.is_probability:  # rounding can leave the sum of the ensemble weights slightly above 1
            prediction = np.minimum(prediction, 1)
        return self.target_min + self.target_span * prediction


@dataclass(frozen=True)
class PreprocessedProblem:
    table: Array  # without constant columns
    target: Array  # from 0 to 1
    weight: Array  # positive, with mean 1
    fold: Array  # of each row
    is_probability: bool
    forces_last_column: bool
    is_weighted: bool
    clusters: Array | None
    seed: int

    @classmethod
    def from_problem(cls, problem: Problem, scaler: ProblemScaler, n_folds: int) -> "PreprocessedProblem":
        target = scaler.scale_target(problem.target)
        return cls(
            scaler.select_columns(problem.table),
            target,
            np.ones(len(target)) if problem.weight is None else problem.weight / problem.weight.mean(dtype=np.float64),
            assign_inner_folds(replace(problem, target=target), n_folds),
            problem.is_probability,
            problem.forces_last_column and bool(scaler.is_varying[-1]),
            is_weighted=problem.weight is not None,
            clusters=problem.clusters,
            seed=problem.seed,
        )

    @cached_property
    def n_folds(self) -> int:
        """Fewer than requested if there are fewer rows or clusters."""
        return int(self.fold.max()) + 1

    @cached_property
    def scale(self) -> ColumnScale:
        return ColumnScale.from_table(self.table)

    def cross_validate(self, fit_predictor: Callable[[Array, int], Predictor], table: Array) -> Array:
        """Predict each row from the other folds. `fit_predictor` takes training row indices and the held-out fold."""
        held_out = np.empty(len(table))
        for fold in range(self.n_folds):
            is_held_out = self.fold == fold
            held_out[is_held_out] = fit_predictor(np.flatnonzero(~is_held_out), fold)(table[is_held_out])
        return held_out
