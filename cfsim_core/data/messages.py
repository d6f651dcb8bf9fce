"""Formatting values for single-line notes and error messages."""

from collections.abc import Iterable

_MAX_VALUE_LENGTH = 60
_MAX_ITEM_COUNT = 8


def quote_value(value: object) -> str:
    """`str(value)`, truncated and quoted, with line breaks escaped."""
    text = str(value)
    return repr(text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "...")


def join_items(items: Iterable[str]) -> str:
    items = list(items)
    suffix = f" and {len(items) - _MAX_ITEM_COUNT:,} more" if len(items) > _MAX_ITEM_COUNT else ""
    return ", ".join(items[:_MAX_ITEM_COUNT]) + suffix


def quote_values(values: Iterable[object]) -> str:
    return join_items(map(quote_value, values))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def get_first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:150].rstrip(".")
