"""Array types, allocation and checks shared by the numerical core."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cfsim_core.errors import DataError

Array = NDArray[Any]

_CACHE_LINE_BYTES = 64


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate zeros aligned to a cache line: a vector that spans two lines costs two loads."""
    byte_count = prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def require_finite(values: Array, name: str, column_names: Sequence[object] | None = None) -> None:
    """Raise DataError if `values` contains NaN or inf, naming `name` and the first affected column."""
    is_nonfinite = ~np.isfinite(values)
    if not is_nonfinite.any():
        return
    counts = is_nonfinite.reshape(len(values), -1).sum(axis=0)
    column = int(np.flatnonzero(counts)[0])
    column_name = column if column_names is None else column_names[column]
    location = name if values.ndim == 1 else f"{name}, column {column_name},"
    suffix = f", as do {np.count_nonzero(counts) - 1} more columns" if np.count_nonzero(counts) > 1 else ""
    raise DataError(
        f"{location} has missing or infinite values (NaN or inf) in {counts[column]} of {len(values)} rows{suffix}."
    )
