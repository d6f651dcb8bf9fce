"""Parsing a file in a child process, so that a crash, a hang or a decompression bomb cannot end this one.

The child is a plain subprocess: multiprocessing would run the main script again, and would unpickle the result.
"""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict

import psutil

from cfsim_core.data.limits import DataLimits
from cfsim_core.data.readers.parsing import ReadOptions
from cfsim_core.data.readers.table_transfer import receive_table
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError

MAX_CHILD_COUNT = 2

_COMMAND = [sys.executable, "-P", "-m", "cfsim_core.data.readers.reader_process"]
# Thread pools and pooling allocators reserve address space, which counts against RLIMIT_AS.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
_POLL_INTERVAL_SECONDS = 0.02
_child_semaphore = threading.BoundedSemaphore(MAX_CHILD_COUNT)


def parse_in_child_process(content: bytes, file_format: str, options: ReadOptions, limits: DataLimits) -> Table:
    if not _child_semaphore.acquire(timeout=limits.max_read_seconds):
        raise DataError(f"All reader processes were busy for {limits.max_read_seconds:g} seconds. Try again later.")
    try:
        return _run_child(content, file_format, options, limits)
    finally:
        _child_semaphore.release()


def _run_child(content: bytes, file_format: str, options: ReadOptions, limits: DataLimits) -> Table:
    request = {"format": file_format, "options": asdict(options), "limits": asdict(limits)}
    header = json.dumps(request, default=int).encode() + b"\n"  # header_row or a limit may be a NumPy integer
    with _start_child() as child, ThreadPoolExecutor(1) as executor:
        try:
            # In a thread, because pipes have no portable timeout. Killing the child ends the exchange.
            exchange = executor.submit(_exchange_messages, child, header, content, file_format, limits)
            finished = threading.Event()
            exchange.add_done_callback(lambda _: finished.set())
            _enforce_limits(child, finished, limits)
        finally:
            child.kill()
    if (table := exchange.result()) is None:
        # Native code aborts on a failed allocation, which is indistinguishable from another crash.
        raise DataError(
            f"The reader stopped on this {file_format} file, which is damaged or exceeds the memory limit of "
            f"{limits.max_memory_bytes // 10**6:,} MB. Save it again, with only the rows and columns that you need."
        )
    return table


def _start_child() -> subprocess.Popen[bytes]:
    environment = {**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        # Without stderr, neither a crash nor Ctrl+C prints a traceback or the file's contents.
        return subprocess.Popen(
            _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        )
    except OSError as error:
        raise DataError(f"Cannot start the process that reads the file ({error.strerror}). Try again later.") from None


def _exchange_messages(
    child: subprocess.Popen[bytes], header: bytes, content: bytes, file_format: str, limits: DataLimits
) -> Table | None:
    assert child.stdin is not None
    assert child.stdout is not None
    with suppress(OSError), child.stdin:  # a child that has exited shows as an incomplete response
        child.stdin.write(header)
        child.stdin.write(content)
    with suppress(EOFError, MemoryError):
        return receive_table(child.stdout, file_format, limits)
    return None


def _enforce_limits(child: subprocess.Popen[bytes], finished: threading.Event, limits: DataLimits) -> None:
    """Polls resident memory, because only Linux enforces the child's own RLIMIT_AS."""
    deadline = time.monotonic() + limits.max_read_seconds
    while not finished.wait(_POLL_INTERVAL_SECONDS):
        if time.monotonic() > deadline:
            raise DataError(
                f"Reading the file exceeded the time limit of {limits.max_read_seconds:g} seconds. "
                "Save only the rows and columns that you need, as CSV or Parquet."
            )
        if _measure_resident_bytes(child.pid) > limits.max_memory_bytes:
            raise DataError(
                f"Reading the file exceeded the memory limit of {limits.max_memory_bytes // 10**6:,} MB. "
                "Save only the rows and columns that you need."
            )


def _measure_resident_bytes(pid: int) -> int:
    try:
        process = psutil.Process(pid)
        # On Windows, a virtual environment's python.exe is a launcher that starts the interpreter.
        descendants = process.children() if sys.platform == "win32" else []
        return sum(member.memory_info().rss for member in (process, *descendants))
    except psutil.Error:  # it has exited
        return 0
