"""`DataLimits` applies to one call, and leaves no state in the process."""

import pytest

from cfsim_app.server.limits import WORKSHOP_LIMITS, Limits
from cfsim_core.data.example import example_table
from cfsim_core.data.limits import DataLimits
from cfsim_core.data.prepare import prepare
from cfsim_core.data.reading import read_upload
from cfsim_core.errors import DataError, SettingsError

CSV = b"a,b\n1,2\n3,4\n"


def test_workshop_limits_are_derived_from_its_cell_count():
    expected = DataLimits(
        max_unpacked_bytes=160_000_000,
        max_cells=4_000_000,
        max_encoded_cells=4_000_000,
        max_memory_bytes=1_000_000_000,
        max_read_seconds=60,
    )
    assert WORKSHOP_LIMITS.data == DataLimits.from_cell_count(int(WORKSHOP_LIMITS.table_cells)) == expected
    assert Limits().data == DataLimits()


def test_read_limits_apply_to_one_call():
    with pytest.raises(DataError, match="4 cells, and the limit is 3"):
        read_upload(CSV, "a.csv", DataLimits(max_cells=3))
    assert read_upload(CSV, "a.csv").frame.shape == (2, 2)


@pytest.mark.parametrize("limits", [DataLimits(max_encoded_cells=3999), DataLimits(max_columns=1)])
def test_encoding_limits_apply_to_one_call(limits):
    arguments = example_table(), "coached", "exam_score", ["prior_score", "gender"]
    with pytest.raises(DataError, match="encode to 2,000 rows by 2 columns"):
        prepare(*arguments, limits=limits)
    assert prepare(*arguments).x.shape == (2000, 2)


def test_invalid_limits_raise_settings_error():
    with pytest.raises(SettingsError, match="limits: should be a DataLimits"):
        read_upload(CSV, "a.csv", 1000)
    with pytest.raises(SettingsError, match="limits: should be a DataLimits"):
        prepare(example_table(), "coached", "exam_score", limits=None)
    with pytest.raises(SettingsError, match="cells: "):
        DataLimits.from_cell_count(0)
