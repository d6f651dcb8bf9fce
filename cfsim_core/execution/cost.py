"""Cost estimates from settings alone, so that a server can reject or prioritise work without running it.

The rates were measured on one core of an AMD EPYC (Zen 5). `forecast` times pilot fits, so it is more accurate.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from cfsim_core.base_learners import BASE_LEARNERS, BaseLearnerChoice
from cfsim_core.base_learners.cost import COLUMNS_PER_ROW, FitCost
from cfsim_core.estimators import LEARNERS
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource

_SECONDS_PER_TREE_AND_POINT = 2e-8
_TASK_OVERHEAD_SECONDS, _DRAW_SECONDS_PER_CELL, _CORRELATION_SECONDS_PER_CELL = 0.005, 4e-8, 5e-11
_BYTES_PER_ENTRY = 1000


class Cost(NamedTuple):
    seconds: float = 0
    task_seconds: float = 0  # of the longest task
    n_bytes: float = 0


def estimate_task_cost(source: SampleSource, methods: Iterable[Method]) -> Cost:
    """The cost of one repetition of each method, assuming no shared fits."""
    test_point_count, column_count = source.test_point_shape
    draw_seconds = source.n * column_count * (_DRAW_SECONDS_PER_CELL + column_count * _CORRELATION_SECONDS_PER_CELL)
    seconds, n_bytes = _TASK_OVERHEAD_SECONDS + draw_seconds, 0.0
    for method in methods:
        point_count = test_point_count if method.estimand.is_pointwise else 0
        seconds += _estimate_method_seconds(method, source.n, column_count, point_count)
        n_bytes += _BYTES_PER_ENTRY + 8 * point_count
    return Cost(seconds, seconds, n_bytes)


def sum_costs(costs: Iterable[Cost]) -> Cost:
    seconds, task_seconds, n_bytes = zip(Cost(), *costs, strict=True)
    return Cost(sum(seconds), max(task_seconds), sum(n_bytes))


def _estimate_method_seconds(method: Method, n: int, column_count: int, point_count: int) -> float:
    tree_count = method.trees or 0
    fit_count, nuisance_passes, final_count, final_passes = _count_fits_and_passes(method.procedure, method.folds)

    def estimate_fit_seconds(choice: BaseLearnerChoice | None, count: int, passes: float) -> float:
        cost = BASE_LEARNERS[choice].cost if isinstance(choice, str) else FitCost()
        return cost.estimate_seconds(count, passes * n, column_count, tree_count) if choice else 0

    seconds = sum(
        estimate_fit_seconds(c, fit_count, nuisance_passes) for c in (method.base_learner, method.propensity_learner)
    )
    seconds += estimate_fit_seconds(method.final_learner, final_count, final_passes)
    seconds += final_count * tree_count * point_count * _SECONDS_PER_TREE_AND_POINT
    cell_count, cost = final_passes * n * (column_count + COLUMNS_PER_ROW), LEARNERS[method.learner].cost
    return seconds + cell_count * (tree_count * cost.per_tree + point_count * cost.per_test_point)


@cache
def _count_fits_and_passes(procedure_name: str, folds: int | None) -> tuple[int, float, int, float]:
    """The fit count and the number of passes over the data: for one nuisance, then for the last stage."""
    procedure, row_count = PROCEDURES[procedure_name], 1000
    rotations = procedure.build_rotations(np.arange(row_count), procedure.fixed_folds or folds or procedure.min_folds)
    nuisance_passes, final_passes = (
        sum(len(getattr(rotation, role)) for rotation in rotations) / row_count for role in ("outcome", "effect")
    )
    return len(rotations), nuisance_passes, 1 if procedure.is_pooled else len(rotations), final_passes
