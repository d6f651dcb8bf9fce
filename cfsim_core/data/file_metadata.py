"""Value labels and row numbers of a file. They are stored in `DataFrame.attrs`, so `read_table(...).frame` has them.

The attributes are JSON strings: pandas deep-copies `attrs` in every operation, and writes them to Parquet as JSON.
"""

import json
import zlib
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cfsim_core.arrays import Array

ValueLabels: TypeAlias = Mapping[float | str, str]  # code to label, for one column

_LABELS_KEY, _ROWS_KEY = "cfsim_value_labels", "cfsim_file_rows"
_CHECKSUM_ROW_COUNT = 500


class FileRows(NamedTuple):
    numbers: Array  # of each record, as an editor or a spreadsheet shows it
    header_number: int  # 0 in formats without a header row


def set_value_labels(frame: pd.DataFrame, labels_by_column: Mapping[str, ValueLabels]) -> None:
    if pairs := {name: list(labels.items()) for name, labels in labels_by_column.items() if labels}:
        frame.attrs[_LABELS_KEY] = json.dumps(pairs)


def get_value_labels(frame: pd.DataFrame) -> dict[str, ValueLabels]:
    return {name: dict(pairs) for name, pairs in json.loads(frame.attrs.get(_LABELS_KEY, "{}")).items()}


def set_file_rows(frame: pd.DataFrame, file_rows: FileRows) -> None:
    increments = np.diff(file_rows.numbers, prepend=0)
    gap_indices = np.flatnonzero(increments != 1)
    stored = {
        "header_number": file_rows.header_number,
        "gap_indices": gap_indices.tolist(),
        "increments": increments[gap_indices].tolist(),
        "column_count": frame.shape[1],
        "checksum": _compute_checksum(frame),
    }
    frame.attrs[_ROWS_KEY] = json.dumps(stored)


def set_sequential_file_rows(frame: pd.DataFrame) -> None:
    """For formats without a header row."""
    set_file_rows(frame, FileRows(np.arange(1, len(frame) + 1), 0))


def get_file_rows(frame: pd.DataFrame) -> FileRows | None:
    """None unless `frame` still starts with the file's columns and has the file's rows in their order."""
    stored = json.loads(frame.attrs.get(_ROWS_KEY, "null"))
    if stored is None or stored["checksum"] != _compute_checksum(frame.iloc[:, : stored["column_count"]]):
        return None
    increments = np.ones(len(frame), np.int64)
    increments[stored["gap_indices"]] = stored["increments"]
    return FileRows(increments.cumsum(), stored["header_number"])


def _compute_checksum(frame: pd.DataFrame) -> int:
    """Of the shape and evenly spaced rows: `attrs` survive sorting and filtering, but row numbers do not."""
    sampled_rows = frame.iloc[:: max(1, len(frame) // _CHECKSUM_ROW_COUNT)]
    return zlib.crc32(repr((frame.shape, sampled_rows.to_numpy(object).tolist())).encode())
