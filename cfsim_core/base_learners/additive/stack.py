"""Additive models and forests, averaged with the weights that minimise the held-out weighted squared error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.additive.curves import find_significant_columns, fit_curves, fit_lines
from cfsim_core.base_learners.additive.inner_folds import InnerFolds
from cfsim_core.base_learners.additive.learner import Constant, fit_on_target_scale
from cfsim_core.base_learners.additive.pairs import find_interacting_columns
from cfsim_core.base_learners.ensemble_model import EnsembleMember, EnsembleModel
from cfsim_core.base_learners.forest import Forest
from cfsim_core.base_learners.interface import BaseLearner, Model, Problem
from cfsim_core.base_learners.mixture import minimize_squared_error
from cfsim_core.base_learners.warm_ups import FOREST, SCIKIT_LEARN
from cfsim_core.jit import WarmUp


class _Candidate(NamedTuple):
    model: Model
    held_out: Array  # its prediction for each training row, made without that row
    uses_ranks: bool


@dataclass(frozen=True)
class Stack(BaseLearner):
    trees: int
    min_leaf: int

    @property
    def warm_ups(self) -> tuple[WarmUp, ...]:
        return (FOREST, SCIKIT_LEARN)

    def fit(self, problem: Problem) -> Model:
        folds = InnerFolds.from_problem(problem)
        if not folds.can_tune:
            return Constant(folds.mean)
        forest = Forest(self.trees, self.min_leaf)
        encode_ranks = forest.encoder(problem.table)
        ranks = np.ascontiguousarray(encode_ranks(problem.table))
        ranked_problem = replace(problem, table=ranks, forces_last_column=False)

        curves = fit_curves(folds)
        interacting = find_interacting_columns(folds, ranks, folds.target - folds.predict_held_out(curves))
        selected_columns = [
            sorted({*find_significant_columns(fit, folds), *pair_columns})
            for fit, pair_columns in zip(curves, interacting, strict=True)
        ]
        # With few columns all trees fit the same noise, so averaging would not reduce the variance of small leaves.
        focused_forest = replace(forest, min_leaf=max(self.min_leaf, 2 * isqrt(len(problem.target))))
        candidates = {
            "additive": _build_additive_candidate(fit_on_target_scale(problem, folds, curves), folds),
            "linear": _build_additive_candidate(fit_on_target_scale(problem, folds, fit_lines(folds)), folds),
            "forest": _fit_full_forest(forest, ranked_problem, folds),
            "focused forest": _fit_focused_forest(selected_columns, focused_forest, ranked_problem, folds),
        }
        held_out = np.array([candidate.held_out for candidate in candidates.values()])
        weights = minimize_squared_error(held_out, problem.target, folds.weight)
        diagnostics = {f"weight of {name}": float(weight) for name, weight in zip(candidates, weights, strict=True)}
        members, nbytes = [], problem.table.nbytes  # the rank encoder stores about one edge per training value
        for weight, candidate in zip(weights, candidates.values(), strict=True):
            if weight > 0:
                members.append(EnsembleMember(float(weight), candidate.model.predict, candidate.uses_ranks))
                nbytes += candidate.model.nbytes
        return EnsembleModel(members, encode_ranks, diagnostics, nbytes)


def _build_additive_candidate(fits: Sequence[Model], folds: InnerFolds) -> _Candidate:
    return _Candidate(fits[-1], folds.predict_held_out(fits), uses_ranks=False)


def _fit_full_forest(forest: Forest, ranked_problem: Problem, folds: InnerFolds) -> _Candidate:
    model = forest.fit(ranked_problem)
    held_out = np.nan_to_num(model.predict_out_of_bag(ranked_problem.table), nan=folds.mean)
    return _Candidate(model, held_out, uses_ranks=True)


def _fit_focused_forest(
    columns: Sequence[list[int]], forest: Forest, ranked_problem: Problem, folds: InnerFolds
) -> _Candidate:
    """Fit one forest per entry of `columns`. The inner folds' forests divide `forest.trees` among them."""
    fold_forest = replace(forest, trees=ceil(forest.trees / len(folds.held_out)))
    learners = [*[fold_forest] * len(folds.held_out), forest]
    fits = [
        _fit_subset(*arguments, ranked_problem, folds)
        for arguments in zip(learners, folds.list_training_rows(), columns, strict=True)
    ]
    return _Candidate(fits[-1], replace(folds, table=ranked_problem.table).predict_held_out(fits), uses_ranks=True)


def _fit_subset(forest: Forest, rows: Array, columns: list[int], ranked_problem: Problem, folds: InnerFolds) -> Model:
    if not columns:
        return Constant(float(np.average(ranked_problem.target[rows], weights=folds.weight[rows])))
    subproblem = replace(
        ranked_problem,
        table=ranked_problem.table[:, columns][rows],
        target=ranked_problem.target[rows],
        weight=None if ranked_problem.weight is None else ranked_problem.weight[rows],
        clusters=None if ranked_problem.clusters is None else ranked_problem.clusters[rows],
    )
    return _ColumnSubsetModel(forest.fit(subproblem), columns)


@dataclass(frozen=True)
class _ColumnSubsetModel(Model):
    model: Model
    columns: list[int]

    def predict(self, table: Array) -> Array:
        return self.model.predict(table[:, self.columns])

    @property
    def nbytes(self) -> int:
        return self.model.nbytes
