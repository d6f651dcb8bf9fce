"""Stata, SPSS, SAS and R files."""

import gzip
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from file_samples import WRITERS, parse_in_process, write_file, write_stata_with_pandas

from cfsim_core.data.file_metadata import get_file_rows, get_value_labels
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.readers.r_parser import parse_r_data
from cfsim_core.data.reading import read_table
from cfsim_core.errors import DataError

R_DIRECTORY = Path(__file__).parent / "r_files"
FRAME = pd.DataFrame({"ARM": [0.0, 1.0, 1.0], "Y": [1.5, np.nan, -2.25], "CITY": ["Oslo", "", "Bern"]})
EXTENSIONS = [extension for extension in WRITERS if extension not in (".csv", ".xlsx", ".parquet")]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_renamed_file_is_read_by_its_signature(extension):
    frame = read_table(write_file(FRAME, extension), "renamed.csv").frame
    pd.testing.assert_frame_equal(frame, FRAME.assign(CITY=["Oslo", np.nan, "Bern"]))
    file_rows = get_file_rows(frame)
    assert (file_rows.numbers.tolist(), file_rows.header_number) == ([1, 2, 3], 0)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_row_limit_applies_with_and_without_a_stated_row_count(extension):
    with pytest.raises(DataError, match="3 rows, and the limit is 2"):
        parse_in_process(write_file(FRAME, extension), DataLimits(max_rows=2))


@pytest.mark.parametrize("extension", [".dta", ".sav"])
def test_partial_and_repeated_labels_leave_the_codes_unchanged(extension):
    frame = pd.DataFrame({"died": [0.0, 1.0], "age": [40.0, 89.0], "site": [1.0, 2.0]})
    labels = {"died": {0: "survived", 1: "died"}, "age": {89: "89+", 999: "Refused"}, "site": {1: "same", 2: "same"}}
    table = read_table(write_file(frame, extension, variable_value_labels=labels), "a" + extension)
    pd.testing.assert_frame_equal(table.frame, frame)
    assert table.value_labels == get_value_labels(table.frame) == labels


