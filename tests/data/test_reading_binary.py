import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from file_samples import parse_in_process

from cfsim_core.data.example import example_table
from cfsim_core.data.file_metadata import get_file_rows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.prepare import prepare
from cfsim_core.data.reading import read_table, read_upload
from cfsim_core.errors import DataError

WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "a.XLSX": pd.DataFrame.to_excel,
    "a.parquet": pd.DataFrame.to_parquet,
    "a.dta": lambda frame, file: frame.to_stata(file, write_index=False),
}
BINARY_FILE_NAMES = list(WRITERS)[1:]
FRAME = example_table().head(200)


def serialize_frame(frame, name):
    file = io.BytesIO()
    WRITERS[name](frame, file)
    return file.getvalue()


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_arrays(name):
    expected = prepare(FRAME, "coached", "exam_score", cluster="school_id")
    actual = prepare(read_table(serialize_frame(FRAME, name), name).frame, "coached", "exam_score", cluster="school_id")
    assert actual.columns == expected.columns
    for field in ("x", "treatment", "outcome", "clusters", "rows"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))


@pytest.mark.parametrize("name", BINARY_FILE_NAMES)
def test_truncated_file_and_row_limit_raise_data_error(name):
    content = serialize_frame(FRAME, name)
    with pytest.raises(DataError, match="cannot be read as"):
        read_table(content[: len(content) // 2], name)
    with pytest.raises(DataError, match="200 rows, and the limit is 199"):
        read_upload(content, name, DataLimits(max_rows=199))


@pytest.mark.parametrize("name", ["a.XLSX", "a.parquet"])
def test_unpacked_size_is_limited(name):
    content = serialize_frame(pd.DataFrame({"a": ["long " * 200] * 1000, "b": 1}), name)
    with pytest.raises(DataError, match="when unpacked"):
        read_upload(content, name, DataLimits(max_unpacked_bytes=100_000))


def test_sheet_extent_is_checked_before_parsing(monkeypatch):
    monkeypatch.setattr("cfsim_core.data.readers.excel.CalamineWorkbook", None)
    with pytest.raises(DataError, match="cells, and the limit"):
        parse_in_process(build_workbook(data=[["a", "b"], [1, 2], *[[]] * 50, {"AZ": 1}]), DataLimits(max_cells=1000))


def test_sheet_is_selected_by_content_or_by_name():
    content = build_workbook(blank=[], notes=[["Read me"]], one=[["a", "b"], [1, 2], [3, 4]], two=[["c", "d"], [5, 6]])
    table = read_table(content, "renamed.csv")
    assert (table.sheet, table.sheets, list(table.frame)) == ("one", ("blank", "notes", "one", "two"), ["a", "b"])
    assert "option sheet" in table.notes[0]
    assert read_table(content, "a.xlsx", sheet="TWO").frame.to_dict("list") == {"c": [5], "d": [6]}
    with pytest.raises(DataError, match="Did you mean 'two'"):
        parse_in_process(content, sheet="twoo")
    with pytest.raises(DataError, match="empty"):
        parse_in_process(content, sheet="blank")


def test_numeric_cells_are_independent_of_the_decimal_option():
    content = build_workbook(data=[[], [], [None, "a", "b"], [None, 1.234, "2,5"], [None, 5.678, 3]])
    for options in ({}, {"decimal": ","}, {"header_row": 3}):
        assert parse_in_process(content, **options).frame.to_dict("list") == {"a": [1.234, 5.678], "b": [2.5, 3]}


@pytest.mark.parametrize("header_row", [None, 5])
def test_row_numbers_of_a_sheet_that_does_not_start_at_a1(header_row):
    rows = [[], [], {"C": "Title"}, [], {"C": "a", "D": "b"}, {"C": 1, "D": 2}, [], {"C": 3, "D": 4}]
    frame = read_table(build_workbook(data=rows), "a.xlsx", header_row=header_row).frame
    file_rows = get_file_rows(frame)
    assert (frame["a"].tolist(), file_rows.numbers.tolist(), file_rows.header_number) == ([1, 3], [6, 8], 5)


def test_parquet_keeps_categories_and_skips_lists():
    frame = pd.DataFrame({"a": pd.Categorical(["u", "v"]), "b": [[1], [2]], "c": [1, 2]}, index=[7, 3])
    table = read_table(serialize_frame(frame, "a.parquet"), "a.parquet")
    assert table.frame.dtypes.astype(str).to_dict() == {"a": "category", "c": "int64"}
    assert "'b'" in table.notes[0]
