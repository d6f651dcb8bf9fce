"""The columns by which an exported row is matched with the user's file."""

import pandas as pd

from cfsim_core.arrays import Array
from cfsim_core.data.file_metadata import FileRows


def build_row_keys(
    frame: pd.DataFrame, rows: Array, file_rows: FileRows | None, names: list[str], id_name: str | None
) -> pd.DataFrame:
    """`row` counts from the header, blank rows included; `file_row` is the number that a spreadsheet shows."""
    keys = pd.DataFrame({"row": rows + 1}, index=frame.index[rows])
    if file_rows:
        keys = keys.assign(row=file_rows.numbers[rows] - file_rows.header_number, file_row=file_rows.numbers[rows])
    if id_name is None:
        return keys
    # Nullable, so that one missing id does not turn 17 into 17.0.
    series = frame.iloc[rows, names.index(id_name)]
    identifiers = (series.convert_dtypes() if series.dtype == "float64" else series).array
    return join_row_keys(pd.DataFrame({id_name: identifiers}, index=keys.index), keys)


def join_row_keys(keys: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """`keys`, then `table`, by position. A key whose name is also in `table` gets the suffix " (id)"."""
    renamed = keys.rename(columns=lambda name: f"{name} (id)" if name in table else name)
    joined = pd.concat([renamed.reset_index(drop=True), table.reset_index(drop=True)], axis="columns")
    return joined.set_axis(keys.index)
