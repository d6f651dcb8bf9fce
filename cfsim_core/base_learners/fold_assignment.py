"""The inner folds on which base learners tune and weight their models."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.interface import Problem
from cfsim_core.folds import compute_stratified_order


def assign_inner_folds(problem: Problem, n_folds: int) -> Array:
    """Return each row's fold index, in [0, n_folds), as a function of `problem.seed`.

    Folds contain whole clusters, and are stratified by the target if `problem.is_probability`. With fewer than
    `n_folds` rows or clusters, the highest indices are unused.
    """
    strata = problem.target if problem.is_probability else np.zeros(len(problem.target))
    return compute_stratified_order(strata, np.random.default_rng(problem.seed), problem.clusters) % n_folds
