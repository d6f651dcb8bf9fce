"""Limits on the size of a table. Each is checked before the work that it bounds."""

from dataclasses import dataclass
from typing import Self

from cfsim_core.arguments import require_integer
from cfsim_core.errors import DataError

# A cell takes about 10 bytes as text, and several times that in a workbook's XML.
_UNPACKED_BYTES_PER_CELL = 40


@dataclass(frozen=True)
class DataLimits:
    """The limits of `read_upload` and `prepare`. The defaults are those of `read_table`."""

    max_bytes: int = 400_000_000
    max_unpacked_bytes: int = 1_000_000_000
    max_rows: int = 2_000_000
    max_columns: int = 2_000  # of the table, and of the encoded covariates
    max_cells: int = 25_000_000
    max_encoded_cells: int = 50_000_000
    # Of the child process that parses one file.
    max_memory_bytes: int = 4_000_000_000
    max_read_seconds: float = 300.0

    @classmethod
    def from_cell_count(cls, cells: int) -> Self:
        """Lower limits for a shared server: unpacked size, memory and time scale with `cells`."""
        require_integer("cells", cells, 1, cls.max_cells)
        cells = int(cells)
        return cls(
            max_unpacked_bytes=_UNPACKED_BYTES_PER_CELL * cells,
            max_cells=cells,
            max_encoded_cells=cells,
            # The constant terms cover the interpreter and its libraries.
            max_memory_bytes=min(cls.max_memory_bytes, 400_000_000 + 150 * cells),
            max_read_seconds=min(cls.max_read_seconds, 20 + cells / 100_000),
        )

    def require_file_size(self, byte_count: int) -> None:
        _require_at_most(byte_count, self.max_bytes, "bytes")

    def require_unpacked_size(self, byte_count: int) -> None:
        _require_at_most(byte_count, self.max_unpacked_bytes, "bytes when unpacked")

    def require_metadata_size(self, byte_count: int) -> None:
        """Decoded JSON takes about ten times the size of its text."""
        _require_at_most(byte_count, self.max_unpacked_bytes // 10, "bytes of labels and names")

    def require_shape(self, row_count: int, column_count: int) -> None:
        _require_at_most(row_count, self.max_rows, "rows")
        _require_at_most(column_count, self.max_columns, "columns")
        _require_at_most(row_count * column_count, self.max_cells, "cells")


DEFAULT_LIMITS = DataLimits()


def _require_at_most(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise DataError(
            f"The file has at least {count:,} {unit}, and the limit is {limit:,}. "
            "Save only the rows and columns that you need."
        )
