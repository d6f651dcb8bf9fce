"""The `cfsim` command."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from cfsim_core.cli.streams import guard_stderr, guard_stdout
from cfsim_core.errors import CfsimError, SettingsError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes an invalid value in full.
        message = re.sub(r"(\S{60})\S{4,}", r"\1...", message)
        raise SettingsError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    options = argparse.Namespace()
    with guard_stderr():
        try:
            with guard_stdout():
                _run_command(arguments, options)
        except CfsimError as error:
            from cfsim_core.cli.options import escape_control_characters

            print("cfsim:", escape_control_characters(" ".join(str(error).split())), file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            advice = " Finished replications are stored; the same command resumes." if "resumes" in options else ""
            print(f"\ncfsim: stopped.{advice}", file=sys.stderr)
            return 130
    return 0


def _run_command(arguments: Sequence[str] | None, options: argparse.Namespace) -> None:
    # Imported here, so that `main` also handles a Ctrl+C during these imports.
    from cfsim_core.cli import cache, estimate, serve, simulate
    from cfsim_core.studies.extensions import ENVIRONMENT_VARIABLE, load_environment_extensions

    extension_parser = _Parser(prog="cfsim", add_help=False, allow_abbrev=False)
    help_text = "a Python file with your own designs, learners or base learners; may be repeated"
    extension_parser.add_argument("--extension", action="append", metavar="FILE", help=help_text)
    # Extensions are loaded first, since their settings are options too.
    if paths := extension_parser.parse_known_args(arguments)[0].extension:
        # Through the environment, so that the server's pages see them too.
        os.environ[ENVIRONMENT_VARIABLE] = os.pathsep.join(os.path.abspath(path) for path in paths)
    load_environment_extensions()
    parser = _Parser(prog="cfsim", description="A laboratory for cross-fitting in causal machine learning.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (serve, simulate, estimate, cache):
        module.add_commands(commands)
    for name in commands.choices.keys() - {"cache", "example", "handout"}:
        commands.choices[name].add_argument("--extension", action="append", metavar="FILE", help=help_text)
    parser.parse_args(arguments, options)
    if getattr(options, "extension", None) != paths:
        raise SettingsError("Write --extension in full.")
    options.command(options)
