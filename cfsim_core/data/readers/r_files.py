"""R's .rda and .rds files: decompression, parsing and selecting a data frame."""

import bz2
import codecs
import gzip
import io
import lzma
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rdata.parser import RObject

from cfsim_core.data.limits import DataLimits
from cfsim_core.data.messages import get_first_line, quote_value, quote_values
from cfsim_core.data.names import find_name
from cfsim_core.data.readers.formats import R_SIGNATURE
from cfsim_core.data.readers.r_frames import RFrameConverter
from cfsim_core.data.readers.r_parser import parse_r_data
from cfsim_core.data.table import Table
from cfsim_core.errors import DataError

_DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_BLOCK_BYTES = 1 << 22


def read_r_file(content: bytes, sheet: str | None, encoding: str | None, limits: DataLimits) -> Table:
    try:
        parsed = parse_r_data(_decompress(content, limits))
    except NotImplementedError as error:
        raise DataError(
            f"The R file is damaged or holds an unsupported object ({get_first_line(error)}). "
            "Save the data frame alone with saveRDS, without columns of raw bytes."
        ) from None
    encoding = codecs.lookup(encoding or parsed.extra.encoding or "utf-8").name
    encoding = "utf-8" if encoding == "ascii" else encoding  # R in the C locale saves other bytes unchanged
    try:
        return _convert_selected_frame(RFrameConverter(encoding, limits), parsed.object, sheet)
    except UnicodeDecodeError:
        raise DataError(
            f"The text in this R file cannot be decoded as {encoding}. "
            "Set the option encoding (such as latin-1, cp1250 or utf-8)."
        ) from None


def _convert_selected_frame(converter: RFrameConverter, root: RObject, sheet: str | None) -> Table:
    if converter.is_data_frame(root):
        if sheet:
            raise DataError("The R file holds one data frame, which has no name. Omit the option sheet.")
        return converter.convert_frame(root)
    members = converter.get_members(root)
    frames = {name: member for name, member in members.items() if converter.is_data_frame(member)}
    if not frames:
        member_clause = f", only {quote_values(members)}" if members else ""
        raise DataError(
            f"The R file holds no data frame{member_clause}. Save one with saveRDS(as.data.frame(x), file)."
        )
    name = find_name(sheet, list(frames), "data frame") if sheet else next(iter(frames))
    table = converter.convert_frame(frames[name])
    notes = table.notes
    if len(frames) > 1 and not sheet:
        other_names = quote_values(other for other in frames if other != name)
        notes = (f"Read the data frame {quote_value(name)}. Set the option sheet for another: {other_names}.", *notes)
    return replace(table, notes=notes, sheets=tuple(frames), sheet=name)


def _decompress(content: bytes, limits: DataLimits) -> bytes:
    """rdata would decompress without a size limit."""
    if decompressor := _DECOMPRESSORS.get(content[:2]):
        output = io.BytesIO()
        with decompressor(io.BytesIO(content)) as stream:
            while block := stream.read(_BLOCK_BYTES):
                limits.require_unpacked_size(output.tell() + len(block))
                output.write(block)
        content = output.getvalue()
    if re.match(R_SIGNATURE, content):
        return content
    if decompressor:
        raise DataError("The file is compressed but holds no R data. Unpack it first.")
    raise ValueError("it has no R header")
