"""Normalizing, deduplicating and looking up column names."""

import csv
import difflib
import io
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from cfsim_core.data.messages import quote_value, quote_values
from cfsim_core.errors import DataError


def normalize_text(text: object) -> str:
    """Equal for strings that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def find_name(requested: object, names: Sequence[str], noun: str = "column") -> str:
    """The exact match in `names`, or else the only match that ignores case, spacing and underscores."""
    if str(requested) in names:
        return str(requested)
    normalized = normalize_text(str(requested).replace("_", " "))
    matches = [name for name in names if normalize_text(name.replace("_", " ")) == normalized]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(
            f"{quote_value(requested)} could mean the {noun}s {quote_values(matches)}. Give the exact name."
        )
    name_by_key = {normalize_text(name): name for name in names}
    suggestions = [
        quote_value(name_by_key[key])
        for key in difflib.get_close_matches(normalize_text(requested), name_by_key, n=2, cutoff=0.55)
    ]
    hint = f"Did you mean {' or '.join(suggestions)}?" if suggestions else f"The {noun}s are {quote_values(names)}."
    raise DataError(f"There is no {noun} {quote_value(requested)}. {hint}")


def make_names_unique(labels: Iterable[object], notes: list[str]) -> list[str]:
    """Every duplicate gets a numeric suffix, so that the name without a suffix matches none of them."""
    names = [str(label) for label in labels]
    last_suffixes = {name: 0 for name, count in Counter(names).items() if count > 1}
    used_names = set(names)
    for index, name in enumerate(names):
        while name in last_suffixes and names[index] in used_names:
            last_suffixes[name] += 1
            names[index] = f"{name} ({last_suffixes[name]})"
        used_names.add(names[index])
    if last_suffixes:
        notes.append(f"Numbered the columns that share a name: {quote_values(last_suffixes)}.")
    return names


def to_list(value: object) -> list[Any]:
    """A scalar or an iterable as a list. None gives an empty list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def find_names(requested: object, names: Sequence[str]) -> list[str]:
    """The columns that one name or several refer to, without duplicates."""
    return list(dict.fromkeys(find_name(name, names) for name in to_list(requested)))


def format_name_list(names: Iterable[str]) -> str:
    """As a line of CSV, so that a name can hold a comma, a quotation mark or a line break."""
    csv.writer(line := io.StringIO()).writerow(names)
    return line.getvalue().removesuffix("\r\n")


def parse_name_list(text: str) -> list[str]:
    """The inverse of `format_name_list`."""
    try:
        return [name for row in csv.reader(io.StringIO(text, newline="")) for name in row if name.strip()]
    except csv.Error as error:
        raise DataError(f"The list {quote_value(text)} cannot be parsed as CSV: {error}.") from None
