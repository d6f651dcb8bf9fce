"""The Python, the command and the study file that reproduce a view's numbers."""

import ast
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cfsim_core
from cfsim_core.data.names import format_name_list
from cfsim_core.data.prepare import Prepared
from cfsim_core.reporting.expressions import (
    STUDY,
    SUMMARY,
    Expression,
    TableCall,
)
from cfsim_core.settings import DEFAULT
from cfsim_core.studies.extensions import get_loaded_extensions
from cfsim_core.studies.settings import get_study_settings
from cfsim_core.studies.study import Cell, Studies, Study
from cfsim_core.studies.study_file import dump_study
from cfsim_core.tables.replay import replay

STUDY_FILE = "study.toml"
_MAX_CALL_LENGTH = 80


class ReproductionScript(NamedTuple):
    python: str
    command: str
    study_file: str | None = None


def build_study_script(study: Study | Studies, *expressions: Expression) -> ReproductionScript:
    """Build a script that prints each distinct expression, by default the summary. It runs `study` only if needed."""
    expressions = expressions or (SUMMARY,)
    sources = list(dict.fromkeys(expression.render_source() for expression in expressions))
    parts = [_collect_changed_settings(part) for part in study.parts]
    if isinstance(study, Study):
        constructor, command = _format_call("Study", [], parts[0]), ["cfsim", "simulate", *_format_options(parts[0])]
    else:
        constructor, command = (
            _format_call("Studies", [_format_call("Study", [], part) for part in parts], {}),
            ["cfsim", "run", STUDY_FILE],
        )
    names, lines = {"Study"} if isinstance(study, Study) else {"Studies", "Study"}, [f"study = {constructor}"]
    if any(map(_reads_results, sources)):
        names.add("run")
        lines.append("results = run(study)")
    lines += [f"print({source})" for source in sources]
    functions = [function for expression in expressions for function in expression.list_functions()]
    return ReproductionScript(_format_script(lines, names, functions), _format_command(command), dump_study(study))


def build_replay_script(study: Study, cell: Cell, index: int, *expressions: Expression) -> ReproductionScript:
    """The command shows the same replication's times and diagnostics, as the last row of a file."""
    replay_study = study.replace_settings(learner=cell.method.learner, procedure=cell.method.procedure, reps=index + 1)
    script = build_study_script(replay_study, *expressions or [TableCall(replay, STUDY, index)])
    return script._replace(command=f"{script.command} --replications=rows.csv")


def build_analysis_script(
    file: str,
    data: Prepared,
    analyses: Sequence[Mapping[str, Any]],
    tables: Sequence[str] = (),
    reading: Mapping[str, Any] | None = None,
    source_command: str = "",
) -> ReproductionScript:
    """Build the script of `analyses` on real data. `source_command` is a command that prints `file`."""
    reading = _drop_none(reading or {})
    roles: dict[str, Any] = {
        "treatment": data.treatment_name,
        "outcome": data.outcome_name,
        "cluster": data.cluster_name,
    }
    roles = _drop_none(roles | {"treated": data.treated, "event": data.outcome_levels and data.outcome_levels[1]})
    roles |= {"covariates": list(data.covariates)} | data.options
    commands = [f"{source_command} > {shlex.quote(file)}"] * bool(source_command)
    lines = [
        *(f"# First: {command}" for command in commands),
        f"frame = {_format_call('read_table', [repr(file)], reading)}.frame",
    ]
    lines.append(f"roles = {_format_call('dict', [], roles)}")
    for settings in map(_drop_none, analyses):
        lines += [f"analysis = {_format_call('estimate', ['frame', '**roles'], settings)}", "print(analysis)"]
        lines += [f"print(analysis.{table})" for table in tables]
        options = roles | reading | settings | {table: f"{table}.csv" for table in tables}
        flags = [] if options["covariates"] else ["--no-covariates"]
        flags += _format_options({name: value for name, value in options.items() if value != []})
        # `./` keeps a name that begins with a dash from being read as an option.
        commands.append(_format_command(["cfsim", "estimate", f"./{file}", *flags]))
    return ReproductionScript(_format_script(lines, {"estimate", "read_table"}), "\n".join(commands))


def _collect_changed_settings(study: Study) -> dict[str, Any]:
    """Collect the settings that differ from the defaults, and always the seed."""
    declared = get_study_settings()
    changed = {name: value for name, value in study if value != declared[name].default_values or name == "seed"}
    return {name: (v[0] if len(v) == 1 else list(v)) if isinstance(v, tuple) else v for name, v in changed.items()}


def _drop_none(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _format_options(settings: Mapping[str, Any]) -> list[str]:
    def format_value(value: Any) -> str:
        if not isinstance(value, list):
            return DEFAULT if value is None else str(value)
        return format_name_list(map(format_value, value))

    return [f"--{name.replace('_', '-')}={format_value(value)}" for name, value in settings.items()]


def _format_call(function: str, arguments: list[str], settings: Mapping[str, Any]) -> str:
    items = [*arguments, *(f"{name}={value!r}" for name, value in settings.items())]
    if len(single_line := f"{function}({', '.join(items)})") <= _MAX_CALL_LENGTH and "\n" not in single_line:
        return single_line
    return f"{function}(\n" + "".join("    " + item.replace("\n", "\n    ") + ",\n" for item in items) + ")"


def _list_extension_names() -> list[str]:
    """List the file names without directories, which would disclose the server's paths."""
    return [Path(extension.path).name for extension in get_loaded_extensions()]


def _reads_results(source: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == "results" for node in ast.walk(ast.parse(source)))


def _format_script(lines: list[str], public_names: set[str], functions: Iterable[Callable[..., Any]] = ()) -> str:
    """Prefix `lines` with the imports of `public_names`, which are in `cfsim_core`, and of `functions`."""
    names_by_module = defaultdict(set, {cfsim_core.__name__: set(public_names)})
    if extensions := _list_extension_names():
        names_by_module[cfsim_core.__name__].add("load_extensions")
        lines = [f"load_extensions({', '.join(map(repr, extensions))})", *lines]
    for function in functions:
        is_public = getattr(cfsim_core, function.__name__, None) is function
        names_by_module[cfsim_core.__name__ if is_public else function.__module__].add(function.__name__)
    names_by_module.pop("builtins", None)
    imports = [f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(names_by_module.items())]
    return "\n".join([*imports, "", *lines, ""])


def _format_command(words: list[str]) -> str:
    return shlex.join([*words, *(f"--extension={name}" for name in _list_extension_names())])
