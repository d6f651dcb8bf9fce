"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import IO

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook

from cfsim_core.data.file_metadata import set_file_rows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import quote_value, quote_values
from cfsim_core.data.names import find_name
from cfsim_core.data.readers.cells import parse_columns
from cfsim_core.data.readers.layout import Row, extract_columns
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError

_NON_EMPTY_CELL_COLUMN = re.compile(rb' r="([A-Z]{1,3})\d+"[^<>/]*>')
_NON_EMPTY_ROW_NUMBER = re.compile(rb'row r="(\d+)"[^<>/]*>')
_SHARED_STRING_END = re.compile(rb"</si>|<si/>")
_SHARED_STRING_REFERENCE = re.compile(rb' t="s"[^<>]*><v>(\d+)<')
_LONG_STRING_BYTES = 200
_BLOCK_BYTES = 1 << 22


def read_excel(
    content: bytes, sheet: str | None, decimal: str | None, header_row: int | None, limits: DataLimits
) -> Table:
    if content.startswith(b"PK"):
        _validate_archive(content, limits)
    notes: list[str] = []
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        sheets = tuple(workbook.sheet_names)
        worksheet = _load_sheet(workbook, find_name(sheet, sheets, "sheet")) if sheet else _find_data_sheet(workbook)
    limits.require_shape(worksheet.height - 1, worksheet.width)
    name = worksheet.name
    if len(sheets) > 1 and not sheet:
        other_names = quote_values(other for other in sheets if other != name)
        notes.append(f"Read the sheet {quote_value(name)}. Set the option sheet for another: {other_names}.")
    cells, file_rows = extract_columns(_iterate_rows(worksheet), notes, header_row, limits)
    del worksheet
    # A numeric cell has no decimal mark, so it does not determine the mark in text cells.
    columns = parse_columns(cells, notes, decimal, has_uniform_decimal=False)
    frame = pd.DataFrame(columns, copy=False)
    set_file_rows(frame, file_rows)
    return Table(frame, tuple(notes), sheets, name)


def _validate_archive(content: bytes, limits: DataLimits) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.require_unpacked_size(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise DataError("The file is a zip archive without xl/workbook.xml. Unpack it, or save as .xlsx or CSV.")
        string_sizes = _measure_long_strings(archive)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                with archive.open(name) as xml:
                    _validate_sheet_size(xml, string_sizes, limits)


def _measure_long_strings(archive: zipfile.ZipFile) -> dict[bytes, int]:
    """Sizes by index. calamine copies a shared string for each cell that refers to it."""
    if "xl/sharedStrings.xml" not in archive.namelist():
        return {}
    ends = chain([0], (match.end() for match in _SHARED_STRING_END.finditer(archive.read("xl/sharedStrings.xml"))))
    sizes = (end - start for start, end in pairwise(ends))
    return {b"%d" % index: size for index, size in enumerate(sizes) if size > _LONG_STRING_BYTES}


def _validate_sheet_size(xml: IO[bytes], string_sizes: dict[bytes, int], limits: DataLimits) -> None:
    """calamine allocates the sheet's bounding rectangle, so a single distant cell could exhaust the memory."""
    row_count = column_count = text_bytes = 0
    block = b""
    while next_block := xml.read(_BLOCK_BYTES):
        block = block[-1000:] + next_block  # a tag may span two blocks
        row_count = max([row_count, *map(int, _NON_EMPTY_ROW_NUMBER.findall(block))])
        column_count = max([column_count, *map(_parse_column_letters, set(_NON_EMPTY_CELL_COLUMN.findall(block)))])
        limits.require_shape(row_count - 1, column_count)
        if string_sizes:
            text_bytes += sum(string_sizes.get(index, 0) for index in _SHARED_STRING_REFERENCE.findall(next_block))
            limits.require_unpacked_size(text_bytes)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _find_data_sheet(workbook: CalamineWorkbook) -> CalamineSheet:
    """The first sheet with rows of numbers, which skips cover sheets and notes."""
    for name in workbook.sheet_names:
        sheet = _load_sheet(workbook, name)
        if sum(len(row.non_empty_cells) > 1 and row.has_number for row in islice(_iterate_rows(sheet), 50)) > 1:
            return sheet
    return _load_sheet(workbook, workbook.sheet_names[0])


def _iterate_rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.height:
        for number, values in enumerate(sheet.iter_rows(), start=1):
            yield Row(number, list(map(_format_cell, values)))


def _format_cell(value: object) -> str:
    """Sheets mix numbers with numbers stored as text, so all cells are parsed as those of a text file."""
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." else text  # unlike 1.234, 1.2340 is unambiguous
