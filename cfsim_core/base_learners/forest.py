"""The regression forest with the settings of R's ranger, which Okasa's study used."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt
from typing import TYPE_CHECKING

from cfsim_core.arrays import Array
from cfsim_core.base_learners.interface import BaseLearner, Model, Problem
from cfsim_core.base_learners.warm_ups import FOREST
from cfsim_core.jit import WarmUp

# numba is imported lazily, so that a process that only reads results does not load it.
if TYPE_CHECKING:
    from cfsim_core.forest.bagging import BaggedForest

_MIN_SPLIT = 6


@dataclass(frozen=True)
class Forest(BaseLearner):
    trees: int
    min_leaf: int

    can_force_column = True
    bags_clusters = True

    @property
    def has_out_of_bag(self) -> bool:
        return True

    @property
    def warm_ups(self) -> tuple[WarmUp, ...]:
        return (FOREST,)

    def encoder(self, x: Array) -> Callable[[Array], Array]:
        from cfsim_core.forest.ranks import RankScale

        return RankScale.from_columns(x).compute_ranks

    def fit(self, problem: Problem) -> Model:
        from cfsim_core.forest.bagging import BaggedForest, ForestSettings
        from cfsim_core.forest.tree import SplitRule

        n_forced = int(problem.forces_last_column)
        rule = SplitRule(isqrt(problem.table.shape[1] - n_forced), n_forced, self.min_leaf)
        settings = ForestSettings(self.trees, rule, _MIN_SPLIT, count_duplicates=True)
        return _ForestModel(
            BaggedForest.from_ranks(
                problem.table, problem.target, problem.weight, settings, problem.seed, problem.clusters
            )
        )


@dataclass(frozen=True)
class _ForestModel(Model):
    forest: "BaggedForest"

    def predict(self, table: Array) -> Array:
        return self.forest.predict(table)

    def predict_out_of_bag(self, table: Array) -> Array:
        return self.forest.predict_out_of_bag(table)

    def average(self, columns: Array, training_table: Array, table: Array) -> Array:
        return self.forest.average_columns(columns, training_table, table)

    @property
    def nbytes(self) -> int:
        return self.forest.nbytes
