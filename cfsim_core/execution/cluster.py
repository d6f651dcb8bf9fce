"""Workers on a Dask cluster. Tasks and results are sent over its connections, so no file system is shared."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from tqdm import tqdm

from cfsim_core.errors import SettingsError, WorkerError
from cfsim_core.execution.workers import POLL_INTERVAL_SECONDS, Work, Workers

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_POLL_INTERVAL_SECONDS = 2
_SCHEDULER_LOST_MESSAGE = "The scheduler was lost. Finished replications are stored; run again."
_TLS_ADVICE = (
    "For a tls:// address, set distributed.comm.tls.ca-file, .client.cert and .client.key in Dask's configuration "
    "to files that the scheduler accepts."
)
# These log the tracebacks of a lost connection, which `Cluster` reports as one error.
_DASK_LOGGERS = tuple(logging.getLogger(f"distributed.{name}") for name in ("client", "batched", "core"))


class Cluster(Workers):
    """Keeps two tasks in flight per cluster thread, including the threads of workers that connect later."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise SettingsError('--scheduler needs Dask. In the checkout, run: pip install ".[dask]"') from None
        super().__init__()
        self._address = address
        self._is_waiting_for_workers = self._has_tasks = False
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        # Dask raises TypeError for tls:// without certificates, and RuntimeError for tcp:// under require-encryption.
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            advice = _TLS_ADVICE if address.startswith("tls://") else "Check the address and its protocol."
            cause = "no TLS certificate is configured" if "ssl_context" in str(error) else error.__cause__ or error
            raise SettingsError(f"Cannot reach a Dask scheduler at {address}: {cause}. {advice}") from None
        for logger in _DASK_LOGGERS:
            logger.addFilter(self._is_connected)
        for _ in range(2):  # tasks wait at the scheduler until a worker joins
            self.add_runner(self._run_task)
        threading.Thread(target=self._poll_worker_count, daemon=True).start()

    @property
    def concurrency(self) -> int:
        return self.count // 2

    def close(self) -> None:
        self._client.close()
        for logger in _DASK_LOGGERS:
            logger.removeFilter(self._is_connected)

    def _is_connected(self, _: logging.LogRecord | None = None) -> bool:
        stream = self._client.scheduler_comm
        return self._client.status == "running" and stream is not None and not stream.closed()

    def _add_missing_runners(self) -> None:
        thread_count = sum(self._client.nthreads().values())
        while self.count < 2 * thread_count:
            self.add_runner(self._run_task)
        is_waiting = self._has_tasks and not thread_count
        if is_waiting and not self._is_waiting_for_workers:
            notice = f"The scheduler at {self._address} has no workers. Waiting for `dask worker {self._address}`."
            tqdm.write(notice, sys.stderr)
        self._is_waiting_for_workers = is_waiting

    def _poll_worker_count(self) -> None:
        while self._client.status in ("running", "connecting"):
            try:
                self._add_missing_runners()
            except (OSError, RuntimeError, AttributeError, CancelledError):
                return  # the scheduler is disconnected, which the tasks report
            time.sleep(_WORKER_POLL_INTERVAL_SECONDS)

    def _run_task(self, call: Callable[[], Any], work: Work) -> Any:
        self._has_tasks = True
        try:
            return self._submit_and_wait(call, work)
        except Exception as error:
            # The type of Dask's exception depends on when the connection was lost.
            if isinstance(error, CancelledError) or not self._is_connected():
                raise WorkerError(_SCHEDULER_LOST_MESSAGE) from None
            raise

    def _submit_and_wait(self, call: Callable[[], Any], work: Work) -> Any:
        # The scheduler reassigns the task of a lost worker.
        future = self._client.submit(partial(_call_single_threaded, call), pure=False)
        while not work.may_be_killed:
            try:
                return future.result(POLL_INTERVAL_SECONDS)
            except TimeoutError:
                if not self._is_connected():
                    raise
        future.cancel()
        return None


def _call_single_threaded(call: Callable[[], Any]) -> Any:
    """Limit the thread pools, so that floating-point sums do not depend on the worker's configuration."""
    import sklearn.linear_model  # noqa: F401 (loads the thread pools that are to be limited)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    return call()
