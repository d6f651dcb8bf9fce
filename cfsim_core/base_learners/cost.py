"""Approximate CPU time of a base learner's fits. The rates were measured on one core of an AMD EPYC (Zen 5)."""

from math import sqrt
from typing import NamedTuple

# Fixed costs, in the units of the varying ones.
_ROWS_PER_FIT, COLUMNS_PER_ROW = 400, 8


class FitCost(NamedTuple):
    """In seconds. The defaults suit a typical scikit-learn estimator."""

    per_million_cells: float = 1.2
    per_fit: float = 0.03
    per_tree_and_row: float = 0  # at 100 columns

    def estimate_seconds(self, fit_count: int, row_count: float, column_count: int, tree_count: int) -> float:
        """`row_count` is summed over the fits."""
        cell_count = (row_count + _ROWS_PER_FIT * fit_count) * (column_count + COLUMNS_PER_ROW)
        tree_seconds = self.per_tree_and_row * tree_count * row_count * max(0.6, sqrt(column_count) / 10)
        return self.per_fit * fit_count + self.per_million_cells * 1e-6 * cell_count + tree_seconds
