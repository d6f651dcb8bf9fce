"""Learners by name."""

from cfsim_core.estimands.intervals import Estimates
from cfsim_core.estimators import average, forests, meta
from cfsim_core.estimators.learner import BY_SIZE, Defaults, Learner

__all__ = ["BY_SIZE", "LEARNERS", "Defaults", "Estimates", "Learner"]

LEARNERS: dict[str, Learner] = {**meta.LEARNERS, **forests.LEARNERS, **average.LEARNERS}
