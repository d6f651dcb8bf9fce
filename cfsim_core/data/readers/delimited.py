"""CSV, TSV and other delimited text files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

import pandas as pd
from charset_normalizer import from_bytes

from cfsim_core.data.file_metadata import set_file_rows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import get_first_line
from cfsim_core.data.readers.cells import parse_columns
from cfsim_core.data.readers.layout import HEAD_ROWS, Row, extract_columns
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError

_SEPARATORS = "\t;|,"  # the comma has the lowest priority in a tie, because it is also a decimal mark
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # tables have too little text to distinguish other code pages
_SAMPLE_CHARACTERS = 1_000_000
_ENCODING_REMEDY = "Save it as CSV UTF-8, or set the option encoding (such as cp1250 or utf-16-le)."


def read_delimited(
    content: bytes, encoding: str | None, decimal: str | None, header_row: int | None, limits: DataLimits
) -> Table:
    notes: list[str] = []
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding or _detect_encoding(content, notes), newline="")
        sample = text.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
        if 4 * sample.count("\0") > len(sample):
            raise DataError(
                f"The file has many null bytes, so it is binary, or UTF-16 without a BOM. {_ENCODING_REMEDY}"
            )
        separator_directive = re.match(r'"?sep=(.)', sample, re.I)
        separator = separator_directive[1] if separator_directive else _detect_separator(sample)
        line_count = max(content.count(b"\n"), content.count(b"\r"))
        limits.require_shape(line_count - 1, _find_modal_width(sample, separator)[0])
        # In a file of commas, an unquoted decimal comma also makes every row one cell longer than the header.
        allow_row_names = separator != "," or re.search(r'\d\.\d|[\r\n]"', sample) is not None
        rows = islice(_iterate_rows(text, separator), 1 if separator_directive else 0, None)
        cells, file_rows = extract_columns(rows, notes, header_row, limits, allow_row_names=allow_row_names)
    except UnicodeError:
        raise DataError(f"The file is not {encoding or 'UTF-8 or Windows'} text. {_ENCODING_REMEDY}") from None
    columns = parse_columns(cells, notes, decimal, prefer_decimal_point=separator == ",")
    frame = pd.DataFrame(columns, copy=False)
    set_file_rows(frame, file_rows)
    return Table(frame, tuple(notes))


def _detect_encoding(content: bytes, notes: list[str]) -> str:
    # charset_normalizer's ranking assumes prose, and on a table it can prefer Windows-1252 to valid UTF-8.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100)
    encoding = min(
        (name for match in matches for name in match.could_be_from_charset), key=_ENCODINGS.index, default="utf_8"
    )
    if encoding == "cp1252":
        notes.append("Read the text as Windows-1252. If letters look wrong, set the option encoding.")
    return encoding


def _split_lines(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    """The separator " " stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split_sample(sample: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # `_iterate_rows` reports it, with the row number
        rows.extend(islice(_split_lines(io.StringIO(sample, newline=""), separator, strict=False), HEAD_ROWS))
    return rows


def _find_modal_width(sample: str, separator: str) -> tuple[int, int]:
    """The most common number of cells above 1, and how many of the first rows have it."""
    widths = Counter(len(cells) for cells in _split_sample(sample, separator) if len(cells) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _detect_separator(sample: str) -> str:
    row_counts = {separator: _find_modal_width(sample, separator)[1] for separator in _SEPARATORS}
    best_separator = max(row_counts, key=row_counts.__getitem__)
    # Spaces are R's default, but also occur in text, so they are chosen only when no other separator fits.
    return (
        " "
        if 2 * row_counts[best_separator] < _find_modal_width(sample, " ")[1] or _is_aligned(sample, best_separator)
        else best_separator
    )


def _is_aligned(sample: str, separator: str) -> bool:
    """Whether whitespace gives all rows one width, and `separator` is only padding or a decimal mark."""
    whitespace_rows = [cells for cells in _split_sample(sample, " ") if cells]
    if len(whitespace_rows) < 2 or len(set(map(len, whitespace_rows))) > 1 or len(whitespace_rows[0]) < 2:
        return False
    rows = [cells for cells in _split_sample(re.sub(r"(?<!\t)\t++(?=[\r\n]|\Z)", "", sample), separator) if cells]
    if len(rows[0]) == 1 and Row(2, whitespace_rows[1]).has_number:  # the header lacks the separator
        return True
    return separator == "\t" and len({len(cells) for cells in rows if len(cells) > 1}) > 1


def _iterate_rows(text: TextIO, separator: str) -> Iterator[Row]:
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    # Strict, or an unclosed quote would consume the following rows.
    reader = _split_lines(text, separator, strict=True)
    row_number = 1
    try:
        for cells in reader:
            yield Row(row_number, cells)
            row_number += 1  # as in a spreadsheet, a cell with line breaks is in one row
    except csv.Error as error:
        raise DataError(
            f"Row {row_number} has an unclosed or misplaced quotation mark, or an oversized cell "
            f"({get_first_line(error)}). Correct that row."
        ) from None
