"""`cfsim estimate`: the effect of a treatment in a file."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfsim_core.cli.options import add_settings, collect_settings, escape_control_characters
from cfsim_core.cli.output import validate_output_paths, write_file
from cfsim_core.data.names import format_name_list, parse_name_list, to_list
from cfsim_core.errors import CovariatesRequiredError, SettingsError
from cfsim_core.estimators import LEARNERS
from cfsim_core.studies.describe import describe_methods
from cfsim_core.studies.settings import get_method_settings, validate_setting

if TYPE_CHECKING:
    from cfsim_core.analysis.api import Analysis

_TEXT_OPTIONS = ("treatment", "outcome", "cluster", "id", "treated", "event", "missing")
_TABLES = {
    "balance": "each covariate's balance before and after weighting",
    "overlap": "each observation's held-out propensity",
    "comparison": "the average effect across procedures, folds and seeds",
    "effects": "each observation's held-out effect, with a learner of conditional effects",
    "groups": "the average effect by quintile of the held-out effect",
    "ranking": "the meta-learners' errors in a plasmode simulation on these covariates",
}


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "estimate",
        help="estimate a treatment's effect in your own file",
        description="Estimate the effect of a two-valued treatment. Learners of conditional effects use k-fold.",
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, Excel, Parquet, Stata, SPSS, SAS or R")
    parser.add_argument("--treatment", required=True, metavar="COLUMN")
    parser.add_argument("--outcome", required=True, metavar="COLUMN")
    parser.add_argument("--cluster", metavar="COLUMN", help="rows with the same value are not independent")
    parser.add_argument("--id", metavar="COLUMN", help="identifies the rows in saved tables")
    parser.add_argument("--treated", metavar="LEVEL", help="the treatment's value or label that counts as treated")
    parser.add_argument("--event", metavar="LEVEL", help="a two-valued outcome's value or label that counts as 1")
    covariate_group = parser.add_argument_group(
        "covariates, which must precede the treatment (choose one of the first three)"
    )
    covariate_choice = covariate_group.add_mutually_exclusive_group()
    covariate_choice.add_argument("--covariates", action="append", metavar="A,B", help="these columns")
    covariate_choice.add_argument("--all-covariates", action="store_true", help="every other usable column")
    covariate_choice.add_argument(
        "--no-covariates", action="store_true", help="none: the difference of means, for a trial"
    )
    covariate_group.add_argument(
        "--exclude", action="append", metavar="A,B", help="columns that --all-covariates omits"
    )
    covariate_group.add_argument(
        "--categorical", action="append", metavar="A,B", help="covariates that hold categories"
    )
    missing_group = parser.add_argument_group("missing values")
    missing_group.add_argument(
        "--na-values",
        action="append",
        metavar="A=999,B",
        help="values or labels that mean missing, in one column or in all",
    )
    missing_group.add_argument(
        "--missing", metavar="POLICY", help="drop or indicator (default: drop rows, unless that depends on the outcome)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    input_group = parser.add_argument_group("reading the file")
    input_group.add_argument("--sheet", metavar="NAME")
    input_group.add_argument("--header-row", type=int, metavar="N", help="the row with the names, counted from 1")
    input_group.add_argument("--decimal", metavar="MARK", help=". or ,")
    input_group.add_argument("--encoding", metavar="NAME", help="such as cp1251")
    output_group = parser.add_argument_group("saving tables as CSV")
    for name, text in _TABLES.items():
        output_group.add_argument(f"--{name}", type=Path, metavar="FILE", help=text)
    plasmode_group = parser.add_argument_group("the synthetic effect for --ranking")
    plasmode_group.add_argument("--planted-shape", metavar="NAME", help="smooth (default), linear, step or constant")
    plasmode_group.add_argument(
        "--planted-along",
        action="append",
        metavar="A,B",
        help="default: the two covariates with the most distinct values",
    )
    plasmode_group.add_argument(
        "--planted-size", type=float, metavar="SDS", help="its mean, in outcome SDs (default: 0.5)"
    )
    plasmode_group.add_argument("--planted-reps", type=int, metavar="N", help="replications (default: 20)")
    add_settings(parser, [*(name for name in get_method_settings() if name != "contrast"), "seed"], learner="tmle")
    parser.set_defaults(command=_run_estimate_command)
    example = commands.add_parser("example", help="print an example CSV file for `cfsim estimate`")
    example.add_argument("name", nargs="?", choices=("students", "nhanes"), help="default: generated students")
    example.set_defaults(command=_print_example)


def _get_text(value: Any) -> Any:
    """argparse turns the value of `--treated=--` into an empty list."""
    return "--" if value == [] else value


def _parse_lists(texts: list[Any] | None) -> list[str]:
    return [name for text in texts or () for name in parse_name_list(_get_text(text))]


def _collect_column_arguments(options: argparse.Namespace) -> dict[str, Any]:
    arguments = {name: _get_text(getattr(options, name)) for name in _TEXT_OPTIONS}
    arguments |= {name: _parse_lists(getattr(options, name)) for name in ("exclude", "categorical", "na_values")}
    # An empty list, as from an unset shell variable, is not taken for --no-covariates.
    covariates = [] if options.no_covariates else _parse_lists(options.covariates) or None
    return arguments | {"covariates": "all" if options.all_covariates else covariates}


def _format_command(options: argparse.Namespace, covariates: list[str]) -> str:
    """Rebuild the command line from `options`, with an explicit list of `covariates`."""
    option_values = vars(options) | {"covariates": [format_name_list(covariates)], "exclude": None}
    arguments = [
        "cfsim",
        "estimate",
        os.path.join(".", options.file) if str(options.file)[0] == "-" else str(options.file),
    ]
    for name in sorted(option_values, key=lambda name: name == "covariates"):
        flag = f"--{name.replace('_', '-')}"
        if name not in ("command", "setting_names", "file") and option_values[name] is not False:
            arguments += [
                flag if value is True else f"{flag}={_get_text(value)}" for value in to_list(option_values[name])
            ]
    return shlex.join(arguments)


def _run_analysis(options: argparse.Namespace) -> "Analysis":
    from cfsim_core.analysis.api import estimate
    from cfsim_core.data.reading import read_table
    from cfsim_core.data.selection import COVARIATES_REQUIRED

    read_options = {name: _get_text(getattr(options, name)) for name in ("sheet", "decimal", "encoding", "header_row")}
    table = read_table(options.file, **read_options)
    settings: dict[str, Any] = collect_settings(options) | {"workers": options.workers, "progress": sys.stderr.isatty()}
    settings |= {name: value for name, value in vars(options).items() if "planted_" in name and value is not None}
    settings["planted_along"] = _parse_lists(options.planted_along)
    try:
        analysis = estimate(table.frame, **_collect_column_arguments(options), **settings)
    except CovariatesRequiredError as error:
        raise SettingsError(
            f"{COVARIATES_REQUIRED} Give --all-covariates (with --exclude), --no-covariates for a randomised trial, "
            "or a list. This command lists the usable columns; keep those that precede the treatment: "
            + _format_command(options, error.usable_columns)
        ) from None
    analysis.notes[:0] = table.notes
    return analysis


def _run_estimate_command(options: argparse.Namespace) -> None:
    from cfsim_core.data.export import spreadsheet_csv

    output_paths = {name: path for name in _TABLES if (path := getattr(options, name))}
    validate_output_paths(output_paths.values(), options.file)
    if (
        output_paths.keys() & {"effects", "groups"}
        and not LEARNERS[validate_setting("learner", options.learner or "tmle")[0]].estimand.is_pointwise
    ):
        raise SettingsError("--effects and --groups need a --learner of conditional effects, such as causal-forest.")
    if output_paths and options.no_covariates:
        raise SettingsError(f"--{next(iter(output_paths))} needs covariates, so it cannot go with --no-covariates.")
    analysis = _run_analysis(options)
    # Files come first: a reader such as `head` may close the pipe, which ends the command.
    for name, path in output_paths.items():
        write_file(path, spreadsheet_csv(getattr(analysis, name)))
    has_groups = analysis.request.conditional is not None
    if options.json:
        groups = {"groups": json.loads(analysis.groups.to_json(orient="records"))} if has_groups else {}
        print(json.dumps(analysis.to_dict() | groups, indent=2))
        return
    print(*map(escape_control_characters, analysis.format_lines()), sep="\n", flush=True)
    if has_groups:
        cell = analysis.request.conditional_cell
        heading = f"Average effects in fifths by the held-out effect of {cell.method.label}. {describe_methods([cell])}"
        print(
            "",
            escape_control_characters(heading),
            analysis.groups.to_string(index=False, float_format="%.4g"),
            sep="\n",
        )


def _print_example(options: argparse.Namespace) -> None:
    from cfsim_core.data.example import example_table
    from cfsim_core.data.nhanes import nhanes

    (nhanes() if options.name == "nhanes" else example_table()).to_csv(sys.stdout, index=False, lineterminator="\n")
