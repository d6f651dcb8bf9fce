"""The sparse additive model, alone and stacked with forests."""

from cfsim_core.base_learners.additive.learner import Additive
from cfsim_core.base_learners.additive.stack import Stack

__all__ = ["Additive", "Stack"]
