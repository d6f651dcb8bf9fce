"""Weighted linear and logistic lasso by coordinate descent, fast enough to refit in every node.

It minimizes sum_i w_i loss_i + penalty |beta|_1, with weights that sum to 1 and half the squared error or
the log loss. Unless a penalty is given, columns are standardized and the penalty is lowered step by step
until the corrected AIC, which approximates cross-validation, stops improving.
"""

from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.forest.vectors import broadcast_scalar, load_vector, store_vector, sum_lanes
from cfsim_core.jit import inlined, kernel

_LANES = 16
_PATH_RATIO, _PATH_LENGTH, _EARLY_STOPPING_STEPS = 0.7, 24, 2
_PATH_TOLERANCE = 0.05  # relative to the penalty; far below the path's step size
_MAX_ITERATIONS, _MAX_NEWTON_STEPS = 1000, 8
_MIN_CURVATURE = 1e-3  # floor on the log loss curvature, which bounds the Newton step for misclassified rows
_EPSILON = 1e-6  # relative to the target's standard deviation: the resolution of float32


class DescentState(NamedTuple):
    """Coordinate descent state. Rows are padded to a multiple of `_LANES` with rows of weight 0."""

    columns: Array  # (1 + columns, rows): ones, then the standardized columns
    penalty_factors: Array  # per-column multiplier of the penalty
    weight: Array
    target: Array
    row_curvature: Array  # of the weighted loss
    residual: Array  # weighted
    column_curvature: Array  # computed lazily; 0 means not yet computed
    beta: Array
    active: Array


@kernel
def fit_lasso(
    table: Array,
    n_penalized: int,
    n_columns: int,
    targets: Array,
    rows: Array,
    weight: Array,
    n_effective: float,
    is_logistic: bool,
    penalty: float,
    tolerance: float,
) -> Array:
    """Return each target's intercept and slopes on `table[:, :n_columns]`; the first `n_penalized` are penalized.

    `targets` and `weight` are aligned with `rows`. If `penalty` is NaN, it is tuned for `n_effective` independent
    rows. Otherwise iteration stops when no standardized slope changes by more than `tolerance`.
    """
    state, means, deviations = _standardize_columns(table, n_columns, rows, weight)
    is_tuned = np.isnan(penalty)
    for j in range(n_columns):
        penalty_factor = (1 if is_tuned else 1 / deviations[j]) if j < n_penalized else 0
        state.penalty_factors[1 + j] = penalty_factor if deviations[j] > 0 else np.inf
    coefficients = np.zeros((len(targets), 1 + n_columns))
    for k in range(len(targets)):
        target_coefficients = coefficients[k]
        center, target_scale = _initialize_target(state, targets[k], weight, is_logistic)
        if target_scale > 0 and is_tuned:
            _search_penalty_path(state, n_effective, is_logistic, target_coefficients)
        elif target_scale > 0:
            _solve_lasso(state, penalty / target_scale, tolerance, is_logistic)
            for j in range(1 + n_columns):
                target_coefficients[j] = state.beta[j]
        target_coefficients[0] = center + target_scale * target_coefficients[0]
        for j in range(n_columns):
            if target_coefficients[1 + j] != 0:
                target_coefficients[1 + j] *= target_scale / deviations[j]
                target_coefficients[0] -= target_coefficients[1 + j] * means[j]
    return coefficients


@kernel
def _standardize_columns(table: Array, n_columns: int, rows: Array, weight: Array) -> tuple[DescentState, Array, Array]:
    n_padded = len(rows) + -len(rows) % _LANES
    columns, by_row = np.empty((1 + n_columns, n_padded), np.float32), np.zeros((4, n_padded), np.float32)
    by_column, active = np.zeros((3, 1 + n_columns), np.float32), np.empty(1 + n_columns, np.uint32)
    state = DescentState(
        columns, by_column[0], by_row[0], by_row[1], by_row[2], by_row[3], by_column[1], by_column[2], active
    )
    means, deviations = np.zeros(n_columns), np.zeros(n_columns)
    # Subtracting a reference row avoids cancellation for large means and makes a constant column exactly 0.
    reference = table[rows[0]]
    for i in range(n_padded):
        row = table[rows[i]] if i < len(rows) else reference
        state.weight[i] = weight[i] if i < len(rows) else 0
        columns[0, i] = 1
        for j in range(n_columns):
            columns[1 + j, i] = row[j] - reference[j]
    for j in range(n_columns):
        column = columns[1 + j]
        mean = _compute_dot_product(column, state.weight)
        for i in range(n_padded):
            column[i] -= mean
        means[j], deviations[j] = reference[j] + mean, np.sqrt(_sum_weighted_squares(column, state.weight))
        scale = np.float32(1 / deviations[j] if deviations[j] > 0 else 0)
        for i in range(n_padded):
            column[i] *= scale
    return state, means, deviations


@inlined
def _initialize_target(state: DescentState, target: Array, weight: Array, is_logistic: bool) -> tuple[float, float]:
    """Initialize to the intercept-only fit. Return the target's center and scale; the scale is 0 if it is constant."""
    offset = variance = 0.0
    for i in range(len(target)):
        offset += weight[i] * (target[i] - target[0])
    mean = target[0] + offset
    for i in range(len(target)):
        variance += weight[i] * (target[i] - mean) ** 2
    state.beta[:] = 0
    state.column_curvature[:] = 1
    if variance == 0:
        return ((np.inf if mean > 0.5 else -np.inf) if is_logistic else mean), 0.0
    center, target_scale = (0.0, 1.0) if is_logistic else (mean, np.sqrt(variance))
    for i in range(len(target)):
        state.target[i] = (target[i] - center) / target_scale
        state.row_curvature[i], state.residual[i] = weight[i], weight[i] * state.target[i]
    if is_logistic:
        state.beta[0] = np.log(mean / max(1 - mean, _EPSILON))
        _linearize_loss(state)
    return center, target_scale


