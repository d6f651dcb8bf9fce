"""Selecting the complete rows, and the minimum counts of rows and clusters."""

from collections.abc import Sequence

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.columns import Column
from cfsim_core.data.messages import format_count, join_items, quote_value
from cfsim_core.data.roles import MIN_CLUSTERS
from cfsim_core.errors import DataError

MIN_ROWS = 20
MIN_ROWS_PER_ARM = 5
_MIN_RECOMMENDED_CLUSTERS = 30


def find_complete_rows(columns: Sequence[Column], notes: list[str]) -> Array:
    is_complete = np.logical_and.reduce([column.codes >= 0 for column in columns])
    rows, row_count = np.flatnonzero(is_complete), len(is_complete)
    drop_message = (
        f"Dropped {row_count - len(rows):,} of {row_count:,} rows for missing or infinite values "
        f"({format_missing_counts(columns)})."
    )
    if len(rows) < MIN_ROWS:
        remedy = "Exclude the covariates with most missing values, or set missing to 'indicator' (--missing)."
        reason = f" {drop_message} {remedy}" * (len(rows) < row_count)
        raise DataError(f"The data have {format_count(len(rows), 'usable row')}, and {MIN_ROWS} are needed.{reason}")
    if len(rows) < row_count:
        notes.append(f"{drop_message} The results describe the remaining rows.")
    return rows


def format_missing_counts(columns: Sequence[Column]) -> str:
    sorted_columns = sorted(columns, key=lambda column: -column.n_missing)
    return join_items(
        f"{quote_value(column.name)} {column.n_missing:,}" for column in sorted_columns if column.n_missing
    )


def require_both_arms(treatment_column: Column, treated_code: int, rows: Array) -> None:
    counts = treatment_column.count_levels(rows)
    if counts.min() < MIN_ROWS_PER_ARM:
        treated, untreated = (
            f"{quote_value(treatment_column.format_level(code))} in {counts[code]:,}"
            for code in (treated_code, 1 - treated_code)
        )
        raise DataError(
            f"Of the usable rows, {quote_value(treatment_column.name)} is {treated} and {untreated}, but each arm "
            f"needs at least {MIN_ROWS_PER_ARM}."
        )


def encode_clusters(column: Column, treatment_column: Column, rows: Array, notes: list[str]) -> Array:
    """Each row's cluster as 0, 1, 2, ... without gaps."""
    cluster_codes, clusters = np.unique(column.codes[rows], return_inverse=True)
    summary = f"{quote_value(column.name)} has {format_count(len(cluster_codes), 'cluster')}"
    if len(cluster_codes) < MIN_CLUSTERS:
        raise DataError(f"{summary}, and {MIN_CLUSTERS} are needed. Use it as a covariate instead.")
    for code in (0, 1):
        if (cluster_count := len(np.unique(clusters[treatment_column.codes[rows] == code]))) < MIN_CLUSTERS:
            level = quote_value(treatment_column.format_level(code))
            raise DataError(
                f"{summary}, and {quote_value(treatment_column.name)} is {level} in only {cluster_count} of them. "
                f"Folds and standard errors take whole clusters, so each arm needs at least {MIN_CLUSTERS} clusters."
            )
    if len(cluster_codes) < _MIN_RECOMMENDED_CLUSTERS:
        notes.append(f"{summary}. With fewer than {_MIN_RECOMMENDED_CLUSTERS}, intervals tend to be too narrow.")
    return clusters.astype(np.int64)
