"""Work that runs asynchronously on the workers."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from cfsim_core.errors import CfsimError, WorkerError
from cfsim_core.execution.cost import Cost
from cfsim_core.execution.warm_up import needs_compiling
from cfsim_core.execution.workers import Task, Workers
from cfsim_core.jit import WarmUp
from cfsim_core.studies.extensions import get_loaded_extensions


class Subscriber(NamedTuple):
    client: str  # one client may have several sessions
    session: str
    view: str


# Called before work is submitted. It rejects the work by raising.
AdmissionCallback = Callable[["BackgroundWork"], None]


class BackgroundWork:
    """Tasks that run on the workers until they are done, stopped or failed."""

    cost = Cost()

    def __init__(self, pending: Iterable[Any], warm_ups: set[WarmUp]) -> None:
        self.error: CfsimError | None = None
        self.is_stopped = False
        self.extensions = get_loaded_extensions()
        self.subscribers: frozenset[Subscriber] = frozenset()
        self.task_seconds = 0.0
        self.seconds_used = 0.0
        self._pending, self._warm_ups = deque(pending), warm_ups
        self._lock = threading.Lock()
        self._task_start_times: dict[int, float] = {}  # by thread identifier
        self._ended = threading.Event()

    @property
    def clients(self) -> set[str]:
        return {subscriber.client for subscriber in self.subscribers}

    @property
    def oldest_task_seconds(self) -> float:
        return max((time.monotonic() - start for start in self._task_start_times.copy().values()), default=0)

    @property
    def is_exhausted(self) -> bool:
        """Whether no task remains to be dispatched. Some may still be running."""
        return self.is_stopped or not self._pending

    @property
    def is_running(self) -> bool:
        return not (self._ended.is_set() or self.is_stopped)

    @property
    def is_compiling(self) -> bool:
        return not self._ended.is_set() and needs_compiling(self._warm_ups)

    @property
    def may_be_killed(self) -> bool:
        return self.is_stopped and not self.is_compiling

    def stop(self) -> None:
        self.is_stopped = not self._ended.is_set() or self.is_stopped

    def wait(self, timeout: float | None = None) -> bool:
        """Block for at most `timeout` seconds, and return whether all work has ended."""
        return self._ended.wait(timeout)

    def wait_until_complete(self, on_poll: Callable[[], object] = lambda: None) -> None:
        """Block until the work ends, calling `on_poll` every 0.1 s. An exception stops the work."""
        try:
            while not self.wait(0.1):
                on_poll()
        finally:
            self.stop()
            self.wait()
        if self.error:
            raise self.error

    def create_next_task(self) -> Task | None:
        with self._lock:
            self._task_start_times[threading.get_ident()] = time.monotonic()
            while not self.is_exhausted:
                if task := self._build_task(self._pending.popleft()):
                    return task
            return None

    def _build_task(self, pending: Any) -> Task | None:
        """None if the result of `pending` is already available."""
        return pending

    def release(self) -> None:
        with self._lock:
            self.seconds_used += time.monotonic() - self._task_start_times.pop(threading.get_ident())
            if self.is_exhausted and not self._task_start_times:
                self._ended.set()

    def fail(self, error: BaseException) -> None:
        if not isinstance(error, CfsimError):
            cause, error = error, WorkerError(f"A task failed with {type(error).__name__}: {error}")
            error.__cause__ = cause
        self.error = self.error or error
        self.is_stopped = True


class BackgroundCall(BackgroundWork):
    """One function call on a worker."""

    def __init__(
        self,
        workers: Workers,
        warm_ups: set[WarmUp],
        function: Callable[..., Any],
        *arguments: Any,
        cost: Cost = BackgroundWork.cost,
        admit: AdmissionCallback | None = None,
    ) -> None:
        super().__init__([Task(function, arguments)], warm_ups)
        self.result: Any = None
        self.cost = cost
        if admit:
            admit(self)
        workers.submit(self)

    def finish(self, task: Task, result: Any) -> None:
        self.result = result
