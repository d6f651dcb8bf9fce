import csv
import io

import numpy as np
import pandas as pd
import pytest

from cfsim_core.data import example
from cfsim_core.data.export import spreadsheet_csv
from cfsim_core.data.prepare import prepare


def test_example_is_seeded():
    assert example.example_table(1).equals(example.example_table(1))
    assert not example.example_table(1).equals(example.example_table(2))


def test_adjustment_recovers_the_documented_effect_and_the_raw_difference_does_not():
    frame = pd.concat(map(example.example_table, range(15)))
    data = prepare(frame, example.TREATMENT, example.OUTCOME, cluster=example.CLUSTER)
    assert list(data.left_out) == ["student_id", "enrolled_on"]
    x, is_treated = np.c_[np.ones(len(data.x)), data.x], data.treatment == 1
    treated, untreated = (np.linalg.lstsq(x[arm], data.outcome[arm])[0] for arm in (is_treated, ~is_treated))
    assert (x @ (treated - untreated)).mean() == pytest.approx(example.TRUE_AVERAGE_EFFECT, abs=0.2)
    assert data.outcome[is_treated].mean() - data.outcome[~is_treated].mean() == pytest.approx(8, abs=0.7)


def test_csv_escapes_formulas_and_preserves_numbers():
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", " @a", "a;=1", None],
            "-1": [-1.5, 2, np.nan, 1e-30],
            "mixed": [-3, "-3", "-a", "a-b"],
            "level": pd.Categorical(["+x", "y", "y", "y"]),
        }
    )
    original = frame.copy()
    assert list(csv.reader(io.StringIO(spreadsheet_csv(frame)))) == [
        ["'=name", "-1", "mixed", "level"],
        ["'=1+1", "-1.5", "-3", "'+x"],
        ["' @a", "2.0", "-3", "y"],
        ["a;'=1", "", "'-a", "y"],
        ["", "1e-30", "a-b", "y"],
    ]
    pd.testing.assert_frame_equal(frame, original)
