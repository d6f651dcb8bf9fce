"""Validation and conversion of the forests' input arrays."""

import numpy as np
from numpy.typing import ArrayLike

from cfsim_core.arrays import Array, require_finite
from cfsim_core.errors import DataError


def convert_columns(values: ArrayLike, name: str, n_rows: int | None = None) -> Array:
    """Return `values` as a finite float64 matrix; a vector becomes one column."""
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold only numbers: {error}.") from None
    if matrix.ndim not in (1, 2) or matrix.size == 0:
        raise DataError(f"{name} must be a vector or a matrix with at least one entry, not of shape {matrix.shape}.")
    require_row_count(matrix, name, n_rows)
    require_finite(matrix, name, getattr(values, "columns", None))
    return np.require(matrix.reshape(len(matrix), -1), requirements=["C", "W"])


def convert_column(values: ArrayLike, name: str, n_rows: int) -> Array:
    matrix = convert_columns(values, name, n_rows)
    if matrix.shape[1] != 1:
        raise DataError(f"{name} must be one column, not {matrix.shape[1]}.")
    return matrix


def convert_points(points: ArrayLike, n_features: int) -> Array:
    matrix = convert_columns(points, "X")
    if matrix.shape[1] != n_features:
        raise DataError(f"X has {matrix.shape[1]} columns, but the forest was fitted on {n_features}.")
    return matrix


def convert_point(point: ArrayLike, n_features: int) -> Array:
    return convert_points(np.reshape(point, (1, -1)), n_features)


def convert_labels(values: ArrayLike, name: str, n_rows: int | None = None) -> tuple[Array, Array]:
    """Return the sorted distinct labels and each row's index into them."""
    labels = np.asarray(values)
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise DataError(f"{name} must be one column, not of shape {labels.shape}.")
    require_row_count(labels, name, n_rows)
    labels = labels.ravel()
    if labels.dtype.kind == "f":
        require_finite(labels, name)
    try:
        if labels.dtype == object:
            require_finite(np.array([np.nan if label is None or label != label else 0 for label in labels]), name)
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise DataError(f"{name} has missing values, or mixes labels of different types.") from None


def convert_clusters(clusters: ArrayLike | None, n_rows: int) -> Array | None:
    return None if clusters is None else convert_labels(clusters, "groups", n_rows)[1]


def require_row_count(values: Array, name: str, n_rows: int | None) -> None:
    if n_rows is not None and len(values) != n_rows:
        raise DataError(f"{name} has {len(values)} rows, but X has {n_rows}.")


def require_variation(treatments: Array, name: str) -> None:
    if (np.ptp(treatments, axis=0) == 0).any():
        raise DataError(f"{name} is constant, so no effect can be estimated.")
    centered = treatments - treatments.mean(axis=0)
    if np.linalg.matrix_rank(centered / centered.std(axis=0)) < treatments.shape[1]:
        raise DataError(f"{name} has collinear columns, so their effects are not identifiable.")
