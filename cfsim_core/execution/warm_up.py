"""Imports and compilation, done before timing starts. Kernels compile once per machine."""

from collections.abc import Iterable
from functools import cache

from filelock import FileLock

from cfsim_core.base_learners import BASE_LEARNERS
from cfsim_core.errors import StoreError
from cfsim_core.estimators import LEARNERS
from cfsim_core.jit import WarmUp, get_jit_cache_directory

COMPILING_MESSAGE = (
    "Compiling the numerical kernels for this machine. This happens once, and takes about a minute at most."
)


def list_kernel_warm_ups() -> list[WarmUp]:
    """The warm-ups of all base learners and learners that compile kernels."""
    base_learners = filter(None, (entry.build_with({}) for entry in BASE_LEARNERS.values()))
    warm_ups = [step for base_learner in base_learners for step in base_learner.warm_ups]
    warm_ups += [step for learner in LEARNERS.values() for step in learner.warm_ups]
    return [step for step in dict.fromkeys(warm_ups) if step.compiles]


def needs_compiling(warm_ups: Iterable[WarmUp]) -> bool:
    return any(step.compiles and not (get_jit_cache_directory() / f"{step.name}.done").exists() for step in warm_ups)


def run_warm_ups(warm_ups: Iterable[WarmUp]) -> None:
    for step in sorted(warm_ups, key=lambda step: step.name):
        _run_once(step)


@cache
def _run_once(step: WarmUp) -> None:
    if not needs_compiling([step]):
        step.run()
        return
    directory = get_jit_cache_directory()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        # The other workers wait, then load what the first one compiled.
        with FileLock(directory / f"{step.name}.lock"):
            step.run()
            (directory / f"{step.name}.done").touch()
    except OSError as error:
        advice = "Set NUMBA_CACHE_DIR to a writable directory."
        raise StoreError(f"Cannot cache compiled code in {directory}: {error.strerror}. {advice}") from None
