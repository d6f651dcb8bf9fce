"""Converting a DataFrame to the arrays that an estimator takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from cfsim_core.arguments import require_type
from cfsim_core.arrays import Array
from cfsim_core.data import roles
from cfsim_core.data.checks import refusals
from cfsim_core.data.classification import classify_covariates
from cfsim_core.data.column_table import ColumnReading, build_column_table
from cfsim_core.data.columns import Column, read_columns
from cfsim_core.data.covariates import Covariate, Encoding, encode_covariates, remove_large_offset
from cfsim_core.data.levels import find_event_code, find_treated_code
from cfsim_core.data.limits import DEFAULT_LIMITS, DataLimits
from cfsim_core.data.messages import quote_value, quote_values
from cfsim_core.data.na_values import NaValues, format_na_values
from cfsim_core.data.names import find_name, find_names
from cfsim_core.data.outliers import describe_outliers, require_no_missing_codes
from cfsim_core.data.row_keys import build_row_keys
from cfsim_core.data.selection import ALL_COVARIATES, Selection, select_covariates
from cfsim_core.data.usable_rows import encode_clusters, find_complete_rows, format_missing_counts, require_both_arms
from cfsim_core.errors import DataError, SettingsError

MISSING_POLICIES = ("drop", "indicator")
_MAX_OUTCOME = 1e30  # results are stored as float32


@dataclass(frozen=True)
class Prepared:
    """The result of `prepare`. Every array has one element or row per retained row of the frame."""

    x: Array  # float64, finite, and no column is constant
    treatment: Array  # float64, 0 or 1
    outcome: Array  # float64; 0 or 1 if it has two values
    clusters: Array | None  # 0, 1, 2, ... without gaps
    columns: tuple[str, ...]  # of x, such as "age" and "region=North"
    sources: tuple[str, ...]  # the frame's column from which each column of x is derived
    covariates: tuple[str, ...]
    rows: Array  # the positional indices of the retained rows
    row_keys: pd.DataFrame  # their `row`, `file_row` and id, under the frame's index
    treatment_name: str
    outcome_name: str
    cluster_name: str | None
    treated: str
    untreated: str
    outcome_levels: tuple[str, str] | None  # the labels of 0 and 1
    n_dropped: int
    missing: dict[str, int]  # missing or infinite values, for each used column that has any
    left_out: dict[str, str]  # why `covariates="all"` omitted a column
    column_table: tuple[ColumnReading, ...]
    options: dict[str, Any]  # `id`, `categorical`, `na_values` and `missing`, if given
    notes: tuple[str, ...]

    @property
    def index(self) -> pd.Index:
        """The frame's index labels of the retained rows."""
        return self.row_keys.index


