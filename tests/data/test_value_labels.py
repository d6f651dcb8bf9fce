"""Stata files with value labels, from the file to the arrays."""

import numpy as np
import pandas as pd
import pytest

from cfsim_core.data.file_metadata import set_value_labels
from cfsim_core.data.prepare import prepare
from cfsim_core.data.reading import read_table
from cfsim_core.errors import DataError

RNG = np.random.default_rng(0)
ROW_COUNT = 300
FRAME = pd.DataFrame(
    {
        "a": RNG.integers(2, size=ROW_COUNT),
        "y": RNG.integers(1, 8, ROW_COUNT),
        "status": RNG.integers(2, size=ROW_COUNT),
        "age": RNG.integers(18, 90, ROW_COUNT),
        "job": RNG.integers(1, 4, ROW_COUNT),
    }
)


def prepare_labelled(labels, frame=FRAME, outcome="y", **options):
    set_value_labels(frame := frame.copy(), labels)
    return prepare(frame, "a", outcome, ["age", "job"], **options)


def test_labels_reach_prepare_from_a_stata_file(tmp_path):
    labels = {
        "a": {1: "Yes", 2: "No"},
        "status": {0: "survived", 1: "died"},
        "job": {1: "Clerk", 2: "Other", 3: "Other"},
    }
    FRAME.assign(a=2 - FRAME["a"]).to_stata(tmp_path / "survey.dta", write_index=False, value_labels=labels)
    prepared = prepare(read_table(tmp_path / "survey.dta").frame, "a", "status", ["job"])
    assert (prepared.treated, prepared.outcome_levels) == ("Yes", ("survived", "died"))
    np.testing.assert_array_equal(prepared.treatment, FRAME["a"])
    np.testing.assert_array_equal(prepared.outcome, FRAME["status"])
    assert (prepared.column_table[-1].levels, prepared.x.shape[1]) == (["Clerk", "Other (2)", "Other (3)"], 2)


@pytest.mark.parametrize(
    "labels", [{"age": {999: "Refused"}}, {"age": {89: "89 or older"}}, {"y": {1: "never", 7: "always"}}]
)
def test_partial_labels_do_not_change_the_arrays(labels):
    labelled, expected = prepare_labelled(labels), prepare_labelled({})
    np.testing.assert_array_equal(labelled.x, expected.x)
    np.testing.assert_array_equal(labelled.outcome, FRAME["y"])


@pytest.mark.parametrize(("event", "is_reversed"), [(None, 0), (1, 0), ("1", 0), ("DIED", 0), (0, 1), ("survived", 1)])
def test_the_event_is_code_1_unless_a_code_or_a_label_is_given(event, is_reversed):
    prepared = prepare_labelled({"status": {0: "survived", 1: "died"}}, outcome="status", event=event)
    np.testing.assert_array_equal(prepared.outcome, FRAME["status"] ^ is_reversed)


@pytest.mark.parametrize(("offset", "labels"), [(0, {0: "Yes", 1: "No"}), (1, {1: "surgery", 2: "drug"})])
def test_contradictory_or_uninformative_labels_require_treated_and_event(offset, labels):
    frame = FRAME.assign(a=FRAME["a"] + offset, status=FRAME["status"] + offset)
    with pytest.raises(DataError, match=rf"Set treated to '{labels[offset]}' \(code {offset}\)"):
        prepare_labelled({"a": labels}, frame)
    with pytest.raises(DataError, match="Set event"):
        prepare_labelled({"status": labels}, frame, "status", treated=1)


@pytest.mark.parametrize("labels", [("Treatment group", "Control group"), ("Drug", "Placebo"), ("Treated", "Others")])
def test_a_word_in_a_label_can_contradict_the_treatments_codes(labels):
    with pytest.raises(DataError, match="Set treated"):
        prepare_labelled({"a": dict(enumerate(labels))})
    assert prepare_labelled({"a": dict(enumerate(reversed(labels)))}).treated == labels[0]


def test_encoded_numeric_strings_are_read_as_their_numbers():
    prepared = prepare_labelled({"a": {1: "0", 2: "1"}}, FRAME.assign(a=FRAME["a"] + 1), treated=1)
    np.testing.assert_array_equal(prepared.treatment, FRAME["a"])


@pytest.mark.parametrize(
    ("name", "code", "label"),
    [("age", 999, "Not in wave"), ("age", 98, "Don't know"), ("y", 8, "8. Don't know/Not sure")],
)
def test_labelled_missing_code_is_rejected_unless_declared_in_na_values(name, code, label):
    frame, labels = FRAME.assign(**{name: FRAME[name].mask(FRAME.index < 3, code)}), {name: {code: label}}
    with pytest.raises(DataError, match=rf"'{name}' is {code} .* in 3 rows.*--na-values"):
        prepare_labelled(labels, frame)
    for na_value in (code, label, f"{name}={code}"):
        np.testing.assert_array_equal(prepare_labelled(labels, frame, na_values=na_value).outcome, FRAME["y"][3:])


def test_a_distant_code_among_labelled_categories_is_a_level():
    frame = FRAME.assign(job=FRAME["job"].replace(3, 97))
    prepared = prepare_labelled({"job": {1: "Clerk", 2: "Driver", 97: "Other"}}, frame)
    assert (prepared.column_table[-1].kind, prepared.x.shape[1]) == ("category", 3)


def test_the_event_of_a_factor_is_its_last_level():
    status = pd.Categorical.from_codes(FRAME["status"], ["survived", "died"])
    np.testing.assert_array_equal(prepare(FRAME.assign(status=status), "a", "status", []).outcome, FRAME["status"])
