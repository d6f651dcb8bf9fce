"""A reader process's response: two sizes, a JSON description, and the cells as an Arrow IPC stream."""

import json
import struct
from typing import IO

import pyarrow as pa

from cfsim_core.data.file_metadata import FileRows, get_file_rows, set_file_rows, set_value_labels
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.readers.parsing import translate_parser_errors
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError

_SIZES = struct.Struct("<QQ")


def send_table(output: IO[bytes], table: Table) -> None:
    file_rows = get_file_rows(table.frame)
    assert file_rows is not None
    description = {
        "notes": table.notes,
        "sheets": table.sheets,
        "sheet": table.sheet,
        "header_number": file_rows.header_number,
        "value_labels": {name: list(labels.items()) for name, labels in table.value_labels.items()},
    }
    frame = table.frame.copy(deep=False)
    frame.attrs = {}  # Arrow would copy them into the schema
    cells = pa.Table.from_pandas(frame, preserve_index=False).append_column("", pa.array(file_rows.numbers))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, cells.schema) as writer:
        writer.write_table(cells)
    _send_response(output, json.dumps(description).encode(), sink.getvalue())


def send_error(output: IO[bytes], error: DataError) -> None:
    _send_response(output, json.dumps({"error": str(error)}).encode(), b"")


def _send_response(output: IO[bytes], description: bytes, cells: bytes | pa.Buffer) -> None:
    output.writelines([_SIZES.pack(len(description), len(cells)), description, cells])


def receive_table(stream: IO[bytes], file_format: str, limits: DataLimits) -> Table:
    """Raises the DataError that was sent, or EOFError for an incomplete response."""
    description_size, cells_size = _SIZES.unpack(_read_exactly(stream, _SIZES.size))
    limits.require_metadata_size(description_size)
    limits.require_unpacked_size(cells_size)
    description, cells = _read_exactly(stream, description_size), _read_exactly(stream, cells_size)
    with translate_parser_errors(file_format):
        return _decode_table(description, cells, limits)


def _read_exactly(stream: IO[bytes], byte_count: int) -> bytes:
    if len(content := stream.read(byte_count)) < byte_count:
        raise EOFError
    return content


def _decode_table(encoded_description: bytes, encoded_cells: bytes, limits: DataLimits) -> Table:
    description = json.loads(encoded_description)
    if "error" in description:
        raise DataError(description["error"])
    cells = pa.ipc.open_stream(encoded_cells).read_all()
    cells.validate(full=True)  # invalid offsets or UTF-8 would fail later, in native code
    last_index = cells.num_columns - 1
    limits.require_shape(cells.num_rows, last_index)
    frame = cells.remove_column(last_index).to_pandas(use_threads=False)
    set_file_rows(frame, FileRows(cells.column(last_index).to_numpy(), description["header_number"]))
    set_value_labels(frame, {name: dict(pairs) for name, pairs in description["value_labels"].items()})
    return Table(frame, tuple(description["notes"]), tuple(description["sheets"]), description["sheet"])
