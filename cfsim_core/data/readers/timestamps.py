"""Dates that statistical packages store as offsets from an epoch."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.messages import quote_value

SECONDS_PER_DAY = 86_400
_MIN_SECONDS, _MAX_SECONDS = np.array(["0001-01-01", "9999-12-31T23:59:59"], "datetime64[s]").astype(np.int64)


def convert_to_datetimes(name: str, stored: Array, unix_seconds: Array, notes: list[str]) -> Array:
    """Returns `stored` if a value is out of range: a date format is only a display setting, and can be wrong."""
    is_missing = ~np.isfinite(stored)
    seconds = np.where(is_missing, 0.0, unix_seconds)
    if not ((seconds >= _MIN_SECONDS) & (seconds <= _MAX_SECONDS)).all():
        notes.append(f"Read {quote_value(name)} as numbers, because its dates are not all within the years 1 to 9999.")
        return stored
    whole_seconds, fractions = np.divmod(seconds, 1)
    microseconds = whole_seconds.astype(np.int64) * 10**6 + np.rint(fractions * 10**6).astype(np.int64)
    return np.where(is_missing, np.datetime64("NaT", "us"), microseconds.astype("datetime64[us]"))
