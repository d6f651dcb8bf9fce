"""CSV export that prevents formula injection in spreadsheets."""

import re

import pandas as pd
from pandas.api import types

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# Where semicolons or tabs separate cells, a spreadsheet starts a new cell after each, even inside quotes.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[=+\-@])")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def spreadsheet_csv(frame: pd.DataFrame) -> str:
    """Format a DataFrame as CSV in which no text is evaluated as a spreadsheet formula.

    Parameters
    ----------
    frame : DataFrame of shape (row_count, column_count). It is not modified, and its index is not written.

    Returns
    -------
    CSV text with a header and CRLF line endings. An apostrophe precedes each column name or text cell that would
    start a formula. Numbers and dates are unchanged.

    Examples
    --------
    >>> spreadsheet_csv(pd.DataFrame({"note": ["=1+1"], "change": [-2]})).splitlines()
    ['note,change', "'=1+1,-2"]
    """
    escaped = frame.set_axis(range(frame.shape[1]), axis="columns")
    for index in range(frame.shape[1]):
        if not (types.is_numeric_dtype(escaped[index]) or types.is_datetime64_any_dtype(escaped[index])):
            escaped[index] = escaped[index].astype(object).map(_escape_formula)
    header = [str(_escape_formula(str(name))) for name in frame.columns]
    return escaped.to_csv(index=False, header=header, lineterminator="\r\n")


def _escape_formula(value: object) -> object:
    if not isinstance(value, str) or _PLAIN_NUMBER.fullmatch(value):
        return value
    return ("'" if _FORMULA.match(value) else "") + _INNER_FORMULA.sub("'", value)