def test_extended_and_user_defined_missing_values_are_nan():
    frame = pd.DataFrame({"x": [1, "a", 3], "y": [1.0, 98.0, 7.0]})
    options = {"missing_user_values": {"x": ["a"]}, "variable_value_labels": {"x": {1: "yes", "a": "refused"}}}
    stata = parse_in_process(write_file(frame, ".dta", **options))
    np.testing.assert_array_equal(stata.frame["x"], [1, np.nan, 3])
    assert (stata.frame["x"].dtype, stata.value_labels) == (np.float64, {"x": {1: "yes"}})
    spss = parse_in_process(write_file(frame.assign(x=1), ".sav", missing_ranges={"y": [{"lo": 97, "hi": 99}, 7]}))
    np.testing.assert_array_equal(spss.frame["y"], [1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("extension", "display_format", "stored", "expected"),
    [
        (".dta", "%tdDD/NN/CCYY", 23406, "2024-01-31"),
        (".dta", "%tc", 86_401_500, "1960-01-02 00:00:01.5"),
        (".dta", "%tw", 53, "1961-01-08"),
        (".dta", "%tm", -1, "1959-12-01"),
        (".dta", "%tq", 7, "1961-10-01"),
        (".sav", "EDATE10", 141_428 * 86_400, "1970-01-01"),
        (".xpt", "MONYY7", 31, "1960-02-01"),
        (".sas7bdat", "DATETIME20", 3600, "1960-01-01 01:00"),
    ],
)
def test_date_formats_give_datetimes(extension, display_format, stored, expected):
    frame = pd.DataFrame({"day": [stored, np.nan], "y": 1.0})
    column = parse_in_process(write_file(frame, extension, variable_format={"day": display_format})).frame["day"]
    assert column.tolist() == [pd.Timestamp(expected), pd.NaT]


def test_date_format_on_values_out_of_range_keeps_the_numbers():
    frame = pd.DataFrame({"day": [1, 1e15], "y": 1.0})
    table = parse_in_process(write_file(frame, ".dta", variable_format={"day": "%td"}))
    assert table.frame["day"].tolist() == [1, 1e15]
    assert "'day' as numbers" in table.notes[0]


@pytest.mark.parametrize("version", [114, 117])
def test_old_stata_versions_read_latin_1_and_follow_the_encoding_option(version):
    frame = pd.DataFrame({"arm": [0, 1], "city": ["café", "b"]})
    content = write_stata_with_pandas(frame, version=version, value_labels={"arm": {1: "é"}})
    for encoding, letter in ((None, "é"), ("latin-1", "é"), ("cp1251", "й")):
        table = parse_in_process(content, encoding=encoding)
        assert (table.frame["city"][0], table.value_labels) == ("caf" + letter, {"arm": {1: letter}})


@pytest.mark.parametrize("extension", [".dta", ".sav", ".xpt"])
def test_undeclared_latin_1_needs_the_encoding_option(extension):
    content = write_file(FRAME, extension).replace(b"Oslo", b"\xd6slo")
    with pytest.raises(DataError, match="Set the option encoding"):
        parse_in_process(content)
    assert parse_in_process(content, encoding="latin-1").frame["CITY"][0] == "Öslo"


def test_transport_file_must_hold_one_complete_data_set():
    content = write_file(FRAME, ".xpt")
    with pytest.raises(DataError, match="2 data sets"):
        parse_in_process(content + content[240:])
    with pytest.raises(DataError, match="multiple of 80"):
        parse_in_process(content[:-50])


def test_published_stata_file_matches_pandas():
    path = Path(find_spec("causaldata").origin).parent / "nhefs" / "nhefs.dta"
    expected = pd.read_stata(path, convert_categoricals=False)
    pd.testing.assert_frame_equal(read_table(path).frame, expected, check_dtype=False)


def test_r_column_types():
    table = read_table(R_DIRECTORY / "types.rds")
    expected = {
        "arm": pd.Categorical(["placebo", "drug", None, "drug"], ["placebo", "drug", "unused"]),
        "grade": pd.Categorical(["low", None, "high", None], ["low", "high"], ordered=True),
        "count": [1, np.nan, 3, 4],
        "descending": [4, 3, 2, 1],
        "value": [0.5, np.nan, np.nan, -2],
        "flag": pd.array([True, None, False, True], "boolean"),
        "text": ["Zürich", None, None, "café"],
        "deferred": ["1", None, "3", "4"],
        "day": np.array(["2024-01-31", "NaT", "1960-02-29", "1970-01-01"], "datetime64[us]"),
        "time": np.array(["2024-01-31T11:30", "NaT", "NaT", "NaT"], "datetime64[us]"),
        "died": [0, 1, np.nan, 1],
        "answer": [1, np.nan, np.nan, 2],
        "scaled": [-1, 0, 1, np.nan],
    }
    pd.testing.assert_frame_equal(table.frame, pd.DataFrame(expected))
    assert table.value_labels == {"died": {0: "survived", 1: "died"}, "answer": {1: "yes"}}
    assert "'nested', 'matrix'" in table.notes[0]


def test_r_workspace_selects_a_data_frame_through_the_sheet_option():
    content = (R_DIRECTORY / "workspace.rda").read_bytes()
    table = read_table(content, "trial.RData")
    assert (table.sheet, table.sheets) == ("people", ("people", "visits"))
    assert "option sheet for another: 'visits'" in table.notes[0]
    assert list(table.frame) == ["id", "day", "x (1)", "x (2)"]
    assert table.frame.iloc[0].tolist() == [2**62 + 1, pd.Timestamp("2024-01-31"), 1, 3]
    assert table.frame["id"][1] is pd.NA
    assert parse_in_process(content, sheet="Visits", encoding="latin-1").frame["a"].tolist() == ["café", "b"]
    with pytest.raises(DataError, match="Set the option encoding"):
        parse_in_process(content, sheet="visits")
    with pytest.raises(DataError, match="no data frame 'model'"):
        parse_in_process(content, sheet="model")


@pytest.mark.parametrize("file_format", ["xdr", "ascii"])
def test_r_strings_of_equal_length_stay_distinct(file_format):
    frame = pd.DataFrame({"a": ["ab", "cd", "ab", "é", "ef"], "b": 1.0})
    pd.testing.assert_frame_equal(parse_in_process(write_file(frame, ".rds", file_format=file_format)).frame, frame)


def test_repeated_r_strings_share_one_node():
    content = write_file(pd.DataFrame({"a": ["ab", "cd"] * 50}), ".rds", compression=None)
    assert len({id(node) for node in parse_r_data(content).object.value[0].value}) == 2


def test_files_without_an_r_data_frame_are_rejected():
    with pytest.raises(DataError, match="no data frame, only 'square', 'model'"):
        parse_in_process((R_DIRECTORY / "no_frame.rda").read_bytes())
    for content in (b"a,b\n1,2\n", write_file(FRAME, ".rds")):  # the second is then compressed twice
        with pytest.raises(DataError, match="Unpack it"):
            parse_in_process(gzip.compress(content))


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz"])
def test_r_decompression_is_limited(compression):
    content = write_file(pd.DataFrame({"a": np.zeros(10_000), "b": 1.0}), ".rds", compression=compression)
    with pytest.raises(DataError, match="when unpacked"):
        parse_in_process(content, DataLimits(max_unpacked_bytes=100_000))


def test_r_factor_counts_at_its_size_as_text():
    content = write_file(pd.DataFrame({"a": pd.Categorical(["a" * 1000] * 1000), "b": 1.0}), ".rds")
    with pytest.raises(DataError, match="1,000,000 bytes when unpacked"):
        parse_in_process(content, DataLimits(max_unpacked_bytes=100_000))