# The checks are many small regressions. While workers occupy the cores, BLAS threads make them ten times as slow.
@threadpool_limits.wrap(1)
def prepare(
    frame: pd.DataFrame,
    treatment: str,
    outcome: str,
    covariates: Iterable[str] | None = ALL_COVARIATES,
    cluster: str | None = None,
    treated: object = None,
    event: object = None,
    *,
    exclude: Iterable[str] = (),
    categorical: Iterable[str] = (),
    id: str | None = None,
    na_values: NaValues = None,
    missing: str | None = None,
    limits: DataLimits = DEFAULT_LIMITS,
) -> Prepared:
    """Validate the selected columns and encode them as arrays.

    Parameters
    ----------
    frame : DataFrame with one row per observation. It is not modified.
    treatment : the name of a column with two values.
    outcome : the name of a column with numbers or two labels.
    covariates : names, `[]` for none, or "all" for every usable column other than those in `exclude`.
    cluster : the name of a column that identifies groups of dependent rows.
    treated, event : the value or value label that is coded 1, of the treatment and of an outcome with two values.
    exclude : columns that `covariates="all"` omits.
    categorical : covariates to encode as categories, regardless of their inferred kind.
    id : a column that identifies the rows in exported tables.
    na_values : values or value labels that mean missing: a list for all columns, or a mapping by column.
    missing : "drop" drops incomplete rows; "indicator" keeps rows that lack only covariates. By default rows are
        dropped unless their loss depends on the outcome.
    limits : its `max_columns` and `max_encoded_cells` bound the size of the encoded covariates.

    Returns
    -------
    Prepared, with `x` of shape (row_count, feature_count); `treatment`, `outcome`, `rows` and `clusters` (None without
    `cluster`) of shape (row_count,); the feature names in `columns`; and `notes` on what was dropped or interpreted.

    Raises
    ------
    DataError : a column cannot be used in its role, or too few rows remain. The message gives the remedy.
    SettingsError : `missing` or `limits` is invalid, or `covariates` is None.

    Examples
    --------
    >>> from cfsim_core.data.example import example_table
    >>> data = prepare(example_table(), "coached", "exam_score", ["prior_score", "first_generation"])
    >>> data.columns, data.x.shape
    (('prior_score', 'first_generation=yes'), (2000, 2))
    """
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"The data should be a pandas DataFrame, not {type(frame).__name__}.")
    if not (missing is None or (isinstance(missing, str) and missing in MISSING_POLICIES)):
        raise SettingsError(f"missing: choose from {', '.join(MISSING_POLICIES)}, not {missing!r:.60}.")
    require_type("limits", limits, DataLimits, "a DataLimits")
    notes: list[str] = []
    columns = read_columns(frame, notes, na_values)
    names, has_indicators = list(columns), missing == "indicator"
    treatment_column, outcome_column, cluster_column = _find_role_columns(columns, treatment, outcome, cluster)
    role_columns = [treatment_column, outcome_column, *([cluster_column] if cluster_column else [])]
    id_name = None if id is None else find_name(id, names)
    role_names = [column.name for column in role_columns]
    selection = select_covariates(columns, role_names, id_name, covariates, exclude, categorical, has_indicators)
    require_no_missing_codes(outcome_column, selection.columns)
    treated_code = find_treated_code(treatment_column, treated)
    event_code = _find_event_code(outcome_column, event)

    for name, reason in selection.left_out.items():
        notes.append(f"{quote_value(name)} is not used as a covariate: it {reason}.")
    used_columns = [*role_columns, *selection.columns]
    notes += dict.fromkeys(note for column in used_columns for note in column.notes)
    rows = find_complete_rows(role_columns if has_indicators else used_columns, notes)
    if has_indicators and (counts := format_missing_counts(selection.columns)):
        notes.append(f"Kept rows that lack covariates ({counts}), each of which gets an indicator of being missing.")
    is_treated = (treatment_column.codes[rows] == treated_code).astype(np.float64)
    all_outcomes = _encode_outcome(outcome_column, event_code)
    y = remove_large_offset(all_outcomes[rows])
    clusters = encode_clusters(cluster_column, treatment_column, rows, notes) if cluster_column else None

    classified = classify_covariates(selection.columns, rows, is_treated, y, clusters, limits)
    if missing is None:
        refusals.require_ignorable_row_loss(
            classified, treatment_column, outcome_column, cluster_column, all_outcomes, limits
        )
    require_both_arms(treatment_column, treated_code, rows)
    _require_varying_outcome(outcome_column, rows, y)
    encoding = encode_covariates(classified, rows, notes, limits)
    checked = refusals.CheckedData(
        treatment_column, outcome_column, classified, encoding, rows, is_treated, y, clusters
    )
    refusals.require_undetermined_roles(checked)
    refusals.require_no_omitted_confounder(checked, columns, selection.left_out)
    _require_named_covariates(selection, encoding, notes)
    classified = [covariate for covariate in classified if covariate.name in encoding.sources]

    outcome_levels = None
    if event_code is not None:
        outcome_levels = outcome_column.format_level(1 - event_code), outcome_column.format_level(event_code)
    if outcome_levels and outcome_levels != ("0", "1"):
        event_label = quote_value(outcome_levels[1])
        notes.append(
            f"Effects are changes in the probability that {quote_value(outcome_column.name)} is {event_label}."
        )
    notes += _describe_covariates(classified, rows)
    notes += filter(None, [describe_outliers(outcome_column, rows)])
    role_by_name = {id_name: "id"} if id_name else {}
    role_by_name.update(zip(role_names, ("treatment", "outcome", "cluster"), strict=False))
    reference_codes = {treatment_column.name: 1 - treated_code}
    if event_code is not None:
        reference_codes[outcome_column.name] = 1 - event_code
    options = {
        "id": id_name,
        "categorical": find_names(categorical, names),
        "na_values": format_na_values(na_values, names),
        "missing": missing,
    }
    pa.default_memory_pool().release_unused()  # otherwise a large file's text stays in memory during the fits
    return Prepared(
        x=encoding.x,
        treatment=is_treated,
        outcome=y,
        clusters=clusters,
        columns=encoding.names,
        sources=encoding.sources,
        covariates=tuple(covariate.name for covariate in classified),
        rows=rows,
        row_keys=build_row_keys(frame, rows, treatment_column.file_rows, names, id_name),
        treatment_name=treatment_column.name,
        outcome_name=outcome_column.name,
        cluster_name=cluster_column.name if cluster_column else None,
        treated=treatment_column.format_level(treated_code),
        untreated=treatment_column.format_level(1 - treated_code),
        outcome_levels=outcome_levels,
        n_dropped=len(frame) - len(rows),
        missing={column.name: column.n_missing for column in used_columns if column.n_missing},
        left_out=selection.left_out,
        column_table=build_column_table(
            columns.values(), role_by_name, classified, rows, reference_codes, selection.left_out
        ),
        options={name: value for name, value in options.items() if value},
        notes=tuple(notes),
    )


