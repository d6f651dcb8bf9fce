"""The covariates that the caller chose: by name, or all usable columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from cfsim_core.data import roles
from cfsim_core.data.columns import Column
from cfsim_core.data.messages import quote_value, quote_values
from cfsim_core.data.names import find_names
from cfsim_core.errors import CovariatesRequiredError, DataError

ALL_COVARIATES = "all"
COVARIATES_REQUIRED = "Choose the covariates. They must precede the treatment, and no test can tell which columns do."


@dataclass(frozen=True)
class Selection:
    columns: list[Column]
    named: frozenset[str]  # named explicitly, so used or rejected but never omitted
    left_out: dict[str, str]  # the reason for each column that "all" omits


def select_covariates(
    columns: Mapping[str, Column],
    reserved: Collection[str],
    id_name: str | None,
    covariates: object,
    exclude: object,
    categorical: object,
    has_indicators: bool,
) -> Selection:
    """`reserved` are the treatment, the outcome and the cluster. The last four are the arguments of `prepare`."""
    names = list(columns)
    excluded, categorical_names = find_names(exclude, names), find_names(categorical, names)
    if covariates is None or (isinstance(covariates, str) and covariates == ALL_COVARIATES):
        candidates = [name for name in names if name not in {*reserved, id_name, *excluded}]
        named = [name for name in categorical_names if name in candidates]
    else:
        candidates = named = find_names(covariates, names)
    for name in candidates:
        if name in reserved:
            raise DataError(f"{quote_value(name)} can be only one of treatment, outcome, cluster and covariate.")
        if name in excluded:
            raise DataError(
                f"{quote_value(name)} is both a covariate and excluded. Remove it from one of the two lists."
            )
    reasons = {
        name: roles.find_omission_reason(columns[name], has_indicators) for name in candidates if name not in named
    }
    left_out = {name: reason for name, reason in reasons.items() if reason}
    selected_names = [name for name in candidates if name not in left_out]
    if covariates is None and candidates:
        raise CovariatesRequiredError(
            f"{COVARIATES_REQUIRED} Pass covariates={selected_names!r} with only those that do, or covariates='all' "
            "(with exclude=[...]), or covariates=[] for a randomised trial.",
            selected_names,
        )
    if unused := [name for name in categorical_names if name not in selected_names]:
        raise DataError(f"Only covariates can be categorical (--categorical), and {quote_values(unused)} is not one.")
    selected_columns = [
        replace(columns[name], kind="category", non_numeric_description="")
        if name in categorical_names
        else columns[name]
        for name in selected_names
    ]
    for column in selected_columns:
        if problem := roles.find_covariate_problem(column, has_indicators):
            raise DataError(f"The covariate {quote_value(column.name)} {problem}. Correct or exclude the column.")
    return Selection(selected_columns, frozenset(named), left_out)
