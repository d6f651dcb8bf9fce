"""P-splines (Eilers and Marx 1996): cubic B-splines on even knots, with a penalty on their second differences.

The coefficients here are the differences of consecutive B-spline coefficients. That removes the constant, which
every column's spline would otherwise share with the intercept: k B-splines become k - 1 smooth ramps.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.super_learner.preprocessing import ColumnScale

SMOOTHING = 0.6  # pyGAM's default
_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True)
class SplineBasis:
    """Binary columns first, unexpanded; then each other column's ramps."""

    scale: ColumnScale
    n_functions: int

    @property
    def size(self) -> int:
        return int(np.where(self.scale.is_binary, 1, self.n_functions - 1).sum())

    def expand_table(self, table: Array) -> Array:
        expanded, is_binary = np.empty((self.size, len(table))), self.scale.is_binary
        # In blocks, since the ramps' temporaries are several times the size of the result.
        for rows in (slice(start, start + _ROWS_PER_BLOCK) for start in range(0, len(table), _ROWS_PER_BLOCK)):
            unit = self.scale.normalize_columns(table[rows])
            expanded[:, rows] = np.concatenate(
                [unit[is_binary], *_evaluate_ramps(unit[~is_binary], self.n_functions - 1)]
            )
        return expanded

    def build_penalty(self) -> Array:
        n_binary, n_ramps = np.count_nonzero(self.scale.is_binary), self.n_functions - 1
        penalty = np.zeros((self.size, self.size))
        for start in range(n_binary, self.size, n_ramps):
            penalty[start : start + n_ramps, start : start + n_ramps] = _build_roughness_penalty(n_ramps)
        return penalty


@cache
def _build_roughness_penalty(n_ramps: int) -> Array:
    differences = np.diff(np.eye(n_ramps), axis=0)
    return SMOOTHING * differences.T @ differences


def _evaluate_ramps(unit: Array, n_ramps: int) -> Array:
    """A ramp is the sum of all B-splines after a given one. It increases from 0 to 1 over three knot intervals."""
    # Beyond the training range a spline is constant, since cross-validation does not score extrapolation.
    position = np.clip(unit, 0, 1) * (n_ramps - 2)
    t = np.clip(position[:, None] + (2.0 - np.arange(n_ramps))[:, None], 0, 3)
    return (_cube_positive_part(t) - 3 * (_cube_positive_part(t - 1) - _cube_positive_part(t - 2))) / 6


def _cube_positive_part(t: Array) -> Array:
    return np.maximum(t, 0) * t * t
