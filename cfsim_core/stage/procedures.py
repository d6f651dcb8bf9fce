"""Procedures: the assignment of rows to the propensity, outcome and effect roles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.errors import DataError
from cfsim_core.folds import compute_stratified_order

Role = Literal["propensity", "outcome", "effect"]


class Rotation(NamedTuple):
    """Row indices for each role."""

    propensity: Array  # fit the propensity model
    outcome: Array  # fit the outcome models
    effect: Array  # receive their predictions, and fit the last stage


@dataclass(frozen=True)
class SplitPlan:
    """A procedure applied to one data set."""

    fold: Array  # each row's fold index
    rotations: list[Rotation]
    is_pooled: bool  # one last stage on all rotations' effect rows, rather than an average over rotations
    out_of_bag: frozenset[Role]  # roles whose models predict their training rows out of bag


@dataclass(frozen=True)
class Procedure:
    title: str
    summary: str
    build_rotations: Callable[[Array, int], list[Rotation]]  # takes the stratified order and fold_count
    fixed_folds: int | None = None  # None if the setting `folds` applies
    min_folds: int = 1
    is_pooled: bool = False
    out_of_bag: frozenset[Role] = frozenset()

    @property
    def is_splitting(self) -> bool:
        return self.fixed_folds != 1

    def build_plan(
        self, strata: Array, folds: int | None, rng: np.random.Generator, clusters: Array | None = None
    ) -> SplitPlan:
        fold_count = self.fixed_folds or folds or self.min_folds
        index = compute_stratified_order(strata, rng, clusters)
        # A fold needs two rows to have a variance.
        if (unit_count := int(index.max()) + 1) < fold_count * (2 if clusters is None else 1):
            raise DataError(
                f"{unit_count} {'rows' if clusters is None else 'clusters'} are too few for {fold_count} folds."
            )
        return SplitPlan(index % fold_count, self.build_rotations(index, fold_count), self.is_pooled, self.out_of_bag)


def _build_rotation(*role_masks: Array) -> Rotation:
    return Rotation(*map(np.flatnonzero, role_masks))


def _build_full_sample_rotation(index: Array, _: int) -> list[Rotation]:
    rows = np.arange(len(index))
    return [Rotation(rows, rows, rows)]


def _build_one_fold_rotations(index: Array, fold_count: int) -> list[Rotation]:
    offsets = [(index - k) % fold_count for k in range(fold_count)]
    return [_build_rotation(offset == 0, offset == 1, offset == 2) for offset in offsets]


def _build_first_rotation(index: Array, fold_count: int) -> list[Rotation]:
    return _build_one_fold_rotations(index, fold_count)[:1]


def _build_two_way_rotations(index: Array, fold_count: int) -> list[Rotation]:
    # Counted in half folds, so that an odd number of remaining folds divides evenly too.
    halves = [2 * ((index - k) % fold_count) + index // fold_count % 2 for k in range(fold_count)]
    remaining_fold_count = fold_count - 1
    return [
        _build_rotation(
            half < remaining_fold_count,
            (remaining_fold_count <= half) & (half < 2 * remaining_fold_count),
            half >= 2 * remaining_fold_count,
        )
        for half in halves
    ]


def _build_k_fold_rotations(index: Array, fold_count: int) -> list[Rotation]:
    held_out = [index % fold_count == k for k in range(fold_count)]
    return [_build_rotation(~fold, ~fold, fold) for fold in held_out]


PROCEDURES = {
    "in-sample": Procedure(
        "In-sample",
        "Nuisance models predict their training observations.",
        _build_full_sample_rotation,
        fixed_folds=1,
    ),
    "outcome-in-sample": Procedure(
        "Outcome in-sample",
        "Outcome models predict their training observations; the propensity is out-of-bag.",
        _build_full_sample_rotation,
        fixed_folds=1,
        out_of_bag=frozenset({"propensity"}),
    ),
    "full": Procedure(
        "Full sample",
        "Every model is fitted on all observations; the nuisance predictions are out-of-bag.",
        _build_full_sample_rotation,
        fixed_folds=1,
        out_of_bag=frozenset({"propensity", "outcome"}),
    ),
    "split": Procedure(
        "Split",
        "Three folds, used once: one fits the propensity, one the outcome models, one the effect.",
        _build_first_rotation,
        fixed_folds=3,
    ),
    "cross-fit": Procedure(
        "Cross-fit",
        "One fold for each of the three roles. The roles rotate, and the results are averaged (Generalization 1).",
        _build_one_fold_rotations,
        min_folds=3,
    ),
    "cross-fit-all": Procedure(
        "Cross-fit, all data",
        "As cross-fit, with all data outside the effect's fold halved between the nuisances (Generalization 2).",
        _build_two_way_rotations,
        min_folds=3,
    ),
    "k-fold": Procedure(
        "K-fold",
        "Each fold's nuisances are fitted on all other folds; one last stage is fitted on all observations.",
        _build_k_fold_rotations,
        min_folds=2,
        is_pooled=True,
    ),
}
