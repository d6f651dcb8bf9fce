"""Splitting on a local moment condition: the labels of an honest node, and the gain of a cut.

With regressors t, the node fits response = a + theta't + e. Without any, theta is the mean of the responses.
Row i's influence on theta is rho_i = Var(t)^-1 (t_i - mean t) e_i, or its centered responses.

Labels are numbered across pairs. Label 0 counts rows, and the others are
    het:  rho, one label for each effect;
    mse:  e, then u, u^2 and u e for each u of the regressors, made orthonormal in the node.
"""

from typing import Any, NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.forest.cuts import Cuts, HonestNode, compute_left_sums
from cfsim_core.forest.vectors import select_lanes
from cfsim_core.jit import inlined

# Below these fractions of the node's variance, a variance is rounding error: in float64, and in float32 sums.
_MIN_RESIDUAL_VARIANCE = 1e-20
_MIN_CHILD_VARIANCE = 1e-4


class Moments(NamedTuple):
    responses: Array  # (rows, 1), or (rows, effects) if there are no regressors
    regressors: Array  # (rows, effects), or (rows, 0)
    influence: Array  # (rows, effects): rho, for the node last relabelled
    basis: Array  # (effects + 1, rows): the node's u, then its e
    loadings: Array  # (effects + 1, effects + 1): centered variable k is the sum of loadings[k, j] basis[j]


def allocate_moments(responses: Array, regressors: Array) -> Moments:
    n_rows, n_effects = len(responses), regressors.shape[1] or responses.shape[1]
    return Moments(
        np.array(responses, np.float64, order="C"),
        np.array(regressors, np.float64, order="C"),
        influence=np.empty((n_rows, n_effects)),
        basis=np.empty((n_effects + 1, n_rows)),
        loadings=np.empty((n_effects + 1, n_effects + 1)),
    )


def count_label_pairs(n_effects: int, refits_children: bool) -> int:
    n_labels = 2 + 3 * n_effects if refits_children else 1 + n_effects
    return (n_labels + 1) // 2 + 1


@inlined
def relabel_node(cuts: Cuts, moments: Moments, rows: Array, node: HonestNode) -> bool:
    """Write the labels of the split sample `rows`. Return False if the regressors are collinear or fit exactly."""
    if moments.regressors.shape[1] == 0:
        for k in range(node.n_effects):
            _center_values(moments.responses[:, k], rows, moments.basis[k])
            for i, row in enumerate(rows):
                moments.influence[row, k] = moments.basis[k, i]
    elif not _fit_node_regression(moments, rows):
        return False
    max_influence = 0.0
    for i, row in enumerate(rows):
        cuts.labels[0, i, 0] = 1
        for k in range(node.n_effects):
            max_influence = max(max_influence, abs(moments.influence[row, k]))
    for i in range(node.n_split_rows, node.n_split_rows + node.n_estimation_rows):
        cuts.labels[-1, i, 0] = 1
    for k in range(node.n_effects):
        for i, row in enumerate(rows):
            if node.refits_children:
                u, e = moments.basis[k, i], moments.basis[-1, i]
                _set_label(cuts, 1, i, e)
                _set_label(cuts, 2 + 3 * k, i, u)
                _set_label(cuts, 3 + 3 * k, i, u * u)
                _set_label(cuts, 4 + 3 * k, i, u * e)
            else:
                _set_label(cuts, 1 + k, i, moments.influence[row, k] / max_influence)
    return max_influence > 0


