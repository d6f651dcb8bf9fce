"""Designs, learners and base learners from user-supplied Python files.

A file defines any of the dictionaries DESIGNS, LEARNERS and BASE_LEARNERS. Its source is sent to the workers with
each task, and its digest is part of the cache key of every result that uses it.
"""

import hashlib
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from cfsim_core.arguments import require_path
from cfsim_core.base_learners import BASE_LEARNERS, BaseLearner, NamedBaseLearner
from cfsim_core.dgps import DESIGNS, Design
from cfsim_core.errors import SettingsError
from cfsim_core.estimators import LEARNERS, Learner
from cfsim_core.studies.settings import CORE_SETTING_NAMES

ENVIRONMENT_VARIABLE = "CFSIM_EXTENSIONS"
_REGISTRIES: dict[str, tuple[dict[str, Any], type]] = {
    "DESIGNS": (DESIGNS, Design),
    "LEARNERS": (LEARNERS, Learner),
    "BASE_LEARNERS": (BASE_LEARNERS, NamedBaseLearner),
}
_SETTING_NAME = re.compile(r"[a-z][a-z0-9_]*")
# Flags, study-file keys, pages' query parameters, result columns and attributes.
_RESERVED_NAMES = frozenset().union(
    ("help", "workers", "scheduler", "dry_run", "csv", "report", "extension", "engine", "command", "resumes", "format"),
    ("part", "v", "for", "view", "sizes", "shares", "curve_reps", "fold_counts", "over", "percentile", "covariate"),
    ("shown_n", "shown_folds", "replayed", "arm", "code", "design_code", "settings", "cells", "notes", "parts"),
    ("replications", "replication", "method", "scenario", "measure", "value", "mcse", "failed", "failure", "slope"),
    ("estimate", "se", "truth", "ci_low", "ci_high"),
)
_ENTRY_NAME = re.compile(r"(?!default$)[a-z][a-z0-9-]*")


@dataclass(frozen=True)
class Extension:
    path: str
    source: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()[:16]


_lock = threading.Lock()
_loaded_extensions: list[Extension] = []


def get_loaded_extensions() -> tuple[Extension, ...]:
    return tuple(_loaded_extensions)


def load_extensions(*paths: str | Path) -> None:
    """Execute extension files and register their entries, replacing all previously loaded extensions.

    Parameters
    ----------
    *paths : Python files that define any of the dictionaries DESIGNS, LEARNERS and BASE_LEARNERS. They run with the
        caller's permissions. Without paths, all extensions are unloaded.

    Raises
    ------
    SettingsError : if a file is unreadable, raises, or defines an invalid entry. The registries are then unchanged.

    Examples
    --------
    >>> load_extensions("examples/my_lab.py")
    >>> study = Study(dgp="wave", learner="u")
    """
    for path in paths:
        require_path("Each argument of load_extensions", path)
    try:
        activate_extensions(Extension(os.path.abspath(path), Path(path).read_bytes()) for path in dict.fromkeys(paths))
    except OSError as error:
        raise SettingsError(f"{error.filename}: {error.strerror}.") from None


def reload_extensions() -> None:
    load_extensions(*(extension.path for extension in get_loaded_extensions()))


def load_environment_extensions() -> None:
    """Load the files listed in CFSIM_EXTENSIONS."""
    if path_list := os.environ.get(ENVIRONMENT_VARIABLE):
        load_extensions(*filter(None, path_list.split(os.pathsep)))


def activate_extensions(extensions: Iterable[Extension]) -> None:
    requested_extensions = list(extensions)
    with _lock:
        if requested_extensions == _loaded_extensions:
            return
        # The registries change only after every file has been validated.
        pending: dict[str, dict[str, Any]] = {registry_name: {} for registry_name in _REGISTRIES}
        for extension in requested_extensions:
            _collect_entries(extension, pending)
        for registry_name, (registry, _) in _REGISTRIES.items():
            registry.update(pending[registry_name])
            for name in [name for name, item in registry.items() if item.code and name not in pending[registry_name]]:
                del registry[name]
        _loaded_extensions[:] = requested_extensions


def _collect_entries(extension: Extension, pending: dict[str, dict[str, Any]]) -> None:
    namespace = vars(_execute_extension(extension))
    if not namespace.keys() & _REGISTRIES.keys():
        raise SettingsError(f"{extension.path} defines none of {', '.join(_REGISTRIES)}.")
    for registry_name, (registry, entry_type) in _REGISTRIES.items():
        items = namespace.get(registry_name, {})
        if not isinstance(items, dict) or not all(isinstance(item, entry_type) for item in items.values()):
            raise SettingsError(
                f"{extension.path}: {registry_name} should be a dictionary from names to {entry_type.__name__}s."
            )
        for name, item in items.items():
            if not _ENTRY_NAME.fullmatch(str(name)):
                raise SettingsError(f"{extension.path}: name {name!r} with lower-case letters, digits and hyphens.")
            if name in pending[registry_name] or (name in registry and not registry[name].code):
                raise SettingsError(f"{extension.path}: the name {name!r} is already registered.")
            _validate_declarations(f"{extension.path}: {name!r}", item, pending)
            if entry_type is NamedBaseLearner and not _builds_base_learner(item):
                raise SettingsError(f"{extension.path}: {name!r} should build a BaseLearner, such as a ScikitLearner.")
            pending[registry_name][name] = replace(item, code=extension.digest)


def _validate_declarations(location: str, entry: Any, pending: dict[str, dict[str, Any]]) -> None:
    """A setting's name is a flag, a query parameter and a column, so all its declarations must agree."""
    try:
        settings = entry.declared_settings.values()
        for setting in settings:
            setting.validate(setting.default)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{location} declares an invalid setting: {error}") from None
    other_entries = [other for registry, _ in _REGISTRIES.values() for other in registry.values() if not other.code]
    other_entries += [other for entries in pending.values() for other in entries.values()]
    for setting in settings:
        if not _SETTING_NAME.fullmatch(setting.name) or setting.name in CORE_SETTING_NAMES | _RESERVED_NAMES:
            raise SettingsError(f"{location} cannot have a setting named {setting.name!r}. Choose another identifier.")
        for other in (other for other in other_entries if setting.name in other.declared_settings):
            is_same_kind = isinstance(other, Design) == isinstance(entry, Design)
            if not is_same_kind or other.declared_settings[setting.name].domain != setting.domain:
                raise SettingsError(f"{location} declares {setting.name!r} differently from {other.title!r}.")


def _builds_base_learner(entry: NamedBaseLearner) -> bool:
    try:
        return isinstance(entry.build_with({}), BaseLearner)
    except TypeError:
        return False


def _execute_extension(extension: Extension) -> ModuleType:
    module = ModuleType(f"cfsim_extension_{extension.digest}")
    sys.modules[module.__name__] = module  # dataclasses resolve their module through sys.modules
    try:
        exec(compile(extension.source, extension.path, "exec"), vars(module))
    except Exception as error:
        line_numbers = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == extension.path
        ]
        line_suffix = f", line {line_numbers[-1]}" if line_numbers else ""
        raise SettingsError(f"{extension.path}{line_suffix}: {type(error).__name__}: {error}") from None
    return module
