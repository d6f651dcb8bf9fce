"""Validated observations, and their conversion to residuals or doubly robust scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cfsim_core.arrays import Array
from cfsim_core.causal_forests.checks import convert_column, convert_columns, convert_labels, require_variation
from cfsim_core.errors import DataError, SettingsError
from cfsim_core.estimands.scores import compute_correction
from cfsim_core.jit import inlined, kernel

MIN_PROPENSITY = 0.01
# Two rows or clusters in each half of the data.
MIN_ARM_SIZE = 4


class Observations(NamedTuple):
    table: Array  # X, then W; for doubly robust scores, then an indicator of each arm
    n_covariates: int  # the columns of X and W
    outcome: Array  # (rows, 1)
    treatment: Array  # (rows, treatments), or an indicator of each arm
    is_discrete: bool
    is_doubly_robust: bool
    min_propensity: float
    rows_per_cluster: float


class NuisancePredictions(NamedTuple):
    outcome: Array  # (rows, 1): E[Y | X, W]. For doubly robust scores (rows, arms): E[Y | arm, X, W]
    treatment: Array  # E[T | X, W], or the propensity of each arm, before clipping


def build_observations(
    x: Array,
    controls: ArrayLike | None,
    treatment: ArrayLike,
    outcome: ArrayLike,
    clusters: Array | None,
    *,
    is_discrete: bool,
    is_doubly_robust: bool,
    min_propensity: float = MIN_PROPENSITY,
) -> Observations:
    """`x` and `clusters` must already be validated. The first arm in sorted order is the control."""
    n_rows = len(x)
    has_controls = controls is not None and np.shape(controls) != (n_rows, 0)
    covariates = np.hstack([x, convert_columns(controls, "W", n_rows)]) if controls is not None and has_controls else x
    y = convert_column(outcome, "Y", n_rows)
    if is_discrete:
        arms, arm = convert_labels(treatment, "T", n_rows)
        require_arm_sizes(arms, arm, clusters)
        t = np.eye(len(arms))[arm]
    else:
        t = convert_columns(treatment, "T", n_rows)
        require_variation(t, "T")
    if is_doubly_robust and not 0 < min_propensity < 1 / t.shape[1]:
        raise SettingsError(f"min_propensity must be above 0 and below 1 / {t.shape[1]}, not {min_propensity}.")
    # Copies, as the orthogonal forests read them again at every prediction.
    table = np.hstack([covariates, t if is_doubly_robust else t[:, :0]])
    rows_per_cluster = 1.0 if clusters is None else n_rows / float(clusters.max() + 1)
    flags = bool(is_discrete), is_doubly_robust
    return Observations(table, covariates.shape[1], y.copy(), t.copy(), *flags, float(min_propensity), rows_per_cluster)


def require_arm_sizes(arms: Array, arm: Array, clusters: Array | None) -> None:
    if len(arms) == 1:
        raise DataError(f"T is constant (always {arms[0]}), so no effect can be estimated.")
    counts = np.bincount(arm if clusters is None else np.unique([arm, clusters], axis=1)[0])
    if counts.min() < MIN_ARM_SIZE:
        raise DataError(
            f"Arm {arms[counts.argmin()]} of T is too small: it has {counts.min()} of the {MIN_ARM_SIZE} "
            f"{'rows' if clusters is None else 'clusters'} that each of the {len(arms)} arms needs."
        )


def compute_strata(data: Observations) -> Array:
    """Return the strata for fold assignment: the arm index, or zeros for a continuous treatment."""
    return data.treatment.argmax(axis=1) if data.is_discrete else np.zeros(len(data.table))


def count_effects(data: Observations) -> int:
    return data.treatment.shape[1] - data.is_discrete


_compute_correction = inlined(compute_correction)


@kernel
def orthogonalize(data: Observations, rows: Array, nuisances: NuisancePredictions) -> tuple[Array, Array]:
    """Return responses and regressors for `rows`: the residuals of Y and T, or the scores and an empty matrix.

    The score of arm a is Y_a - Y_0, where Y_a = g_a + 1(T = a) (Y - g_a) / p_a.
    """
    first_column = int(data.is_discrete)
    n_effects = data.treatment.shape[1] - first_column
    responses = np.empty((len(rows), n_effects if data.is_doubly_robust else 1))
    regressors = np.empty((len(rows), 0 if data.is_doubly_robust else n_effects))
    for i, row in enumerate(rows):
        y, control = data.outcome[row, 0], 0.0
        if data.is_doubly_robust:
            for arm in range(n_effects + 1):
                mean, propensity = nuisances.outcome[i, arm], max(nuisances.treatment[i, arm], data.min_propensity)
                potential_outcome = mean + _compute_correction(data.treatment[row, arm], y, mean, propensity)
                if arm == 0:
                    control = potential_outcome
                else:
                    responses[i, arm - 1] = potential_outcome - control
        else:
            responses[i, 0] = y - nuisances.outcome[i, 0]
            for k in range(n_effects):
                regressors[i, k] = data.treatment[row, first_column + k] - nuisances.treatment[i, first_column + k]
    return responses, regressors
