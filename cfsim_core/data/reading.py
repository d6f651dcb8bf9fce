"""Reading a table from a file of any supported format."""

from os import PathLike
from pathlib import Path
from typing import Any

from cfsim_core.arguments import require_path, require_type
from cfsim_core.data.limits import DEFAULT_LIMITS, DataLimits
from cfsim_core.data.readers.formats import FORMATS as FORMATS
from cfsim_core.data.readers.formats import detect_format
from cfsim_core.data.readers.isolation import parse_in_child_process
from cfsim_core.data.readers.parsing import ReadOptions, parse_table
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError


def read_table(
    content: bytes | str | Path,
    name: str | None = None,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
) -> Table:
    """Read a text, Excel, Parquet, Stata, SPSS, SAS or R file. Binary formats are parsed in a child process.

    Parameters
    ----------
    content : the file's path, or its bytes.
    name : a file name, whose extension gives the format unless the content has a known signature. Defaults to the
        name of the path.
    sheet : the name of a workbook's sheet or of an R file's data frame. Defaults to the first that holds a table.
    decimal : "." or ",", the decimal mark of ambiguous numbers such as 1,234.
    encoding : the text encoding, such as "cp1250". Detected by default.
    header_row : the number of the row of column names in a text file or a sheet, from 1. Detected by default.

    Returns
    -------
    Table, with `frame` of shape (row_count, column_count), `notes` on what was skipped or interpreted,
    `value_labels`, `sheets` and `sheet`.

    Raises
    ------
    DataError : the file cannot be read or exceeds a limit, or an option has an invalid value.
    SettingsError : an argument has the wrong type.

    Examples
    --------
    >>> read_table(b"arm;score\\n0;1,5\\n1;2,5\\n", "trial.csv").frame["score"].tolist()
    [1.5, 2.5]
    """
    require_type("content", content, bytes | str | PathLike, "a path or bytes")
    if name is not None:
        require_path("name", name)
    options, limits = ReadOptions(sheet, decimal, encoding, header_row), DEFAULT_LIMITS
    if not isinstance(content, bytes):
        require_path("content", content)
        name = name or Path(content).name
        content = _read_bytes(Path(content), limits)
    file_format = _validate_file(content, name or "", options, limits)
    parse = parse_table if file_format == "text" else parse_in_child_process
    return parse(content, file_format, options, limits)


def read_upload(content: bytes, name: str, limits: DataLimits = DEFAULT_LIMITS, **options: Any) -> Table:
    """`read_table` for a server: `limits` apply, and text files are also parsed in a child process."""
    require_type("limits", limits, DataLimits, "a DataLimits")
    read_options = ReadOptions(**options)
    return parse_in_child_process(content, _validate_file(content, name, read_options, limits), read_options, limits)


def _read_bytes(path: Path, limits: DataLimits) -> bytes:
    try:
        limits.require_file_size(path.stat().st_size)
        with path.open("rb") as file:
            # A pipe or a device reports size 0 and may never end.
            return file.read() if path.is_file() else file.read(limits.max_bytes + 1)
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def _validate_file(content: bytes, name: str, options: ReadOptions, limits: DataLimits) -> str:
    """Runs the checks that need no parser, and returns the file's format."""
    limits.require_file_size(len(content))
    if not content:
        raise DataError("The file is empty.")
    file_format = detect_format(content, name)
    if options.sheet and file_format not in ("Excel", "R"):
        raise DataError(f"The option sheet applies only to Excel and R files, not to {file_format} files. Omit it.")
    return file_format
