"""A number from a Monte Carlo study, with its standard error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cfsim_core.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """A measure's value, and its value with each replication left out in turn."""

    value: float
    jackknife_values: Array
    closed_form_mcse: float | None = None  # replaces the jackknife standard error

    @property
    def mcse(self) -> float:
        if (count := len(self.jackknife_values)) < 2:
            return np.nan
        return (
            float(np.sqrt((count - 1) * self.jackknife_values.var()))
            if self.closed_form_mcse is None
            else self.closed_form_mcse
        )

    def __str__(self) -> str:
        if np.isnan(self.value):
            return ""
        if not self.mcse > 0:
            return f"{self.value:.3f}"
        # Enough decimals for the first significant digit of mcse.
        decimals = int(np.clip(np.ceil(-np.log10(self.mcse)), 3, 6))
        return f"{self.value:.{decimals}f} ({self.mcse:.{decimals}f})"

    def subtract(self, other: "Estimate") -> "Estimate":
        """The paired difference: both must come from the same data sets."""
        return Estimate(self.value - other.value, self.jackknife_values - other.jackknife_values)

    def correct_jackknife_bias(self) -> "Estimate":
        count = len(self.jackknife_values)
        if count < 2:
            return self
        return Estimate(float(count * self.value - (count - 1) * self.jackknife_values.mean()), self.jackknife_values)


def estimate_mean(values: Array) -> Estimate:
    with np.errstate(invalid="ignore", divide="ignore"):
        return Estimate(float(values.mean()), (values.sum() - values) / (len(values) - 1))


def compute_t_margin(mcse: Any, reps: Any) -> Any:
    """Return the half-width of the 95% t interval, which for small `reps` is much wider than the normal one."""
    from scipy.special import stdtrit

    return stdtrit(reps - 1, 0.975) * mcse


def fit_log_log_slope(sizes: Array, values: Array, errors: Array) -> tuple[float, float]:
    """The least-squares slope of log value on log size, and its standard error for independent values."""
    if len(sizes) < 2 or not (values > 0).all():
        return np.nan, np.nan
    centred = np.log(sizes) - np.log(sizes).mean()
    weights = centred / (centred @ centred)
    return float(weights @ np.log(values)), float(np.linalg.norm(weights * errors / values))
