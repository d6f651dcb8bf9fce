"""rdata's parser, with corrections for compact vectors and a fast path for strings."""

import io
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_XDR_HEADER = re.compile(rb"(RDX[23]\n)?X\n")  # R's default serialization
_STRING_TYPE = RObjectType.CHAR.value
_ATTRIBUTES_FLAG = 2  # in the third byte of an object's header


def parse_r_data(content: bytes) -> RData:
    if header := _XDR_HEADER.match(content):
        parser = _StringSharingParser(memoryview(content)[header.end() :])
        parsed = parser.parse_all()
        parser.check_complete()
        return parsed
    extension = ".rda" if content.startswith(b"RD") else ".rds"
    return parse_data(content, altrep_constructor_dict=_ALTREP_CONSTRUCTORS, extension=extension)


class _StringSharingParser(ParserXDR):
    """rdata builds two objects for each text cell, so a large table of text would exceed the memory limit."""

    def __init__(self, content: memoryview) -> None:
        super().__init__(content, expand_altrep=True, altrep_constructor_dict=_ALTREP_CONSTRUCTORS)
        self._first_node_by_header: dict[bytes, RObject] = {}
        self._node_by_record: dict[bytes, RObject] = {}

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
    ) -> RObject:
        header = self.file.read(8)  # flags, type and length
        is_string = info_int is None and len(header) == 8 and header[3] == _STRING_TYPE
        if not is_string or header[2] & _ATTRIBUTES_FLAG:
            self.file.seek(-len(header), io.SEEK_CUR)
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        record = header + self.file.read(max(int.from_bytes(header[4:], signed=True), 0))  # NA has length -1
        if (node := self._node_by_record.get(record)) is not None:
            return node
        if (first_node := self._first_node_by_header.get(header)) is None:
            self.file.seek(-len(record), io.SEEK_CUR)
            node = self._first_node_by_header[header] = super().parse_R_object(reference_list, bytecode_rep_list)
        else:
            node = RObject(info=first_node.info, value=record[8:], attributes=None)
        self._node_by_record[record] = node
        return node


def _expand_integer_sequence(state: RObject) -> tuple[RObjectInfo, Any]:
    """rdata drops the last two values of a descending sequence, such as 10:1."""
    length, start, step = map(int, state.value)
    return replace(state.info, type=RObjectType.INT), start + step * np.arange(length)


def _expand_deferred_strings(state: RObject) -> tuple[RObjectInfo, Any]:
    """rdata formats the NA of as.character(c(1, NA)) as if it were a number."""
    numbers = state.value[0].value
    is_missing = np.ma.getmaskarray(numbers) | pd.isna(np.ma.getdata(numbers))
    state.value[0].value = np.ma.getdata(numbers)
    info, strings = DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for index in np.flatnonzero(is_missing):
        strings[index].value = None
    return info, strings


_ALTREP_CONSTRUCTORS = {
    **DEFAULT_ALTREP_MAP,
    b"compact_intseq": _expand_integer_sequence,
    b"deferred_string": _expand_deferred_strings,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}
