"""A method: a learner under a procedure, with its base learners."""

from dataclasses import dataclass, replace
from math import log, sqrt
from typing import TYPE_CHECKING, Any

from cfsim_core.base_learners import BASE_LEARNERS, BaseLearner, BaseLearnerChoice, UserEstimatorLearner
from cfsim_core.dgps import Population
from cfsim_core.estimands.estimand import Estimand
from cfsim_core.estimators import LEARNERS
from cfsim_core.jit import WarmUp
from cfsim_core.stage.nuisances import ModelConfiguration
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.settings import get_tuning_settings

_MAX_CLIP_BOUND = 0.4


@dataclass(frozen=True)
class Method:
    """Settings that do not affect this method are None, and are excluded from its cache key.

    Each setting that a learner or a base learner declares is also an attribute.
    """

    learner: str
    procedure: str
    base_learner: BaseLearnerChoice | None = None
    propensity_learner: BaseLearnerChoice | None = None
    final_learner: BaseLearnerChoice | None = None
    folds: int | None = None
    repeats: int | None = None
    clip: float | str | None = None  # a bound, or BY_SIZE
    contrast: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()  # values of the learner's and base learners' declared settings
    code: str | None = None  # the digests of the extensions that it uses

    def get_setting(self, name: str) -> Any:
        return dict(self.settings).get(name)

    if not TYPE_CHECKING:  # so that mypy still finds misspelled attributes

        def __getattr__(self, name: str) -> Any:
            if name not in get_tuning_settings():
                raise AttributeError(name)
            return self.get_setting(name)

    def to_dict(self) -> dict[str, Any]:
        """All settings by name. It is the method's part of the cache key."""
        return {name: value for name, value in vars(self).items() if name != "settings"} | dict(self.settings)

    @property
    def trees(self) -> int | None:
        return self.get_setting("trees")

    @property
    def label(self) -> str:
        learner = LEARNERS[self.learner]
        return f"{learner.title} · {self.procedure}" if learner.holds_out else learner.title

    @property
    def estimand(self) -> Estimand:
        return LEARNERS[self.learner].estimand

    @property
    def choices(self) -> tuple[BaseLearnerChoice | None, ...]:
        return self.base_learner, self.propensity_learner, self.final_learner

    @property
    def repetitions(self) -> range:
        return range(self.repeats or 1)

    @property
    def as_stored(self) -> "Method":
        """A copy without `repeats` and `contrast`, which only select among stored results."""
        return replace(self, repeats=None, contrast=None)

    @property
    def is_storable(self) -> bool:
        return all(choice.is_storable for choice in self.choices if isinstance(choice, UserEstimatorLearner))

    @property
    def warm_ups(self) -> set[WarmUp]:
        parts = [LEARNERS[self.learner], *map(self.build_base_learner, self.choices)]
        return {step for part in parts if part for step in part.warm_ups}

    @property
    def choice_without_out_of_bag(self) -> BaseLearnerChoice | None:
        """A base learner that lacks the out-of-bag predictions that the procedure requires, if any."""
        if LEARNERS[self.learner].holds_out:
            for role, choice in (("outcome", self.base_learner), ("propensity", self.propensity_learner)):
                learner = self.build_base_learner(choice)
                if role in PROCEDURES[self.procedure].out_of_bag and learner and not learner.has_out_of_bag:
                    return choice
        return None

    def compute_clip_bound(self, n: int) -> float | None:
        """The minimum distance of propensities from 0 and 1, for a sample of `n` rows."""
        return min(5 / (sqrt(n) * log(n)), _MAX_CLIP_BOUND) if isinstance(self.clip, str) else self.clip

    def build_base_learner(self, choice: BaseLearnerChoice | None) -> BaseLearner | None:
        return BASE_LEARNERS[choice].build_with(dict(self.settings)) if isinstance(choice, str) else choice

    def build_configuration(self, n: int, population: Population | None = None) -> ModelConfiguration:
        outcome, propensity, final = map(self.build_base_learner, self.choices)
        return ModelConfiguration(
            outcome, propensity, final, self.compute_clip_bound(n), dict(self.settings), population
        )
