"""The super learner: the mixture of candidate models that predicts best on held-out rows."""

from cfsim_core.base_learners.super_learner.ensemble import SuperLearner
from cfsim_core.base_learners.super_learner.libraries import LIGHT_SUPER_LEARNER, PAPER_SUPER_LEARNER

__all__ = ["LIGHT_SUPER_LEARNER", "PAPER_SUPER_LEARNER", "SuperLearner"]