@inlined
def _search_penalty_path(state: DescentState, n_effective: float, is_logistic: bool, best_beta: Array) -> None:
    # Gradients of standardized columns are at most 1, so the first step fits only the unpenalized columns.
    penalty, tolerance, best_score, n_stalled_steps = 2.0, 1e-3, np.inf, 0
    for step in range(_PATH_LENGTH):
        loss = _solve_lasso(state, penalty, tolerance, is_logistic)
        n_fitted = 1
        for slope in state.beta[1:]:
            n_fitted += slope != 0
        residual_degrees = n_effective - n_fitted - 1
        score = loss + 2 * n_fitted / residual_degrees if residual_degrees > 0 else np.inf
        n_stalled_steps += 1
        if score < best_score or step == 0:
            best_score, n_stalled_steps = score, 0
            for j in range(len(best_beta)):
                best_beta[j] = state.beta[j]
        penalty = _PATH_RATIO * (penalty if step > 0 else _compute_max_gradient(state))
        tolerance = max(_PATH_TOLERANCE * penalty, _EPSILON)
        if n_stalled_steps == _EARLY_STOPPING_STEPS or residual_degrees <= 0 or penalty < _EPSILON:
            return


@inlined
def _compute_max_gradient(state: DescentState) -> float:
    max_gradient = 0.0
    for j in range(len(state.beta)):
        if state.penalty_factors[j] > 0:
            max_gradient = max(max_gradient, float(abs(_compute_dot_product(state.columns[j], state.residual))))
    return max_gradient


@inlined
def _solve_lasso(state: DescentState, penalty: float, tolerance: float, is_logistic: bool) -> float:
    """Warm-start from `state.beta`. Return minus twice the mean log likelihood, up to a constant."""
    loss = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        step_size = _run_coordinate_descent(state, np.float32(penalty), tolerance)
        if not is_logistic:
            for i, weight in enumerate(state.weight):
                loss += state.residual[i] ** 2 / weight if weight > 0 else 0
            return np.log(loss + _EPSILON**2)
        loss = _linearize_loss(state)
        # The error after a Newton step is approximately the square of the step size.
        if 4 * step_size * step_size < tolerance:
            break
    return loss


@inlined
def _linearize_loss(state: DescentState) -> float:
    """Replace the log loss by its quadratic approximation at the current slopes; return the mean deviance."""
    logits = state.residual
    logits[:] = 0
    for j, slope in enumerate(state.beta):
        if slope != 0:
            for i in range(len(logits)):
                logits[i] += slope * state.columns[j, i]
    deviance, one = 0.0, np.float32(1)
    for i, weight in enumerate(state.weight):
        logit = logits[i]
        max_probability = one / (one + np.exp(-abs(logit)))
        deviance += 2 * weight * (max(logit, 0) - state.target[i] * logit - np.log(max_probability))
        state.residual[i] = weight * (state.target[i] - (max_probability if logit > 0 else one - max_probability))
        state.row_curvature[i] = weight * max(max_probability * (one - max_probability), _MIN_CURVATURE)
    state.column_curvature[:] = 0
    return deviance


@inlined
def _run_coordinate_descent(state: DescentState, penalty: np.float32, tolerance: float) -> float:
    """Alternate full passes with passes over the active set. Return the largest change in the first pass."""
    first_change, n_active, is_full_pass = 0.0, 0, True
    for iteration in range(_MAX_ITERATIONS):
        max_change, n_coordinates = 0.0, len(state.beta) if is_full_pass else n_active
        n_active = 0
        for index in range(n_coordinates):
            j = index if is_full_pass else state.active[index]
            max_change = max(max_change, _update_coordinate(state, j, penalty))
            state.active[n_active] = j
            n_active += state.beta[j] != 0
        first_change = max_change if iteration == 0 else first_change
        if is_full_pass and max_change <= tolerance:
            break
        is_full_pass = max_change <= tolerance
    return first_change


@inlined
def _update_coordinate(state: DescentState, j: int, penalty: np.float32) -> float:
    """Minimize over coordinate `j`. Return the absolute change in its gradient."""
    column, old_beta, threshold = state.columns[j], state.beta[j], penalty * state.penalty_factors[j]
    gradient = _compute_dot_product(column, state.residual)
    if old_beta == 0 and not abs(gradient) > threshold:
        return 0.0
    if state.column_curvature[j] == 0:
        state.column_curvature[j] = _sum_weighted_squares(column, state.row_curvature)
    curvature = state.column_curvature[j]
    partial_gradient = gradient + curvature * old_beta
    state.beta[j] = new_beta = (partial_gradient - min(max(partial_gradient, -threshold), threshold)) / curvature
    for i in range(0, len(column), _LANES):
        change = load_vector(column, i, _LANES) * load_vector(state.row_curvature, i, _LANES) * (new_beta - old_beta)
        store_vector(state.residual, i, load_vector(state.residual, i, _LANES) - change)
    return abs(new_beta - old_beta) * curvature


@inlined
def _compute_dot_product(first: Array, second: Array) -> np.float32:
    total = broadcast_scalar(np.float32(0), _LANES)
    for i in range(0, len(first), _LANES):
        total = total + load_vector(first, i, _LANES) * load_vector(second, i, _LANES)
    return sum_lanes(total)


@inlined
def _sum_weighted_squares(column: Array, weight: Array) -> np.float32:
    total = broadcast_scalar(np.float32(0), _LANES)
    for i in range(0, len(column), _LANES):
        values = load_vector(column, i, _LANES)
        total = total + values * values * load_vector(weight, i, _LANES)
    return sum_lanes(total)
