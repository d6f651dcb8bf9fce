"""The child process that parses binary files and uploads."""

import io
import os
import re
import signal
import struct
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import psutil
import pytest
from file_samples import WRITERS, parse_in_process, write_file

from cfsim_core.data.file_metadata import get_file_rows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.readers import isolation
from cfsim_core.data.reading import read_table, read_upload
from cfsim_core.errors import DataError

CSV = b"Title\na,b\n1,x\n\n2,NA\n"
HANGING_CODE = "import time; time.sleep(600)"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def replace_child(monkeypatch):
    return lambda code: monkeypatch.setattr(isolation, "_COMMAND", [sys.executable, "-c", code])


def make_child_code(parser_statement):
    """The real child, with a statement in place of the parser."""
    return (
        "import os, sys\nfrom cfsim_core.data.readers import reader_process as child\n"
        f"def parse_table(content, file_format, options, limits):\n    {parser_statement}\n"
        "child.parse_table = parse_table\nchild.serve_request()"
    )


def test_upload_gives_the_same_table_as_read_table():
    expected, table = read_table(CSV, "a.csv"), read_upload(CSV, "a.csv", sheet=None, decimal=".")
    pd.testing.assert_frame_equal(table.frame, expected.frame)
    assert (table.notes, table.frame.attrs) == (expected.notes, expected.frame.attrs)
    assert get_file_rows(table.frame).numbers.tolist() == [3, 5]
    assert isinstance(table.frame.index, pd.RangeIndex)


def test_transfer_preserves_column_types():
    columns = {
        "id": pd.array([2**62 + 1, None], "Int64"),
        "amount": [Decimal("1.50"), None],
        "flag": [True, None],
        "time": pd.to_datetime(["2024-01-31", None]).tz_localize("Europe/Berlin"),
        "": np.array([1, 2], np.float32),
    }
    content = write_file(pd.DataFrame(columns), ".parquet")
    frame = read_table(content, "a.parquet").frame
    pd.testing.assert_frame_equal(frame, parse_in_process(content).frame, check_exact=True)
    frame.iloc[0, 4] = 3  # Arrow's own buffers are read-only


