"""Identifying a file's format."""

import re
from pathlib import Path

from cfsim_core.data.messages import quote_value
from cfsim_core.errors import DataError

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "Excel"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    ".dta": "Stata",
    **dict.fromkeys((".sav", ".zsav"), "SPSS"),
    ".por": "SPSS portable",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
    **dict.fromkeys((".rda", ".rdata", ".rds"), "R"),
}
R_SIGNATURE = rb"RD[XAB][23]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n"
_SIGNATURES = {
    "Excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1\x15",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",  # before Stata 13: version, byte order, file type
    "SPSS": rb"\$FL[23]@\(#\)",
    "SPSS portable": rb"(?s:.{40})ASCII SPSS PORT FILE",
    "SAS": rb"\0{12}\xc2\xea\x81\x60\xb3\x14\x11\xcf",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "R": R_SIGNATURE + rb"|\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ\0",  # only R files are compressed as a whole
}


def detect_format(content: bytes, name: str) -> str:
    """The signature takes precedence over the extension, because files are often renamed without conversion."""
    by_signature = (file_format for file_format, signature in _SIGNATURES.items() if re.match(signature, content))
    file_format = next(by_signature, FORMATS.get(Path(name).suffix.lower()))
    if file_format is None:
        raise DataError(f"{quote_value(name)} has an unsupported file format. Save it as {', '.join(FORMATS)}.")
    return file_format
