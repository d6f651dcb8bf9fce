"""Options that several commands share."""

import argparse
from collections.abc import Collection
from typing import Any

from cfsim_core.errors import SettingsError
from cfsim_core.studies.settings import get_study_settings


def add_settings(parser: argparse.ArgumentParser, names: Collection[str], **defaults: str) -> None:
    """Add --workers and an option for each study setting in `names`."""
    parser.add_argument("--workers", type=int, metavar="", help="processes (default: one per core)")
    settings = get_study_settings()
    for name in names:
        setting = settings[name]
        default = defaults.get(name, setting.default)
        values = default if isinstance(default, tuple) else (default,)
        sentences = [setting.help or f"{setting.label}."]
        sentences += [f"One of {', '.join(setting.choices)}."] if setting.choices else []
        sentences += [f"By default {','.join(map(str, values))}."] if default is not None else []
        try:
            parser.add_argument(f"--{name.replace('_', '-')}", metavar="", help=" ".join(sentences).replace("%", "%%"))
        except argparse.ArgumentError:
            raise SettingsError(f"The setting {name!r} has the name of an option of `{parser.prog}`.") from None
    parser.set_defaults(setting_names=list(names))


def collect_settings(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in options.setting_names if (value := getattr(options, name)) is not None}


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters, so that a file's content cannot send terminal control sequences."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
