"""Measures of an average effect, with the Monte Carlo errors of Morris, White and Crowther (2019), Table 6."""

from dataclasses import replace

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.estimands.intervals import Estimates, compute_bounds
from cfsim_core.measures.estimate import Estimate, estimate_mean


def measure_average(replications: Estimates, truth: float) -> dict[str, Estimate]:
    """Compute the measures by name. The arrays of `replications` have shape (replication_count,)."""
    estimates, standard_errors = replications.value, replications.standard_error
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = estimates - truth
        mse, variance = estimate_mean(errors**2), _estimate_variance(estimates)
        sd = replace(
            _take_square_root(variance),
            closed_form_mcse=float(np.sqrt(variance.value / np.float64(2 * (len(estimates) - 1)))),
        )
        measures = {"bias": estimate_mean(errors), "mae": estimate_mean(np.abs(errors)), "mse": mse, "sd": sd}
        measures |= {
            "variance": variance,
            "rmse": _take_square_root(mse).correct_jackknife_bias(),
            "bias2": mse.subtract(variance),
        }
        if standard_errors is not None:
            mean_variance = estimate_mean(standard_errors**2)
            model_se = _take_square_root(mean_variance)
            # The delta method: var(se^2) / (4 R ModSE^2).
            model_se = replace(model_se, closed_form_mcse=float(mean_variance.mcse / np.float64(2 * model_se.value)))
            measures |= {"model_se": model_se, "relative_se_error": _estimate_percent_difference(model_se, sd)}
        if bounds := compute_bounds(replications):
            low, high = bounds
            for name, target in (("coverage", truth), ("bias_eliminated_coverage", estimates.mean())):
                measures[name] = _estimate_proportion((low <= target) & (target <= high))
            measures["width"] = estimate_mean(high - low)
    return measures


def _estimate_variance(values: Array) -> Estimate:
    count, squares = len(values), (values - values.mean()) ** 2
    jackknife_values = (squares.sum() - squares * count / np.float64(count - 1)) / (count - 2 if count > 2 else np.nan)
    return Estimate(float(squares.sum() / np.float64(count - 1)), jackknife_values)


def _take_square_root(estimate: Estimate) -> Estimate:
    return Estimate(float(np.sqrt(estimate.value)), np.sqrt(np.maximum(estimate.jackknife_values, 0)))


def _estimate_proportion(indicators: Array) -> Estimate:
    share = estimate_mean(indicators.astype(float))
    return replace(share, closed_form_mcse=float(np.sqrt(share.value * (1 - share.value) / len(indicators))))


def _estimate_percent_difference(numerator: Estimate, denominator: Estimate) -> Estimate:
    ratio = np.float64(numerator.value) / denominator.value
    error = (
        100
        * ratio
        * np.hypot(np.float64(numerator.mcse) / numerator.value, np.float64(denominator.mcse) / denominator.value)
    )
    return Estimate(
        float(100 * (ratio - 1)), 100 * (numerator.jackknife_values / denominator.jackknife_values - 1), float(error)
    )
