"""The resource limits of a shared server."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from cfsim_core.data.limits import DEFAULT_LIMITS, DataLimits
from cfsim_core.errors import LimitError
from cfsim_core.studies.scenario import Scenario
from cfsim_core.studies.study import Cell, count_results


@dataclass(frozen=True)
class Limits:
    """The defaults add no limit to those of a study."""

    job_seconds: float = inf  # estimated CPU time of a job's uncached work
    task_seconds: float = inf  # the same for one data set
    overrun_factor: float = 5  # multiple of either limit at which running work is stopped
    covariates: float = inf
    table_cells: float = inf  # rows times covariates
    download_cells: float = inf  # the same for a data set as CSV, which the server itself writes
    results: float = inf  # of one job, cached ones included, as the server reads them all
    estimates: float = inf  # results times test points
    jobs_per_client: float = inf
    jobs: float = inf
    disk_bytes: float = inf  # by which the cache may grow while the server runs
    min_free_bytes: float = 0
    disconnect_timeout_seconds: float = inf  # before a job without a connected subscriber stops
    data: DataLimits = DEFAULT_LIMITS  # for reading and encoding an upload

    def require_size(self, cells: Sequence[Cell]) -> None:
        """Check the size limits from the settings alone, before any data is drawn or read."""
        require_at_most("This has", count_results(cells), self.results, "results")
        simulated = [cell for cell in cells if isinstance(cell.source, Scenario)]
        for scenario in {cell.scenario for cell in simulated}:
            rows, columns = max(scenario.n, scenario.validation), scenario.p or _COLUMNS_OF_FIXED_DESIGNS
            require_at_most("This has", columns, self.covariates, "covariates")
            require_at_most("This has", rows * columns, self.table_cells, "rows times covariates")
        estimates = sum(count_results([c]) * c.scenario.validation for c in simulated if c.method.estimand.is_pointwise)
        require_at_most("This has", estimates, self.estimates, "estimates of effects")


_COLUMNS_OF_FIXED_DESIGNS = 40

WORKSHOP_LIMITS = Limits(
    job_seconds=300,
    task_seconds=30,
    covariates=500,
    table_cells=4_000_000,
    download_cells=250_000,
    results=20_000,
    estimates=10_000_000,
    jobs_per_client=6,
    jobs=120,
    disk_bytes=2e9,
    min_free_bytes=5e8,
    disconnect_timeout_seconds=30,
    data=DataLimits.from_cell_count(4_000_000),
)
WORKSHOP_UPLOAD_MB = 10


def require_at_most(subject: str, amount: float, limit: float, unit: str) -> None:
    if amount > limit:
        raise LimitError(f"{subject} {amount:,.0f} {unit}, and the limit on this shared server is {limit:,.0f}.")
