"""Dispatching a file's bytes to the parser for its format, in the current process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral

from cfsim_core.arguments import format_value, require_type
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import get_first_line, quote_value
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError, SettingsError


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None

    def __post_init__(self) -> None:
        for name in ("sheet", "decimal", "encoding"):
            require_type(name, getattr(self, name), str | None, "a string")
        if isinstance(self.header_row, bool) or not isinstance(self.header_row, Integral | None):
            raise SettingsError(f"header_row: should be an integer, not {type(self.header_row).__name__}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The option decimal must be '.' or ',', not {quote_value(self.decimal)}.")
        if self.header_row is not None and not 1 <= self.header_row <= sys.maxsize:
            raise DataError(f"The option header_row must be a row number from 1, not {format_value(self.header_row)}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise DataError(
                f"{quote_value(self.encoding)} is not a known text encoding. "
                "Set the option encoding to a name such as utf-8, latin-1 or cp1250."
            ) from None


def parse_table(content: bytes, file_format: str, options: ReadOptions, limits: DataLimits) -> Table:
    with translate_parser_errors(file_format):
        table = _run_parser(content, file_format, options, limits)
    if table.frame.shape[1] < 2:
        remedy = "Separate them by commas or tabs." if file_format == "text" else "Add a treatment and an outcome."
        raise DataError(f"The file has fewer than two columns. {remedy}")
    if table.frame.empty:
        raise DataError("The file has a header but no rows of data.")
    return table


def _run_parser(content: bytes, file_format: str, options: ReadOptions, limits: DataLimits) -> Table:
    # Imported on demand, so that a child process loads one parser and its parent no native one.
    if file_format == "text":
        from cfsim_core.data.readers.delimited import read_delimited

        return read_delimited(content, options.encoding, options.decimal, options.header_row, limits)
    if file_format == "Excel":
        from cfsim_core.data.readers.excel import read_excel

        return read_excel(content, options.sheet, options.decimal, options.header_row, limits)
    if file_format == "Parquet":
        from cfsim_core.data.readers.parquet import read_parquet

        return read_parquet(content, limits)
    if file_format == "R":
        from cfsim_core.data.readers.r_files import read_r_file

        return read_r_file(content, options.sheet, options.encoding, limits)
    from cfsim_core.data.readers.readstat_files import read_readstat_file

    return read_readstat_file(content, file_format, options.encoding, limits)


@contextmanager
def translate_parser_errors(file_format: str) -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many unrelated exception types for a corrupt file
        raise DataError(
            f"The file cannot be read as {file_format} ({get_first_line(error)}). It may be damaged, protected by a "
            "password or in another format: save it again, or as CSV."
        ) from None
