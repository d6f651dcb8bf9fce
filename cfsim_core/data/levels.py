"""Which of a column's two levels is coded 1: the treated one, or the event."""

import re
from collections.abc import Callable

from cfsim_core.data.columns import Column
from cfsim_core.data.messages import quote_value
from cfsim_core.data.na_values import normalize_value
from cfsim_core.data.names import normalize_text
from cfsim_core.errors import DataError

_NEGATIVE_WORDS = ("no", "n", "false", "f", "0", "none", "control", "untreated", "unexposed", "placebo")
_POSITIVE_WORDS = ("yes", "y", "true", "t", "1", "treated", "treatment", "exposed", "intervention")
_MEANINGS = dict.fromkeys(_NEGATIVE_WORDS, 0) | dict.fromkeys(_POSITIVE_WORDS, 1)
_ARM_WORDS = (
    {"no", "not", "non", "without", "control", "controls", "comparison", "placebo", "sham", "untreated", "unexposed"},
    {"treated", "exposed", "intervention", "experimental"},
)


def infer_positive_code(column: Column) -> int | None:
    """The level that the values or the value labels mark as positive. None if neither does, or if they disagree."""

    def match_words(format_code: Callable[[int], str]) -> int | None:
        meanings = [_MEANINGS.get(normalize_text(format_code(code))) for code in (0, 1)]
        return meanings.index(1) if set(meanings) == {0, 1} else None

    codes = {match_words(column.format_value), match_words(column.format_level)} - {None}
    return codes.pop() if len(codes) == 1 else None


def infer_treated_code(column: Column) -> int | None:
    """As `infer_positive_code`, unless a word in a label such as "Control group" contradicts that level."""
    if (code := infer_positive_code(column)) is None:
        return None
    positive_words, negative_words = (
        set(re.findall(r"\w+", normalize_text(column.format_level(c)))) for c in (code, 1 - code)
    )
    is_other_positive = negative_words & _ARM_WORDS[1] and not negative_words & _ARM_WORDS[0]
    return None if positive_words & _ARM_WORDS[0] or is_other_positive else code


def infer_event_code(column: Column) -> int | None:
    """As `infer_positive_code`, with a default wherever the result's wording shows what was chosen."""
    if (code := infer_positive_code(column)) is not None:
        return code
    if column.numbers is not None:
        # Surveys code yes and no as 1 and 2 in either order. 0 and 1 arrive here only if their labels contradict them.
        return None if column.levels[0] > 0 or column.levels.tolist() == [0, 1] else 1
    return int(normalize_text(column.format_value(0)) != normalize_text(column.last_declared))


def find_treated_code(column: Column, treated: object) -> int:
    code = infer_treated_code(column) if treated is None else _find_level_code(column, treated, "treated")
    if code is None:
        remedy = _format_remedy(column, "treated")
        raise DataError(f"The treated level of {quote_value(column.name)} is ambiguous. {remedy}")
    return code


def find_event_code(column: Column, event: object) -> int:
    code = infer_event_code(column) if event is None else _find_level_code(column, event, "event")
    if code is None:
        raise DataError(
            f"The event level of {quote_value(column.name)} is ambiguous. {_format_remedy(column, 'event')}"
        )
    return code


def _find_level_code(column: Column, requested: object, option: str) -> int:
    """By value label, or else by value."""
    for format_code in (column.format_level, column.format_value):
        for code in (0, 1):
            text = format_code(code)
            if normalize_text(text) == normalize_text(requested) or normalize_value(text) == normalize_value(requested):
                return code
    raise DataError(
        f"{quote_value(column.name)} has no level {quote_value(requested)}. {_format_remedy(column, option)}"
    )


def _format_remedy(column: Column, option: str) -> str:
    first, second = (
        quote_value(column.format_level(code)) + f" (code {column.format_value(code)})" * (code in column.value_labels)
        for code in (0, 1)
    )
    return f"Set {option} to {first} or {second} (--{option})."
