"""Estimators of the average effect. Each receives all folds' held-out nuisances at once.

Arrays have a column for each arm. Results follow the outputs of `ATE`.
"""

from functools import partial

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.errors import DataError
from cfsim_core.estimands.contrasts import compute_asymptotic_variance, compute_contrasts
from cfsim_core.estimands.estimand import ATE
from cfsim_core.estimands.intervals import Estimates
from cfsim_core.estimands.scores import compute_inverse_weights, compute_scores
from cfsim_core.estimators import colours
from cfsim_core.estimators.learner import BY_SIZE, Defaults, Learner
from cfsim_core.estimators.targeting import update_outcome_model
from cfsim_core.stage import Stage


def _predict_outcomes(stage: Stage) -> Array:
    """Q(a, X)"""
    return np.column_stack([stage.joint_outcome(0), stage.joint_outcome(1)])


def _compute_defined_contrasts(stage: Stage, means: Array) -> tuple[Array, Array]:
    values, slopes = compute_contrasts(means, stage.fits.sample.has_binary_outcome)
    # If an arm's outcome is constant, a ratio would depend only on the fit's convergence tolerance.
    if any(np.ptp(stage.outcome[stage.treatment == arm]) == 0 for arm in (0, 1)):
        values[1:] = np.nan
    return values, slopes


def estimate_by_g_formula(stage: Stage) -> Array:
    """The mean of Q. Its error depends on the outcome model, so it has no standard error."""
    return _compute_defined_contrasts(stage, _predict_outcomes(stage).mean(axis=0))[0]


def estimate_by_ipw(stage: Stage) -> Array:
    """sum(H Y) / sum(H). Its error depends on the propensity model, so it has no standard error."""
    h = compute_inverse_weights(stage.treatment, stage.propensity())
    return _compute_defined_contrasts(stage, stage.outcome @ h / h.sum(axis=0))[0]


def estimate_by_aipw(stage: Stage) -> Estimates:
    """The mean of Q + H (Y - Q) over all rows, with the variance of double machine learning."""
    scores = compute_scores(
        stage.outcome, stage.treatment, _predict_outcomes(stage), stage.propensity()
    ).potential_outcomes
    stage.diagnostics.record_values("pseudo-outcome", stage.rows, scores[:, 1] - scores[:, 0])
    value, slopes = _compute_defined_contrasts(stage, scores.mean(axis=0))
    return Estimates(
        value, np.sqrt(compute_asymptotic_variance(scores @ slopes.T, stage.clusters, ddof=0) / len(scores))
    )


def estimate_by_tmle(stage: Stage) -> Estimates:
    """The mean of the targeted Q*. Its mean and variance are taken in each fold, and averaged over the folds."""
    all_outcomes = stage.fits.sample.outcome
    if np.ptp(all_outcomes) == 0:
        raise DataError(f"The outcome is {all_outcomes[0]:g} in every row, so there is no effect to estimate.")
    q, g, a, y, clusters = _predict_outcomes(stage), stage.propensity(), stage.treatment, stage.outcome, stage.clusters
    with stage.timed():
        q = update_outcome_model(q, y, a, g, all_outcomes)
        # A fold may hold too few clusters to have a variance, so clustered rows count as one fold.
        fold_indices = stage.fold if clusters is None else np.zeros(len(y))
        folds = [fold_indices == fold for fold in np.unique(fold_indices)]
        means = np.mean([q[fold].mean(axis=0) for fold in folds], axis=0)
        value, slopes = _compute_defined_contrasts(stage, means)
        influence = compute_scores(y, a, q, g).potential_outcomes @ slopes.T
        variances = [compute_asymptotic_variance(influence[fold], clusters) for fold in folds]
    return Estimates(value, np.sqrt(np.mean(variances, axis=0) / len(y)))


_create_learner = partial(
    Learner,
    estimand=ATE,
    defaults=Defaults(("cross-fit-all",), "super-learner-light", folds=5, repeats=25, clip=BY_SIZE),
)

LEARNERS = {
    "tmle": _create_learner(
        "TMLE",
        "Updates the outcome model so that its weighted residuals sum to zero, then averages it.",
        r"\operatorname{logit} Q^*_a = \operatorname{logit} \hat Q_a + \varepsilon_a / \hat g_a,\ \ "
        r"\hat\psi = \operatorname{mean}(Q^*_1 - Q^*_0)",
        estimate_by_tmle,
        models=("outcome", "propensity"),
        colour=colours.PURPLE,
    ),
    "aipw": _create_learner(
        "AIPW",
        "Averages the doubly robust score: the outcome model, corrected by its weighted residuals.",
        r"\hat\psi = \operatorname{mean}\Big(\hat Q_1 - \hat Q_0 + \frac{A\,(Y - \hat Q_1)}{\hat g} "
        r"- \frac{(1 - A)(Y - \hat Q_0)}{1 - \hat g}\Big)",
        estimate_by_aipw,
        models=("outcome", "propensity"),
        colour=colours.TEAL,
    ),
    "ipw": _create_learner(
        "IPW",
        "Compares the arms' mean outcomes, with each observation weighted by its inverse propensity.",
        r"\hat\psi = \frac{\sum A Y / \hat g}{\sum A / \hat g} "
        r"- \frac{\sum (1 - A) Y / (1 - \hat g)}{\sum (1 - A) / (1 - \hat g)}",
        estimate_by_ipw,
        models=("propensity",),
        colour=colours.OLIVE,
    ),
    "g-formula": _create_learner(
        "G-formula",
        "Averages the outcome model's predicted effects, with no correction.",
        r"\hat\psi = \operatorname{mean}(\hat Q_1 - \hat Q_0)",
        estimate_by_g_formula,
        models=("outcome",),
        colour=colours.WINE,
    ),
}
