"""Measures of conditional effects.

A measure of the sampling distribution is taken at each test point and averaged over the test points. Its
standard error is the jackknife's over replications, which for a plain mean is the usual sd / sqrt(R).
Replications are read in two passes and never all held in memory.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.estimands.intervals import compute_bounds, stack_estimates
from cfsim_core.measures.estimate import Estimate, estimate_mean
from cfsim_core.storage.entry import Entry

_JARQUE_BERA_CRITICAL = 5.991464547107979  # chi-squared with 2 degrees of freedom, at 5%
_VALUES_PER_BLOCK = 16_000  # keeps the temporaries in cache


def measure_effects(read_entries: Callable[[], Iterable[Entry]], truth: Array) -> dict[str, Estimate]:
    """Compute all measures of one method. `read_entries` must yield the same entries on every call."""
    truth = truth.astype(np.float32).astype(np.float64)  # as precise as the stored estimates, so an oracle's error is 0
    per_replication: dict[str, list[Array]] = defaultdict(list)
    count, origin, sums = 0, None, np.zeros((4, len(truth)))
    with np.errstate(invalid="ignore", divide="ignore"):
        for entries, errors in _iterate_blocks(read_entries(), truth):
            # Powers are taken around the first replication, as around zero a large bias loses precision.
            origin = errors[0] if origin is None else origin
            count += len(entries)
            sums += _compute_powers(errors - origin).sum(axis=1)
            for name, values in _measure_within_replications(entries, errors, truth).items():
                per_replication[name].append(values)
        if origin is None:
            return {}
        full_sample = _measure_across_replications(sums[:, None], count, origin)
        jackknife_blocks = [
            _measure_across_replications(sums[:, None] - _compute_powers(errors - origin), count - 1, origin)
            for _, errors in _iterate_blocks(read_entries(), truth)
        ]
        measures = {
            name: Estimate(float(full_sample[name][0]), np.concatenate([block[name] for block in jackknife_blocks]))
            for name in full_sample
        }
        measures |= {name: estimate_mean(np.concatenate(parts)) for name, parts in per_replication.items()}
    # The root of a mean over few replications is biased downward, which would distort convergence slopes.
    measures["rmse"] = measures["rmse"].correct_jackknife_bias()
    measures["bias2"] = measures["mse"].subtract(measures["variance"])
    return measures


def _iterate_blocks(entries: Iterable[Entry], truth: Array) -> Iterator[tuple[list[Entry], Array]]:
    stream = iter(entries)
    while block := list(islice(stream, max(1, _VALUES_PER_BLOCK // len(truth)))):
        yield block, np.array([entry.estimate for entry in block]) - truth


def _compute_powers(values: Array) -> Array:
    squares = values * values
    return np.array([values, squares, squares * values, squares * squares])


def _measure_within_replications(entries: list[Entry], errors: Array, truth: Array) -> dict[str, Array]:
    centered_truth = truth - truth.mean()
    centered_estimates = errors - errors.mean(axis=1, keepdims=True) + centered_truth
    true_variance, variance = (
        truth.var() if np.ptp(truth) else np.nan,
        (centered_estimates * centered_estimates).mean(axis=1),
    )
    variance = np.where([np.ptp(entry.estimate) > 0 for entry in entries], variance, np.nan)
    measures = {
        "mae": np.abs(errors).mean(axis=1),
        "bias": errors.mean(axis=1),
        "mse": (errors * errors).mean(axis=1),
        "correlation": (centered_estimates * centered_truth).mean(axis=1) / np.sqrt(variance * true_variance),
        "variance_ratio": true_variance / variance,
    }
    if bounds := compute_bounds(stack_estimates([entry.estimates for entry in entries])):
        low, high = bounds
        measures |= {"coverage": ((low <= truth) & (truth <= high)).mean(axis=1), "width": (high - low).mean(axis=1)}
    return measures


def _measure_across_replications(sums: Array, count: int, origin: Array) -> dict[str, Array]:
    """Compute a value per batch from the first four power sums, of shape (4, batch_count, point_count)."""
    mean, second, third, fourth = sums * (1 / count if count else np.nan)
    square = mean * mean
    m2 = np.maximum(second - square, 0)
    m3 = third - mean * (3 * second - 2 * square)
    m4 = fourth - mean * (4 * third - mean * (6 * second - 3 * square))
    sd = np.sqrt(m2)
    shape_scale = np.where(m2 > 0, 1 / m2, np.nan) if count > 2 else np.full_like(m2, np.nan)
    skewness, kurtosis = m3 * shape_scale / sd, m4 * shape_scale * shape_scale
    jarque_bera = count / 6 * (skewness * skewness + (kurtosis - 3) ** 2 / 4)
    bessel_factor = count / (count - 1) if count > 1 else np.nan
    statistic = jarque_bera.mean(axis=1)
    return {
        "rmse": np.sqrt(m2 + (mean + origin) ** 2).mean(axis=1),
        "sd": sd.mean(axis=1) * np.sqrt(bessel_factor),
        "variance": m2.mean(axis=1) * bessel_factor,
        "skewness": skewness.mean(axis=1),
        "kurtosis": kurtosis.mean(axis=1),
        "jarque_bera": statistic,
        "jarque_bera_share": np.where(np.isnan(statistic), np.nan, (jarque_bera > _JARQUE_BERA_CRITICAL).mean(axis=1)),
    }
