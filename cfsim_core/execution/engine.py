"""Jobs: the uncached replications of some cells, computed in the background and stored per task."""

import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cfsim_core.errors import PrunedError
from cfsim_core.execution.background import AdmissionCallback, BackgroundWork
from cfsim_core.execution.cost import Cost, estimate_task_cost, sum_costs
from cfsim_core.execution.replication import run_replication
from cfsim_core.execution.workers import Task, Workers
from cfsim_core.results.batch import Batch
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import Store
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource
from cfsim_core.studies.study import Cell

# Balances the work lost by a stop against the cost of redrawing the sample in each task.
_REPETITIONS_PER_TASK = 5
_MIN_RELOAD_FRACTION = 0.05


@dataclass(frozen=True)
class Progress:
    done: int  # including cached results
    total: int
    unit: str
    remaining_seconds: float | None


class _TaskSpecification(NamedTuple):
    """A pending task: `repetitions` of `methods` on one data set."""

    source: SampleSource
    replication: int
    methods: tuple[Method, ...]
    repetitions: range

    @property
    def repetition_keys(self) -> list[RepetitionKey]:
        keys = (RepetitionKey(m.as_stored, r) for m in self.methods for r in self.repetitions if r in m.repetitions)
        return list(dict.fromkeys(keys))

    @property
    def unit(self) -> Hashable:
        """The unit of progress that this task belongs to."""
        return self if self.source.is_single_data_set else (self.source, self.replication)


class Job(BackgroundWork):
    """Submits the uncached replications of `cells` to `workers` on construction."""

    def __init__(
        self, cells: Sequence[Cell], store: Store, workers: Workers, admit: AdmissionCallback | None = None
    ) -> None:
        self._store, self._workers = store, workers
        self._batches = [Batch(cell, store).load_replications(range(cell.reps)) for cell in cells]
        self._read_lock = threading.Lock()
        specifications = _plan_tasks((b.cell, set(range(b.cell.reps)) - b.replications.keys()) for b in self._batches)
        self._total = _count_units(cells)
        self._unit = "repetitions" if all(cell.source.is_single_data_set for cell in cells) else "data sets"
        self._remaining_by_source = Counter(specification.source for specification in specifications)
        self._remaining_by_unit = Counter(specification.unit for specification in specifications)
        self._running: dict[int, _TaskSpecification] = {}
        self._unread: dict[SampleSource, set[int]] = defaultdict(set)
        self._task_seconds: dict[SampleSource, list[float]] = defaultdict(list)
        self._has_result = threading.Event()
        super().__init__(specifications, {step for cell in cells for step in cell.method.warm_ups})
        if not specifications:
            self._ended.set()
            return
        store.require_writable(f"store the {len(self._remaining_by_unit):,} {self._unit} that it lacks for this study")
        if admit:
            self.cost = _estimate_job_cost(specifications)
            admit(self)
        workers.submit(self)

    @property
    def progress(self) -> Progress:
        with self._lock:
            return Progress(
                self._total - len(self._remaining_by_unit), self._total, self._unit, self._estimate_remaining_seconds()
            )

    def read_batches(self) -> list[Batch]:
        """The finished replications of each cell. Only new ones are read from the store.

        Measuring a batch costs time in proportion to its size, so a running job reloads only after
        growth by _MIN_RELOAD_FRACTION.
        Raises PrunedError, and stops the job, if a finished replication is no longer in the store.
        """
        with self._read_lock:
            with self._lock:
                loaded_count = max(len(batch.replications) for batch in self._batches)
                is_growing = self.is_running and self._remaining_by_unit
                if is_growing and max(map(len, self._unread.values()), default=0) < _MIN_RELOAD_FRACTION * loaded_count:
                    return self._batches
                unread, self._unread = self._unread, defaultdict(set)
                finished_sources = {
                    source for source, task_count in self._remaining_by_source.items() if not task_count
                }
            self._batches = [
                b.load_replications(i for i in unread[b.cell.source] if i < b.cell.reps) for b in self._batches
            ]
            for batch in self._batches:
                source, _, reps = batch.cell
                # On a single data set, an unread replication may still await other methods or repetitions.
                stored = () if source.is_single_data_set else unread[source]
                expected = range(reps) if source in finished_sources else (i for i in stored if i < reps)
                if any(index not in batch.replications for index in expected):
                    self.fail(PrunedError())
            if isinstance(self.error, PrunedError):
                raise self.error
            return self._batches

    def wait_for_result(self, timeout: float) -> None:
        if self.is_running:
            self._has_result.wait(timeout)

    def finish(self, task: Task, result: Any) -> None:
        specification, (entries, seconds) = self._running.pop(id(task)), result
        self._store.write(specification.source, specification.replication, entries)
        with self._lock:
            self._task_seconds[specification.source].append(seconds)
            self._mark_complete(specification)

    def _mark_complete(self, specification: _TaskSpecification) -> None:
        self._remaining_by_source[specification.source] -= 1
        self._remaining_by_unit[specification.unit] -= 1
        if not self._remaining_by_unit[specification.unit]:
            del self._remaining_by_unit[specification.unit]
            self._unread[specification.source].add(specification.replication)
            self._has_result.set()

    def _build_task(self, pending: _TaskSpecification) -> Task | None:
        source, index, _, _ = pending
        # Read the store again: another job or process may have written entries since planning.
        if missing := [key for key in pending.repetition_keys if self._store.read(source, index, key) is None]:
            task = Task(run_replication, (source, index, missing))
            self._running[id(task)] = pending
            return task
        self._mark_complete(pending)
        return None

    def _estimate_remaining_seconds(self) -> float | None:
        mean_seconds = {source: sum(seconds) / len(seconds) for source, seconds in self._task_seconds.items()}
        if not mean_seconds:
            return None
        # A source without timings is assumed to cost as much per row as the largest timed source.
        largest_source = max(mean_seconds, key=lambda source: source.n)
        seconds = sum(
            remaining_count * mean_seconds.get(s, mean_seconds[largest_source] * s.n / largest_source.n)
            for s, remaining_count in self._remaining_by_source.items()
        )
        return seconds / max(1, min(self._workers.concurrency, self._remaining_by_source.total()))


