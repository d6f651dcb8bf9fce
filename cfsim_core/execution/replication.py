"""One task: draw a data set and apply methods to it."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np

from cfsim_core.arrays import Array, require_finite
from cfsim_core.dgps import Population
from cfsim_core.errors import DataError
from cfsim_core.estimands.intervals import Estimates, aggregate_by_mean, pool_estimates, stack_estimates
from cfsim_core.estimators import LEARNERS
from cfsim_core.execution.warm_up import run_warm_ups
from cfsim_core.seeds import create_rng
from cfsim_core.stage import Stage
from cfsim_core.stage.diagnostics import Diagnostics
from cfsim_core.stage.fits import FitCache
from cfsim_core.stage.procedures import PROCEDURES, SplitPlan
from cfsim_core.storage.entry import Entry
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource


@dataclass(frozen=True)
class MethodResult:
    """One repetition of a method on a data set, with its intermediate values."""

    estimates: Estimates
    plan: SplitPlan
    diagnostics: Diagnostics

    @property
    def estimate(self) -> Array:
        return self.estimates.value

    @property
    def standard_error(self) -> Array | None:
        return self.estimates.standard_error


def build_split_plan(fits: FitCache, procedure: str, folds: int | None, repetition: int) -> SplitPlan:
    sample, rng = fits.sample, create_rng(fits.seed, "folds", repetition)
    return PROCEDURES[procedure].build_plan(sample.treatment, folds, rng, sample.clusters)


def apply_method(
    fits: FitCache, key: RepetitionKey, population: Population | None = None, keep_forests: bool = False
) -> MethodResult:
    method, diagnostics = key.method, Diagnostics(forests=[] if keep_forests else None)
    plan = build_split_plan(fits, method.procedure, method.folds, key.repetition)
    configuration = method.build_configuration(len(fits.sample.outcome), population)
    is_pooled = plan.is_pooled or not method.estimand.is_pointwise
    groups = [plan.rotations] if is_pooled else [[rotation] for rotation in plan.rotations]
    stages = (Stage(fits, configuration, rotations, plan.out_of_bag, diagnostics) for rotations in groups)
    # Thousands of fits would print as many convergence warnings. Invalid results fail validation instead.
    with warnings.catch_warnings(action="ignore"):
        parts = [_validate_estimates(LEARNERS[method.learner].estimate(stage), method, fits) for stage in stages]
    # The rotations' last stages share no rows, so their errors are independent to first order.
    return MethodResult(pool_estimates(stack_estimates(parts), aggregate_by_mean), plan, diagnostics)


def _validate_estimates(result: Array | Estimates, method: Method, fits: FitCache) -> Estimates:
    estimates = (result if isinstance(result, Estimates) else Estimates(result)).transform(np.atleast_1d)
    if (estimates.ci_low is None) != (estimates.ci_high is None):
        raise DataError(f"The learner {method.learner} returned only one of ci_low and ci_high.")
    # An undefined ratio must not fail the difference, so only the other outputs have to be finite.
    count, finite_count = (len(method.estimand.list_outputs(b)) for b in (fits.sample.has_binary_outcome, False))
    if method.estimand.is_pointwise:
        count = finite_count = len(fits.points) * ((fits.sample.arms or 2) - 1)
    for name, array in zip(("estimate", "standard error", "lower bound", "upper bound"), estimates, strict=True):
        if array is not None:
            if array.shape != (count,):
                raise DataError(f"The learner {method.learner} returned the shape {array.shape}, not ({count},).")
            require_finite(array[:finite_count], f"The {name}")
    return estimates


def create_fit_cache(source: SampleSource, index: int) -> FitCache:
    return FitCache(source.draw(index), source.get_test_points(index), source.derive_replication_seed(index))


def run_replication(
    source: SampleSource, index: int, keys: Sequence[RepetitionKey]
) -> tuple[dict[RepetitionKey, Entry], float]:
    """The entries, and their total wall-clock time in seconds."""
    run_warm_ups({step for method, _ in keys for step in method.warm_ups})
    start = time.perf_counter()
    fits = create_fit_cache(source, index)
    entries: dict[RepetitionKey, Entry] = {}
    # Methods that share models run one after another, so that the models can be evicted early.
    procedures = list(PROCEDURES)
    sorted_keys = sorted(
        keys, key=lambda key: (key.repetition, key.method.folds or 0, procedures.index(key.method.procedure))
    )
    for _, repetition in groupby(sorted_keys, key=lambda key: key.repetition):
        entries |= {key: _compute_entry(fits, key, source.population) for key in repetition}
        fits.clear_fits()
    return entries, time.perf_counter() - start


def _compute_entry(fits: FitCache, key: RepetitionKey, population: Population | None) -> Entry:
    try:
        result = apply_method(fits, key, population)
    except DataError as error:
        return Entry(failure=str(error))
    except (ValueError, ArithmeticError) as error:
        # The base learner rejected this data set. Other exception types are unrelated to it, and are not cached.
        return Entry(failure=f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
    return Entry(result.estimates, result.diagnostics.summarize(), get_processor_model())


@cache
def get_processor_model() -> str:
    import platform

    from llvmlite.binding import get_host_cpu_name

    return f"{platform.machine()} {get_host_cpu_name()}"
