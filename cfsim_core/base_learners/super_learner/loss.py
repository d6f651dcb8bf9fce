"""The loss of the differentiable candidates: log loss on the logit scale, or half the squared error."""

import numpy as np

from cfsim_core.arrays import Array


def apply_inverse_link(scores: Array, is_probability: bool) -> Array:
    """Return the conditional mean. The logistic function is written with tanh, which cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * scores) if is_probability else scores


def compute_loss_and_mean(scores: Array, target: Array, weight: Array, is_probability: bool) -> tuple[float, Array]:
    """Return the weighted sum of losses and each row's mean. A row's loss has the derivative mean - target."""
    mean = apply_inverse_link(scores, is_probability)
    if not is_probability:
        return weight @ np.square(scores - target) / 2, mean
    # The likelier class has a probability of at least 0.5, so its logarithm is always finite.
    return weight @ (np.maximum(scores, 0) - target * scores - np.log(np.maximum(mean, 1 - mean))), mean
