"""Base learners by name: the regression methods from which meta-learners are built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cfsim_core.base_learners.additive import Additive, Stack
from cfsim_core.base_learners.cost import FitCost
from cfsim_core.base_learners.forest import Forest
from cfsim_core.base_learners.interface import BaseLearner, Model, Problem
from cfsim_core.base_learners.scikit import Boosting, Glm, ScikitLasso
from cfsim_core.base_learners.settings import MIN_LEAF, SHARED_SETTINGS, TREES
from cfsim_core.base_learners.super_learner import LIGHT_SUPER_LEARNER, PAPER_SUPER_LEARNER
from cfsim_core.base_learners.user_estimator import UserEstimatorLearner
from cfsim_core.settings import Declarations, Setting, collect_declarations

__all__ = [
    "BASE_LEARNERS",
    "ORACLE",
    "BaseLearner",
    "BaseLearnerChoice",
    "Model",
    "NamedBaseLearner",
    "Problem",
    "UserEstimatorLearner",
]

ORACLE = "oracle"
ORACLE_FINAL_LEARNER = "forest"  # the last stage is always estimated
BaseLearnerChoice = str | UserEstimatorLearner


@dataclass(frozen=True)
class NamedBaseLearner:
    """A base learner's registry entry.

    Parameters
    ----------
    title, summary : its name, and one sentence.
    build : takes its settings as keywords, and returns a `BaseLearner`. None if nothing is fitted.
    settings : its own `Setting`s, or the names of shared ones such as "trees".
    cost : approximates its CPU time, for a shared server's limits.

    Examples
    --------
    >>> NamedBaseLearner("Neighbours", "The mean of the k nearest rows.", Neighbours, [Setting("k", "k", "", 25)])
    """

    title: str
    summary: str
    build: Callable[..., BaseLearner] | None
    settings: Declarations = ()
    cost: FitCost = FitCost()  # noqa: RUF009 (immutable)
    code: str | None = None  # the digest of the extension that defines it

    @cached_property
    def declared_settings(self) -> dict[str, Setting]:
        return collect_declarations(self.settings, SHARED_SETTINGS)

    def build_with(self, values: Mapping[str, Any]) -> BaseLearner | None:
        """Settings that `values` lacks take their defaults."""
        arguments = {name: values.get(name, setting.default) for name, setting in self.declared_settings.items()}
        return self.build(**arguments) if self.build else None


BASE_LEARNERS = {
    "forest": NamedBaseLearner(
        "Forest",
        "A random forest with the paper's settings.",
        Forest,
        (TREES, MIN_LEAF),
        FitCost(0, 0, per_tree_and_row=2e-7),
    ),
    "glm": NamedBaseLearner(
        "Linear model", "Least squares, and logistic regression for probabilities.", Glm, cost=FitCost(0.1, 0.003)
    ),
    "lasso": NamedBaseLearner("Lasso", "Linear and logistic lasso, with a cross-validated penalty.", ScikitLasso),
    "additive": NamedBaseLearner("Additive", "A sum of curves in the covariates that a lasso keeps.", Additive),
    "stack": NamedBaseLearner(
        "Stack", "Additive models and forests, weighted by their held-out error.", Stack, (TREES, MIN_LEAF), FitCost(2)
    ),
    "boosting": NamedBaseLearner("Boosting", "Histogram gradient boosting from scikit-learn, stopped early.", Boosting),
    "super-learner": NamedBaseLearner(
        "Super learner",
        "Karim and Mondol's six candidates, weighted by 10-fold cross-validation.",
        lambda: PAPER_SUPER_LEARNER,
        cost=FitCost(8),
    ),
    "super-learner-light": NamedBaseLearner(
        "Super learner (light)",
        "A smaller library than the paper's, quick enough for live use.",
        lambda: LIGHT_SUPER_LEARNER,
        cost=FitCost(0.5, 0),
    ),
    "super-learner-no-network": NamedBaseLearner(
        "Super learner, no network",
        "The paper's library as in its NHANES analysis: without the neural network.",
        lambda: PAPER_SUPER_LEARNER.exclude_candidates("network"),
        cost=FitCost(6),
    ),
    ORACLE: NamedBaseLearner(
        "True nuisances", "The design's true functions: what perfect nuisances would buy.", None, cost=FitCost(0, 0)
    ),
}
