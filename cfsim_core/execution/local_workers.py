"""Workers that are processes on this machine."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import cache
from multiprocessing import resource_tracker
from typing import Any

import loky
import psutil

from cfsim_core.arguments import require_integer
from cfsim_core.errors import WorkerError
from cfsim_core.execution.workers import POLL_INTERVAL_SECONDS, Work, Workers

MAX_WORKERS = 256
# The time before a stopped task is killed. It is about the start-up time of a new process.
_STOP_TIMEOUT_SECONDS = 1.0

# One thread each: replications are what runs in parallel, and sums must not depend on the thread count.
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


# loky restarts a process whose memory has grown. After a large forest that is expected, not a leak.
warnings.filterwarnings("ignore", "A worker was restarted", module="loky")


class _WorkerProcess:
    """A process with a dedicated executor, so that killing it affects no other task."""

    def __init__(self) -> None:
        self._executor: loky.ProcessPoolExecutor | None = None

    def run_task(self, call: Callable[[], Any], work: Work) -> Any:
        """The task's result, or None if it was stopped. The task is retried once if the process dies."""
        for _ in range(2):
            try:
                return self._run_once(call, work)
            except BrokenExecutor:
                self._kill_process()
        raise WorkerError("A worker process died twice on the same task, perhaps for lack of memory.")

    def _run_once(self, call: Callable[[], Any], work: Work) -> Any:
        if self._executor is None:
            _block_sigint()
            self._executor = loky.ProcessPoolExecutor(
                1, initializer=_initialize_worker, initargs=(os.getpid(),), env=_SINGLE_THREAD_ENVIRONMENT
            )
        future = self._executor.submit(call)
        remaining_seconds = _STOP_TIMEOUT_SECONDS
        while True:
            try:
                return future.result(POLL_INTERVAL_SECONDS)
            except TimeoutError:
                if future.done():
                    return future.result()
                remaining_seconds -= POLL_INTERVAL_SECONDS * work.may_be_killed
                if remaining_seconds <= 0:
                    self._kill_process()
                    return None

    def _kill_process(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


def _block_sigint() -> None:
    """Block SIGINT in this (never the main) thread. A child inherits the mask, so its imports are not interrupted."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # starting it later would unblock SIGINT
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _initialize_worker(parent_pid: int) -> None:
    # Ctrl+C reaches the whole process group; only the parent handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Lower priority than the server and the browser. Windows has no os.nice.
    if hasattr(os, "nice"):
        os.nice(10)
    threading.Thread(target=_exit_with_parent, args=(psutil.Process(parent_pid),), daemon=True).start()


def _exit_with_parent(parent: psutil.Process) -> None:
    """Exit when `parent` does, so that a killed parent leaves no orphan process."""
    parent.wait()
    os._exit(1)


def get_shared_workers(count: int | None = None) -> Workers:
    """A pool that is reused for the lifetime of this process. `count` defaults to the number of cores."""
    if count is not None:
        require_integer("workers", count, 1, MAX_WORKERS)
    return _create_workers(int(count or loky.cpu_count()))


@cache
def _create_workers(count: int) -> Workers:
    workers = Workers()
    for _ in range(count):
        workers.add_runner(_WorkerProcess().run_task)
    return workers
