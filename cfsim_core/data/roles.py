"""The roles that a column can have. The dashboard's selectors and `prepare` share these rules."""

import re
from dataclasses import dataclass

import pandas as pd

from cfsim_core.data.columns import Column, Kind, read_columns
from cfsim_core.data.covariates import find_level_problem
from cfsim_core.data.levels import infer_treated_code
from cfsim_core.data.messages import format_count, quote_values
from cfsim_core.data.na_values import NaValues

MIN_CLUSTERS = 5
IDENTIFIER = "looks like an identifier"

_MIN_IDENTIFIER_ROWS = 20  # in fewer rows, all-distinct values do not indicate an identifier
_ID_WORD = re.compile(
    r"id|identifier|uuid|guid|seqn|unnamed|rownames?"
    r"|(p|hh|case|cluster|customer|household|patient|person|record|school|site|student|subject|user)id"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")


@dataclass(frozen=True)
class ColumnInfo:
    """The inferred kind of a column, and the roles that `prepare` accepts for it."""

    name: str
    kind: Kind
    n_missing: int
    n_distinct: int
    levels: tuple[str, ...]  # of a column with two values, else empty
    treated: str | None  # the default treated level; None if the user has to choose
    can_be_treatment: bool
    can_be_outcome: bool
    can_be_cluster: bool
    can_be_covariate: bool
    is_default_covariate: bool  # `covariates="all"` selects it
    why_not: str | None  # why "all" omits or rejects it, as the rest of a sentence that starts with its name


def describe_columns(frame: pd.DataFrame, na_values: NaValues = None) -> list[ColumnInfo]:
    """Infer each column's kind and the roles that it can have.

    Parameters
    ----------
    frame : DataFrame of shape (row_count, column_count). It is not modified.
    na_values : values or value labels that mean missing, as in `prepare`.

    Returns
    -------
    A list of column_count `ColumnInfo`, in column order. Each column is assessed separately, so `prepare` can still
    reject a combination, such as a covariate that determines the treatment.

    Examples
    --------
    >>> from cfsim_core.data.example import example_table
    >>> [info.name for info in describe_columns(example_table()) if info.can_be_treatment]
    ['gender', 'first_generation', 'coached']
    """
    return [describe_column(column) for column in read_columns(frame, [], na_values).values()]


def describe_column(column: Column, has_indicator: bool = False) -> ColumnInfo:
    is_two_valued = find_two_values_problem(column) is None
    treated = infer_treated_code(column) if is_two_valued else None
    omission_reason = find_omission_reason(column, has_indicator)
    problem = find_covariate_problem(column, has_indicator)
    return ColumnInfo(
        name=column.name,
        kind=column.kind,
        n_missing=column.n_missing,
        n_distinct=len(column.levels),
        levels=(column.format_level(0), column.format_level(1)) if is_two_valued else (),
        treated=None if treated is None else column.format_level(treated),
        can_be_treatment=is_two_valued,
        can_be_outcome=find_outcome_problem(column) is None,
        can_be_cluster=len(column.levels) >= MIN_CLUSTERS,
        can_be_covariate=problem is None,
        is_default_covariate=omission_reason is None,
        why_not=omission_reason or problem,
    )


def find_two_values_problem(column: Column) -> str | None:
    if len(column.levels) == 2 and column.kind != "date":
        return None
    if column.kind == "date":
        return "holds dates"
    if not len(column.levels):
        return "is empty"
    first_levels = map(column.format_level, range(len(column.levels)))
    return f"has {format_count(len(column.levels), 'value')} ({quote_values(first_levels)})"


def find_outcome_problem(column: Column) -> str | None:
    if len(column.levels) > 2 and column.kind == "number":
        return None
    if column.kind == "mixed" or (column.non_numeric_description and len(column.levels) > 2):
        return column.non_numeric_description or "holds numbers in several styles"
    return find_two_values_problem(column)


def find_covariate_problem(column: Column, has_indicator: bool) -> str | None:
    """Why the column cannot be a covariate even when named. With `has_indicator`, missing counts as a level."""
    if not len(column.levels):
        return "is empty"
    if len(column.levels) == 1 and not (has_indicator and column.n_missing):
        return "has only one value"
    if column.kind == "mixed":
        return column.non_numeric_description or "holds numbers in several styles"
    if column.kind == "text":
        return f"looks like an identifier or free text, with {len(column.levels):,} different values"
    if column.kind == "date" and column.numbers is None:
        return "holds dates whose format is mixed or ambiguous, unlike 2024-01-31"
    return find_level_problem(column.count_levels()) if column.kind == "category" else None


def find_omission_reason(column: Column, has_indicator: bool) -> str | None:
    """Why `covariates="all"` omits the column. A mixed column is never omitted: a typo must not drop a confounder."""
    if len(column.levels) > 1 and (column.kind == "date" or _is_compact_date(column)):
        return "looks like a date"
    if _is_identifier(column):
        return IDENTIFIER
    if column.kind != "mixed" and (problem := find_covariate_problem(column, has_indicator)):
        return problem
    if 2 * column.n_missing > len(column.codes) and not has_indicator:
        return f"is missing in {column.n_missing:,} of {len(column.codes):,} rows"
    return None


def _is_identifier(column: Column) -> bool:
    """Integers that never repeat, and either fill their range or have a name such as patient_id."""
    level_count = len(column.levels)
    if not column.is_integer or level_count < max(_MIN_IDENTIFIER_ROWS, len(column.codes) - column.n_missing):
        return False
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    return int(column.levels[-1]) - int(column.levels[0]) < 1.5 * level_count or any(map(_ID_WORD.fullmatch, words))


def _is_compact_date(column: Column) -> bool:
    """Values such as 20240131."""
    values = map(column.format_value, range(len(column.levels)))
    return column.kind == "number" and len(column.levels) > 2 and all(map(_COMPACT_DATE.fullmatch, values))
