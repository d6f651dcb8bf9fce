"""Estimates with their uncertainty, and the one function that turns them into 95% intervals."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cfsim_core.arrays import Array

Z_95 = 1.959963984540054

# From estimates and standard errors with a row for each part, to those of their combination.
PoolingRule: TypeAlias = Callable[[Array, Array | None], tuple[Array, Array | None]]


class Estimates(NamedTuple):
    """What a learner returns. All arrays have one shape: an entry for each test point, or for each output.

    Parameters
    ----------
    value : the estimates.
    standard_error : their standard errors, if the method has valid ones.
    ci_low, ci_high : the method's own 95% interval. Without them it is the normal one.

    Examples
    --------
    >>> low, high = np.quantile(bootstrap_estimates, [0.025, 0.975])
    >>> Estimates(estimate, ci_low=low, ci_high=high)
    """

    value: Array
    standard_error: Array | None = None
    ci_low: Array | None = None
    ci_high: Array | None = None

    def transform(self, function: Callable[[Array], Any]) -> "Estimates":
        """With `function` applied to each array."""
        return Estimates._make(None if array is None else function(array) for array in self)


def compute_bounds(estimates: Estimates, degrees_of_freedom: float | None = None) -> tuple[Array, Array] | None:
    """The method's own 95% bounds, else normal or Student's ones, or None without a standard error."""
    value, standard_error, ci_low, ci_high = estimates.transform(lambda array: np.asarray(array, np.float64))
    if ci_low is not None and ci_high is not None:
        return ci_low, ci_high
    if standard_error is None:
        return None
    quantile = Z_95
    if degrees_of_freedom is not None:
        from scipy.special import stdtrit

        quantile = stdtrit(degrees_of_freedom, 0.975)
    return value - quantile * standard_error, value + quantile * standard_error


def stack_estimates(parts: Sequence[Estimates]) -> Estimates:
    """With a row for each part."""
    return Estimates._make(
        None if arrays[0] is None else np.array(arrays, np.float64) for arrays in zip(*parts, strict=True)
    )


def pool_estimates(stacked: Estimates, rule: PoolingRule) -> Estimates:
    """Over the first axis. Each side of a method's own interval is pooled like the standard error that it implies."""
    if len(stacked.value) == 1:
        return stacked.transform(lambda array: array[0])
    value, standard_error = rule(stacked.value, stacked.standard_error)
    if stacked.ci_low is None or stacked.ci_high is None:
        return Estimates(value, standard_error)
    below, above = (rule(stacked.value, np.abs(b - stacked.value) / Z_95)[1] for b in (stacked.ci_low, stacked.ci_high))
    assert below is not None
    assert above is not None
    return Estimates(value, standard_error, value - Z_95 * below, value + Z_95 * above)


def aggregate_by_median(estimates: Array, errors: Array | None) -> tuple[Array, Array | None]:
    """estimate = median(estimate_r), variance = median(se_r^2 + (estimate_r - estimate)^2)"""
    estimate = np.median(estimates, axis=0)
    return estimate, None if errors is None else np.sqrt(np.median(errors**2 + (estimates - estimate) ** 2, axis=0))


def aggregate_by_mean(estimates: Array, errors: Array | None) -> tuple[Array, Array | None]:
    """For parts whose errors are independent."""
    return estimates.mean(axis=0), None if errors is None else np.linalg.norm(errors, axis=0) / len(errors)


class Interval(NamedTuple):
    """One estimate. The other fields are None where the method does not provide them."""

    estimate: float
    se: float | None
    ci_low: float | None
    ci_high: float | None

    @classmethod
    def from_estimates(cls, estimates: Estimates, degrees_of_freedom: float | None = None) -> "Interval":
        """`estimates` holds scalars."""
        bounds = compute_bounds(estimates, degrees_of_freedom) or (None, None)
        numbers = (estimates.value, estimates.standard_error, *bounds)
        return cls._make(None if number is None or np.isnan(number) else float(number) for number in numbers)

    def exponentiate(self) -> "Interval":
        """From the log scale. `se` stays that of the logarithm."""
        return Interval._make(None if number is None else float(np.exp(number)) for number in self)._replace(se=self.se)

    def __str__(self) -> str:
        bounds = "" if self.ci_low is None else f" (95% interval {self.ci_low:.4g} to {self.ci_high:.4g})"
        return f"{self.estimate:.4g}{bounds}"