@inlined
def compute_moment_gain(cuts: Cuts, cut: int, node: HonestNode) -> Any:
    """Return the gain of `cut`, or -1 if a child is too small.

    het: the sum over children of (sum rho)^2 / n. mse: the reduction in squared error from refitting in each child.
    """
    n = node.n_split_rows
    n_left, first_label_sum = compute_left_sums(cuts, 0, cut)
    n_right = n - n_left
    # All labels but the counts and u^2 sum to 0 in the node, so the right child's sums are minus the left's.
    inverse_size_product = 1 / (n_left * n_right)
    gain = first_label_sum * first_label_sum * inverse_size_product * n
    if node.refits_children:
        inverse_n_left, inverse_n_right = n_right * inverse_size_product, n_left * inverse_size_product
        for k in range(node.n_effects):
            u, uu, ue = (
                _get_left_sum(cuts, 2 + 3 * k, cut),
                _get_left_sum(cuts, 3 + 3 * k, cut),
                _get_left_sum(cuts, 4 + 3 * k, cut),
            )
            gain = gain + _compute_slope_gain(
                ue - u * first_label_sum * inverse_n_left, uu - u * u * inverse_n_left, n_left
            )
            gain = gain + _compute_slope_gain(
                ue + u * first_label_sum * inverse_n_right, n - uu - u * u * inverse_n_right, n_right
            )
    else:
        for k in range(1, node.n_effects):
            rho = _get_left_sum(cuts, 1 + k, cut)
            gain = gain + rho * rho * inverse_size_product * n
    n_estimation_left = compute_left_sums(cuts, len(cuts.labels) - 1, cut)[0]
    split_sizes_valid = (node.min_split_rows <= n_left) & (node.min_split_rows <= n_right)
    estimation_sizes_valid = (node.min_estimation_rows <= n_estimation_left) & (
        n_estimation_left <= node.n_estimation_rows - node.min_estimation_rows
    )
    return select_lanes(split_sizes_valid & estimation_sizes_valid, gain, -1)


@inlined
def _compute_slope_gain(covariation: Any, variation: Any, size: Any) -> Any:
    return select_lanes(variation > size * _MIN_CHILD_VARIANCE, covariation * covariation / variation, 0)


@inlined
def _get_left_sum(cuts: Cuts, label: int, cut: int) -> Any:
    first, second = compute_left_sums(cuts, label >> 1, cut)
    return second if label & 1 else first


@inlined
def _set_label(cuts: Cuts, label: int, i: int, value: float) -> None:
    cuts.labels[label >> 1, i, label & 1] = value


@inlined
def _center_values(values: Array, rows: Array, centered: Array) -> None:
    # Subtracting one of the values first makes a constant exactly 0.
    total, reference = 0.0, values[rows[0]]
    for i, row in enumerate(rows):
        centered[i] = values[row] - reference
        total += centered[i]
    for i in range(len(rows)):
        centered[i] -= total / len(rows)


@inlined
def _compute_mean_product(first: Array, second: Array, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += first[i] * second[i]
    return total / n


@inlined
def _fit_node_regression(moments: Moments, rows: Array) -> bool:
    """Gram-Schmidt on the regressors and then the response; rho follows by back substitution."""
    n, n_regressors = len(rows), moments.regressors.shape[1]
    basis, loadings = moments.basis, moments.loadings
    for k in range(n_regressors + 1):
        _center_values(moments.regressors[:, k] if k < n_regressors else moments.responses[:, 0], rows, basis[k])
        explained_variance = 0.0
        for j in range(k):
            loadings[k, j] = loading = _compute_mean_product(basis[k], basis[j], n)
            explained_variance += loading * loading
            for i in range(n):
                basis[k, i] -= loading * basis[j, i]
        variance = _compute_mean_product(basis[k], basis[k], n)
        if not variance > _MIN_RESIDUAL_VARIANCE * explained_variance:
            return False
        loadings[k, k] = np.sqrt(variance)
        scale = 1 / loadings[k, k]
        for i in range(n):
            basis[k, i] *= scale
    for k in range(n_regressors - 1, -1, -1):
        for i, row in enumerate(rows):
            remainder = basis[k, i] * basis[n_regressors, i] * loadings[n_regressors, n_regressors]
            for j in range(k + 1, n_regressors):
                remainder -= loadings[j, k] * moments.influence[row, j]
            moments.influence[row, k] = remainder / loadings[k, k]
    return True