def _find_role_columns(
    columns: dict[str, Column], treatment: str, outcome: str, cluster: str | None
) -> tuple[Column, Column, Column | None]:
    requested = [treatment, outcome] if cluster is None else [treatment, outcome, cluster]
    names = [find_name(name, list(columns)) for name in requested]
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise DataError(f"{quote_value(repeated)} can be only one of treatment, outcome, cluster and covariate.")
    treatment_column, outcome_column = columns[names[0]], columns[names[1]]
    if problem := roles.find_two_values_problem(treatment_column):
        remedy = " Declare any that mean missing in na_values (--na-values)." * (2 < len(treatment_column.levels) < 6)
        raise DataError(
            f"The treatment {quote_value(treatment_column.name)} {problem}, but it needs exactly two values.{remedy}"
        )
    if problem := roles.find_outcome_problem(outcome_column):
        raise DataError(
            f"The outcome {quote_value(outcome_column.name)} {problem}. It needs varying numbers or two labels."
        )
    return treatment_column, outcome_column, None if cluster is None else columns[names[2]]


def _find_event_code(outcome_column: Column, event: object) -> int | None:
    """None for a numeric outcome."""
    if len(outcome_column.levels) == 2:
        return find_event_code(outcome_column, event)
    if event is not None:
        raise DataError(f"The outcome {quote_value(outcome_column.name)} has more than two values, so omit event.")
    return None


def _encode_outcome(outcome_column: Column, event_code: int | None) -> Array:
    """One value per row of the frame, arbitrary where the outcome is missing."""
    if event_code is not None:
        return (outcome_column.codes == event_code).astype(np.float64)
    assert outcome_column.numbers is not None
    if not 1 / _MAX_OUTCOME < (magnitude := np.nanmax(np.abs(outcome_column.numbers))) < _MAX_OUTCOME:
        raise DataError(
            f"The outcome {quote_value(outcome_column.name)} reaches {magnitude:.3g}. Rescale it to a magnitude near 1."
        )
    return outcome_column.numbers


def _require_varying_outcome(outcome_column: Column, rows: Array, y: Array) -> None:
    if np.ptp(y) == 0:
        level = outcome_column.format_level(outcome_column.codes[rows[0]])
        raise DataError(f"The outcome {quote_value(outcome_column.name)} is {quote_value(level)} in every usable row.")


def _require_named_covariates(selection: Selection, encoding: Encoding, notes: list[str]) -> None:
    constant = [column.name for column in selection.columns if column.name not in encoding.sources]
    if named := [name for name in constant if name in selection.named]:
        raise DataError(f"Remove the covariates that have only one value in the usable rows: {quote_values(named)}.")
    if constant:
        notes.append(f"Left out for having one value in the rows used: {quote_values(constant)}.")


def _describe_covariates(covariates: Sequence[Covariate], rows: Array) -> list[str]:
    notes = [describe_outliers(covariate.column, rows) for covariate in covariates if not covariate.has_dummies]
    if names := [covariate.name for covariate in covariates if covariate.has_dummies and covariate.is_numeric]:
        notes.append(f"The values of {quote_values(names)} act as categories, so each level has a dummy as well.")
    if names := [covariate.name for covariate in covariates if covariate.has_spline]:
        notes.append(f"Treatment and outcome both curve along {quote_values(names)}, so a linear spline is added.")
    if names := [covariate.name for covariate in covariates if covariate.level_means is not None]:
        notes.append(f"The levels of {quote_values(names)} are small, so each one's share of treated rows is added.")
    return [note for note in notes if note]
