"""A real data set as a source for the engine."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps import Sample, Traits
from cfsim_core.seeds import create_rng, derive_seed, hash_array
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.scenario import SampleSource

OUTER_FOLDS = 5


@dataclass(frozen=True)
class ObservedSource(SampleSource):
    """Every replication has the same sample. Replication `index` is analysed with the seed `seed + index`."""

    sample: Sample = field(compare=False, repr=False)
    n: int
    digest: str
    seed: int
    name: str

    is_single_data_set = True

    @classmethod
    def from_sample(cls, sample: Sample, seed: int, name: str = "file") -> "ObservedSource":
        arrays = (sample.x, sample.treatment, sample.outcome, sample.clusters)
        digest = derive_seed(sample.x.shape, *(hash_array(array) for array in arrays if array is not None))
        return cls(sample, len(sample.outcome), f"{digest:x}", seed, name)

    @property
    def traits(self) -> Traits:
        return Traits(has_binary_outcome=self.sample.has_binary_outcome, has_true_nuisances=False)

    @property
    def identity(self) -> tuple[tuple[str, Any], ...]:
        return ("dgp", self.name), ("data", self.digest), ("n", self.n), ("seed", self.seed)

    def derive_replication_seed(self, index: int) -> int:
        return derive_seed(self.seed + index, "observed")

    def draw(self, index: int) -> Sample:
        return self.sample

    def get_test_points(self, index: int) -> Array:
        return self.sample.x[:1]  # unused by an average effect


@dataclass(frozen=True)
class HeldOutSource(SampleSource):
    """Replication k trains without outer fold k and uses it as test points, so every row's effect is held out."""

    observed: ObservedSource
    n: int

    @classmethod
    def from_observed(cls, observed: ObservedSource) -> "HeldOutSource":
        return cls(observed, observed.n - observed.n // OUTER_FOLDS)

    @cached_property
    def fold(self) -> Array:
        sample, rng = self.observed.sample, create_rng(self.observed.seed, "outer folds")
        return PROCEDURES["k-fold"].build_plan(sample.treatment, OUTER_FOLDS, rng, sample.clusters).fold

    @property
    def identity(self) -> tuple[tuple[str, Any], ...]:
        return *self.observed.identity, ("held_out", OUTER_FOLDS)

    def derive_replication_seed(self, index: int) -> int:
        return derive_seed(self.observed.seed, "held out", index)

    def draw(self, index: int) -> Sample:
        return self.observed.sample.select_rows(np.flatnonzero(self.fold != index))

    def get_test_points(self, index: int) -> Array:
        return self.observed.sample.x[self.fold == index]
