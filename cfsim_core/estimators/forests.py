"""The forest estimators as learners. They split on the effect's covariates; nuisances also use the controls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.settings import TREES
from cfsim_core.causal_forests import CRITERIA
from cfsim_core.estimands.intervals import Estimates
from cfsim_core.estimands.scores import compute_scores
from cfsim_core.estimators import colours
from cfsim_core.estimators.learner import Defaults, Learner, LearnerCost
from cfsim_core.jit import WarmUp
from cfsim_core.settings import Setting
from cfsim_core.stage import Stage

# The forests are imported inside the functions, so that listing the learners does not load numba.


def estimate_by_causal_forest(stage: Stage) -> Estimates:
    """Regress Y - m on A - e, locally."""
    from cfsim_core.causal_forests.honest_forest import HonestForest, HonestSettings

    a, e = stage.treatment, stage.propensity()
    a_residual = a - e if e.ndim == 1 else (a[:, None] == np.arange(1, e.shape[1])) - e[:, 1:]
    settings = HonestSettings(criterion=stage.settings["criterion"])
    y_residual = stage.outcome - stage.mean_outcome()
    return _fit_and_predict(stage, partial(HonestForest.from_residuals, settings=settings), y_residual, a_residual)


def estimate_by_dr_forest(stage: Stage) -> Estimates:
    """Average each arm's doubly robust score against arm 0, locally."""
    from cfsim_core.causal_forests.honest_forest import HonestForest

    e = stage.propensity()
    outcome_means = np.column_stack([stage.joint_outcome(arm) for arm in range(stage.fits.sample.arms or 0)])
    return _fit_and_predict(
        stage, HonestForest.from_scores, compute_scores(stage.outcome, stage.treatment, outcome_means, e).effects
    )


def estimate_by_ortho_forest(stage: Stage, doubly_robust: bool) -> Estimates:
    from cfsim_core.causal_forests.ortho_forest import OrthoForest

    sample = stage.fits.sample
    controls = np.delete(sample.x[stage.rows], sample.effect_columns, axis=1)
    fit = partial(OrthoForest.fit, doubly_robust=doubly_robust, discrete=sample.arms is not None)
    return _fit_and_predict(stage, fit, stage.treatment, stage.outcome, controls)


def _fit_and_predict(stage: Stage, fit: Callable[..., Any], *columns: Array) -> Estimates:
    # Sorted by row index, so that procedures with the same training rows produce the same forest.
    order, sample = np.argsort(stage.rows), stage.fits.sample
    rows = stage.rows[order]
    with stage.timed():
        x, seed = sample.x[rows][:, sample.effect_columns], stage.fits.derive_fit_seed("honest forest", rows)
        forest = fit(
            x, *(column[order] for column in columns), stage.settings["trees"], seed, sample.get_clusters(rows)
        )
    if stage.diagnostics.forests is not None:
        stage.diagnostics.forests.append((rows, forest))
    with stage.timed(is_prediction=True):
        effects = forest.estimate_effects(stage.fits.points[:, sample.effect_columns])
        return Estimates(effects.values.T.ravel(), effects.standard_errors.T.ravel())


def _compile_honest_forest() -> None:
    from cfsim_core.causal_forests.honest_forest import HonestForest

    x = np.eye(8)
    forest = HonestForest.from_residuals(x, x[0], x[1], trees=1, seed=0)
    forest.compute_kernel_weights(x[0])
    forest.estimate_effects(x).compute_standard_error(np.ones(1))


def _compile_ortho_forest() -> None:
    from cfsim_core.causal_forests.ortho_forest import OrthoForest

    x = np.random.default_rng(0).random((64, 2))
    OrthoForest.fit(x, x[:, 0], x[:, 1], None, trees=1, seed=0, discrete=False).estimate_effects(x[:2])


_CRITERION = Setting(
    "criterion",
    "Causal forest splits on",
    "The causal forest's splitting criterion.",
    "mse",
    choices=dict(zip(CRITERIA, ("squared error", "heterogeneity"), strict=True)),
    caption="splits on {}",
    neutral_value="mse",
    is_advanced=True,
)
_create_honest_learner = partial(
    Learner,
    models=("outcome", "propensity"),
    defaults=Defaults(("k-fold",), folds=2),
    cost=LearnerCost(per_tree=6e-9),
    warm_ups=(WarmUp("honest-forest", _compile_honest_forest, compiles=True),),
)
_create_orthogonal_learner = partial(
    Learner,
    models=(),
    holds_out=False,
    settings=(TREES,),
    cost=LearnerCost(per_tree=6e-9, per_test_point=3e-8),
    warm_ups=(WarmUp("ortho-forest", _compile_ortho_forest, compiles=True),),
)

LEARNERS = {
    "causal-forest": _create_honest_learner(
        "Causal forest",
        "Regresses outcome residuals on treatment residuals, with the kernel weights of an honest forest.",
        r"\hat\tau(x) = \operatorname{argmin}_\tau \sum K_i(x)\,"
        r"\big(Y_i - \hat m_i - \tau\,(A_i - \hat e_i) - c\big)^2",
        estimate_by_causal_forest,
        treatments=("binary", "multi-valued", "continuous"),
        settings=(TREES, _CRITERION),
        colour=colours.PURPLE,
    ),
    "dr-forest": _create_honest_learner(
        "DR forest",
        "Averages the doubly robust score with the kernel weights of an honest forest.",
        r"\hat\tau(x) = \sum K_i(x)\,\hat\psi_i",
        estimate_by_dr_forest,
        treatments=("binary", "multi-valued"),
        settings=(TREES,),
        colour=colours.TEAL,
    ),
    "dml-ortho-forest": _create_orthogonal_learner(
        "DML ortho forest",
        "A causal forest that refits its nuisances in every node, and again around each test point.",
        r"\hat\tau(x) = \operatorname{argmin}_\tau \sum K_i(x)\,\big(Y_i - \hat m_{x,i} - (\tau + \beta'(X_i - x))"
        r"(A_i - \hat e_{x,i})\big)^2 + \lambda \lVert\beta\rVert^2",
        partial(estimate_by_ortho_forest, doubly_robust=False),
        colour=colours.OLIVE,
        treatments=("binary", "multi-valued", "continuous"),
    ),
    "dr-ortho-forest": _create_orthogonal_learner(
        "DR ortho forest",
        "A DR forest that refits its nuisances in every node, and again around each test point.",
        r"\hat\tau(x) = \operatorname{argmin}_\tau \sum K_i(x)\,\big(\hat\psi_{x,i} - \tau - \beta'(X_i - x)\big)^2 "
        r"+ \lambda \lVert\beta\rVert^2",
        partial(estimate_by_ortho_forest, doubly_robust=True),
        colour=colours.WINE,
        treatments=("binary", "multi-valued"),
    ),
}
