"""What a learner estimates: its outputs, their true values, and how repetitions are pooled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps import Population
from cfsim_core.estimands.contrasts import compute_contrasts
from cfsim_core.estimands.intervals import PoolingRule, aggregate_by_median


class Output(NamedTuple):
    """One number that an estimand defines.

    Parameters
    ----------
    title : its name in menus.
    compute_truth : takes the population and covariates `x` of shape (rows, columns). For a pointwise estimand `x`
        holds the test points, and it returns (rows,) or (rows, arms - 1). Otherwise `x` is a large sample of the
        population, and it returns a float.
    is_log_ratio : such an output exists only for an outcome of 0 and 1, and analyses report its exponential.
    """

    title: str
    compute_truth: Callable[[Population, Array], Array | float]
    is_log_ratio: bool = False


@dataclass(frozen=True, eq=False)
class Estimand:
    """A target of estimation. Learners are judged against its truth, and compared only if they share it.

    Parameters
    ----------
    title : its name in results.
    outputs : by the value of the setting `contrast` that selects each. A learner returns them in this order, log
        ratios last. The first is the default.
    is_pointwise : whether it has a value at each test point. It then has one output.
    pool : combines the repetitions of a split.

    Examples
    --------
    >>> def compute_att(population, x):
    ...     return np.average(population.effect(x), weights=population.propensity(x))
    >>> ATT = Estimand("Effect on the treated", {"difference": Output("Difference", compute_att)})
    """

    title: str
    outputs: Mapping[str, Output]
    is_pointwise: bool = False
    pool: PoolingRule = aggregate_by_median

    def list_outputs(self, has_binary_outcome: bool) -> list[str]:
        return [name for name, output in self.outputs.items() if has_binary_outcome or not output.is_log_ratio]


def _compute_true_ratio(index: int, population: Population, x: Array) -> float:
    risks = population.baseline(x).mean() + np.array([0, population.effect(x).mean()])
    return float(compute_contrasts(risks, is_binary=True)[0][index])


CATE = Estimand(
    "Conditional effect",
    {"difference": Output("Difference", lambda population, x: population.effect(x))},
    is_pointwise=True,
)
ATE = Estimand(
    "Average effect",
    {
        "difference": Output("Difference", lambda population, x: population.effect(x).mean()),
        "risk-ratio": Output("Log risk ratio", partial(_compute_true_ratio, 1), is_log_ratio=True),
        "odds-ratio": Output("Log odds ratio", partial(_compute_true_ratio, 2), is_log_ratio=True),
    },
)
