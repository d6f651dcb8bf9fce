"""The basis functions of one covariate. All are linear between its quantiles and flat beyond its range."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cfsim_core.arrays import Array

_N_INTERVALS = 60
_COSINE_FREQUENCIES = np.arange(1, 4)
_FREQUENCY_DECAY = 0.3  # higher frequencies have a higher penalty
# Ramp count by width in ranks. Ramps of one width overlap, so that a step fits similarly well at any location.
_RAMP_COUNTS = {0.4: 10, 0.15: 14, 1 / _N_INTERVALS: _N_INTERVALS}
_RAMP_INVERSE_PENALTY = 0.95
_EDGE_DECAY = 0.25


@dataclass(frozen=True)
class Basis:
    knots: Array
    values: Array  # shape (n_functions, n_knots)
    inverse_penalty_weights: Array  # divides each function's penalty, so that near ties favour simpler functions

    def __len__(self) -> int:
        return len(self.inverse_penalty_weights)

    def evaluate(self, x: Array) -> Array:
        """Return the basis functions at `x`, with shape (n_functions, len(x))."""
        position = np.interp(x, self.knots, np.arange(len(self.knots)))
        interval = position.astype(np.intp)
        return np.asarray(
            self.values.take(interval, axis=1) + self._increments.take(interval, axis=1) * (position - interval)
        )

    @cached_property
    def _increments(self) -> Array:
        return np.diff(self.values, append=self.values[:, -1:])


@dataclass(frozen=True)
class QuantileGrid:
    """A covariate's distinct quantiles, with their ranks between 0 and 1."""

    knots: Array
    ranks: Array

    @classmethod
    def from_column(cls, x: Array) -> "QuantileGrid":
        quantiles = np.sort(x)[np.linspace(0, len(x) - 1, _N_INTERVALS + 1).round().astype(np.intp)]
        knots, ties = np.unique(quantiles.astype(np.float64), return_counts=True)
        return cls(knots, (np.cumsum(ties) - (ties + 1) / 2) / _N_INTERVALS)

    def build_linear_basis(self) -> Basis:
        scaled_knots = (self.knots - self.knots[0]) / (np.ptp(self.knots) or 1)
        return Basis(self.knots, scaled_knots[None], np.ones(1))

    def build_coarse_basis(self) -> Basis:
        """Return the linear function and a few cosines of the rank, which suffice for selecting covariates."""
        cosines = np.cos(np.pi * _COSINE_FREQUENCIES[:, None] * self.ranks)
        return self._extend_basis(self.build_linear_basis(), cosines, _COSINE_FREQUENCIES**-_FREQUENCY_DECAY)

    def build_fine_basis(self) -> Basis:
        """Return the coarse basis plus ramps in the rank, from wide ramps to near steps."""
        widths = np.repeat(list(_RAMP_COUNTS), list(_RAMP_COUNTS.values()))
        centres = np.concatenate([(np.arange(count) + 0.5) / count for count in _RAMP_COUNTS.values()])
        ramps = np.clip((self.ranks - centres[:, None]) / widths[:, None], -0.5, 0.5)
        # A ramp near either end is estimated from few rows.
        return self._extend_basis(
            self.build_coarse_basis(), ramps, _RAMP_INVERSE_PENALTY * (4 * centres * (1 - centres)) ** _EDGE_DECAY
        )

    def _extend_basis(self, basis: Basis, values: Array, inverse_penalty_weights: Array) -> Basis:
        if len(self.knots) <= 2:  # on two knots every function is linear
            return basis
        return Basis(
            self.knots,
            np.vstack([basis.values, values]),
            np.concatenate([basis.inverse_penalty_weights, inverse_penalty_weights]),
        )
