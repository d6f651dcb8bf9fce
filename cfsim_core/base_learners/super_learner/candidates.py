"""The candidate models of a super learner's library.

Modules that need SciPy are imported lazily, so that a process that only reads results does not load it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.ensemble_model import Predictor
from cfsim_core.base_learners.forest import Forest
from cfsim_core.base_learners.interface import Model, Problem
from cfsim_core.base_learners.super_learner.loss import apply_inverse_link
from cfsim_core.base_learners.super_learner.preprocessing import PreprocessedProblem
from cfsim_core.base_learners.super_learner.splines import SplineBasis
from cfsim_core.errors import SettingsError
from cfsim_core.seeds import create_rng, derive_seed

# Newton's method needs quadratic memory and cubic time in the coefficient count. A larger candidate counts as failed.
_MAX_COEFFICIENTS = 3000


class FittedCandidate(NamedTuple):
    predict: Predictor  # fitted on all rows
    held_out: Array  # each row's prediction from a fit that did not see its target
    nbytes: int


class Candidate(ABC):
    @property
    @abstractmethod
    def title(self) -> str:
        """The name in diagnostics keys. It also seeds the fits, so changing it changes results."""

    @abstractmethod
    def fit(self, problem: PreprocessedProblem) -> FittedCandidate: ...


@dataclass(frozen=True)
class Mean(Candidate):
    @property
    def title(self) -> str:
        return "mean"

    @staticmethod
    def fit_predictor(target: Array, weight: Array) -> Predictor:
        mean = weight @ target / weight.sum()
        return lambda table: np.full(len(table), mean)

    def fit(self, problem: PreprocessedProblem) -> FittedCandidate:
        is_other_fold = 1 - np.eye(problem.n_folds)
        target_sums = is_other_fold @ np.bincount(problem.fold, problem.weight * problem.target)
        weight_sums = is_other_fold @ np.bincount(problem.fold, problem.weight)
        held_out = (target_sums / weight_sums)[problem.fold]
        return FittedCandidate(self.fit_predictor(problem.target, problem.weight), held_out, nbytes=8)


@dataclass(frozen=True)
class Linear(Candidate):
    """Logistic regression, or least squares for a continuous target."""

    @property
    def title(self) -> str:
        return "linear"

    def fit(self, problem: PreprocessedProblem) -> FittedCandidate:
        n_columns = problem.table.shape[1]
        _check_coefficient_count(n_columns)
        return _fit_glm(problem, problem.scale.standardize_columns, np.zeros((n_columns, n_columns)))


@dataclass(frozen=True)
class Splines(Candidate):
    """An additive model: a penalised cubic spline for each column, or a slope if it has two values."""

    n_functions: int

    def __post_init__(self) -> None:
        if self.n_functions < 4:
            raise SettingsError(f"n_functions must be at least 4 for a cubic spline, not {self.n_functions}.")

    @property
    def title(self) -> str:
        return f"splines {self.n_functions}"

    def fit(self, problem: PreprocessedProblem) -> FittedCandidate:
        basis = SplineBasis(problem.scale, self.n_functions)
        _check_coefficient_count(basis.size)
        return _fit_glm(problem, basis.expand_table, basis.build_penalty())


def _check_coefficient_count(n_coefficients: int) -> None:
    if n_coefficients > _MAX_COEFFICIENTS:
        raise MemoryError(
            f"n_coefficients={n_coefficients} exceeds the limit of {_MAX_COEFFICIENTS} for Newton's method."
        )


def _fit_glm(problem: PreprocessedProblem, expand_table: Callable[[Array], Array], penalty: Array) -> FittedCandidate:
    from cfsim_core.base_learners.super_learner.glm import fit_with_folds

    intercept, slopes, held_out_scores = fit_with_folds(expand_table(problem.table), penalty, problem)
    is_probability = problem.is_probability  # so that the model holds no reference to `problem`

    def predict(table: Array) -> Array:
        return apply_inverse_link(intercept + slopes @ expand_table(table), is_probability)

    return FittedCandidate(predict, apply_inverse_link(held_out_scores, is_probability), slopes.nbytes)


@dataclass(frozen=True)
class Network(Candidate):
    hidden_units: int

    @property
    def title(self) -> str:
        return "network"

    def fit(self, problem: PreprocessedProblem) -> FittedCandidate:
        from cfsim_core.base_learners.super_learner.network import Perceptron

        scale = problem.scale
        inputs = scale.standardize_columns(problem.table).T

        # Initialise each fold separately: the loss has many minima, so a warm start would leak held-out targets.
        def train_network(rows: Array, fold: int | None) -> Perceptron:
            initial_network = Perceptron.from_rng(
                inputs.shape[1], self.hidden_units, problem.is_probability, create_rng(problem.seed, self.title, fold)
            )
            return initial_network.fit(inputs[rows], problem.target[rows], problem.weight[rows])

        held_out = problem.cross_validate(lambda rows, fold: train_network(rows, fold).predict, inputs)
        network = train_network(np.arange(len(inputs)), None)
        return FittedCandidate(
            lambda table: network.predict(scale.standardize_columns(table).T), held_out, network.parameters.nbytes
        )


@dataclass(frozen=True)
class Trees(Candidate):
    """The regression forest. With `out_of_bag`, out-of-bag predictions replace the inner folds where valid."""

    n_trees: int
    min_leaf: int  # bootstrap draws
    out_of_bag: bool = False

    @property
    def title(self) -> str:
        return "forest"

    def fit(self, problem: PreprocessedProblem) -> FittedCandidate:
        learner = Forest(self.n_trees, self.min_leaf)
        encode = learner.encoder(problem.table)
        ranks = np.ascontiguousarray(encode(problem.table))

        def grow_forest(rows: Array, fold: int | None) -> Model:
            weight = problem.weight[rows] if problem.is_weighted else None
            clusters = None if problem.clusters is None else problem.clusters[rows]
            seed = derive_seed(problem.seed, self.title, fold)
            target = problem.target[rows]
            subproblem = Problem(
                ranks[rows], target, weight, problem.is_probability, problem.forces_last_column, seed, clusters
            )
            return learner.fit(subproblem)

        forest = grow_forest(np.arange(len(ranks)), None)
        # A row with a large weight is rarely out of bag, and with clusters only the inner folds are known not to leak.
        skips_folds = self.out_of_bag and problem.clusters is None and not problem.is_weighted
        held_out = forest.predict_out_of_bag(ranks) if skips_folds else None
        if held_out is None or np.isnan(held_out).any():  # a row can be in every bag
            held_out = problem.cross_validate(lambda rows, fold: grow_forest(rows, fold).predict, ranks)
        # The encoder stores about one edge per training value.
        return FittedCandidate(
            lambda table: forest.predict(encode(table)), held_out, forest.nbytes + problem.table.nbytes
        )
