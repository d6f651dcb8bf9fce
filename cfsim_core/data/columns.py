"""Inferring the kind of each DataFrame column: number, category, date, text or mixed."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from cfsim_core.arrays import Array
from cfsim_core.data.file_metadata import FileRows, ValueLabels, get_file_rows, get_value_labels
from cfsim_core.data.messages import format_count, quote_value, quote_values
from cfsim_core.data.na_values import NO_CODES, NaValues, mask_na_values, parse_na_values
from cfsim_core.data.names import make_names_unique, normalize_text
from cfsim_core.data.readers.cells import NUMBER_LIKE, parse_columns
from cfsim_core.errors import DataError

Kind = Literal["number", "category", "date", "text", "mixed"]

_MAX_SCALE_LEVELS = 12  # up to this count, a mix of numbers and words is an ordinal scale such as 0, 1, 2, 3+
_MIN_DISTINCT_LEVELS = 20  # up to this count, all-distinct values do not indicate free text
_MAX_EXACT_INTEGER = 2**53

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|(19|20)\d\d-[01]\d"
    r"|(\d\d?[-. ]*)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]*(\d\d?,? )?(\d\d){1,2})"
    r"([T ]\d\d?:\d\d.*)?",
    re.I,
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    codes: Array  # each row's index in `levels`, or -1 if it is missing or infinite
    levels: Array  # the distinct values: sorted numbers, or labels
    numbers: Array | None = None  # float64 with NaN where missing; for dates, days since the earliest
    non_numeric_description: str = ""  # describes the non-numeric cells of a mostly numeric column
    notes: tuple[str, ...] = ()  # reported only if the column is used
    value_labels: dict[int, str] = field(default_factory=dict)  # from the file, by index in `levels`
    last_declared: str | None = None  # the last category of a Categorical or an R factor
    file_rows: FileRows | None = None
    has_no_missing_codes: bool = False  # declared through `na_values`

    @property
    def n_missing(self) -> int:
        return int(np.count_nonzero(self.codes < 0))

    @property
    def is_mostly_distinct(self) -> bool:
        return len(self.levels) > max(_MIN_DISTINCT_LEVELS, (len(self.codes) - self.n_missing) / 2)

    @property
    def is_integer(self) -> bool:
        return self.kind == "number" and not (self.levels % 1).any()

    @property
    def is_fully_labelled(self) -> bool:
        return len(self.value_labels) == len(self.levels)

    def count_levels(self, rows: Array | slice = slice(None)) -> Array:
        """The number of `rows` at each level."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)[1:]

    def format_value(self, code: int) -> str:
        """The level as the file stores it."""
        level = self.levels[code]
        return level if isinstance(level, str) else str(level).removesuffix(".0")

    def format_level(self, code: int) -> str:
        """The level's value label, or else its value."""
        return self.value_labels.get(code) or self.format_value(code)


def read_columns(frame: pd.DataFrame, notes: list[str], na_values: NaValues = None) -> dict[str, Column]:
    """Every column by a unique name, with the cells that match `na_values` marked as missing."""
    names = make_names_unique(frame.columns, notes)
    value_labels, file_rows = get_value_labels(frame), get_file_rows(frame)
    na_values_by_name = parse_na_values(na_values, names)
    columns = {}
    for name, (_, series) in zip(names, frame.items(), strict=True):
        labels = value_labels.get(name, {})
        series, na_notes = mask_na_values(name, _normalize_dtype(series), labels, na_values_by_name[name])
        column = _attach_value_labels(_infer_column(name, series, file_rows), labels)
        columns[name] = replace(
            column,
            notes=(*na_notes, *column.notes),
            file_rows=file_rows,
            has_no_missing_codes=NO_CODES in na_values_by_name[name],
        )
    return columns


def describe_row(index: int, file_rows: FileRows | None) -> str:
    return f"data row {index + 1:,}" if file_rows is None else f"row {file_rows.numbers[index]:,} of the file"


def _normalize_dtype(series: pd.Series) -> pd.Series:
    """Native numbers, times, Categoricals and strings. Anything else becomes text that Arrow can hold."""

    def format_cell(value: object) -> str:
        content = value if isinstance(value, bytes) else str(value).encode("utf-8", "backslashreplace")
        return content.decode("utf-8", "backslashreplace")

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return series.astype(np.float64 if dtype == np.float16 else dtype.newbyteorder("="))
    if dtype.kind in "iufbmM" or isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        return series
    return series.astype(object).map(format_cell, na_action="ignore")


def _infer_column(name: str, series: pd.Series, file_rows: FileRows | None) -> Column:
    if types.is_datetime64_any_dtype(series):
        return _build_date_column(name, series)
    if types.is_timedelta64_dtype(series):
        return _build_numeric_column(name, series.dt.total_seconds())
    if types.is_any_real_numeric_dtype(series):
        return _build_numeric_column(name, series)
    notes: list[str] = []
    cells = pa.array(series.astype("string"), pa.large_string())
    try:
        parsed = parse_columns({name: cells}, notes, prefer_decimal_point=True)[name]
    except DataError:  # an ambiguous column must not make the other columns unreadable
        non_numeric_description = "holds text such as 1,234, which could have a decimal mark or a thousands separator"
        return replace(
            _build_text_column(name, series.astype("string"), file_rows),
            kind="mixed",
            non_numeric_description=non_numeric_description,
        )
    is_numeric = types.is_any_real_numeric_dtype(parsed)
    column = _build_numeric_column(name, parsed) if is_numeric else _build_text_column(name, parsed, file_rows)
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = series.cat.remove_unused_categories().cat.categories
        if len(categories):
            column = replace(column, kind="category" if is_numeric else column.kind, last_declared=str(categories[-1]))
    return replace(column, notes=(*notes, *column.notes))


