"""The doubly robust score of an arm: mu_a(X) + 1(A = a) (Y - mu_a(X)) / e_a(X).

A forest kernel inlines `compute_correction`, so it uses only arithmetic. The mark @inlined in this file makes an edit
to it invalidate the compiled code.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from cfsim_core.arrays import Array

Numbers = TypeVar("Numbers", float, Array)


def compute_correction(is_in_arm: Numbers, outcome: Numbers, outcome_mean: Numbers, probability: Numbers) -> Numbers:
    """The weighted residual that the score adds to the outcome model."""
    return is_in_arm * (outcome - outcome_mean) / probability


class DoublyRobustScores(NamedTuple):
    """Each array is (rows, arms)."""

    outcome_means: Array
    corrections: Array

    @property
    def potential_outcomes(self) -> Array:
        return self.outcome_means + self.corrections

    @property
    def effects(self) -> Array:
        """Each arm against arm 0, as (rows, arms - 1)."""
        return self.potential_outcomes[:, 1:] - self.potential_outcomes[:, :1]


def compute_scores(outcome: Array, treatment: Array, outcome_means: Array, propensity: Array) -> DoublyRobustScores:
    """`outcome_means` is (rows, arms). `propensity` is too, or (rows,) for two arms."""
    is_in_arm, probabilities = _expand_arms(treatment, propensity)
    corrections = compute_correction(is_in_arm, outcome[:, None], outcome_means, probabilities)
    return DoublyRobustScores(outcome_means, corrections)


def compute_inverse_weights(treatment: Array, propensity: Array) -> Array:
    """1(A = a) / e_a(X), as (rows, arms)."""
    is_in_arm, probabilities = _expand_arms(treatment, propensity)
    return is_in_arm / probabilities


def _expand_arms(treatment: Array, propensity: Array) -> tuple[Array, Array]:
    probabilities = np.column_stack([1 - propensity, propensity]) if propensity.ndim == 1 else propensity
    return treatment[:, None] == np.arange(probabilities.shape[1]), probabilities
