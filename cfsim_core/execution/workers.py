"""Workers, shared among jobs."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from cfsim_core.errors import WorkerError
from cfsim_core.execution.fair_queue import FairQueue, QueuedWork
from cfsim_core.storage.keys import ENGINE_VERSION
from cfsim_core.studies.extensions import Extension, activate_extensions

POLL_INTERVAL_SECONDS = 0.2  # between a runner's checks of `may_be_killed`


@dataclass(frozen=True)
class Task:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Work(QueuedWork, Protocol):
    """A source of tasks. Its methods are called from several threads."""

    extensions: tuple[Extension, ...]

    @property
    def is_exhausted(self) -> bool: ...

    def create_next_task(self) -> Task | None:
        """None once there are no more."""

    def finish(self, task: Task, result: Any) -> None: ...

    def fail(self, error: BaseException) -> None: ...

    def release(self) -> None:
        """Called after each `create_next_task`, even if the task failed."""

    @property
    def may_be_killed(self) -> bool: ...


# Executes a call in another process. It returns None if it cancelled the call because of `may_be_killed`.
Runner = Callable[[Callable[[], Any], Work], Any]


class Workers:
    def __init__(self) -> None:
        self.count = 0
        self._queue: FairQueue[Work] = FairQueue()
        self._has_work = threading.Condition()

    @property
    def concurrency(self) -> int:
        """The number of tasks that run concurrently."""
        return self.count

    def add_runner(self, run: Runner) -> None:
        self.count += 1
        threading.Thread(target=self._dispatch_tasks, args=(run,), name="cfsim worker", daemon=True).start()

    def reserve_worker_for_short_tasks(self) -> None:
        """Limit concurrent long tasks, so that they cannot block a new client's short task."""
        self._queue.max_long_tasks = max(1, self.count - 1)

    def submit(self, work: Work) -> None:
        with self._has_work:
            self._queue.add(work)
            self._has_work.notify_all()

    def _dispatch_tasks(self, run: Runner) -> None:
        while True:
            with self._has_work:
                while (slot := self._queue.acquire_slot()) is None:
                    self._has_work.wait()
            work, start = slot.work, time.monotonic()
            try:
                task = work.create_next_task()
                if work.is_exhausted:
                    with self._has_work:
                        self._queue.remove(work)
                if (
                    task
                    and (result := run(partial(_execute_task, task, ENGINE_VERSION, work.extensions), work)) is not None
                ):
                    work.finish(task, result)
            except Exception as error:
                work.fail(error)
            finally:
                work.release()
                with self._has_work:
                    self._queue.release_slot(slot, time.monotonic() - start)
                    self._has_work.notify_all()


def _execute_task(task: Task, engine: int, extensions: tuple[Extension, ...]) -> Any:
    """Runs on the worker, which may have a different cfsim version installed."""
    if engine != ENGINE_VERSION:
        raise WorkerError(f"A worker has engine version {ENGINE_VERSION}, not {engine}. Install the same cfsim there.")
    activate_extensions(extensions)
    return task.function(*task.arguments)
