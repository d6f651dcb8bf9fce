"""Parsing columns of text cells as numbers or trimmed text, with missing values as nulls."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfsim_core.data.messages import quote_value, quote_values
from cfsim_core.errors import DataError

Cells: TypeAlias = pa.Array | pa.ChunkedArray

_SPREADSHEET_ERRORS = ("#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset({"", ".", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", *_SPREADSHEET_ERRORS})
# In a text column these can be valid levels, as in a treatment of "none" or "drug".
MISSING_AMONG_NUMBERS = MISSING | {"none", "missing", "-", "--", "–", "—", "?", ".."}

_PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_UNITS = "$€£¥%"
_PROBE_CELL_COUNT = 200  # tested first, because most mismatches occur in the first cells


def _build_number_pattern(decimal: str, thousands: str) -> str:
    integer_part = rf"\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+"
    return rf"[+-]?((({integer_part})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))"


_NUMBER = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
_AMBIGUOUS_NUMBER = r"[+-]?(\d+|[1-9]\d{0,2}[.,]\d{3})"
_ACCOUNTING_NEGATIVE = r"^(?:\((.+)\)|(.+)-)$"
NUMBER_LIKE = rf"[-+−(]?[{_UNITS}]? ?[-+−]?[.,]?\d[\d.,'’ \xa0]*([eE][+-]?\d+)? ?[-){_UNITS}]?"


@dataclass(frozen=True)
class _NumericText:
    """A column of numbers as text, whose decimal mark may be ambiguous."""

    text: Cells
    marks: str  # the decimal marks under which every cell is a number
    unit: str = ""
    float_values: Cells | None = None  # if Arrow can cast the cells to float64 unchanged
    negative_example: str | None = None  # a cell in accounting notation, such as (1.50)

    def find_cell_containing(self, characters: str) -> str | None:
        for part in (self.text[:_PROBE_CELL_COUNT], self.text):
            if len(matches := part.filter(pc.match_substring_regex(part, f"[{characters}]"))):
                return matches[0].as_py()
        return None


def parse_columns(
    columns: Mapping[str, Cells],
    notes: list[str],
    decimal: str | None = None,
    *,
    has_uniform_decimal: bool = True,
    prefer_decimal_point: bool = False,
) -> dict[str, pd.Series]:
    """Parse each column as numbers if possible, and else as text.

    The decimal mark of ambiguous cells such as 1,234 and 1.234 is `decimal`; else, with `has_uniform_decimal`, the mark
    on which the other columns agree; else, with `prefer_decimal_point`, the point of 1.234.
    """
    missing_spellings: set[str] = set()
    series, ambiguous, mark_by_name = {}, {}, {}
    for name, raw_cells in columns.items():
        cells = pc.utf8_trim(raw_cells, _PADDING)
        numeric_text = _parse_numeric_text(cells, missing_spellings)
        if numeric_text is None:
            series[name] = _mask_missing(cells, MISSING, missing_spellings).to_pandas()
        elif len(numeric_text.marks) == 1:
            series[name] = _convert_to_series(name, numeric_text, numeric_text.marks, notes)
            mark_by_name[name] = numeric_text.marks
        elif example := numeric_text.find_cell_containing(".,"):
            ambiguous[name] = numeric_text, example
        else:
            series[name] = _convert_to_series(name, numeric_text, ".", notes)
    if decimal is None and has_uniform_decimal and len(set(mark_by_name.values())) == 1:
        decimal = next(iter(mark_by_name.values()))
    for name, (numeric_text, example) in ambiguous.items():
        mark = decimal or ("." if prefer_decimal_point and numeric_text.float_values is not None else None)
        if mark is None:
            raise DataError(
                f"In column {quote_value(name)}, {quote_value(example)} could have a decimal mark or a thousands "
                "separator. Set the option decimal to '.' or ','."
            )
        series[name] = _convert_to_series(name, numeric_text, mark, notes)
        mark_by_name[name] = mark
    if comma_columns := [name for name, mark in mark_by_name.items() if mark == ","]:
        notes.append(f"Read the comma as the decimal mark in {quote_values(comma_columns)}.")
    if reported_spellings := sorted(missing_spellings - {""}):
        notes.append(f"Read {quote_values(reported_spellings)} as missing.")
    return {name: series[name] for name in columns}


def _mask_missing(cells: Cells, missing: frozenset[str], missing_spellings: set[str]) -> Cells:
    is_missing = pc.is_in(pc.ascii_lower(cells), pa.array(missing, cells.type))
    if not pc.any(is_missing).as_py():
        return cells
    missing_spellings.update(pc.unique(cells.filter(is_missing)).to_pylist())
    return pc.if_else(is_missing, None, cells)


def _matches_all_cells(cells: Cells, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, f"^({pattern})$"), min_count=0).as_py()
        for part in (cells[:_PROBE_CELL_COUNT], cells)
    )


def _try_cast(cells: Cells, data_type: pa.DataType) -> Cells | None:
    try:
        cells[:_PROBE_CELL_COUNT].cast(data_type)
        return cells.cast(data_type)
    except pa.ArrowInvalid:
        return None


def _parse_numeric_text(cells: Cells, missing_spellings: set[str]) -> _NumericText | None:
    column_spellings: set[str] = set()
    text = _mask_missing(cells, MISSING_AMONG_NUMBERS, column_spellings)
    if text.null_count == len(text) and any(word.lower() not in MISSING for word in column_spellings):
        return None
    if (float_values := _try_cast(text, pa.float64())) is not None:
        marks = ".," if _matches_all_cells(text, _AMBIGUOUS_NUMBER) else "."
        numeric_text = _NumericText(text, marks, float_values=float_values)
    else:
        if not _matches_all_cells(text[:_PROBE_CELL_COUNT], r".*\p{Nd}.*|[+-]?(?i:inf|infinity)"):
            return None
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        if negative_example := _find_accounting_negative(text):
            text = pc.replace_substring_regex(text, _ACCOUNTING_NEGATIVE, r"-\1\2")
        unit = next((unit for unit in _UNITS if _matches_all_cells(text, rf"[+-]?[{unit}].*|.*[{unit}]")), "")
        if unit:
            text = pc.replace_substring_regex(text, f" ?[{unit}] ?", "")
        marks = "".join(mark for mark in _NUMBER if _matches_all_cells(text, _NUMBER[mark]))
        numeric_text = _NumericText(text, marks, unit, negative_example=negative_example)
    if not numeric_text.marks or _has_oversized_integers(text):
        return None
    missing_spellings.update(column_spellings)
    return numeric_text


def _find_accounting_negative(text: Cells) -> str | None:
    """Only among amounts without a leading minus: (1) may be a code, 65- an age group, and (0.12) a standard error."""
    matches = text.filter(pc.match_substring_regex(text, _ACCOUNTING_NEGATIVE))
    if len(matches) in (0, len(text) - text.null_count) or pc.any(pc.starts_with(text, "-")).as_py():
        return None
    return matches[0].as_py() if pc.any(pc.match_substring_regex(matches, f"[.,{_UNITS}]")).as_py() else None


def _has_oversized_integers(text: Cells) -> bool:
    """Codes beyond int64 fit no number type, and rounding would merge different ones."""
    if (pc.max(pc.binary_length(text)).as_py() or 0) < 19 or not _matches_all_cells(text, r"[+-]?\d+"):
        return False
    return not _matches_all_cells(text, r"[+-]?\d{1,19}") or _cast_to_integers(text) is None


def _cast_to_integers(text: Cells) -> Cells | None:
    return _try_cast(pc.ascii_ltrim(text, "+"), pa.int64())  # Arrow accepts a plus sign only in floats


def _convert_to_series(name: str, numeric_text: _NumericText, decimal: str, notes: list[str]) -> pd.Series:
    text, values = numeric_text.text, numeric_text.float_values
    if example := numeric_text.negative_example:
        notes.append(f"Read cells such as {quote_value(example)} in {quote_value(name)} as negative numbers.")
    if values is None or decimal == ",":
        separators = ("," if decimal == "." else ".") + " '’"
        if example := numeric_text.find_cell_containing(separators):
            notes.append(f"Removed thousands separators in {quote_value(name)}, as in {quote_value(example)}.")
            text = pc.replace_substring_regex(text, f"[{separators}]", "")
        text = pc.replace_substring(text, ",", ".")
        values = text.cast(pa.float64())
    floats = values.to_numpy(zero_copy_only=False)
    if numeric_text.unit == "%":
        notes.append(f"Read the percentages in {quote_value(name)} as fractions: 50% is 0.5.")
        return pd.Series(floats / 100)
    if numeric_text.unit:
        notes.append(f"Removed the sign {numeric_text.unit} in {quote_value(name)}.")
    integers = _cast_to_integers(text)
    if integers is None:
        return pd.Series(floats)
    if not integers.null_count:
        return integers.to_pandas()
    # Floats are what users expect of a column with missing values, but they would round long identifiers.
    is_exact = not (np.abs(floats) >= 2**53).any()
    return pd.Series(floats) if is_exact else integers.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
