"""Running a study from Python or the command line."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from numbers import Integral
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from cfsim_core.arguments import require_path, require_type
from cfsim_core.dgps import DESIGNS
from cfsim_core.errors import SettingsError
from cfsim_core.execution.engine import Job
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.execution.warm_up import COMPILING_MESSAGE
from cfsim_core.execution.workers import Workers
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.storage.keys import ENGINE_VERSION
from cfsim_core.storage.store import DiskStore, Store
from cfsim_core.studies.extensions import reload_extensions
from cfsim_core.studies.study import Cell, Studies, Study, scale_replications
from cfsim_core.studies.study_file import load_study


def run(
    study: Study | Studies | str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: str | Path | None = None,
    progress: bool = True,
    engine: int | None = None,
) -> Results:
    """Compute the replications that are not cached, and return the study's results.

    Parameters
    ----------
    study : a `Study`, `Studies`, the path of a study file, or the name of a shipped study.
    workers : the number of local processes. By default one per core.
    scheduler : the address of a Dask scheduler, such as "tls://host:8786", as an alternative to `workers`.
    cache : the cache directory. By default CFSIM_CACHE, else `cache/` in a checkout, else the user's cache directory.
    progress : whether to print a progress bar, notes and warnings to standard error.
    engine : an engine version. If given, its stored results are returned, possibly incomplete, and nothing is computed.

    Returns
    -------
    `Results`, with one batch for each cell of the study.

    Raises
    ------
    CfsimError : if an argument is invalid, the cache is unusable, or a worker fails. A replication on which a method
        cannot be fitted is not an error: `Results.warnings` reports it.

    Examples
    --------
    >>> results = run(Study(n=500, learner=["t", "dr"], reps=10), workers=2)
    >>> table = results.summary()
    """
    require_type("study", study, Study | Studies | str | os.PathLike, "a Study, Studies, or a study's name or path")
    require_type("scheduler", scheduler, str | None, 'an address such as "tls://host:8786"')
    require_type("progress", progress, int | np.bool_ | None, "True or False")
    if cache is not None:
        require_path("cache", cache)
    if engine is not None:
        _validate_engine(engine)
    reload_extensions()
    if not isinstance(study, Study | Studies):
        study = load_study(study)
    study = scale_replications(study)  # a copy, whose cells have the current extension digests
    notes, is_storable = list(study.notes), all(cell.method.is_storable for cell in study.cells)
    notes += dict.fromkeys(credit for part in study.parts for name in part.dgp if (credit := DESIGNS[name].credit))
    if not is_storable:
        notes.append("Results are not cached, since the estimator holds code that could change unnoticed.")
    if progress:
        print_to_stderr(notes)
    store = DiskStore(cache) if is_storable else Store()
    if engine is None:
        if progress and isinstance(store, DiskStore):
            print_to_stderr(_describe_older_results(study.cells, store))
        with _open_workers(workers, scheduler) as pool:
            results = Results(study, compute_batches(study.cells, store, pool, progress))
    else:
        store.engine = int(engine)
        results = Results(study, _read_stored_batches(study.cells, store))
        if progress:
            stored_count = sum(len(batch.replications) for batch in results.batches)
            total_count = sum(cell.reps for cell in study.cells)
            print_to_stderr(
                [f"Engine version {engine} stored {stored_count:,} of {total_count:,} replications over all cells."]
            )
    if progress:
        print_to_stderr(results.warnings())
    return results


def _validate_engine(engine: object) -> None:
    if isinstance(engine, bool) or not isinstance(engine, Integral) or int(engine) < 1:
        raise SettingsError(f"engine: should be an integer from 1 to {ENGINE_VERSION}, not {engine!r:.60}.")
    if int(engine) > ENGINE_VERSION:
        raise SettingsError(
            f"engine: version {engine} is newer than this cfsim's, {ENGINE_VERSION}. Upgrade cfsim to read its results."
        )


def _read_stored_batches(cells: Sequence[Cell], store: Store) -> list[Batch]:
    batches = [Batch(cell, store).load_replications(range(cell.reps)) for cell in cells]
    if not any(batch.replications for batch in batches):
        raise SettingsError(
            f"engine: the cache has no results of engine version {store.engine} for this study. "
            "`cfsim cache` lists the stored results by engine version."
        )
    return batches


def _describe_older_results(cells: Sequence[Cell], store: DiskStore) -> list[str]:
    """One line if some cells have results only under older engine versions, otherwise none."""
    engines = (store.find_latest_engine(cell.source, cell.method) for cell in cells)
    older_engines = [engine for engine in engines if engine is not None and engine < store.engine]
    if not older_engines:
        return []
    return [
        f"The cache has results for {len(older_engines):,} of {len(cells):,} cells only from an older engine "
        f"version, so they are recomputed. "
        f"`cfsim run STUDY --engine {max(older_engines)}` prints the stored ones."
    ]


def compute_batches(cells: Sequence[Cell], store: Store, workers: Workers, progress: bool) -> list[Batch]:
    job = Job(cells, store, workers)
    if progress and job.is_compiling:
        print_to_stderr([COMPILING_MESSAGE])
    initial_progress = job.progress
    # Update every 0.1 s on a terminal or in a notebook, and every 5 s in a log file.
    interval = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 5
    options = {
        "total": initial_progress.total,
        "initial": initial_progress.done,
        "unit": f" {initial_progress.unit}",
        "mininterval": interval,
    }
    with tqdm(disable=not progress, **options) as bar:  # type: ignore[call-overload]
        job.wait_until_complete(lambda: bar.update(job.progress.done - bar.n))
        bar.update(job.progress.done - bar.n)
    return job.read_batches()


def print_to_stderr(lines: Sequence[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)


@contextmanager
def _open_workers(workers: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        yield get_shared_workers(workers)
        return
    if workers is not None:
        raise SettingsError("Give either workers or a scheduler: a cluster has its own number of workers.")
    from cfsim_core.execution.cluster import Cluster

    with closing(Cluster(scheduler)) as cluster:
        yield cluster
