"""Writing small files of each format as bytes."""

import io
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pyreadstat
import rdata

from cfsim_core.data.limits import DEFAULT_LIMITS
from cfsim_core.data.readers.formats import detect_format
from cfsim_core.data.readers.parsing import ReadOptions, parse_table

WRITERS = {
    ".csv": partial(pd.DataFrame.to_csv, index=False),
    ".xlsx": partial(pd.DataFrame.to_excel, index=False),
    ".parquet": pd.DataFrame.to_parquet,
    ".dta": pyreadstat.write_dta,
    ".sav": pyreadstat.write_sav,
    ".zsav": partial(pyreadstat.write_sav, compress=True),
    ".por": pyreadstat.write_por,
    ".sas7bdat": pyreadstat.write_sas7bdat,
    ".xpt": pyreadstat.write_xport,
    ".rda": lambda frame, path, **options: rdata.write_rda(path, {"trial": convert_text_to_objects(frame)}, **options),
    ".rds": lambda frame, path, **options: rdata.write_rds(path, convert_text_to_objects(frame), **options),
}


def convert_text_to_objects(frame):
    """rdata cannot write strings that Arrow stores."""
    return frame.astype({name: object for name in frame if isinstance(frame[name].dtype, pd.StringDtype)})


def write_file(frame, extension, **options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sample" + extension)
        WRITERS[extension](frame, path, **options)
        return path.read_bytes()


def write_stata_with_pandas(frame, **options):
    file = io.BytesIO()
    frame.to_stata(file, write_index=False, **options)
    return file.getvalue()


def parse_in_process(content, limits=DEFAULT_LIMITS, **options):
    """Saves the start of a child process where a test concerns only the parser."""
    return parse_table(content, detect_format(content, "sample.csv"), ReadOptions(**options), limits)
