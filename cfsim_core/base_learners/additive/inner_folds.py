"""A standardised regression problem, with its rows assigned to inner folds for tuning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.fold_assignment import assign_inner_folds
from cfsim_core.base_learners.interface import Model, Problem

_N_FOLDS = 5
_MIN_RELATIVE_WEIGHT = 1e-9  # smaller weights are lost to rounding when a fold is subtracted from the total
_ROWS_PER_BLOCK = 1024


def split_into_blocks(rows: Array) -> list[Array]:
    return np.array_split(rows, len(rows) // _ROWS_PER_BLOCK + 1)


@dataclass(frozen=True)
class InnerFolds:
    """The target is standardised and the weights sum to 1, so that tolerances mean the same at any scale."""

    table: Array
    target: Array
    weight: Array
    held_out: list[Array]  # the row indices of each fold
    n_units: int  # the number of clusters, or of rows if there are no clusters, with positive weight
    mean: float
    target_sd: float

    @classmethod
    def from_problem(cls, problem: Problem) -> "InnerFolds":
        n_rows = len(problem.target)
        raw_weight = np.ones(n_rows) if problem.weight is None else problem.weight
        weight = np.where(raw_weight > _MIN_RELATIVE_WEIGHT * raw_weight.max(), raw_weight, 0.0)
        weight /= weight.sum()
        mean = float(weight @ problem.target)
        target_sd = float(np.sqrt(weight @ (problem.target - mean) ** 2)) if np.ptp(problem.target[weight > 0]) else 0.0
        fold = assign_inner_folds(problem, _N_FOLDS)
        units = np.arange(n_rows) if problem.clusters is None else problem.clusters
        n_units = len(np.unique(units[weight > 0]))
        held_out = [np.flatnonzero((fold == k) & (weight > 0)) for k in np.unique(fold[weight > 0])]
        return cls(
            problem.table, (problem.target - mean) / (target_sd or 1), weight, held_out, n_units, mean, target_sd
        )

    @property
    def can_tune(self) -> bool:
        return len(self.held_out) > 1 and self.target_sd > 0

    @property
    def n_fits(self) -> int:
        """One fit per held-out fold, plus the final fit on all rows."""
        return len(self.held_out) + 1

    def list_training_rows(self) -> list[Array]:
        """Return the training row indices for each inner fold, then for the final fit."""
        rows = np.flatnonzero(self.weight > 0)
        return [*(np.setdiff1d(rows, fold, assume_unique=True) for fold in self.held_out), rows]

    def predict_held_out(self, fits: Sequence[Model]) -> Array:
        """Predict each row with the fit that excludes its fold. Rows of weight 0 get 0."""
        prediction = np.zeros(len(self.target))
        for rows, fit in zip(self.held_out, fits, strict=False):
            prediction[rows] = fit.predict(self.table[rows])
        return prediction
