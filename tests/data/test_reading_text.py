import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfsim_core.data.file_metadata import get_file_rows
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.reading import read_table, read_upload
from cfsim_core.errors import DataError, SettingsError

HEADER, BODY = "city,age,income\n", "Zürich,34,52000.5\nSão Paulo,,-1200.25\nOslo,40,0.125\n"
CLEAN = HEADER + BODY
EXPECTED = pd.DataFrame(
    {"city": ["Zürich", "São Paulo", "Oslo"], "age": [34, np.nan, 40], "income": [52000.5, -1200.25, 0.125]}
)
DECIMAL_COMMA_TEXT = CLEAN.replace(",", ";").replace(".", ",")
NUMBERED_BODY = "".join(f'"{number}",{line}\n' for number, line in enumerate(BODY.splitlines(), start=1))

EQUIVALENT_FILES = {
    "clean": (CLEAN, None),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), None),
    "UTF-16 with tabs": (CLEAN.replace(",", "\t").encode("utf-16"), None),
    "Windows": (CLEAN.replace("\n", "\r\n").encode("cp1252"), "Windows-1252"),
    "old Mac": (CLEAN.replace("\n", "\r"), None),
    "decimal commas": (DECIMAL_COMMA_TEXT, "comma as the decimal mark"),
    "thousands points": (DECIMAL_COMMA_TEXT.replace("52000", "52.000"), "thousands"),
    "thousands spaces": (DECIMAL_COMMA_TEXT.replace("52000", "52\u202f000"), "thousands"),
    "thousands commas": (CLEAN.replace("52000.5", '"52,000.5"'), "thousands"),
    "currency": (HEADER + 'Zürich,34,"$52,000.50"\nSão Paulo,,-$1200.25\nOslo,40,$0.125', "sign $"),
    "typographic minus": (CLEAN.replace("-", "−"), None),
    "sep line": ("\ufeffsep=;\n" + DECIMAL_COMMA_TEXT, "decimal"),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), None),
    "title": ("Survey of 2024, wave 2\nRows,3\n\n" + CLEAN, "2 rows above"),
    "group names": ("who,numbers,\n" + CLEAN, "1 row above"),
    "units": (HEADER + ",years,EUR\n" + BODY, "units"),
    "dashes for units": (HEADER + ",-,-\n" + BODY, "units"),
    "negatives in parentheses": (CLEAN.replace("-1200.25", "(1200.25)"), "negative"),
    "trailing minus": (CLEAN.replace("-1200.25", "1200.25-"), "negative"),
    "footer": (CLEAN + "Total,74,50800.375\nSource: ours\n", "2 rows of totals"),
    "repeated header": (CLEAN.replace("Oslo", HEADER + "Oslo"), "repeat"),
    "padding": (CLEAN.replace(",", " , "), None),
    "trailing separators": (HEADER + BODY.replace("\n", ",\n"), None),
    "R's write.csv": ('"",' + HEADER + NUMBERED_BODY, "row names"),
    "R's write.table": (HEADER + NUMBERED_BODY, "row names"),
    "R's spaces": ('city age income\n"1" Zürich 34 52000.5\n"2" "São Paulo" NA -1200.25\n"3" Oslo 40 .125', "row n"),
    "pandas' index, saved twice": ("Unnamed: 0," + HEADER + NUMBERED_BODY, "row names"),
    **{f"{word} is missing": (CLEAN.replace(",,", f",{word},"), word) for word in ("NA", "#N/A", ".", "-", "None")},
}


def read_csv_content(content, **options):
    return read_table(content.encode() if isinstance(content, str) else content, "DATA.CSV", **options)


@pytest.mark.parametrize(("content", "note"), EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_the_same_table(content, note):
    table = read_csv_content(content)
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert note in " ".join(table.notes) if note else not table.notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (HEADER, "no rows"),
        ("a,b\n1,2\n".encode("utf-16-le"), "option encoding"),
        ("a\n1\n2\n", "fewer than two columns"),
        (BODY, "Row 1 holds numbers"),
        (CLEAN.replace("0.125", "0,125"), "Row 4 has 4 cells"),
        (CLEAN.replace("Oslo,40,", "Oslo,"), "Row 4 has 2 cells"),
        ("id,a,y\n1,0,2,5\n2,1,3,5\n", "Row 2 has 4 cells"),
        (CLEAN.replace("São", '"São'), "Row 3 has an unclosed"),
        ("a;b\n1;1.234\n2;987\n", "'1.234'.*option decimal"),
        ('a,b\n1,"1,234"\n2,987\n', "'1,234'.*option decimal"),
        (b"a,b\n\x81\x8d,1\n\x8f,2\n\xff", "option encoding"),
    ],
)
def test_errors_name_the_cause_in_one_line(content, cause):
    with pytest.raises(DataError, match=cause) as error_info:
        read_csv_content(content)
    assert "\n" not in str(error_info.value)


def test_ambiguous_decimal_mark_is_resolved_by_the_option_or_by_other_columns():
    content = "a;b\n1;1.234\n2;987\n"
    assert list(read_csv_content(content, decimal=",").frame["b"]) == [1234, 987]
    assert list(read_csv_content(content, decimal=".").frame["b"]) == [1.234, 987]
    assert list(read_csv_content(content.replace("1;", "1,5;")).frame["b"]) == [1234, 987]
    assert list(read_csv_content(content.replace(";", ",")).frame["b"]) == [1.234, 987]


def test_named_encoding_and_header_row():
    assert read_csv_content("a,b\nЖук,1\n".encode("cp1251"), encoding="cp1251").frame["a"][0] == "Жук"
    assert list(read_csv_content("2019,2020\n1,2\n", header_row=1).frame) == ["2019", "2020"]
    with pytest.raises(DataError, match="not a known text encoding"):
        read_csv_content(CLEAN, encoding="klingon")


