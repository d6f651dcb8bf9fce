"""The meta-learners of Okasa (2022), Algorithms 1 to 5. Each returns effects at the test points."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners import ORACLE, BaseLearnerChoice
from cfsim_core.estimands.scores import DoublyRobustScores, compute_inverse_weights, compute_scores
from cfsim_core.estimators import colours
from cfsim_core.estimators.learner import Defaults, Learner
from cfsim_core.stage import Stage


def estimate_by_s_learner(stage: Stage, force_treatment: bool = False) -> Array:
    """tau(x) = mu(x, 1) - mu(x, 0)"""
    return stage.joint_outcome_at_points(1, force_treatment) - stage.joint_outcome_at_points(0, force_treatment)


def estimate_by_sw_learner(stage: Stage) -> Array:
    return estimate_by_s_learner(stage, force_treatment=True)


def estimate_by_t_learner(stage: Stage) -> Array:
    """tau(x) = mu1(x) - mu0(x)"""
    return stage.arm_outcome_at_points(1) - stage.arm_outcome_at_points(0)


def estimate_by_x_learner(stage: Stage) -> Array:
    """tau(x) = e(x) tau0(x) + (1 - e(x)) tau1(x), where tau_a regresses the imputed effects of arm a."""
    y, treated, untreated = stage.outcome, stage.treatment == 1, stage.treatment == 0
    tau1 = stage.regress("tau1", y[treated] - stage.arm_outcome(0, treated), where=treated)
    tau0 = stage.regress("tau0", stage.arm_outcome(1, untreated) - y[untreated], where=untreated)
    e = stage.propensity_at_points()
    return e * tau0 + (1 - e) * tau1


def _compute_scores(stage: Stage, propensity: Array) -> DoublyRobustScores:
    outcome_means = np.column_stack([stage.arm_outcome(0), stage.arm_outcome(1)])
    return compute_scores(stage.outcome, stage.treatment, outcome_means, propensity)


def estimate_by_dr_learner(stage: Stage) -> Array:
    """Regress the doubly robust score on the covariates."""
    return stage.regress("dr", _compute_scores(stage, stage.propensity()).effects[:, 0])


def estimate_by_ndr_learner(stage: Stage) -> Array:
    """The DR-learner's forest, with each arm's weights scaled to sum to 1 at every point (Knaus 2022)."""
    propensity = stage.propensity()
    scores, weights = _compute_scores(stage, propensity), compute_inverse_weights(stage.treatment, propensity)
    columns = np.column_stack([np.diff(scores.outcome_means), scores.corrections, weights])
    difference, correction0, correction1, h0, h1 = stage.regress("dr", scores.effects[:, 0], average=columns).T
    # Where the forest weights no row of an arm, that arm's correction is 0 too.
    return np.asarray(difference + correction1 / np.where(h1 > 0, h1, 1) - correction0 / np.where(h0 > 0, h0, 1))


def _find_sw_incompatibility(base: BaseLearnerChoice | None, _: BaseLearnerChoice | None) -> str | None:
    return (
        None
        if base in ("forest", ORACLE)
        else f"it changes the splits of base_learner=forest, so with {base} it equals S"
    )


def _find_ndr_incompatibility(_: BaseLearnerChoice | None, final: BaseLearnerChoice | None) -> str | None:
    return None if final == "forest" else f"it needs the weights of a forest as its last stage, not {final}"


def estimate_by_r_learner(stage: Stage) -> Array:
    """Regress (Y - m) / (A - e) on the covariates, with weights (A - e)^2."""
    y_residual = stage.outcome - stage.mean_outcome()
    a_residual = stage.treatment - stage.propensity()
    return stage.regress("r", y_residual / a_residual, weight=a_residual**2)


LEARNERS = {
    "s": Learner(
        "S",
        "One model of the outcome, with the treatment as one more covariate.",
        r"\hat\tau(x) = \hat\mu(x, 1) - \hat\mu(x, 0)",
        estimate_by_s_learner,
        models=("outcome",),
        holds_out=False,
        colour=colours.SKY,
        oracle_equivalent="t",
    ),
    "sw": Learner(
        "SW",
        "The S-learner, with the treatment as a split candidate in every node of the forest.",
        r"\hat\tau(x) = \hat\mu(x, 1) - \hat\mu(x, 0)",
        estimate_by_sw_learner,
        models=("outcome",),
        holds_out=False,
        colour=colours.PINK,
        oracle_equivalent="t",
        find_incompatibility=_find_sw_incompatibility,
    ),
    "t": Learner(
        "T",
        "One outcome model for each arm, and their difference.",
        r"\hat\tau(x) = \hat\mu_1(x) - \hat\mu_0(x)",
        estimate_by_t_learner,
        models=("outcome",),
        holds_out=False,
        colour=colours.ORANGE,
    ),
    "x": Learner(
        "X",
        "Imputes each observation's effect from the other arm's model, regresses per arm, and weights by propensity.",
        r"Y - \hat\mu_0(X) \to \hat\tau_1,\ \ \hat\mu_1(X) - Y \to \hat\tau_0,\ \ "
        r"\hat\tau = \hat e\,\hat\tau_0 + (1 - \hat e)\,\hat\tau_1",
        estimate_by_x_learner,
        predicts_training_rows=False,
        colour=colours.GREEN,
    ),
    "dr": Learner(
        "DR",
        "Regresses the doubly robust score on the covariates.",
        r"\hat\mu_1 - \hat\mu_0 + \frac{A\,(Y - \hat\mu_1)}{\hat e} "
        r"- \frac{(1 - A)(Y - \hat\mu_0)}{1 - \hat e} \to \hat\tau",
        estimate_by_dr_learner,
        colour=colours.BLUE,
    ),
    "ndr": Learner(
        "NDR",
        "The DR-learner, with the inverse propensity weights normalised around each test point.",
        r"\hat\tau(x) = \sum a_i (\hat\mu_1 - \hat\mu_0) + \frac{\sum a_i h_1 (Y - \hat\mu_1)}{\sum a_i h_1} "
        r"- \frac{\sum a_i h_0 (Y - \hat\mu_0)}{\sum a_i h_0}",
        estimate_by_ndr_learner,
        defaults=Defaults(final_learner="forest"),
        colour=colours.INDIGO,
        find_incompatibility=_find_ndr_incompatibility,
    ),
    "r": Learner(
        "R",
        "Regresses outcome residuals on treatment residuals.",
        r"\frac{Y - \hat m}{A - \hat e} \to \hat\tau \text{, with weights } (A - \hat e)^2",
        estimate_by_r_learner,
        colour=colours.VERMILION,
    ),
}
