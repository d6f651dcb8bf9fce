"""An extension with a design, a learner and a base learner.

cfsim simulate --extension examples/my_lab.py --dgp wave --learner u,r --procedure k-fold --base-learner neighbours
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners import NamedBaseLearner, Problem
from cfsim_core.base_learners.scikit import ScikitLearner
from cfsim_core.dgps.okasa import friedman_design
from cfsim_core.estimators import Learner
from cfsim_core.stage import Stage


def wave(x: Array) -> Array:
    return 1 + np.sin(2 * np.pi * x[:, 0])


def u_learner(stage: Stage) -> Array:
    """The R-learner without its weights."""
    return stage.regress("u", (stage.outcome - stage.mean_outcome()) / (stage.treatment - stage.propensity()))


@dataclass(frozen=True)
class Neighbours(ScikitLearner):
    def estimator(self, problem: Problem) -> Any:
        from sklearn.neighbors import KNeighborsRegressor

        return KNeighborsRegressor(min(25, len(problem.target)))


DESIGNS = {"wave": friedman_design("Wave", "One full wave along x1.", Fraction(1, 4), wave, r"1 + \sin(2\pi x_1)")}
LEARNERS = {"u": Learner("U", "Regresses the ratio of the residuals.", r"\frac{Y - \hat m}{A - \hat e}", u_learner)}
BASE_LEARNERS = {"neighbours": NamedBaseLearner("Neighbours", "The mean of the 25 nearest rows.", Neighbours)}
