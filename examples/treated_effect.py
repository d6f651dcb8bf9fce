"""An extension with a design that has its own setting, a new estimand, and a learner with percentile intervals.

cfsim simulate --extension examples/treated_effect.py --dgp selection --selection 0,1 --learner att,aipw --n 1000
"""

from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps import Design, Population
from cfsim_core.estimands import Estimand, Output
from cfsim_core.estimators import Defaults, Estimates, Learner
from cfsim_core.settings import Setting
from cfsim_core.stage import Stage

SELECTION = Setting("selection", "Selection", "How strongly x1 drives the treatment.", 1.0, minimum=0, maximum=2)
RESAMPLES = Setting("resamples", "Resamples", "The number of bootstrap samples.", 400, minimum=100, maximum=5000)


@dataclass(frozen=True)
class SelectionPopulation(Population):
    seed: int
    selection: float

    def covariates(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, 3))

    def propensity(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-self.selection * x[:, 0]))

    def baseline(self, x: Array) -> Array:
        return x[:, 0] + x[:, 1]

    def effect(self, x: Array) -> Array:
        return 1 + x[:, 0]

    def add_noise(self, mean: Array, rng: np.random.Generator) -> Array:
        return mean + rng.standard_normal(len(mean))

    def formulas(self) -> dict[str, str]:
        return {"Propensity": rf"\operatorname{{logit}} e(x) = {self.selection:g} x_1", "Effect": r"\tau(x) = 1 + x_1"}


def compute_true_att(population: Population, x: Array) -> float:
    return float(np.average(population.effect(x), weights=population.propensity(x)))


def estimate_att(stage: Stage) -> Estimates:
    """sum((A - (1 - A) e / (1 - e)) (Y - mu0)) / sum(A), with a bootstrap of its terms."""
    a, e = stage.treatment, stage.propensity()
    terms = (a - (1 - a) * e / (1 - e)) * (stage.outcome - stage.arm_outcome(0))
    rows = stage.create_rng("bootstrap").integers(len(a), size=(stage.settings["resamples"], len(a)))
    low, high = np.quantile(terms[rows].sum(axis=1) / a[rows].sum(axis=1), [0.025, 0.975])
    return Estimates(terms.sum() / a.sum(), ci_low=low, ci_high=high)


ATT = Estimand("Effect on the treated", {"difference": Output("Difference", compute_true_att)})
DESIGNS = {
    "selection": Design("Selection on gains", "Those who gain most are treated.", SelectionPopulation, [SELECTION])
}
LEARNERS = {
    "att": Learner(
        "ATT",
        "The doubly robust effect on the treated, with a percentile interval.",
        r"\sum \big(A - (1 - A) \tfrac{\hat e}{1 - \hat e}\big)(Y - \hat\mu_0) \big/ \sum A",
        estimate_att,
        models=("outcome", "propensity"),
        estimand=ATT,
        settings=[RESAMPLES],
        defaults=Defaults(("k-fold",), "glm", folds=5),
    )
}
