"""A study's cost, extrapolated from small pilot fits. Nothing is stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log

from cfsim_core.dgps import DESIGNS
from cfsim_core.execution.background import BackgroundCall
from cfsim_core.execution.replication import run_replication
from cfsim_core.execution.workers import Workers
from cfsim_core.results.batch import Batch
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import Store
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import Scenario
from cfsim_core.studies.study import Cell

_PILOT_TREE_COUNTS = (4, 24)
_MAX_PILOT_ROWS = 32_000
_BYTES_PER_KEY = 250  # an entry's key and row in SQLite, with their indexes


@dataclass(frozen=True)
class Forecast:
    results: int  # still to compute
    cached: int
    core_hours: float
    n_bytes: int


def forecast_cost(cells: Sequence[Cell], store: Store, workers: Workers) -> Forecast:
    # Methods with the same number of repetitions share fits, so they are piloted together.
    groups: dict[tuple[Scenario, int, int], list[Method]] = defaultdict(list)
    cached = 0
    # Cells that differ only in their contrast or their number of repetitions share entries.
    by_size = sorted(cells, key=lambda cell: cell.reps * len(cell.method.repetitions))
    for cell in {(cell.source, cell.method.as_stored): cell for cell in by_size}.values():
        repeats, done_count = (
            len(cell.method.repetitions),
            len(Batch(cell, store).load_replications(range(cell.reps)).replications),
        )
        cached += done_count * repeats
        if done_count < cell.reps:
            groups[cell.scenario, repeats, cell.reps - done_count].append(cell.method)
    pilots: dict[object, BackgroundCall] = {}
    for (scenario, _, _), methods in groups.items():
        if (pilot_key := _build_pilot_key(scenario, methods)) not in pilots:
            pilots[pilot_key] = BackgroundCall(workers, set(), _run_pilot, scenario, methods)
    results = seconds = n_bytes = 0
    for (scenario, repeats, missing_count), methods in groups.items():
        (pilot := pilots[_build_pilot_key(scenario, methods)]).wait_until_complete()
        results += missing_count * repeats * len(methods)
        seconds += missing_count * repeats * pilot.result[0]
        n_bytes += missing_count * repeats * pilot.result[1]
    return Forecast(results, cached, seconds / 3600, n_bytes)


def _build_pilot_key(scenario: Scenario, methods: list[Method]) -> object:
    """Designs with equal traits and dimensions have similar costs, so they share a pilot."""
    kind = DESIGNS[scenario.dgp].traits if scenario.p else scenario.dgp
    return kind, scenario.n, scenario.p, scenario.validation, *methods


def _scale_trees(method: Method, numerator: int, denominator: int) -> Method:
    scaled = {"trees": max(1, method.trees * numerator // denominator)} if method.trees else {}
    return replace(method, settings=tuple((dict(method.settings) | scaled).items()))


def _run_pilot(scenario: Scenario, methods: list[Method]) -> tuple[float, int]:
    """Seconds and bytes for one repetition of the methods on one data set."""
    pilot_scenario = replace(scenario, n=min(scenario.n, _MAX_PILOT_ROWS))
    max_trees = max(method.trees or 0 for method in methods)

    def measure_replication(trees: int) -> tuple[float, int]:
        scaled = [_scale_trees(method, trees, max_trees) for method in methods]
        entries, seconds = run_replication(pilot_scenario, 0, [RepetitionKey(method, 0) for method in scaled])
        return seconds, sum(len(entry.to_bytes()) + _BYTES_PER_KEY for entry in entries.values())

    low_tree_count, high_tree_count = _PILOT_TREE_COUNTS
    pilot_scenario.true_effects  # noqa: B018 (builds the design outside the timed section)
    seconds, n_bytes = measure_replication(min(high_tree_count, max_trees))
    if max_trees > high_tree_count:
        seconds += (
            max(0, seconds - measure_replication(low_tree_count)[0])
            / (high_tree_count - low_tree_count)
            * (max_trees - high_tree_count)
        )
    return seconds * scenario.n * log(scenario.n) / (pilot_scenario.n * log(pilot_scenario.n)), n_bytes
