"""Locating the header, the body and the footer among the rows of a text file or a sheet."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfsim_core.data.file_metadata import FileRows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import format_count, quote_value, quote_values
from cfsim_core.data.names import make_names_unique
from cfsim_core.data.readers.cells import MISSING_AMONG_NUMBERS, NUMBER_LIKE, Cells
from cfsim_core.errors import DataError

HEAD_ROWS = 200
_FOOTER_ROWS = 30
_CELLS_PER_BATCH = 200_000

_NUMBER = re.compile(NUMBER_LIKE)
_TOTAL = re.compile(r"((grand|overall) )?(totals?|totaal|totale|sum|summe|gesamt|mean|average)( \(.*\))?:?", re.I)
_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+")  # as written by R, pandas and readr


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def non_empty_cells(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def has_number(self) -> bool:
        return any(map(_is_number, self.cells))


def extract_columns(
    rows: Iterable[Row], notes: list[str], header_row: int | None, limits: DataLimits, *, allow_row_names: bool = False
) -> tuple[dict[str, Cells], FileRows]:
    """Cells by column name, and their row numbers. `allow_row_names` accepts R's header, which is one cell short."""
    rows = (row for row in rows if any(map(str.strip, row.cells)) and row.number >= (header_row or 0))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise DataError(f"The file is empty from row {header_row} on." if header_row else "The file is empty.")
    header_index = 0 if header_row else _find_header_index(head)
    header, body = head[header_index], head[header_index + 1 :]
    if header_index:
        first_row = quote_value(" ".join(head[0].non_empty_cells))
        notes.append(f"Skipped {format_count(header_index, 'row')} above the header, from {first_row}.")
    if not body:
        raise DataError("The file has a header but no rows of data.")
    names = [" ".join(cell.split()) for cell in header.cells]
    if allow_row_names and _starts_with_row_names(len(names), body):
        names.insert(0, "")
    limits.require_shape(len(body), len(names))
    numeric_indices = _find_numeric_indices(body, len(names))
    has_numeric_names = all(_is_number(names[index]) for index in numeric_indices if names[index])
    if not header_row and numeric_indices and has_numeric_names:
        raise DataError(
            f"Row {header.number} holds numbers where column names should be. Add a row of names, "
            f"or set the option header_row to {header.number} if these are the names."
        )
    if _is_second_header(body[0], numeric_indices):
        labels = quote_values(body[0].non_empty_cells)
        notes.append(f"Skipped row {body[0].number}, which looks like units or labels: {labels}.")
        del body[0]
    records = _skip_footer(_skip_repeated_headers(chain(body, rows), header, notes), notes)
    row_numbers: list[int] = []
    columns = _transpose_rows(_collect_row_numbers(records, row_numbers), names, limits)
    return _assign_names(names, columns, notes), FileRows(np.array(row_numbers, np.int64), header.number)


def _collect_row_numbers(rows: Iterable[Row], row_numbers: list[int]) -> Iterator[Row]:
    for row in rows:
        row_numbers.append(row.number)
        yield row


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in MISSING_AMONG_NUMBERS and not _is_number(cell)


def _find_header_index(head: list[Row]) -> int:
    """The row with the most distinct words among those above the first full-width row with a number."""
    widths = [len(row.non_empty_cells) for row in head]
    median_width = median_high([*(width for width in widths[:-1] if width > 1), widths[-1]])
    data_indices = (index for index, row in enumerate(head) if widths[index] >= median_width and row.has_number)
    if (first_data_index := next(data_indices, None)) is None:
        min_width = min(median_width, max(2, median_width - 1))
        return next(index for index, width in enumerate(widths) if width >= min_width)

    def count_distinct_words(index: int) -> int:
        return len(set(filter(_is_word, head[index].non_empty_cells)))

    preceding = [index for index in range(first_data_index) if 2 * widths[index] > median_width]
    # Names can be numbers, such as years, so that row itself is the header if no wide row precedes it.
    return max(preceding, key=count_distinct_words, default=first_data_index)


def _starts_with_row_names(name_count: int, body: list[Row]) -> bool:
    longer_rows = [row.cells for row in body if len(row.cells) == name_count + 1]
    return (
        len(longer_rows) == sum(len(row.non_empty_cells) > 1 for row in body)
        and any(cells[-1].strip() for cells in longer_rows)
        and len({cells[0] for cells in longer_rows}) == len(longer_rows)
    )


