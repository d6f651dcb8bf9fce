"""The built-in super learners."""

from cfsim_core.base_learners.super_learner.candidates import Linear, Mean, Network, Splines, Trees
from cfsim_core.base_learners.super_learner.ensemble import SuperLearner

# The paper's leaves hold 20 observations. Our forest counts bootstrap draws, of which a fraction 1 - 1/e is distinct.
_DRAWS_PER_LEAF = 32

# Karim and Mondol, section 2.2.2.
PAPER_SUPER_LEARNER = SuperLearner(
    (Linear(), Splines(4), Splines(6), Network(2), Trees(500, _DRAWS_PER_LEAF), Mean()), folds=10
)

# For live use: one parametric, one smooth and one adaptive candidate.
LIGHT_SUPER_LEARNER = SuperLearner((Linear(), Splines(4), Trees(32, 20, out_of_bag=True), Mean()), folds=5)
