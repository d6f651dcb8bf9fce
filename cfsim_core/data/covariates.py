"""Covariates as one matrix of numbers. Levels are encoded here, once, so that every fold sees the same columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.columns import Column
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import format_count, quote_value, quote_values
from cfsim_core.data.names import make_names_unique
from cfsim_core.errors import DataError

MIN_LEVEL_ROWS = 5
LARGE_LEVEL_ROWS = 25
MAX_LEVELS = 500
SMALL_LEVEL_COUNT = 12  # up to this count, pooling loses little at any share of rare levels
MISSING_SUFFIX = "=(missing)"

_MAX_POOLED_SHARE = 0.2
_KNOT_QUANTILES = (0.2, 0.4, 0.6, 0.8)
# Outside this range, or this many ranges away from 0, models that compute in float32 lose the differences.
_MIN_RANGE, _MAX_RANGE, _MAX_OFFSET = 1e-6, 1e15, 1e6


@dataclass(frozen=True)
class Covariate:
    column: Column
    has_dummies: bool
    has_spline: bool = False
    level_means: Array | None = None  # (levels + 1, 2); they replace the dummies of small levels

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_numeric(self) -> bool:
        """Integer codes that were found to be categories keep their number, since they may be ordered as well."""
        return self.column.kind != "category"

    def find_reference_code(self, rows: Array | slice) -> int:
        """The most common level, which gets no dummy."""
        return int(self.column.count_levels(rows).argmax())


class Encoding(NamedTuple):
    x: Array  # (rows, features), without missing values
    names: tuple[str, ...]
    sources: tuple[str, ...]  # the covariate from which each feature is derived


class _Feature(NamedTuple):
    name: str
    source: str
    compute_values: Callable[[], Array]  # called once the size of the matrix has been checked


def remove_large_offset(values: Array) -> Array:
    low, high = values.min(), values.max()
    return values - low if abs(low) / _MAX_OFFSET > high / 2 - low / 2 else values


def find_level_problem(counts: Array) -> str | None:
    """Why levels with these row counts cannot be adjusted for by dummies."""
    level_count, is_common = np.count_nonzero(counts), counts >= MIN_LEVEL_ROWS
    if is_common.sum() > MAX_LEVELS:
        return f"has {level_count:,} levels, and the limit is {MAX_LEVELS}"
    pooled_share = counts[~is_common].sum() / counts.sum()
    if level_count > SMALL_LEVEL_COUNT and pooled_share > _MAX_POOLED_SHARE:
        return f"has {level_count:,} levels, with {pooled_share:.0%} of the rows in levels of under {MIN_LEVEL_ROWS}"
    return None


def encode_covariates(covariates: Sequence[Covariate], rows: Array, notes: list[str], limits: DataLimits) -> Encoding:
    """A covariate with missing values in `rows` gets a missingness indicator and median imputation."""
    features = [feature for covariate in covariates for feature in _list_features(covariate, rows, notes)]
    if len(features) > limits.max_columns or len(rows) * len(features) > limits.max_encoded_cells:
        raise DataError(
            f"The covariates encode to {len(rows):,} rows by {len(features):,} columns, and the limits are "
            f"{limits.max_columns:,} columns and {limits.max_encoded_cells:,} cells. Name fewer covariates."
        )
    x = np.empty((len(rows), len(features)))
    for index, feature in enumerate(features):
        x[:, index] = feature.compute_values()
    names = make_names_unique((feature.name for feature in features), notes)
    return Encoding(x, tuple(names), tuple(feature.source for feature in features))


def _list_features(covariate: Covariate, rows: Array, notes: list[str]) -> list[_Feature]:
    column, name = covariate.column, covariate.name
    counts = column.count_levels(rows)
    features: dict[str, Callable[[], Array]] = {}

    def compute_dummy(codes: Array) -> Array:
        return np.isin(column.codes[rows], codes)

    def compute_hinge(knot: float) -> Array:
        return np.maximum(_compute_numbers(column, rows) - knot, 0)

    if np.count_nonzero(counts) > 1:
        if covariate.is_numeric:
            features[name] = partial(_compute_numbers, column, rows)
        if covariate.has_spline:
            numbers = _compute_numbers(column, rows)
            knots = np.unique(np.quantile(numbers, _KNOT_QUANTILES, method="lower"))
            for knot in knots[(numbers.min() < knots) & (knots < numbers.max())]:
                features[f"{name} above {knot:.6g}"] = partial(compute_hinge, knot)
        if covariate.level_means is not None:
            for code in np.flatnonzero(counts >= LARGE_LEVEL_ROWS).tolist():
                features[f"{name}={column.format_level(code)}"] = partial(compute_dummy, np.array([code]))
            for label, means in zip(("share treated", "mean covariates"), covariate.level_means.T, strict=True):
                if np.ptp(means[column.codes[rows]]) > 1e-9:
                    features[f"{name} ({label})"] = partial(means.take, column.codes[rows])
        elif covariate.has_dummies:
            for label, codes in _group_levels(column, counts, notes):
                features[f"{name}={label}"] = partial(compute_dummy, codes)
    if 0 < counts.sum() < len(rows):
        features[f"{name}{MISSING_SUFFIX}"] = partial(compute_dummy, np.array([-1]))
    if column.kind == "date":
        notes.append(f"The date {quote_value(name)} enters as days since its earliest value.")
    return [_Feature(feature_name, name, compute) for feature_name, compute in features.items()]


def _compute_numbers(column: Column, rows: Array) -> Array:
    assert column.numbers is not None
    values = column.numbers[rows]
    if (is_missing := np.isnan(values)).any():
        values[is_missing] = np.median(values[~is_missing])
    values = remove_large_offset(values)
    half_range = values.max() / 2 - values.min() / 2  # the range itself could overflow
    return values if _MIN_RANGE < half_range < _MAX_RANGE or not half_range else values / half_range


def _group_levels(column: Column, counts: Array, notes: list[str]) -> list[tuple[str, Array]]:
    """The label and the codes of each dummy."""
    if column.non_numeric_description:
        notes.append(
            f"{quote_value(column.name)} {column.non_numeric_description}, so its values are treated as categories."
        )
    level_count = int(np.count_nonzero(counts))
    codes_by_count = np.argsort(-counts, kind="stable")[:level_count]
    common_count = max(1, int(np.count_nonzero(counts >= MIN_LEVEL_ROWS)))
    if level_count - common_count == 1:  # pooling a single level would only lose its label
        common_count = level_count
    common, rare = np.sort(codes_by_count[1:common_count]), codes_by_count[common_count:]
    if rare_labels := [column.format_level(code) for code in common if counts[code] < MIN_LEVEL_ROWS]:
        typo_hint = " Is it a typo?" * (column.numbers is None)
        notes.append(
            f"In {quote_value(column.name)}, {quote_values(rare_labels)} has under {MIN_LEVEL_ROWS} rows.{typo_hint}"
        )
    groups = [(column.format_level(code), np.array([code])) for code in common]
    if len(rare):
        groups.append(("(rare)", rare))
        pooled_rows = format_count(counts[rare].sum(), "row")
        notes.append(f"In {quote_value(column.name)}, pooled the {len(rare):,} rarest levels ({pooled_rows}).")
    return groups
