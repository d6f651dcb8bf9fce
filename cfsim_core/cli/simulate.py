"""`cfsim simulate` and `cfsim run`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfsim_core.cli.options import add_settings, collect_settings
from cfsim_core.cli.output import validate_output_paths, write_file
from cfsim_core.errors import SettingsError
from cfsim_core.studies.settings import get_study_settings
from cfsim_core.studies.study import Studies, Study, scale_replications
from cfsim_core.studies.study_file import SHIPPED_STUDY_PATHS, load_study

if TYPE_CHECKING:
    import pandas as pd

    from cfsim_core.results.results import Results


def add_commands(commands: Any) -> None:
    simulate = commands.add_parser(
        "simulate",
        help="run a Monte Carlo study given by options",
        description="Simulate every combination of the settings. Separate several values with commas.",
    )
    add_settings(simulate, get_study_settings())
    simulate.set_defaults(command=lambda options: _run_study(Study(**collect_settings(options)), options), engine=None)

    run = commands.add_parser("run", help="run a study file", description="Run the study in a TOML file.")
    run.add_argument(
        "file", metavar="STUDY.toml", help=f"a file, or a paper's whole study: {', '.join(SHIPPED_STUDY_PATHS)}"
    )
    run.add_argument("--scale", type=float, default=1, metavar="", help="run this share of the replications")
    run.add_argument("--engine", type=int, metavar="N", help="print what engine version N stored; compute nothing")
    add_settings(run, ())
    run.set_defaults(
        command=lambda options: _run_study(scale_replications(load_study(options.file), options.scale), options)
    )

    for parser in (simulate, run):
        parser.set_defaults(resumes=True)
        parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
        parser.add_argument("--dry-run", action="store_true", help="only estimate core-hours and disk space")
        parser.add_argument("--csv", action="store_true", help="print every measure as CSV")
        parser.add_argument("--replications", type=Path, metavar="FILE", help="also save a CSV row per replication")
        parser.add_argument("--report", type=Path, metavar="FILE", help="also save an HTML report that opens offline")


def _run_study(study: Study | Studies, options: argparse.Namespace) -> None:
    input_path = SHIPPED_STUDY_PATHS.get(options.file, Path(options.file)) if "file" in options else None
    validate_output_paths(filter(None, (options.replications, options.report)), input_path)
    if options.dry_run and options.engine is not None:
        raise SettingsError("Give either --engine or --dry-run: --engine computes nothing, so it has no cost.")
    if options.dry_run:
        print(_format_cost_forecast(study, options.workers))
        return
    from cfsim_core.execution.api import run

    results = run(study, workers=options.workers, scheduler=options.scheduler, engine=options.engine)
    if options.replications:
        write_file(options.replications, _format_csv(results.replications()))
    if options.report:
        from cfsim_core.reporting.report import report

        write_file(options.report, report(results))
    sys.stdout.write(_format_csv(results.summary()) if options.csv else _format_headline(results) + "\n")


def _format_csv(table: "pd.DataFrame") -> str:
    from cfsim_core.data.export import spreadsheet_csv

    # Line-oriented tools such as `cut` would keep a carriage return in the last column.
    return spreadsheet_csv(table).replace("\r\n", "\n")


def _format_cost_forecast(study: Study | Studies, workers: int | None) -> str:
    from tqdm import tqdm

    from cfsim_core.execution.forecast import forecast_cost
    from cfsim_core.execution.local_workers import get_shared_workers
    from cfsim_core.storage.store import DiskStore

    print("Timing a few small pilot fits on this machine.", file=sys.stderr)
    cost = forecast_cost(study.cells, DiskStore(), get_shared_workers(workers))
    hours = f"{cost.core_hours:,.0f}" if cost.core_hours >= 10 else f"{cost.core_hours:.2g}"
    return (
        f"{len(study.cells):,} cells: {cost.results:,} results to compute, {cost.cached:,} cached.\n"
        f"About {hours} core-hours on this processor, and {tqdm.format_sizeof(cost.n_bytes, 'B')} of disk."
    )


def _format_headline(results: "Results") -> str:
    cells = results.study.cells
    text = results.headline().to_string(index=False, na_rep="") + "\n\nMonte Carlo standard errors are in brackets."
    if bounds := sorted({cell.method.compute_clip_bound(cell.source.n) or 0 for cell in cells} - {0}):
        text += f" Propensities are clipped at {', '.join(f'{bound:.3g}' for bound in bounds)}."
    if len({cell.source.n for cell in cells}) > 1:
        slopes = results.slopes().drop(columns="measure").to_string(index=False, float_format="%.3f", na_rep="")
        text += f"\n\nSlope of log RMSE on log N (root-N is -0.5):\n{slopes}"
    return text
