"""Admission control: which work a server accepts, and when it stops abandoned or overrunning work."""

import shutil
import threading
import time
from collections.abc import Callable, Collection

from cfsim_app.server.limits import Limits, require_at_most
from cfsim_core.errors import LimitError
from cfsim_core.execution.background import BackgroundWork, Subscriber
from cfsim_core.execution.workers import Workers
from cfsim_core.storage.store import DiskStore, Store

_EXPIRY_INTERVAL_SECONDS = 1.0


class AdmissionController:
    def __init__(self, workers: Workers, limits: Limits, is_connected: Callable[[str], bool]) -> None:
        """`is_connected` returns whether a session's WebSocket is open."""
        self.workers, self.limits, self._is_connected = workers, limits, is_connected
        self.is_shared = limits != Limits()
        self._lock = threading.RLock()
        self._last_seen: dict[BackgroundWork, float] = {}
        self._bytes_at_start: dict[Store, int] = {}
        if self.is_shared:
            workers.reserve_worker_for_short_tasks()
            threading.Thread(target=self._run_expiry_loop, name="cfsim admission", daemon=True).start()

    @property
    def subscribed_session_count(self) -> int:
        """The number of sessions subscribed to running work."""
        with self._lock:
            return len({subscriber.session for work in self._list_running_work() for subscriber in work.subscribers})

    def admit_work(self, work: BackgroundWork, subscriber: Subscriber, store: Store) -> None:
        """Track `work` before it starts, or raise LimitError if it exceeds a limit."""
        limits, cost = self.limits, work.cost
        require_at_most("One data set would take about", cost.task_seconds, limits.task_seconds, "CPU seconds")
        require_at_most("This would take about", cost.seconds, limits.job_seconds, "CPU seconds")
        with self._lock:
            running = self._list_running_work()
            client_job_count = sum(subscriber.client in other.clients for other in running)
            require_at_most("With this you would have", client_job_count + 1, limits.jobs_per_client, "runs at once")
            require_at_most("With this the server would have", len(running) + 1, limits.jobs, "runs at once")
            if isinstance(store, DiskStore) and cost.n_bytes:
                self._require_space(store, cost.n_bytes + sum(other.cost.n_bytes for other in running))
            work.subscribers, work.task_seconds = frozenset({subscriber}), cost.task_seconds
            self._last_seen[work] = time.monotonic()

    def unsubscribe_session(self, session: str, active_views: Collection[str]) -> None:
        """Unsubscribe the views of `session` that are not in `active_views`. Only a shared server does so."""
        with self._lock:
            for work in self._list_running_work() if self.is_shared else ():
                if inactive := {
                    subscriber
                    for subscriber in work.subscribers
                    if subscriber.session == session and subscriber.view not in active_views
                }:
                    self.remove_subscribers(work, inactive)

    def add_subscriber(self, work: BackgroundWork, subscriber: Subscriber) -> None:
        with self._lock:
            work.subscribers = self._filter_connected(work.subscribers) | {subscriber}

    def remove_subscribers(self, work: BackgroundWork, subscribers: Collection[Subscriber]) -> None:
        """Remove `subscribers`, and stop `work` if no connected subscriber remains."""
        with self._lock:
            work.subscribers = self._filter_connected(work.subscribers.difference(subscribers))
            if not work.subscribers:
                work.stop()

    def stop_expired_work(self) -> None:
        """Stop work that exceeds `disconnect_timeout_seconds` without a subscriber, or overruns a time limit."""
        limits = self.limits
        with self._lock:
            for work in self._list_running_work():
                if self._filter_connected(work.subscribers):
                    self._last_seen[work] = time.monotonic()
                elif time.monotonic() - self._last_seen[work] > limits.disconnect_timeout_seconds:
                    work.stop()
                limit_fraction = max(
                    work.oldest_task_seconds / limits.task_seconds, work.seconds_used / limits.job_seconds
                )
                if limit_fraction > limits.overrun_factor and not work.is_compiling:
                    work.fail(LimitError("This ran far past the time limit on this shared server, and was ended."))

    def _filter_connected(self, subscribers: frozenset[Subscriber]) -> frozenset[Subscriber]:
        return frozenset(subscriber for subscriber in subscribers if self._is_connected(subscriber.session))

    def _list_running_work(self) -> list[BackgroundWork]:
        self._last_seen = {work: timestamp for work, timestamp in self._last_seen.items() if work.is_running}
        return list(self._last_seen)

    def _require_space(self, store: DiskStore, reserved_bytes: float) -> None:
        added_bytes = store.n_bytes - self._bytes_at_start.setdefault(store, store.n_bytes)
        require_at_most(
            "The cache would grow by", (added_bytes + reserved_bytes) / 1e6, self.limits.disk_bytes / 1e6, "MB"
        )
        if self.is_shared and shutil.disk_usage(store.directory).free - reserved_bytes < self.limits.min_free_bytes:
            raise LimitError("This shared server's disk is nearly full.")

    def _run_expiry_loop(self) -> None:
        while True:
            time.sleep(_EXPIRY_INTERVAL_SECONDS)
            self.stop_expired_work()
