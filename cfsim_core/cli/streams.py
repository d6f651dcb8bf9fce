"""Standard output and standard error of the command: UTF-8, with write errors handled in one place."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from cfsim_core.errors import OutputError


class _GuardedStream:
    """Discards output after a failed write, so that a closed pipe cannot stop the command before it saves its files."""

    def __init__(self, stream: TextIO, raises_errors: bool) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        self._stream, self._raises_errors = stream, raises_errors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._handle_write_errors():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._handle_write_errors():
            self._stream.flush()

    @contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python would fail again when it flushes the buffer at exit.
            _redirect_to_null(self._stream.fileno())
            if self._raises_errors and not isinstance(error, BrokenPipeError):
                raise OutputError(
                    f"Cannot write to standard output: {error.strerror}. Redirect it elsewhere."
                ) from None


@contextmanager
def guard_stdout() -> Iterator[None]:
    """Raise OutputError if standard output is closed or a write to it fails. A broken pipe is no error."""
    if sys.stdout is None:
        raise OutputError(f"Standard output is closed. To discard it, redirect it to {os.devnull}.")
    with redirect_stdout(cast(TextIO, _GuardedStream(sys.stdout, raises_errors=True))) as stream:
        try:
            yield
        finally:
            stream.flush()


@contextmanager
def guard_stderr() -> Iterator[None]:
    """Progress and notes that cannot be written are discarded."""
    if sys.stderr is None:
        _redirect_to_null(2)
        sys.stderr = os.fdopen(2, "w")
    with redirect_stderr(cast(TextIO, _GuardedStream(sys.stderr, raises_errors=False))):
        yield


def _redirect_to_null(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    os.set_inheritable(descriptor, True)
