"""What is estimated: targets, scores and intervals."""

from cfsim_core.estimands.estimand import ATE, CATE, Estimand, Output
from cfsim_core.estimands.scores import compute_scores

__all__ = ["ATE", "CATE", "Estimand", "Output", "compute_scores"]
