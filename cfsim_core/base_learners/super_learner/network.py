"""A network with one hidden layer of tanh units, trained by L-BFGS with weight decay."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from cfsim_core.arrays import Array
from cfsim_core.base_learners.super_learner.loss import apply_inverse_link, compute_loss_and_mean

WEIGHT_DECAY = 0.01
_MAX_ITERATIONS = 100  # as in R's nnet
_TOLERANCE = 1e-6  # on a step's relative decrease of the loss
_INITIAL_WEIGHT_RANGE = 0.7


@dataclass(frozen=True)
class Perceptron:
    parameters: Array  # the hidden units' weights, each ending in its bias; then likewise the output's
    n_hidden: int
    is_probability: bool
    centre: float = 0.0  # of a continuous target, as is `sd`
    sd: float = 1.0

    @classmethod
    def from_rng(cls, n_inputs: int, n_hidden: int, is_probability: bool, rng: np.random.Generator) -> "Perceptron":
        # Scaled by the number of inputs, so that no unit is saturated initially.
        inner = rng.uniform(-1, 1, n_hidden * (n_inputs + 1)) / np.sqrt(n_inputs + 1)
        outer = rng.uniform(-_INITIAL_WEIGHT_RANGE, _INITIAL_WEIGHT_RANGE, n_hidden + 1)
        return cls(np.concatenate([inner, outer]), n_hidden, is_probability)

    def predict(self, inputs: Array) -> Array:
        scores = self._run_forward_pass(self.parameters, _build_design(inputs))[1]
        return self.centre + self.sd * apply_inverse_link(scores, self.is_probability)

    def fit(self, inputs: Array, target: Array, weight: Array) -> "Perceptron":
        centre, sd = 0.0, 1.0
        if not self.is_probability:
            # Standardise, so that initialisation, decay and tolerance do not depend on the target's scale.
            centre = np.average(target, weights=weight)
            sd = np.sqrt(np.average(np.square(target - centre), weights=weight)) or 1.0
        data = (_build_design(inputs), (target - centre) / sd, weight)
        options = {"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE}
        result = minimize(self.compute_loss_and_gradient, self.parameters, data, "L-BFGS-B", jac=True, options=options)
        return replace(self, parameters=result.x, centre=centre, sd=sd)

    def compute_loss_and_gradient(
        self, parameters: Array, design: Array, target: Array, weight: Array
    ) -> tuple[float, Array]:
        """Return the penalised loss and its gradient. `design` has one row per input, then a row of ones."""
        hidden, scores = self._run_forward_pass(parameters, design)
        loss, mean = compute_loss_and_mean(scores, target, weight, self.is_probability)
        score_gradient = weight * (mean - target)
        inner = self._unpack_parameters(parameters)[1][:, None] * (((1 - hidden**2) * score_gradient) @ design.T)
        gradient = np.concatenate([inner.ravel(), hidden @ score_gradient, [score_gradient.sum()]])
        return loss + WEIGHT_DECAY * (parameters @ parameters) / 2, gradient + WEIGHT_DECAY * parameters

    def _unpack_parameters(self, parameters: Array) -> tuple[Array, Array, float]:
        split = -self.n_hidden - 1
        return parameters[:split].reshape(self.n_hidden, -1), parameters[split:-1], parameters[-1]

    def _run_forward_pass(self, parameters: Array, design: Array) -> tuple[Array, Array]:
        inner, outer, bias = self._unpack_parameters(parameters)
        hidden = np.tanh(inner @ design)
        return hidden, outer @ hidden + bias


def _build_design(inputs: Array) -> Array:
    design = np.ones((inputs.shape[1] + 1, len(inputs)))
    design[:-1] = inputs.T
    return design
