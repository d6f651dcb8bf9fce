"""Output files: validated before the computation, and replaced atomically after it."""

import os
import secrets
import stat
import sys
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from cfsim_core.errors import OutputError
from cfsim_core.studies.extensions import get_loaded_extensions


def validate_output_paths(paths: Iterable[Path], input_path: Path | None) -> None:
    """Raise OutputError if a path is not writable, or if writing it would overwrite an input or another output."""
    inputs = [*filter(None, [input_path]), *(Path(extension.path) for extension in get_loaded_extensions())]
    conflicts: dict[Hashable, str] = {
        _identify_file(os.stat(path)): f"it is the input {path}" for path in inputs if os.path.isfile(path)
    }
    redirections: dict[Hashable, str] = {
        _identify_file(status): f"{name} is redirected to it"
        for descriptor, name in ((2, "standard error"), (1, "standard output"))
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode)
    }
    for path in paths:
        try:
            identity = _validate_destination(path)
        except OSError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
        # A write through the descriptor shares its offset, so it overwrites nothing that is printed.
        reason = conflicts.get(identity) or (redirections.get(identity) if _find_descriptor(path) is None else None)
        if reason:
            raise OutputError(f"Cannot write {path}: {reason}. Choose another path.")
        if not path.is_char_device():
            conflicts[identity] = f"the output {path} is the same file"


def write_file(path: Path, text: str) -> None:
    """Write UTF-8. A regular file keeps its old content if the write fails."""
    content = text.encode("utf-8", "backslashreplace")
    try:
        descriptor = _find_descriptor(path)
        if descriptor is None and (path.is_file() or not path.exists()):
            _replace_file(Path(os.path.realpath(path)), content)
            return
        sys.stdout.flush()
        # A reader such as `head` may close its pipe early.
        with suppress(BrokenPipeError), open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            stream.write(content)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Free some space, or choose another path.") from None


def _validate_destination(path: Path) -> Hashable:
    """Return a value that is equal for all spellings of, and links to, one file."""
    if (descriptor := _find_descriptor(path)) is not None:
        return _identify_file(os.fstat(descriptor))
    target = Path(os.path.realpath(path))
    try:
        status = path.stat()
    except FileNotFoundError:
        _validate_directory(path, target.parent)
        return _identify_file(target.parent.stat()), os.path.normcase(target.name)
    if stat.S_ISDIR(status.st_mode):
        raise OutputError(f"Cannot write {path}: it is a directory. Give the path of a file.")
    if not os.access(path, os.W_OK):
        raise OutputError(f"Cannot write {path}: it is read-only. Choose another path.")
    if stat.S_ISREG(status.st_mode):
        _validate_directory(path, target.parent)
    return _identify_file(status)


def _validate_directory(path: Path, directory: Path) -> None:
    if not directory.is_dir():
        raise OutputError(f"Cannot write {path}: the directory {directory} does not exist. Create it first.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write {path}: the directory {directory} is read-only. Choose another path.")


def _identify_file(status: os.stat_result) -> Hashable:
    return status.st_dev, status.st_ino


def _find_descriptor(path: Path) -> int | None:
    """The open file descriptor that a path such as /dev/stdout or /dev/fd/3 names."""
    for _ in range(40):  # Linux's limit on a chain of symbolic links
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name) if path.exists() else None
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _replace_file(target: Path, content: bytes) -> None:
    temporary_path = target.with_name(f".cfsim-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            if target.exists():
                _copy_permissions(target.stat(), temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    if sys.platform != "win32":
        # Any member may set the group; only root may set the owner.
        with suppress(OSError):
            os.chown(path, -1, status.st_gid)
            os.chown(path, status.st_uid, -1)
    path.chmod(stat.S_IMODE(status.st_mode))
