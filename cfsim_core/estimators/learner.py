"""A learner's registry entry. Other modules read it, and refer to no learner by name."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from cfsim_core.arrays import Array
from cfsim_core.base_learners import BaseLearnerChoice
from cfsim_core.base_learners.settings import SHARED_SETTINGS
from cfsim_core.dgps.population import Treatment
from cfsim_core.estimands.estimand import CATE, Estimand
from cfsim_core.estimands.intervals import Estimates
from cfsim_core.estimators.colours import GREY
from cfsim_core.jit import WarmUp
from cfsim_core.settings import Declarations, Setting, collect_declarations
from cfsim_core.stage import Stage

ModelRole = Literal["outcome", "propensity", "final"]
BY_SIZE = "by-size"  # as a clipping bound: 5 / (sqrt(n) ln n)


class Defaults(NamedTuple):
    """A learner's values for settings that a study does not set."""

    procedures: tuple[str, ...] = ("full", "cross-fit")
    base_learner: str = "forest"
    final_learner: str | None = None  # None follows the base learner
    folds: int = 3
    repeats: int = 1
    clip: float | str = 0.01


class LearnerCost(NamedTuple):
    """Seconds that a learner takes beyond its base learners, for each cell of the training table."""

    per_tree: float = 0
    per_test_point: float = 0


@dataclass(frozen=True)
class Learner:
    """An estimator, written as a function of a `Stage`.

    Parameters
    ----------
    title, summary, formula : its name, one sentence, and LaTeX.
    estimate : returns the estimand's values as an array, or as `Estimates` with their uncertainty.
    models : the roles of the base learners that it uses.
    holds_out : whether procedures apply to it.
    predicts_training_rows : whether it evaluates a nuisance model at rows that may be in its training set.
    estimand : what it estimates. The default is the effect at each test point.
    treatments : the kinds of treatment that it takes.
    settings : its own `Setting`s, or the names of shared ones. It reads them from `stage.settings`.
    find_incompatibility : takes the base learner and the final learner, and returns why they are unsupported, or None.
    defaults : its values for settings that a study does not set.
    oracle_equivalent : the learner that gives identical estimates with true nuisances.

    Examples
    --------
    >>> Learner("T", "Two outcome models.", r"\\mu_1 - \\mu_0", estimate_t, models=("outcome",), holds_out=False)
    """

    title: str
    summary: str
    formula: str
    estimate: Callable[[Stage], Array | Estimates]
    models: tuple[ModelRole, ...] = ("outcome", "propensity", "final")
    holds_out: bool = True
    predicts_training_rows: bool = True
    _: KW_ONLY
    estimand: Estimand = CATE
    treatments: tuple[Treatment, ...] = ("binary",)
    settings: Declarations = ()
    defaults: Defaults = Defaults()  # noqa: RUF009 (immutable)
    find_incompatibility: Callable[[BaseLearnerChoice | None, BaseLearnerChoice | None], str | None] | None = None
    oracle_equivalent: str | None = None
    colour: str = GREY
    cost: LearnerCost = LearnerCost()  # noqa: RUF009 (immutable)
    warm_ups: tuple[WarmUp, ...] = ()
    code: str | None = None  # the digest of the extension that defines it

    @cached_property
    def declared_settings(self) -> dict[str, Setting]:
        return collect_declarations(self.settings, SHARED_SETTINGS)
