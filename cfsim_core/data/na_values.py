"""The option `na_values`: codes or labels that stand for a missing value."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import pandas as pd

from cfsim_core.data.file_metadata import ValueLabels
from cfsim_core.data.messages import format_count, quote_value, quote_values
from cfsim_core.data.names import find_name, normalize_text, to_list

NO_CODES = ""  # as in "price=": the column's values are all real

# Values for every column, texts such as "age=999", or a mapping from a column to its values.
NaValues: TypeAlias = Mapping[Any, Any] | Iterable[Any] | float | None


def parse_na_values(na_values: NaValues, names: list[str]) -> dict[str, list[object]]:
    """The values that mean missing in each column."""
    values_by_name: dict[str, list[object]] = {name: [] for name in names}
    if isinstance(na_values, Mapping):
        for name, values in na_values.items():
            values_by_name[find_name(name, names)] += to_list(values) or [NO_CODES]
        return values_by_name
    for item in to_list(na_values):
        if isinstance(item, str) and "=" in item and not item.startswith(("<=", ">=", "=")):
            name, _, value = item.rpartition("=")
            values_by_name[find_name(name, names)].append(value)
        else:
            for values in values_by_name.values():
                values.append(item)
    return values_by_name


def format_na_values(na_values: NaValues, names: list[str]) -> list[str]:
    """As the texts that the command takes."""
    if not isinstance(na_values, Mapping):
        return list(map(str, to_list(na_values)))
    return [f"{name}={value}" for name, values in parse_na_values(na_values, names).items() for value in values]


def normalize_value(value: object) -> float | str:
    """Equal for 1, 1.0, "1.0" and True, and for texts that differ in case or spacing."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)  # type: ignore[arg-type]
    return normalize_text(value)


def mask_na_values(
    name: str, series: pd.Series, labels: ValueLabels, na_values: list[object]
) -> tuple[pd.Series, list[str]]:
    """`series` without the cells whose value or label is in `na_values`, and a note if there were any."""
    if not na_values:
        return series, []
    targets = set(map(normalize_value, na_values))
    targets |= {normalize_value(code) for code, label in labels.items() if normalize_value(label) in targets}
    matches = [value for value in series.dropna().unique() if normalize_value(value) in targets]
    if not matches:
        return series, []
    is_match = series.isin(matches)
    quoted_matches = quote_values(str(value).removesuffix(".0") for value in matches)
    note = f"Read {quoted_matches} as missing in {quote_value(name)} ({format_count(int(is_match.sum()), 'cell')})."
    # A nullable dtype keeps integers above 2**53 exact.
    return (series.convert_dtypes() if series.dtype.kind in "iu" else series).mask(is_match), [note]
