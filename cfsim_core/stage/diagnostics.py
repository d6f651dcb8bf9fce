"""The timings, diagnostics and intermediate values of one method."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.stage.fits import FitTimings


@dataclass
class Diagnostics:
    timings: FitTimings = field(default_factory=FitTimings)
    was_clipped: list[Array] = field(default_factory=list)
    largest_weight: float | None = None
    intermediate_values: dict[str, list[tuple[Array, Array]]] = field(
        default_factory=dict
    )  # name: (rows, values) of each stage
    forests: list[tuple[Array, Any]] | None = None  # (rows, fitted honest forest); None disables retention

    def record_values(self, name: str, rows: Array, values: Array) -> Array:
        self.intermediate_values.setdefault(name, []).append((rows, values))
        return values

    def get_row_values(self, name: str, row_count: int) -> Array:
        """The values recorded under `name`, by row index. Rows without a value are NaN."""
        values = np.full(row_count, np.nan)
        for rows, stage_values in self.intermediate_values.get(name, []):
            values[rows] = stage_values
        return values

    def summarize(self) -> dict[str, float]:
        summary = self.timings.sum_seconds()
        if self.was_clipped:
            summary["clipped"] = float(np.concatenate(self.was_clipped).mean())
        if self.largest_weight is not None:
            summary["largest_weight"] = self.largest_weight
        values_by_name = defaultdict(list)
        for role, report in self.timings.reports.values():
            for name, value in report.items():
                values_by_name[f"{role}: {name}"].append(value)
        return summary | {name: float(np.mean(values)) for name, values in values_by_name.items()}
