"""Validation of the arguments of public functions."""

import os
import reprlib
from numbers import Integral
from types import UnionType

from cfsim_core.errors import SettingsError

_MAX_LENGTH = 60


class _BoundedRepr(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # `repr` raises ValueError beyond 4,300 digits.
        return repr(x) if abs(x) < 10**_MAX_LENGTH else f"an integer of over {_MAX_LENGTH} digits"


_REPR = _BoundedRepr()
_REPR.maxstring = _REPR.maxother = _MAX_LENGTH
_REPR.maxlevel = 2


def format_value(value: object) -> str:
    """A short, single-line `repr` of any value, for an error message."""
    return " ".join(_REPR.repr(value).splitlines())


def require_type(name: str, value: object, expected_type: type | UnionType, description: str) -> None:
    if not isinstance(value, expected_type):
        raise SettingsError(f"{name}: should be {description}, not {type(value).__name__}.")


def require_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise SettingsError(f"{name}: should be a whole number from {minimum} to {maximum}, not {format_value(value)}.")


def require_path(name: str, value: object) -> None:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    require_type(name, path, str, "a path, as str or pathlib.Path")
    if "\0" in str(path):
        raise SettingsError(f"{name}: a path cannot contain a null character.")
