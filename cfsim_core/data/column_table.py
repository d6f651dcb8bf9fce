"""How each column was read, and which role it has."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cfsim_core.arrays import Array
from cfsim_core.data.classification import is_category
from cfsim_core.data.columns import Column
from cfsim_core.data.covariates import MAX_LEVELS, Covariate

UNUSED = "unused"


class ColumnReading(NamedTuple):
    name: str
    role: str  # treatment, outcome, cluster, id, covariate or unused
    kind: str
    n_levels: int
    levels: list[str] | None  # of a category or a column with two values
    reference: str | None  # the level that is coded 0
    n_missing: int
    reason: str | None  # why `covariates="all"` omitted it


def build_column_table(
    columns: Iterable[Column],
    roles: Mapping[str, str],
    covariates: Iterable[Covariate],
    rows: Array | slice,
    reference_codes: Mapping[str, int],
    reasons: Mapping[str, str],
) -> tuple[ColumnReading, ...]:
    """`roles` and `reference_codes` are those of the columns other than `covariates`."""
    covariate_by_name = {covariate.name: covariate for covariate in covariates}
    table = []
    for column in columns:
        covariate, role = covariate_by_name.get(column.name), roles.get(column.name, UNUSED)
        reference_code, has_levels = reference_codes.get(column.name), role == UNUSED and is_category(column)
        if covariate:
            role, has_levels = "covariate", covariate.has_dummies
            reference_code = (
                covariate.find_reference_code(rows) if has_levels else 0 if len(column.levels) == 2 else None
            )
        kind = "category" if has_levels else column.kind
        is_listed = len(column.levels) <= (MAX_LEVELS if kind == "category" else 2)
        table.append(
            ColumnReading(
                column.name,
                role,
                kind,
                len(column.levels),
                [column.format_level(code) for code in range(len(column.levels))] if is_listed else None,
                None if reference_code is None else column.format_level(reference_code),
                column.n_missing,
                reasons.get(column.name),
            )
        )
    return tuple(table)
