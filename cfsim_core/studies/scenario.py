"""Sources of data sets, including `Scenario`: a design with all its settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps import DESIGNS, Population, Sample
from cfsim_core.estimands.estimand import CATE, Estimand
from cfsim_core.seeds import create_rng, derive_seed
from cfsim_core.studies.settings import get_design_settings


class SampleSource(ABC):
    """A numbered series of data sets. Subclasses are hashable, and small enough to send to a worker."""

    n: int
    is_single_data_set = False  # if True, replications differ only in their seed, and each repetition is a task

    @property
    @abstractmethod
    def identity(self) -> tuple[tuple[str, Any], ...]:
        """The settings that determine the series, as part of its cache key."""

    @abstractmethod
    def derive_replication_seed(self, index: int) -> int: ...

    @abstractmethod
    def draw(self, index: int) -> Sample: ...

    @abstractmethod
    def get_test_points(self, index: int) -> Array:
        """The covariates at which a pointwise estimand is estimated."""

    @property
    def test_point_shape(self) -> tuple[int, ...]:
        return self.get_test_points(0).shape

    @property
    def population(self) -> Population | None:
        """The true functions, if they are known."""
        return None

    def compute_truth(self, estimand: Estimand) -> Array:
        """The true values, in the layout of the estimates: by output, or by test point within each arm."""
        raise TypeError(f"{type(self).__name__} has no known truth.")

    @property
    def true_effects(self) -> Array:
        return self.compute_truth(CATE)


@dataclass(frozen=True)
class Scenario(SampleSource):
    """Each design setting is also an attribute, which is None if this design lacks it or has no default for it."""

    dgp: str
    n: int
    validation: int
    seed: int
    settings: tuple[tuple[str, Any], ...] = ()  # values of the design's declared settings
    design_code: str | None = None

    def get_setting(self, name: str) -> Any:
        return dict(self.settings).get(name)

    if not TYPE_CHECKING:  # so that mypy still finds misspelled attributes

        def __getattr__(self, name: str) -> Any:
            if name not in get_design_settings():
                raise AttributeError(name)
            return self.get_setting(name)

    @property
    def p(self) -> int | None:
        return self.get_setting("p")

    @property
    def share(self) -> float | None:
        return self.get_setting("share")

    @cached_property
    def identity(self) -> tuple[tuple[str, Any], ...]:
        names = ("dgp", "n", "validation", "seed", "design_code")
        return *((name, getattr(self, name)) for name in names), *self.settings

    @property
    def population(self) -> Population:
        return _build_population(replace(self, n=0))[0]

    @property
    def points(self) -> Array:
        """The test points, which are the same for every N and replication."""
        return _build_population(replace(self, n=0))[1]

    @property
    def test_point_shape(self) -> tuple[int, ...]:
        """Avoids building the population if `p` is set."""
        return (self.validation, self.p) if self.p else self.points.shape

    def compute_truth(self, estimand: Estimand) -> Array:
        return _compute_truth(replace(self, n=0), estimand)

    def get_test_points(self, index: int) -> Array:
        return self.points

    def derive_replication_seed(self, index: int) -> int:
        # The design's other settings are omitted: common random numbers reduce the variance of comparisons.
        return derive_seed(self.seed, "replication", self.n, index)

    def draw(self, index: int) -> Sample:
        return self.population.draw(self.n, create_rng(self.derive_replication_seed(index), "data"))


@lru_cache(maxsize=16)
def _build_population(scenario: Scenario) -> tuple[Population, Array]:
    population = DESIGNS[scenario.dgp].build(seed=scenario.seed, **dict(scenario.settings))
    points = population.validation_points(scenario.validation, create_rng(scenario.seed, "validation"))
    points.flags.writeable = False
    return population, points


@lru_cache(maxsize=128)
def _compute_truth(scenario: Scenario, estimand: Estimand) -> Array:
    population, names = scenario.population, estimand.list_outputs(DESIGNS[scenario.dgp].traits.has_binary_outcome)
    if estimand.is_pointwise:
        truth = np.array(estimand.outputs[names[0]].compute_truth(population, scenario.points)).T.ravel()
    else:
        x = population.draw_reference_covariates(create_rng(scenario.seed, "everyone"))
        truth = np.array([estimand.outputs[name].compute_truth(population, x) for name in names])
    truth.flags.writeable = False
    return truth
