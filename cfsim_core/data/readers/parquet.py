"""Parquet files, which store column names and types."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cfsim_core.data.file_metadata import set_sequential_file_rows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import quote_values
from cfsim_core.data.names import make_names_unique
from cfsim_core.data.table import Table


def read_parquet(content: bytes, limits: DataLimits) -> Table:
    parquet_file = pq.ParquetFile(pa.BufferReader(content))
    metadata, schema = parquet_file.metadata, parquet_file.schema_arrow
    limits.require_shape(metadata.num_rows, len(schema))
    limits.require_unpacked_size(
        sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    )
    notes: list[str] = []
    if unsupported := [field.name for field in schema if not _is_supported_type(field.type)]:
        notes.append(f"Skipped columns of lists, records or bytes: {quote_values(unsupported)}.")
    fields = [
        field for field in schema if field.name not in unsupported and not field.name.startswith("__index_level_")
    ]
    names = [field.name for field in fields]
    # Text stays dictionary-encoded until its size is checked: millions of cells can refer to one long value.
    encoded = pq.ParquetFile(pa.BufferReader(content), read_dictionary=names).read(list(dict.fromkeys(names)))
    limits.require_unpacked_size(sum(_count_text_bytes(chunk) for column in encoded.columns for chunk in column.chunks))
    types = {field.name: field.type for field in fields}
    columns = [column.cast(types[name]) for name, column in zip(encoded.column_names, encoded.columns, strict=True)]
    table = pa.table(columns, names=make_names_unique(encoded.column_names, notes))
    frame = table.to_pandas(date_as_object=False, types_mapper=_build_integer_mapping(table).get)
    set_sequential_file_rows(frame)
    return Table(frame, tuple(notes))


def _is_supported_type(data_type: pa.DataType) -> bool:
    is_bytes = (
        pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type) or pa.types.is_fixed_size_binary(data_type)
    )
    return not (is_bytes or pa.types.is_nested(data_type) or isinstance(data_type, pa.BaseExtensionType))


def _count_text_bytes(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py()


def _build_integer_mapping(table: pa.Table) -> dict[pa.DataType, pd.Int64Dtype]:
    """pandas turns integers with nulls into floats, which would round long identifiers."""
    has_nulls = any(column.type == pa.int64() and column.null_count for column in table.columns)
    return {pa.int64(): pd.Int64Dtype()} if has_nulls else {}
