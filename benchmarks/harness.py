"""Timing, memory and reporting for all benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import loky
import pandas as pd
import psutil

Value = TypeVar("Value")

CFSIM = (sys.executable, "-m", "cfsim_core")


def measure_seconds(function: Callable[[], Value], repeats: int = 1) -> tuple[float, Value]:
    """Return the minimum wall time of `repeats` calls of `function`, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Return the peak resident memory of a new process that calls `function`."""
    with loky.ProcessPoolExecutor(1) as executor:
        return executor.submit(_run_and_read_peak, function).result()


def _run_and_read_peak(function: Callable[[], object]) -> float:
    function()
    if sys.platform == "linux":
        # On Linux a child inherits `ru_maxrss` from its parent; VmHWM is reset.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def run_and_measure_memory(command: Sequence[str], **environment: str) -> tuple[bytes, float]:
    """Return the stdout of `command` and the peak resident megabytes of its process tree."""
    with tempfile.TemporaryFile() as output:
        process, peak = psutil.Popen(command, stdout=output, env=os.environ | environment), 0.0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum_resident_megabytes([process, *process.children(recursive=True)]))
            time.sleep(0.05)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return output.read(), peak


def sum_resident_megabytes(processes: Iterable[psutil.Process]) -> float:
    """Sum the RSS of `processes`. Shared libraries count once per process."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def print_table(title: str, rows: Iterable[Mapping[Any, Any]]) -> None:
    table = pd.DataFrame(list(rows)).to_string(index=False, float_format=lambda value: f"{value:.4g}", na_rep="")
    print(f"\n{title}\n{table}", flush=True)