def _find_numeric_indices(body: list[Row], width: int) -> list[int]:
    columns = zip(*(row.cells for row in body if len(row.cells) == width), strict=True)
    return [index for index, cells in enumerate(columns) if sum(map(_is_number, cells)) > sum(map(_is_word, cells))]


def _is_second_header(row: Row, numeric_indices: list[int]) -> bool:
    if all(set(cell) <= set("-–—") for cell in row.non_empty_cells):  # a dash stands for "no unit"
        return True
    return not row.has_number and any(_is_word(row.cells[index]) for index in numeric_indices if index < len(row.cells))


def _skip_repeated_headers(rows: Iterable[Row], header: Row, notes: list[str]) -> Iterator[Row]:
    repeat_count = 0
    for row in rows:
        if row.cells == header.cells:
            repeat_count += 1
        else:
            yield row
    if repeat_count:
        notes.append(f"Skipped {format_count(repeat_count, 'repeat')} of the header.")


def _skip_footer(rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    tail = list(islice(rows, _FOOTER_ROWS))
    while next_rows := list(islice(rows, _FOOTER_ROWS)):
        tail += next_rows
        yield from tail[:-_FOOTER_ROWS]
        del tail[:-_FOOTER_ROWS]
    footer: list[Row] = []
    while len(tail) > 1 and _is_footer(tail[-1], tail[:-1]):
        footer.insert(0, tail.pop())
    if footer:
        first_cells = quote_values(row.non_empty_cells[0] for row in footer)
        notes.append(f"Skipped {format_count(len(footer), 'row')} of totals or remarks below the data: {first_cells}.")
    yield from tail


def _is_footer(row: Row, preceding: list[Row]) -> bool:
    label, *rest = row.non_empty_cells
    if _TOTAL.fullmatch(label):
        return not any(map(_is_word, rest)) and all(other.non_empty_cells[0] != label for other in preceding)
    return _is_word(label) and (not rest or (len(row.cells) < len(preceding[0].cells) and not row.has_number))


def _transpose_rows(rows: Iterator[Row], names: list[str], limits: DataLimits) -> list[Cells]:
    """In batches, because Python's strings take several times the memory of Arrow's."""
    width, row_count = len(names), 0
    chunks: list[list[Cells]] = [[] for _ in names]
    resized = (row.cells if len(row.cells) == width else _resize_row(row, names) for row in rows)
    while batch := list(islice(resized, max(500, _CELLS_PER_BATCH // width))):
        lists = pa.array(batch, pa.list_(pa.string()))
        limits.require_shape(row_count := row_count + len(batch), width)
        for index, column in enumerate(chunks):
            column.append(pc.list_element(lists, index))
    return [pa.chunked_array(column, pa.string()) for column in chunks]


def _resize_row(row: Row, names: list[str]) -> list[str]:
    """Drops only empty cells and pads only unnamed columns: otherwise values could be in the wrong column."""
    extra_cells, unmatched_names = row.cells[len(names) :], names[len(row.cells) :]
    if any(map(str.strip, extra_cells)) or any(unmatched_names):
        remedy = "Put quotes around values that contain the separator" if extra_cells else "Complete or delete that row"
        raise DataError(
            f"Row {row.number} has {format_count(len(row.cells), 'cell')}, but the header has {len(names)}. "
            f"{remedy}, or set the option header_row if the names are in another row."
        )
    return row.cells[: len(names)] + unmatched_names


def _assign_names(names: list[str], columns: list[Cells], notes: list[str]) -> dict[str, Cells]:
    named_columns: list[tuple[str, Cells]] = []
    for column_number, (name, cells) in enumerate(zip(names, columns, strict=True), start=1):
        if not _UNNAMED.fullmatch(name):
            named_columns.append((name, cells))
        elif not pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py():
            continue
        elif not named_columns and pc.count_distinct(cells).as_py() == len(cells):
            notes.append("Skipped the unnamed first column, which holds row names.")
        else:
            named_columns.append((f"unnamed {column_number}", cells))
            notes.append(f"Column {column_number} has no name and is called 'unnamed {column_number}'.")
    unique_names = make_names_unique((name for name, _ in named_columns), notes)
    return dict(zip(unique_names, (cells for _, cells in named_columns), strict=True))
