"""Task scheduling: fair queueing between clients, by the worker time that each has used."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from math import inf
from typing import Generic, Protocol, TypeVar

LONG_TASK_SECONDS = 4.0


class QueuedWork(Protocol):
    task_seconds: float  # the estimated duration of its longest task
    is_stopped: bool

    @property
    def clients(self) -> Collection[Hashable]:
        """The clients that are subscribed to it."""


Work = TypeVar("Work", bound=QueuedWork)


@dataclass(frozen=True)
class QueueSlot(Generic[Work]):
    work: Work
    charged_client: Hashable
    estimated_seconds: float  # charged at the start, so that other workers see it


@dataclass
class _WorkUsage:
    used_seconds: float = 0
    last_task_seconds: float = 0
    has_started: bool = False


class FairQueue(Generic[Work]):
    """Not thread-safe: the caller must hold a lock."""

    def __init__(self) -> None:
        self.max_long_tasks: float = inf  # concurrent
        self._long_task_count = 0
        self._usage_by_work: dict[Work, _WorkUsage] = {}
        self._seconds_by_client: dict[Hashable, float] = {}

    def add(self, work: Work) -> None:
        self._usage_by_work[work] = _WorkUsage()

    def remove(self, work: Work) -> None:
        self._usage_by_work.pop(work, None)

    def acquire_slot(self) -> QueueSlot[Work] | None:
        """None if no task may start now."""
        clients_by_work = {work: list(work.clients) or [None] for work in self._usage_by_work}
        active_clients = {client for clients in clients_by_work.values() for client in clients}
        # New and returning clients start at the minimum usage, so inactive time has no effect on priority.
        min_seconds = min(
            (used_seconds for client, used_seconds in self._seconds_by_client.items() if client in active_clients),
            default=0,
        )
        self._seconds_by_client = {
            client: self._seconds_by_client.get(client, min_seconds) for client in active_clients
        }
        can_start_long_task = self._long_task_count < self.max_long_tasks
        slots = [
            QueueSlot(work, min(clients, key=self._seconds_by_client.__getitem__), seconds)
            for work, clients in clients_by_work.items()
            if (seconds := self._estimate_task_seconds(work)) <= LONG_TASK_SECONDS or can_start_long_task
        ]
        if not slots:
            return None
        slot = min(slots, key=self._compute_priority)
        self._usage_by_work[slot.work].has_started = True
        self._long_task_count += slot.estimated_seconds > LONG_TASK_SECONDS
        self._add_usage(slot, slot.estimated_seconds)
        return slot

    def release_slot(self, slot: QueueSlot[Work], seconds: float) -> None:
        self._long_task_count -= slot.estimated_seconds > LONG_TASK_SECONDS
        self._add_usage(slot, seconds - slot.estimated_seconds)
        if slot.work in self._usage_by_work:
            self._usage_by_work[slot.work].last_task_seconds = seconds

    def _estimate_task_seconds(self, work: Work) -> float:
        return 0 if work.is_stopped else max(work.task_seconds, self._usage_by_work[work].last_task_seconds)

    def _compute_priority(self, slot: QueueSlot[Work]) -> tuple[float, ...]:
        usage = self._usage_by_work[slot.work]
        # To minimise the time to a first result, short first tasks have priority, the shortest first.
        if slot.work.is_stopped or (not usage.has_started and slot.estimated_seconds <= LONG_TASK_SECONDS):
            return 0, slot.estimated_seconds
        return 1, self._seconds_by_client[slot.charged_client], usage.used_seconds

    def _add_usage(self, slot: QueueSlot[Work], seconds: float) -> None:
        if slot.charged_client in self._seconds_by_client:
            self._seconds_by_client[slot.charged_client] += seconds
        if slot.work in self._usage_by_work:
            self._usage_by_work[slot.work].used_seconds += seconds
