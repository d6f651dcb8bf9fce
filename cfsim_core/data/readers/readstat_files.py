"""Stata, SPSS and SAS files. The frame holds the stored codes, and the value labels are kept apart."""

import codecs
import io
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from cfsim_core.arrays import Array
from cfsim_core.data.file_metadata import ValueLabels, set_sequential_file_rows, set_value_labels
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.readers.timestamps import SECONDS_PER_DAY, convert_to_datetimes
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError

_READERS = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SPSS portable": pyreadstat.read_por,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}
_TRANSPORT_RECORD_BYTES = 80
_EPOCH_1960, _EPOCH_SPSS = np.array(["1960-01-01", "1582-10-14"], "datetime64[s]").astype(np.int64)
# Display format, seconds per unit, epoch. pyreadstat's own conversion misses formats such as %tdDD/NN/CCYY and MONYY.
_DATE_FORMATS: dict[str, list[tuple[str, float, int]]] = {
    "Stata": [(r"%-?t?d.*", SECONDS_PER_DAY, _EPOCH_1960), (r"%-?t[cC].*", 0.001, _EPOCH_1960)],
    "SPSS": [(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", 1, _EPOCH_SPSS)],
    "SAS": [
        (r"(DATETIME|DATEAMPM|MDYAMPM|NLDATM[A-Z]*|DT[A-Z]+|(IS|[BE])8601D[NTXZ])[\d.]*", 1, _EPOCH_1960),
        (
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|(WEEK|WORD)DAT[EX]"
            r"|NLDATE[A-Z]*|(IS|[BE])8601DA)[\d.]*",
            SECONDS_PER_DAY,
            _EPOCH_1960,
        ),
    ],
}
_STATA_PERIODS_PER_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}


def read_readstat_file(content: bytes, file_format: str, encoding: str | None, limits: DataLimits) -> Table:
    if file_format == "SAS transport":
        _require_one_complete_member(content)
    _, header = _call_reader(content, file_format, encoding, metadataonly=True)
    limits.require_shape(header.number_rows or 0, header.number_columns)
    max_row_count = min(limits.max_rows, limits.max_cells // max(header.number_columns, 1))
    stored, metadata = _call_reader(content, file_format, encoding, row_limit=max_row_count + 1)
    limits.require_shape(*stored.shape)  # some formats do not state their row count
    notes: list[str] = []
    columns: dict[str, pd.Series | Array] = {}
    labels = {}
    for name in metadata.column_names:
        column, is_text = stored[name], metadata.readstat_variable_types[name] == "string"
        labels[name] = _select_labels(metadata.variable_value_labels.get(name, {}), is_text)
        if is_text:
            columns[name] = column.mask(column.isna() | (column.fillna("").str.strip() == ""))
            continue
        # Integers with missing values arrive as objects.
        numbers = columns[name] = column.to_numpy(np.int64 if column.dtype == np.int64 else np.float64)
        display_format = metadata.original_variable_types[name] or ""
        if (seconds := _compute_unix_seconds(numbers, file_format.split()[0], display_format)) is not None:
            columns[name] = convert_to_datetimes(name, numbers, seconds, notes)
            del labels[name]
    frame = pd.DataFrame(columns, copy=False)
    set_value_labels(frame, labels)
    set_sequential_file_rows(frame)
    return Table(frame, tuple(notes))


def _require_one_complete_member(content: bytes) -> None:
    """The format has no row count: ReadStat would accept a truncated file, and read a second data set as rows."""
    if len(content) % _TRANSPORT_RECORD_BYTES:
        raise ValueError(f"its size is not a multiple of {_TRANSPORT_RECORD_BYTES} bytes")
    if (member_count := content.count(b"HEADER RECORD*******MEMB")) > 1:
        raise DataError(f"The SAS transport file holds {member_count} data sets. Export only the one that you need.")


def _call_reader(content: bytes, file_format: str, encoding: str | None, **options: Any) -> tuple[pd.DataFrame, Any]:
    if encoding and file_format != "SPSS portable":  # which has its own character table
        options["encoding"] = codecs.lookup(encoding).name.replace("_", "-")  # iconv lacks aliases such as latin-1
    try:
        return _READERS[file_format](io.BytesIO(content), disable_datetime_conversion=True, **options)
    except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
        if isinstance(error, UnicodeDecodeError) or re.search("encoding|character set", str(error)):
            raise DataError(
                f"The text in this {file_format} file cannot be decoded{f' as {encoding}' if encoding else ''}. "
                "Set the option encoding (such as latin-1, cp1250 or utf-8)."
            ) from None
        raise


def _select_labels(labels: Mapping[Any, str], is_text: bool) -> ValueLabels:
    """Omits the labels of extended missing values, whose keys are letters."""
    return {code: label for code, label in labels.items() if is_text or not (isinstance(code, str) or math.isnan(code))}


def _compute_unix_seconds(numbers: Array, package: str, display_format: str) -> Array | None:
    """None unless `display_format` is a date format. Times of day, durations and years stay numbers."""
    for pattern, unit_seconds, epoch in _DATE_FORMATS[package]:
        if re.fullmatch(pattern, display_format, re.I if package == "SAS" else 0):
            return numbers * float(unit_seconds) + epoch
    if not (match := re.match(r"%-?t([wmqh])", display_format)):
        return None
    period_count = _STATA_PERIODS_PER_YEAR[match[1]]
    years, periods = np.divmod(np.nan_to_num(numbers).clip(-1e9, 1e9).astype(np.int64), period_count)
    months, days = (0, 7 * periods) if match[1] == "w" else (periods * 12 // period_count, 0)
    first_days = np.datetime64("1960-01") + (12 * years + months).astype("timedelta64[M]")
    return first_days.astype("datetime64[s]").astype(np.float64) + days * SECONDS_PER_DAY
