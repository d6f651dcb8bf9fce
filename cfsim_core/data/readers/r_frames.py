"""From a parsed R data frame to a Table.

rdata's own converter merges columns that share a name, and fails on unrelated objects in the same file.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from rdata.parser import CharFlags, RObject, RObjectType

from cfsim_core.arrays import Array
from cfsim_core.data.file_metadata import ValueLabels, set_sequential_file_rows, set_value_labels
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import quote_values
from cfsim_core.data.names import make_names_unique
from cfsim_core.data.readers.timestamps import SECONDS_PER_DAY, convert_to_datetimes
from cfsim_core.data.table import Table

_ATOMIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_UTF8_FLAG, _LATIN1_FLAG = int(CharFlags.UTF8), int(CharFlags.LATIN1)


@dataclass(frozen=True)
class RFrameConverter:
    encoding: str  # of strings that declare none
    limits: DataLimits

    def is_data_frame(self, node: RObject) -> bool:
        return node.info.type is RObjectType.VEC and "data.frame" in self._get_strings(node, "class")

    def get_members(self, node: RObject | None) -> dict[str, RObject]:
        """The named elements of a list, or of a pairlist such as a workspace or an object's attributes."""
        if node is not None and node.info.type is RObjectType.VEC:
            names = self._get_strings(node, "names")
            return {name: member for name, member in zip(names, node.value, strict=False) if name}
        members = {}
        while node is not None and node.info.type is RObjectType.LIST:
            if node.tag is not None:
                symbol = node.tag.referenced_object or node.tag
                members[self._decode_string(symbol.value) or ""] = node.value[0]
            node = node.value[1]
        return members

    def convert_frame(self, node: RObject) -> Table:
        notes: list[str] = []
        row_names = self.get_members(node.attributes)["row.names"]
        is_compact = len(row_names.value) == 2 and row_names.value[0] is np.ma.masked  # c(NA, -row_count)
        row_count = abs(int(row_names.value[1])) if is_compact else len(row_names.value)
        self.limits.require_shape(row_count, len(node.value))
        if row_names.info.type is RObjectType.STR:
            notes.append("Skipped the row names.")
        stored_names = self._get_strings(node, "names") or [None] * len(node.value)
        names = make_names_unique((name or f"unnamed {index + 1}" for index, name in enumerate(stored_names)), notes)
        columns, labels, skipped_names = {}, {}, []
        for name, column in zip(names, node.value, strict=True):
            # A matrix of one column, as scale() returns it, has the length of a vector.
            if column.info.type in _ATOMIC_TYPES and len(column.value) == row_count:
                columns[name] = self._convert_column(name, column, notes)
                labels[name] = self._get_labels(column)
            else:
                skipped_names.append(name)
        if skipped_names:
            notes.append(f"Skipped columns of lists, matrices or complex numbers: {quote_values(skipped_names)}.")
        frame = pd.DataFrame(columns, copy=False)
        self.limits.require_unpacked_size(sum(_count_level_characters(column) for _, column in frame.items()))
        set_value_labels(frame, labels)
        set_sequential_file_rows(frame)
        return Table(frame, tuple(notes))

    def _convert_column(self, name: str, node: RObject, notes: list[str]) -> Any:
        classes, attributes = self._get_strings(node, "class"), self.get_members(node.attributes)
        if node.info.type is RObjectType.STR:
            missing_codes = self._get_strings(node, "na_values")
            strings = [None if text in missing_codes else text for text in map(self._decode_string, node.value)]
            return pa.array(strings, pa.large_string()).to_pandas()
        if "integer64" in classes:  # package bit64 stores the integer's bits in a double
            integers = node.value.view(np.int64)
            is_missing = integers == np.iinfo(np.int64).min
            return pd.arrays.IntegerArray(integers, is_missing) if is_missing.any() else integers
        numbers = _convert_to_floats(node)
        if "factor" in classes:
            return _build_categorical(numbers, self._get_strings(node, "levels"), "ordered" in classes)
        if "Date" in classes or "POSIXct" in classes:
            return convert_to_datetimes(name, numbers, numbers * (SECONDS_PER_DAY if "Date" in classes else 1), notes)
        # haven keeps SPSS's user-defined missing values in these two attributes.
        if "na_values" in attributes:
            numbers[np.isin(numbers, _convert_to_floats(attributes["na_values"]))] = np.nan
        if "na_range" in attributes:
            lower, upper = _convert_to_floats(attributes["na_range"])
            numbers[(numbers >= lower) & (numbers <= upper)] = np.nan
        has_missing = np.isnan(numbers).any()
        if node.info.type is RObjectType.LGL:
            return pd.array(numbers, "boolean") if has_missing else numbers.astype(bool)
        return numbers.astype(np.int64) if node.info.type is RObjectType.INT and not has_missing else numbers

    def _get_labels(self, column: RObject) -> ValueLabels:
        node = self.get_members(column.attributes).get("labels")
        if node is None or node.info.type not in _ATOMIC_TYPES or self._get_strings(column, "levels"):
            return {}
        is_text = node.info.type is RObjectType.STR
        codes = map(self._decode_string, node.value) if is_text else _convert_to_floats(node).tolist()
        pairs = zip(codes, self._get_strings(node, "names"), strict=False)
        return {code: label for code, label in pairs if label and code is not None and not pd.isna(code)}

    def _get_strings(self, node: RObject, attribute_name: str) -> list[str | None]:
        attribute = self.get_members(node.attributes).get(attribute_name)
        if attribute is None or attribute.info.type is not RObjectType.STR:
            return []
        return list(map(self._decode_string, attribute.value))

    def _decode_string(self, node: RObject) -> str | None:
        """None for NA and for a blank string."""
        if node.value is None or not node.value.strip():
            return None
        flags = node.info.gp
        return node.value.decode(
            "utf-8" if flags & _UTF8_FLAG else "latin-1" if flags & _LATIN1_FLAG else self.encoding
        )


def _convert_to_floats(node: RObject) -> Array:
    values = np.ma.getdata(node.value)
    # R's NA is a signalling NaN, on which NumPy's arithmetic warns.
    return np.where(np.ma.getmaskarray(node.value) | np.isnan(values), np.nan, values).astype(np.float64)


def _build_categorical(codes: Array, levels: list[str | None], is_ordered: bool) -> pd.Categorical:
    """R counts codes from 1, and allows levels that are NA or repeated."""
    category_indices, categories = pd.factorize(pd.Series([None, *levels], dtype=object))
    indices = category_indices[np.nan_to_num(codes).astype(np.int64)]
    return pd.Categorical.from_codes(indices, pd.Index(list(categories)), ordered=is_ordered)


def _count_level_characters(column: pd.Series) -> int:
    """The size of a factor as text: millions of cells can refer to one long level."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return 0
    return sum(len(str(level)) * count for level, count in column.value_counts().items())