def _attach_value_labels(column: Column, labels: ValueLabels) -> Column:
    if not labels or column.kind == "date":
        return column
    label_by_code = {code: labels[level] for code, level in enumerate(column.levels.tolist()) if labels.get(level)}
    label_texts = pd.Series(list(label_by_code.values()), dtype=object)
    label_numbers = pd.to_numeric(label_texts, errors="coerce").to_numpy(float)
    if len(label_by_code) == len(column.levels) and np.isfinite(label_numbers).all():
        # Stata's `encode` stores the strings "0" and "1" as the codes 1 and 2.
        return _build_numeric_column(column.name, pd.Series(np.append(label_numbers, np.nan)[column.codes]))
    counts = Counter(map(normalize_text, label_by_code.values()))
    unique_labels = {
        c: text if counts[normalize_text(text)] == 1 else f"{text} ({column.format_value(c)})"
        for c, text in label_by_code.items()
    }
    return replace(column, value_labels=unique_labels)


def _build_numeric_column(name: str, series: pd.Series) -> Column:
    numbers = series.to_numpy(np.float64, copy=True, na_value=np.nan)
    numbers[np.isinf(numbers)] = np.nan
    # Factorize the integers, because float64 would merge long identifiers.
    codes, unique_values = pd.factorize(series if types.is_integer_dtype(series) else numbers, sort=True)
    levels = np.asarray(unique_values)
    if types.is_integer_dtype(series) and (np.abs(numbers) >= _MAX_EXACT_INTEGER).any():
        # Effects do not depend on a column's origin, and the offsets keep the digits that float64 would round.
        numbers = np.append((levels.astype(object) - int(levels[0])).astype(np.float64), np.nan)[codes]
    return Column(name, "number", codes, levels, numbers)


def _build_date_column(name: str, series: pd.Series) -> Column:
    return replace(_build_numeric_column(name, (series - series.min()) / pd.Timedelta(days=1)), kind="date")


def _build_text_column(name: str, text: pd.Series, file_rows: FileRows | None) -> Column:
    spelling_indices, unique_spellings = pd.factorize(text)
    spellings = unique_spellings.to_numpy(object)
    counts = np.bincount(spelling_indices[spelling_indices >= 0], minlength=len(spellings))
    level_indices, _ = pd.factorize(
        np.array([normalize_text(spelling).rstrip(".") for spelling in spellings], object), sort=True
    )
    frequency_order = np.argsort(-counts, kind="stable")
    levels = spellings[frequency_order[np.unique(level_indices[frequency_order], return_index=True)[1]]]
    codes = np.append(level_indices, -1)[spelling_indices]
    variants = spellings[spellings != levels[level_indices]]
    note = f"In {quote_value(name)}, merged other spellings of a level: {quote_values(variants)}."
    column = Column(name, "category", codes, levels, notes=(note,) if len(variants) else ())

    if len(levels) > 2 and 2 * counts[_match_spellings(_DATE, spellings)].sum() > counts.sum():
        dates = _parse_dates(text)
        return replace(column, kind="date") if dates is None else _build_date_column(name, dates)
    is_number = _match_spellings(re.compile(NUMBER_LIKE), spellings)
    if 2 * counts[is_number].sum() > counts.sum() and not all(map(str.isdigit, spellings)):
        non_numeric_description = _describe_non_numeric_cells(spellings, spelling_indices, is_number, file_rows)
        return replace(
            column,
            kind="mixed" if len(levels) > _MAX_SCALE_LEVELS else "category",
            non_numeric_description=non_numeric_description,
        )
    return replace(column, kind="text") if column.is_mostly_distinct else column


def _parse_dates(text: pd.Series) -> pd.Series | None:
    """None unless all formats that parse every cell agree: 01/02/2024 alone is ambiguous."""
    first_cell, candidates = text.dropna().iloc[0], []
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a cell contradicts `dayfirst`
        guessed_formats = {guess_datetime_format(first_cell, dayfirst=dayfirst) for dayfirst in (False, True)}
    for date_format in ["ISO8601"] if first_cell[:4].isdigit() else sorted(filter(None, guessed_formats)):
        if (dates := pd.to_datetime(text, format=date_format, errors="coerce", utc=True)).count() == text.count():
            candidates.append(dates)
    return candidates[0] if candidates and candidates[0].equals(candidates[-1]) else None


def _match_spellings(pattern: re.Pattern[str], spellings: Array) -> Array:
    return np.array([pattern.fullmatch(spelling) is not None for spelling in spellings], bool)


def _describe_non_numeric_cells(
    spellings: Array, spelling_indices: Array, is_number: Array, file_rows: FileRows | None
) -> str:
    is_non_numeric = ~is_number
    if not is_non_numeric.any():  # mixed number formats, so report the cells that pandas cannot parse
        is_non_numeric = pd.to_numeric(pd.Series(spellings), errors="coerce").isna().to_numpy()
    rows = np.flatnonzero(np.append(is_non_numeric, False)[spelling_indices])
    if not len(rows):
        return ""
    first_cell = quote_value(spellings[spelling_indices[rows[0]]])
    location = describe_row(rows[0], file_rows)
    return f"holds numbers but also {format_count(len(rows), 'other cell')}, such as {first_cell} in {location}"