def _estimate_job_cost(specifications: list[_TaskSpecification]) -> Cost:
    counts = Counter(specification._replace(replication=0) for specification in specifications)
    costs = []
    for specification, count in counts.items():
        methods = (method for method, _ in specification.repetition_keys)
        costs += [estimate_task_cost(specification.source, methods)] * count
    return sum_costs(costs)


def _count_units(cells: Sequence[Cell]) -> int:
    reps: Counter[SampleSource] = Counter()
    for cell in (cell for cell in cells if not cell.source.is_single_data_set):
        reps[cell.source] = max(reps[cell.source], cell.reps)
    return reps.total() + len(_plan_tasks((cell, range(cell.reps)) for cell in cells if cell.source.is_single_data_set))


def _plan_tasks(requests: Iterable[tuple[Cell, Iterable[int]]]) -> list[_TaskSpecification]:
    """The tasks for `requests`, which pair a cell with replication indices, in execution order."""
    methods_by_task: dict[tuple[SampleSource, int, Method | None], list[Method]] = defaultdict(list)
    reps: Counter[SampleSource] = Counter()
    for (source, method, count), indices in requests:
        reps[source] = max(reps[source], count)
        # On a single data set each method has separate tasks, so that partial results are available early.
        method_key = method.as_stored if source.is_single_data_set else None
        for index in indices:
            methods_by_task[source, index, method_key].append(method)
    specifications = []
    for (source, index, _), methods in methods_by_task.items():
        step = 1 if source.is_single_data_set else _REPETITIONS_PER_TASK
        for start in range(0, max(method.repeats or 1 for method in methods), step):
            specifications.append(_TaskSpecification(source, index, tuple(methods), range(start, start + step)))
    # Interleave the sources, so that partial results cover every sample size.
    return sorted(
        specifications,
        key=lambda specification: (specification.replication / reps[specification.source], specification.source.n),
    )
