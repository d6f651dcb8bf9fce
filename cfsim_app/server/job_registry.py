"""Background work keyed by its inputs, so that identical requests and reloads share it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from cfsim_app.server.admission import AdmissionController
from cfsim_core.execution.background import AdmissionCallback, BackgroundCall, BackgroundWork, Subscriber
from cfsim_core.execution.cost import Cost
from cfsim_core.execution.engine import Job
from cfsim_core.jit import WarmUp
from cfsim_core.storage.store import Store
from cfsim_core.studies.study import Cell

Work = TypeVar("Work", bound=BackgroundWork)


class JobRegistry:
    """The work that writes to one store. A subscriber waits for one job or call at a time."""

    def __init__(self, store: Store, admission: AdmissionController, max_finished: int) -> None:
        """At most `max_finished` finished jobs and calls are retained."""
        self.store, self.admission = store, admission
        self._lock = threading.RLock()
        self._start_locks = [threading.Lock() for _ in range(64)]
        self._max_finished = max_finished
        self._work: dict[Hashable, BackgroundWork] = {}  # least recently requested first
        self._stopped_by: LRUCache[tuple[Hashable, str], None] = LRUCache(max_finished)  # key and client

    def get_job(self, subscriber: Subscriber, cells: Sequence[Cell]) -> Job:
        self.admission.limits.require_size(cells)
        return self._get_or_start_work(
            subscriber, tuple(cells), lambda admit: Job(cells, self.store, self.admission.workers, admit)
        )

    def get_call(
        self, subscriber: Subscriber, cost: Cost, warm_ups: set[WarmUp], function: Callable[..., Any], *arguments: Any
    ) -> BackgroundCall:
        def start_work(admit: AdmissionCallback) -> BackgroundCall:
            return BackgroundCall(self.admission.workers, warm_ups, function, *arguments, cost=cost, admit=admit)

        return self._get_or_start_work(subscriber, (function, arguments), start_work)

    def stop(self, work: BackgroundWork, client: str) -> None:
        """Unsubscribe `client`. The work stops unless it has another subscriber."""
        with self._lock:
            self._stopped_by.update({(key, client): None for key in self._find_keys(work)})
            self.admission.remove_subscribers(
                work, [subscriber for subscriber in work.subscribers if subscriber.client == client]
            )

    def resume(self, work: BackgroundWork, client: str) -> None:
        """Make the next request of `client` join `work`, or restart it from the store's contents."""
        with self._lock:
            for key in self._find_keys(work):
                self._stopped_by.pop((key, client), None)
                if not work.is_running:
                    del self._work[key]

    def stop_all(self) -> None:
        with self._lock:
            for work in self._work.values():
                work.stop()

    def _get_or_start_work(
        self, subscriber: Subscriber, key: Hashable, start_work: Callable[[AdmissionCallback], Work]
    ) -> Work:
        # Starting reads the store, which should block only requests for the same key.
        with self._start_locks[hash(key) % len(self._start_locks)]:
            work = self._join_work(subscriber, key) or start_work(
                lambda new: self.admission.admit_work(new, subscriber, self.store)
            )
            with self._lock:
                self._work.pop(key, None)
                self._work[key] = work
                for old_key in [old_key for old_key, other in self._work.items() if not other.is_running][
                    : -self._max_finished
                ]:
                    del self._work[old_key]
        return cast(Work, work)  # a key always names the same kind of work

    def _join_work(self, subscriber: Subscriber, key: Hashable) -> BackgroundWork | None:
        """Return the existing work for `key`, or None if it must be started."""
        with self._lock:
            work = self._work.get(key)
            for old_key, other in list(self._work.items()):
                if subscriber in other.subscribers and other.is_running and other is not work:
                    self.admission.remove_subscribers(other, [subscriber])
                    if not other.is_running:
                        del self._work[old_key]
            if work and (key, subscriber.client) in self._stopped_by:
                return work
            self._stopped_by.pop((key, subscriber.client), None)
            if work and work.is_running:
                self.admission.add_subscriber(work, subscriber)
            # On a local server a new session is a reload, which should not undo a stop.
            return None if work and work.is_stopped and not work.error and self.admission.is_shared else work

    def _find_keys(self, work: BackgroundWork) -> list[Hashable]:
        return [key for key, other in self._work.items() if other is work]
