"""Running the checks, and raising errors that name the columns and the remedy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.checks.determination import find_determining_columns, find_outcome_functions
from cfsim_core.data.checks.least_squares import standardize
from cfsim_core.data.checks.level_effects import compute_level_test, compute_role_residuals
from cfsim_core.data.checks.row_loss import find_outcome_dependent_loss
from cfsim_core.data.checks.separation import OUTCOME_TOLERANCE, TREATMENT_TOLERANCE, Tolerance, find_separating_columns
from cfsim_core.data.columns import Column
from cfsim_core.data.covariates import Covariate, Encoding
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import format_count, join_items, quote_value, quote_values
from cfsim_core.data.roles import IDENTIFIER, find_covariate_problem
from cfsim_core.errors import DataError

_COPY_PHRASES = "is a copy of", "are copies of"
_FUNCTION_PHRASES = "is a function of", "are functions of"
_DETERMINE_PHRASES = "determines", "determine"
_OMISSION_P_VALUE = 1e-5
_OMISSION_BINS = 10


@dataclass(frozen=True)
class CheckedData:
    """The arrays hold `rows`."""

    treatment_column: Column
    outcome_column: Column
    covariates: Sequence[Covariate]
    encoding: Encoding
    rows: Array
    treatment: Array
    outcome: Array
    clusters: Array | None

    def list_independent_rows(self, target: Array) -> Array:
        """One index per cluster if `target` is constant within clusters, and else all."""
        if self.clusters is not None:
            _, first_rows, cluster_indices = np.unique(self.clusters, return_index=True, return_inverse=True)
            if (target == target[first_rows][cluster_indices]).all():
                return first_rows
        return np.arange(len(target))


def require_ignorable_row_loss(
    covariates: Sequence[Covariate],
    treatment_column: Column,
    outcome_column: Column,
    cluster: Column | None,
    outcomes: Array,
    limits: DataLimits,
) -> None:
    if not (
        names := find_outcome_dependent_loss(covariates, treatment_column, outcome_column, cluster, outcomes, limits)
    ):
        return
    columns = {column.name: column for column in (treatment_column, cluster, *(c.column for c in covariates)) if column}
    lost_counts = {name: np.count_nonzero(columns[name].codes[outcome_column.codes >= 0] < 0) for name in names}
    counts = join_items(
        f"{quote_value(name)} ({format_count(int(count), 'row')})" for name, count in lost_counts.items()
    )
    remedy = "Fill them in, or set missing to 'drop' to accept the loss (--missing)."
    if any(covariate.name in names for covariate in covariates):
        remedy = (
            "Exclude a column that was recorded after treatment (--exclude). Otherwise set missing to 'drop' to accept "
            "the loss, or to 'indicator' to keep the rows (--missing)."
        )
    raise DataError(
        f"Whether a value is missing depends on the outcome {quote_value(outcome_column.name)} in {counts}, so "
        f"dropping those rows would bias the effect. {remedy}"
    )


def require_undetermined_roles(data: CheckedData) -> None:
    """Reports the treatment's and the outcome's problems together, so that one correction is enough."""
    if not data.encoding.names:
        return
    problems = []
    if relation := _describe_binary_relation(data, data.treatment, TREATMENT_TOLERANCE):
        problems.append(
            f"{relation} the treatment {quote_value(data.treatment_column.name)}, so the arms cannot be compared."
        )
    if len(data.outcome_column.levels) == 2:
        relation = _describe_binary_relation(data, data.outcome, OUTCOME_TOLERANCE)
    else:
        relation = (
            _format_relation(_find_copies(data.encoding, data.outcome), *_COPY_PHRASES)
            or _format_relation(
                find_outcome_functions(data.covariates, data.outcome_column, data.rows), *_FUNCTION_PHRASES
            )
            or _format_relation(
                find_determining_columns(data.encoding, data.treatment, data.outcome), *_DETERMINE_PHRASES
            )
        )
    remedy = "Exclude every column that records the treatment or was measured after it (--exclude)."
    if problems:
        remedy += " A column that names the groups to which treatment was assigned is the cluster (--cluster)."
    if relation:
        problems.append(
            f"{relation} the outcome {quote_value(data.outcome_column.name)}, so adjusting would remove the effect."
        )
    if problems:
        raise DataError(" ".join([*problems, remedy]))


def _describe_binary_relation(data: CheckedData, target: Array, tolerance: Tolerance) -> str:
    independent_rows = data.list_independent_rows(target)
    return _format_relation(_find_copies(data.encoding, target), *_COPY_PHRASES) or _format_relation(
        find_separating_columns(data.covariates, data.encoding, data.rows, target, tolerance, independent_rows),
        *_DETERMINE_PHRASES,
    )


def _find_copies(encoding: Encoding, target: Array) -> list[str]:
    """By correlation, which also finds a copy under other labels or in other units."""
    scaled_target = standardize(target) / len(target)
    is_copy = (abs(standardize(values) @ scaled_target) > 1 - 1e-10 for values in encoding.x.T)
    feature_counts = Counter(encoding.sources)
    return [name for name in compress(encoding.sources, is_copy) if feature_counts[name] == 1]


def require_no_omitted_confounder(data: CheckedData, columns: Mapping[str, Column], reasons: Mapping[str, str]) -> None:
    """A column that `covariates="all"` omits must not be one that the estimate depends on."""
    if not reasons:
        return
    residuals = compute_role_residuals(data.encoding.x, data.treatment, data.outcome)
    for name, reason in reasons.items():
        column = columns[name]
        # Row numbers predict whatever the file is sorted by.
        if column.kind == "text" or (reason == IDENTIFIER and (np.diff(column.codes) > 0).all()):
            continue
        test = compute_level_test(_bin_codes(column)[data.rows], residuals, data.clusters)
        if max(test.treatment, test.outcome) < _OMISSION_P_VALUE:
            problem = find_covariate_problem(column, has_indicator=False)
            remedy = "recode it" if problem else "list it among the covariates (--covariates)"
            raise DataError(
                f"{quote_value(name)} {problem or reason}, so it would be left out, but it predicts both treatment and "
                f"outcome. If it precedes the treatment, {remedy}. Otherwise exclude it (--exclude)."
            )


def _bin_codes(column: Column) -> Array:
    """Groups of neighbouring levels for an ordered column, and else its levels. Missing is a separate group."""
    level_count = len(column.levels)
    bin_count = level_count if column.numbers is None else min(level_count, _OMISSION_BINS)
    return np.where(column.codes < 0, bin_count, column.codes * bin_count // max(level_count, 1))


def _format_relation(names: list[str], singular: str, plural: str) -> str:
    """The start of a sentence about `names`, or nothing if there are none."""
    if len(names) > 1:
        return f"The covariates {quote_values(names)} {plural}"
    return f"The covariate {quote_value(names[0])} {singular}" if names else ""