def test_valid_cells_that_resemble_missing_values_or_totals_are_preserved():
    frame = read_csv_content("arm,id,2020,x,x\nNone,9007199254740993,5%,1,2\nDrug,,10%,3,4\n").frame
    assert list(frame) == ["arm", "id", "2020", "x (1)", "x (2)"]
    assert frame.iloc[0].tolist() == ["None", 9007199254740993, 0.05, 1, 2]
    assert len(read_csv_content("kind,y\nTotal,1\nPartial,2\nTotal,3\n").frame) == 3


@pytest.mark.parametrize("cells", [["(1)", "2"], ["65-", "20"], ["(0.12)", "(0.3)"], ["(0.12)", "-0.3"]])
def test_ambiguous_accounting_notation_stays_text(cells):
    assert read_csv_content(f"a,b\n1,{cells[0]}\n2,{cells[1]}\n").frame["b"].tolist() == cells


@pytest.mark.parametrize(
    "content",
    [
        "  id   arm      y \n   1     0    2.5  \n  10     1  -13.25\n",
        "id arm y\n1\t0\t2.5\n10\t1\t-13.25\n",
        "id\t\tarm\ty\n1\t\t0\t2.5\n10\t1\t-13.25\n",
        "id arm y\r\n1 0 2,5\r\n10 1 -13,25\r\n",
        "   id arm y \nr1  1   0 2.5 \nr2 10   1 -13.25 \n",
    ],
)
def test_dat_file_with_aligned_columns(content):
    frame = read_table(content.encode(), "trial.dat").frame
    assert frame.to_dict("list") == {"id": [1, 10], "arm": [0, 1], "y": [2.5, -13.25]}


def test_row_numbers_count_skipped_rows_and_a_multiline_cell_once():
    content = f'Title\n\n{HEADER},years,EUR\n"two\nlines",1,2.5\n\n{HEADER}Oslo,3,4.5\nBern,5,6.5\nTotal,9,13.5\n'
    frame = read_csv_content(content).frame
    file_rows = get_file_rows(frame)
    assert (file_rows.numbers.tolist(), file_rows.header_number) == ([5, 8, 9], 3)
    assert isinstance(frame.index, pd.RangeIndex)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"{2**62 + 1}", f"{2**63 - 1}"], pd.Series([2**62 + 1, 2**63 - 1])),
        ([f"+{2**62 + 1}", f"{-(2**62) - 1}"], pd.Series([2**62 + 1, -(2**62) - 1])),
        ([f"{2**62 + 1}", "NA"], pd.Series([2**62 + 1, None], dtype="Int64")),
        ([f"{2**63}", "7"], pd.Series([f"{2**63}", "7"])),
        (["0" * 20 + "1", "0" * 20 + "2"], pd.Series(["0" * 20 + "1", "0" * 20 + "2"])),
    ],
)
def test_long_integers_are_exact_or_text(cells, expected):
    column = read_csv_content(f"a,b\n1,{cells[0]}\n2,{cells[1]}\n").frame["b"]
    pd.testing.assert_series_equal(column, expected, check_names=False, check_exact=True)


@pytest.mark.parametrize("limit", ["max_bytes", "max_rows", "max_columns", "max_cells"])
def test_each_size_limit_is_enforced(limit):
    with pytest.raises(DataError, match="the limit is 2"):
        read_upload(CLEAN.encode(), "a.csv", DataLimits(**{limit: 2}))


def test_path_is_read_and_unknown_format_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_bytes(CLEAN.encode())
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.csv").frame, EXPECTED)
    with pytest.raises(DataError, match="No such file"):
        read_table(tmp_path / "b.csv")
    with pytest.raises(DataError, match="unsupported file format"):
        read_table(b"\x80\x04", "a.pkl")


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *(("content", value) for value in (None, 3, io.BytesIO(), EXPECTED, "a\0.csv")),
        *(("name", value) for value in (0, b"a.csv", ["a.csv"])),
        ("sheet", 0),
        ("decimal", np.array([".", ","])),
        ("encoding", 8),
        *(("header_row", value) for value in ("1", 1.5, True, [1])),
    ],
)
def test_argument_of_the_wrong_type_raises_settings_error(argument, value):
    with pytest.raises(SettingsError, match=f"^{argument}: "):
        read_table(**{"content": CLEAN.encode(), "name": "a.csv", argument: value})


def test_header_row_accepts_a_numpy_integer_and_rejects_values_out_of_range():
    pd.testing.assert_frame_equal(read_csv_content(CLEAN, header_row=np.int64(1)).frame, EXPECTED)
    for header_row in (0, 10**5000):
        with pytest.raises(DataError, match="header_row must be a row number"):
            read_csv_content(CLEAN, header_row=header_row)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    rows=st.lists(
        st.tuples(st.text('abéßñ€ ,;"\n', max_size=8), st.integers(-(10**15), 10**15), st.floats(allow_nan=False)),
        min_size=1,
        max_size=70,
    ),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_round_trip(rows, separator, decimal, encoding):
    rows = [(f"x{text}x", count, value) for text, count, value in rows]
    buffer = io.StringIO()
    cells = [(text, count, repr(value).replace(".", decimal)) for text, count, value in rows]
    csv.writer(buffer, delimiter=separator).writerows([("text", "count", "value"), *cells])
    frame = read_csv_content(buffer.getvalue().encode(encoding), decimal=decimal).frame
    assert list(frame.itertuples(index=False, name=None)) == rows
