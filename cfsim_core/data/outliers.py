"""Detecting outliers: missing-value codes and typing errors."""

import re
from collections.abc import Iterable

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.columns import Column, describe_row
from cfsim_core.data.covariates import SMALL_LEVEL_COUNT
from cfsim_core.data.messages import format_count, join_items, quote_value
from cfsim_core.data.names import format_name_list
from cfsim_core.errors import DataError

# A gap is measured in ranges of the values before it.
_CODE_GAP, _OUTLIER_GAP = 1, 3
_MIN_REPEATS = 5  # from this count, a covariate's 999 is a code rather than a typing error
_CONVENTIONAL_CODE = re.compile(r"-?(9*[7-9]|9+6|77+|88+|9+\.9+)")  # 9, -8, 98, 996, 888, 99.9
_MISSING_LABEL = re.compile(
    r"refused?( to answer)?|refusal|(do ?n.?t|do not|does ?n.?t) know|dk|missing( value| data)?|unknown|n/?a|iap|niu"
    r"|no (answer|response)|not (applicable|ascertained|asked|answered|stated|reported|known|in universe|sure)"
    r"|inapplicable|can.?t choose|prefer not to (say|answer)",
    re.I,
)


def require_no_missing_codes(outcome: Column, covariates: Iterable[Column]) -> None:
    """Reject missing-value codes that would be used as quantities."""
    # A covariate with two values is an indicator whatever they mean.
    columns = [outcome, *(column for column in covariates if len(column.levels) > 2)]
    columns = [column for column in columns if not column.has_no_missing_codes]
    missing_codes = [(column, code) for column in columns for code in _find_missing_codes(column, column is outcome)]
    if not missing_codes:
        return
    cells = join_items(
        f"{quote_value(column.name)} is {column.format_value(code)}"
        + (f" ({quote_value(column.value_labels[code])})" if code in column.value_labels else "")
        + f" in {format_count(column.count_levels()[code], 'row')}"
        for column, code in missing_codes
    )
    option_value = format_name_list(f"{column.name}={column.format_value(code)}" for column, code in missing_codes)
    raise DataError(
        f"Codes that seem to mean missing would be used as values: {cells}. If they are real values, declare that "
        f"their column has no such codes, as in {quote_value(missing_codes[0][0].name + '=')}. "
        f"To read them as missing, set na_values (--na-values) to {option_value}"
    )


def describe_outliers(column: Column, rows: Array) -> str | None:
    """A note that names the most extreme cell, if any of `rows` lie far from the others."""
    if column.kind != "number" or column.numbers is None or column.has_no_missing_codes:
        return None
    counts = column.count_levels(rows)
    is_outlier = (_find_distant_levels(column, _OUTLIER_GAP) | _find_negative_codes(column)) & (counts > 0)
    if not 0 < (cell_count := counts[is_outlier].sum()) <= max(_MIN_REPEATS, len(rows) / 4):
        return None
    outlier_rows = rows[np.append(is_outlier, False)[column.codes[rows]]]
    row = outlier_rows[np.abs(column.numbers[outlier_rows] - np.nanmedian(column.numbers)).argmax()]
    return (
        f"{quote_value(column.name)} has {format_count(cell_count, 'value')} far from its others, such as "
        f"{column.format_value(column.codes[row])} in {describe_row(row, column.file_rows)}. If that is an error or "
        "means missing, correct it or declare it in na_values (--na-values)."
    )


def _find_missing_codes(column: Column, is_outcome: bool) -> list[int]:
    if column.kind != "number":
        return []
    is_distant, counts = _find_distant_levels(column, _CODE_GAP), column.count_levels()
    # A fully labelled covariate holds categories, where 9 "Other" is ordinary. So is 0 "None" among quantities.
    is_quantity = is_outcome or not column.is_fully_labelled
    codes = {
        code
        for code, label in column.value_labels.items()
        if _is_missing_label(label) or (is_quantity and is_distant[code] and column.levels[code] != 0)
    }
    if not is_outcome and len(column.levels) <= SMALL_LEVEL_COUNT:  # these get dummies where that matters
        return sorted(codes)
    is_suspect = (is_distant | _find_negative_codes(column)) & (counts >= (3 if is_outcome else _MIN_REPEATS))
    if is_outcome:
        is_suspect |= _find_distant_levels(column, _OUTLIER_GAP) & (np.abs(column.levels) > 90)
    unlabelled = set(np.flatnonzero(is_suspect).tolist()) - column.value_labels.keys()
    return sorted(codes | {code for code in unlabelled if _CONVENTIONAL_CODE.fullmatch(column.format_value(code))})


def _is_missing_label(label: str) -> bool:
    """Also "-1. Inapplicable" and "Don't know/Not sure"."""
    text = re.sub(r"^\W*\d+\W+", "", label).strip()
    return any(_MISSING_LABEL.fullmatch(part.strip()) for part in (text, *re.split(r"[/,;]| or ", text)))


def _find_negative_codes(column: Column) -> Array:
    """A mask of the levels: codes such as -9 and -8, if there are no other negative values."""
    is_negative = column.levels < 0
    are_codes = all(_CONVENTIONAL_CODE.fullmatch(column.format_value(code)) for code in range(is_negative.sum()))
    return np.asarray(is_negative & (are_codes and np.count_nonzero(~is_negative) > 1))


def _find_distant_levels(column: Column, min_gap: float) -> Array:
    """A mask of the levels beyond a gap of over `min_gap` times the range of the central levels before it."""
    values = column.levels / 16  # exact, and no difference can overflow

    def find_upper(ascending: Array) -> Array:
        ranges = ascending[:-1] - ascending[len(ascending) // 4]
        is_gap = (np.diff(ascending) > min_gap * ranges * 4 / 3) & (ranges > 0)
        is_gap[: (len(ascending) - 1) // 2] = False
        return np.append(False, is_gap.cumsum() > 0)

    if len(values) < 3:
        return np.zeros(len(values), bool)
    return np.asarray(find_upper(values) | find_upper(-values[::-1])[::-1])
