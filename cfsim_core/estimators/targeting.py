"""The targeting step of TMLE."""

import numpy as np

from cfsim_core.arrays import Array

OUTCOME_BOUND = 0.0005
_MAX_ITERATIONS = 100


def update_outcome_model(q: Array, y: Array, treatment: Array, propensity: Array, all_outcomes: Array) -> Array:
    """Q*: one logistic fit with offset logit Q and the covariates A / g and (1 - A) / (1 - g), on all rows.

    No row has both covariates, so the fit separates into one for each arm.
    """
    from scipy.special import expit, logit

    low, span = all_outcomes.min(), np.ptp(all_outcomes)
    offset = logit(np.clip((q - low) / span, OUTCOME_BOUND, 1 - OUTCOME_BOUND))
    h = 1 / np.column_stack([1 - propensity, propensity])
    arm_masks = (treatment == 0, treatment == 1)
    epsilons = [
        _solve_fluctuation(offset[rows, arm], h[rows, arm], (y[rows] - low) / span)
        for arm, rows in enumerate(arm_masks)
    ]
    return np.asarray(low + span * expit(offset + h * epsilons))


def _solve_fluctuation(offset: Array, h: Array, y: Array) -> float:
    """The root of sum h (y - expit(offset + epsilon h)), which is decreasing in epsilon.

    Newton's steps overshoot when weights are extreme, so a step outside the bracket is replaced by bisection.
    An arm without events has no root, and converges to the bracket's bound, where its predictions are 0.
    """
    from scipy.special import expit

    low, high, epsilon = -50.0, 50.0, 0.0
    for _ in range(_MAX_ITERATIONS):
        mean = expit(offset + epsilon * h)
        score, information = h @ (y - mean), (h * h) @ (mean * (1 - mean))
        if abs(score) < 1e-12 * h.sum():
            break
        low, high = (epsilon, high) if score > 0 else (low, epsilon)
        newton_iterate = epsilon + score / max(information, 1e-300)
        epsilon = newton_iterate if low < newton_iterate < high else (low + high) / 2
    return float(epsilon)