def test_shared_string_expansion_is_rejected():
    output = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(write_file(pd.DataFrame({"a": [1]}), ".xlsx")))
    rows = "<row>" + '<c t="s"><v>1</v></c>' * 4 + "</row>"
    members = {name: source.read(name) for name in source.namelist()} | {
        "xl/sharedStrings.xml": f"<sst><si><t>a</t></si><si><t>{'b' * 30_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows * 10_000}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    limits = DataLimits.from_cell_count(100_000)
    with pytest.raises(DataError, match="memory limit of 415 MB"):
        read_upload(output.getvalue(), "a.xlsx", replace(limits, max_unpacked_bytes=2_000_000_000))
    with pytest.raises(DataError, match="bytes when unpacked"):
        read_upload(output.getvalue(), "a.xlsx", replace(limits, max_unpacked_bytes=1_000_000_000))


def test_lowered_limits_apply_in_the_child(replace_child):
    limits = DataLimits.from_cell_count(1000)
    replace_child(make_child_code("raise child.DataError(repr(limits))"))
    with pytest.raises(DataError, match=re.escape(repr(limits))):
        read_upload(CSV, "a.csv", limits)


@posix_only
def test_child_cannot_dump_core_and_library_output_is_discarded(replace_child, capfd):
    statement = (
        "import resource; os.write(1, b'x' * 20); raise child.DataError(resource.getrlimit(resource.RLIMIT_CORE))"
    )
    replace_child(make_child_code(statement))
    with pytest.raises(DataError, match=r"^\(0, 0\)$"):
        read_upload(CSV, "a.csv")
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_allocation_above_the_memory_limit_fails_in_the_child(replace_child):
    # Untouched pages are not resident, so the parent's polling cannot be what stops this.
    replace_child(make_child_code("bytes(5 * 10**9); raise child.DataError('allocated')"))
    with pytest.raises(DataError, match="memory limit"):
        read_upload(CSV, "a.csv")


def test_crash_gives_a_data_error(replace_child, capfd):
    replace_child(make_child_code("os.abort()"))
    with pytest.raises(DataError, match="reader stopped on this text file"):
        read_upload(CSV, "a.csv")
    assert capfd.readouterr().err == ""


def test_child_that_exits_before_reading_its_input_gives_a_data_error(replace_child):
    replace_child("pass")
    with pytest.raises(DataError, match="reader stopped"):
        read_upload(CSV * 100_000, "a.csv")


@pytest.mark.parametrize(
    ("code", "limits", "message"),
    [
        (HANGING_CODE, DataLimits(max_read_seconds=0.2), "time limit of 0.2 seconds"),
        ("x = b'x' * 10**8; " + HANGING_CODE, DataLimits(max_memory_bytes=5 * 10**7), "memory limit of 50 MB"),
    ],
)
def test_parent_kills_a_child_that_exceeds_a_limit(replace_child, code, limits, message):
    replace_child(code)
    existing_children = set(psutil.Process().children())
    with pytest.raises(DataError, match=message):
        read_upload(CSV * 100_000, "a.csv", limits)  # more than a pipe holds, so the write blocks
    assert set(psutil.Process().children()) <= existing_children


@pytest.mark.parametrize(("sizes", "message"), [((2**40, 0), "labels and names"), ((0, 2**40), "when unpacked")])
def test_response_size_is_checked_before_it_is_read(replace_child, sizes, message):
    replace_child(f"import os; os.write(1, {struct.pack('<QQ', *sizes)!r}); {HANGING_CODE}")
    with pytest.raises(DataError, match=message):
        read_upload(CSV, "a.csv")


def test_simultaneous_uploads_share_a_bounded_number_of_children(monkeypatch):
    started, released = threading.Semaphore(0), threading.Event()

    def run_blocking_child(*_):
        started.release()
        released.wait(60)

    monkeypatch.setattr(isolation, "_run_child", run_blocking_child)
    with ThreadPoolExecutor(isolation.MAX_CHILD_COUNT) as executor:
        for _ in range(isolation.MAX_CHILD_COUNT):
            executor.submit(read_upload, CSV, "a.csv")
            assert started.acquire(timeout=60)
        with pytest.raises(DataError, match="busy"):
            read_upload(CSV, "a.csv", DataLimits(max_read_seconds=0.1))
        released.set()
    read_upload(CSV, "a.csv")
    assert started.acquire(blocking=False)


def test_unguarded_script_runs_once_and_ignores_modules_in_the_working_directory(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "json.py").write_text("raise SystemExit")
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path[:] = {sys.path!r}\nfrom cfsim_core.data.reading import read_upload\n"
        f"print('started', flush=True)\nprint(read_upload({CSV!r}, 'a.csv').frame.shape)".replace("'', ", "")
    )
    result = subprocess.run([sys.executable, script], cwd=tmp_path / "data", capture_output=True, text=True)
    assert (result.stdout.splitlines(), result.stderr) == (["started", "(2, 2)"], "")


@posix_only
def test_keyboard_interrupt_kills_the_child(replace_child, request):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    replace_child(f"import os, sys; sys.stdin.read(); os.kill(os.getppid(), {signal.SIGINT:d}); {HANGING_CODE}")
    existing_children = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        read_upload(CSV, "a.csv")
    assert set(psutil.Process().children()) <= existing_children


@pytest.mark.parametrize("extension", WRITERS)
def test_corrupt_file_gives_a_table_or_a_one_line_data_error(extension):
    rng = np.random.default_rng(list(extension.encode()))
    frame = pd.DataFrame({"X": rng.normal(size=40), "ARM": rng.choice(["a", "b"], 40)})
    options = {"compression": None} if extension in (".rds", ".parquet") else {}  # or only a checksum would fail
    content = write_file(frame, extension, **options)
    mutated = np.frombuffer(content, np.uint8).copy()
    mutated[rng.choice(np.flatnonzero(mutated), 4)] = rng.integers(0, 256, 4)

    def get_error_message(corrupt_content):
        try:
            assert get_file_rows(read_upload(corrupt_content, "a" + extension).frame) is not None
        except DataError as error:
            return str(error)
        return ""

    with ThreadPoolExecutor(2) as executor:
        messages = executor.map(get_error_message, [content[: rng.integers(1, len(content))], mutated.tobytes()])
    assert "\n" not in "".join(messages)
