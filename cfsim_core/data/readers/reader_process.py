"""The child process of `isolation`. Its input is one line of JSON and then the file; its output is one response."""

import ctypes
import faulthandler
import gc
import json
import os
import signal
import sys

import psutil

from cfsim_core.data.limits import DataLimits
from cfsim_core.data.readers.parsing import ReadOptions, parse_table, translate_parser_errors
from cfsim_core.data.readers.table_transfer import send_error, send_table
from cfsim_core.errors import DataError

_PR_SET_DUMPABLE = 4
_ORPHAN_GRACE_SECONDS = 5
_RECURSION_LIMIT = 20_000  # rdata recurses once for each object of a workspace


def serve_request() -> None:
    """Any exception other than DataError, such as MemoryError, leaves the response incomplete."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for native code to return
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not corrupt the response
    request = json.loads(sys.stdin.buffer.readline())
    limits = DataLimits(**request["limits"])
    _restrict_process(limits)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    gc.disable()  # the parsers allocate millions of objects, which each collection would traverse
    with output:
        try:
            table = parse_table(sys.stdin.buffer.read(), request["format"], ReadOptions(**request["options"]), limits)
            with translate_parser_errors(request["format"]):
                send_table(output, table)
        except DataError as error:
            send_error(output, error)


def _restrict_process(limits: DataLimits) -> None:
    # Ends this process if its parent was killed. The timer is a native thread, so it needs no GIL.
    faulthandler.dump_traceback_later(limits.max_read_seconds + _ORPHAN_GRACE_SECONDS, exit=True)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would write the file to disk
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # a piped core_pattern ignores RLIMIT_CORE
        memory = psutil.Process().memory_info()
        address_space_bytes = memory.vms - memory.rss + limits.max_memory_bytes  # libraries map more than they load
        inherited_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        if inherited_limit == resource.RLIM_INFINITY or address_space_bytes < inherited_limit:
            resource.setrlimit(resource.RLIMIT_AS, (address_space_bytes, hard_limit))


if __name__ == "__main__":
    serve_request()
