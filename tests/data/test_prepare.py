import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cfsim_core.data.prepare import prepare
from cfsim_core.data.roles import describe_columns
from cfsim_core.errors import DataError

ROW_COUNT = 120
RNG = np.random.default_rng(0)
A, X, Y = np.arange(ROW_COUNT) % 2, RNG.normal(size=ROW_COUNT), RNG.normal(size=ROW_COUNT)


def make_frame(**columns):
    return pd.DataFrame({"a": A, "y": Y, "x": X} | columns, index=np.arange(ROW_COUNT) + 100)


def cycle_values(*values):
    return [values[row % len(values)] for row in range(ROW_COUNT)]


def replace_value(values, row, value):
    return [value if index == row else original_value for index, original_value in enumerate(values)]


@pytest.mark.parametrize(
    ("labels", "treated"),
    [
        ((0, 1), "1"),
        ((False, True), "True"),
        (("no", "YES", " No ", "YES", "no", "yes"), "YES"),
        (("FALSE", "TRUE"), "TRUE"),
        (("Placebo", "Intervention"), "Intervention"),
    ],
)
def test_treatment_codings(labels, treated):
    prepared = prepare(make_frame(a=cycle_values(*labels)), " A", "Y")
    assert (prepared.treated, prepared.treatment_name) == (treated, "a")
    np.testing.assert_array_equal(prepared.treatment, A)
    np.testing.assert_array_equal(
        prepare(make_frame(a=cycle_values(*labels)), "a", "y", treated=labels[0]).treatment, 1 - A
    )


def test_treated_and_event_select_among_arbitrary_labels():
    frame = make_frame(a=cycle_values("surgery", "drug"), y=cycle_values("dead", "alive", "alive"))
    prepared = prepare(frame, "a", "y", treated="Drug")
    assert (prepared.treated, prepared.untreated, prepared.outcome_levels) == ("drug", "surgery", ("alive", "dead"))
    assert list(prepared.outcome[:3]) == [1, 0, 0]
    assert list(prepare(frame, "a", "y", treated="drug", event="alive").outcome[:3]) == [0, 1, 1]


def test_incomplete_rows_are_dropped_and_counted():
    frame = make_frame(
        a=replace_value(A, 0, None),
        y=replace_value(Y, 1, np.inf),
        x=replace_value(replace_value(X, 1, "NA"), 2, None),
        unused=None,
    )
    original = frame.copy()
    prepared = prepare(frame, "a", "y")
    assert (prepared.missing, prepared.n_dropped) == ({"a": 1, "y": 1, "x": 2}, 3)
    assert (prepared.rows[0], prepared.index[0]) == (3, 103)
    assert "Dropped 3 of 120" in " ".join(prepared.notes)
    np.testing.assert_array_equal(prepared.x[:, 0], X[3:])
    np.testing.assert_array_equal(prepared.outcome, Y[3:])
    pd.testing.assert_frame_equal(frame, original)


def test_levels_are_merged_pooled_and_encoded():
    region = ["West", "East", *cycle_values("North", "North", " north", "South", "NORTH.")[2:]]
    prepared = prepare(make_frame(region=region), "a", "y")
    assert prepared.columns == ("x", "region=South", "region=(rare)")
    assert prepared.sources == ("x", "region", "region")
    assert prepared.x[:5, 1:].tolist() == [[0, 1], [0, 1], [0, 0], [1, 0], [0, 0]]


def test_every_level_gets_a_dummy_up_to_the_limit():
    frame = pd.concat([make_frame()] * 30).assign(town=[f"t{row // 6}" for row in range(30 * ROW_COUNT)])
    assert prepare(frame.head(1200), "a", "y", ["town"]).x.shape == (1200, 199)
    with pytest.raises(DataError, match="'town' has 600 levels, and the limit is 500"):
        prepare(frame, "a", "y", ["town"])


def test_mixed_column_is_encoded_as_categories_with_a_note():
    prepared = prepare(make_frame(children=cycle_values("0", "0", "1", "2", "3+")), "a", "y")
    assert prepared.columns == ("x", "children=1", "children=2", "children=3+")
    assert "treated as categories" in prepared.notes[0]


DAYS = pd.date_range("2024-01-01", periods=ROW_COUNT)
UNSUITABLE = {
    "number": RNG.permutation(ROW_COUNT),
    "patientID": 1000 * RNG.permutation(ROW_COUNT),
    "remark": [f"said {row} things" for row in range(ROW_COUNT)],
    "stamp": DAYS,
    "iso": DAYS.strftime("%Y-%m-%d"),
    "local": cycle_values("01/02/2024", "13/02/2024", "14/02/2024"),
    "compact": cycle_values(20240131, 20240201, 20240305),
    "ambiguous": cycle_values("01/02/2024", "03/02/2024", "04/02/2024"),
    "constant": 1,
    "sparse": cycle_values(1, None, None, None, 2),
}


def test_omitted_columns_match_describe_columns():
    frame = make_frame(medicaid=cycle_values(0, 1, 2), **UNSUITABLE)
    prepared = prepare(frame, "a", "y")
    assert prepared.columns == ("x", "medicaid")
    assert list(prepared.left_out) == list(UNSUITABLE)
    info_by_name = {info.name: info for info in describe_columns(frame)}
    assert {name: info.why_not for name, info in info_by_name.items() if info.why_not} == prepared.left_out
    assert [(info.levels, info.treated) for info in info_by_name.values() if info.name == "a"] == [(("0", "1"), "1")]
    assert not info_by_name["remark"].can_be_outcome


def test_named_dates_become_days():
    prepared = prepare(make_frame(**UNSUITABLE), "a", "y", ["stamp", "iso"])
    np.testing.assert_array_equal(prepared.x, np.c_[np.arange(ROW_COUNT), np.arange(ROW_COUNT)])


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d", "%B %d, %Y"])
def test_unambiguous_date_spellings_give_the_same_days(date_format):
    prepared = prepare(make_frame(day=DAYS.strftime(date_format)), "a", "y", ["day"])
    np.testing.assert_array_equal(prepared.x[:, 0], np.arange(ROW_COUNT))


@pytest.mark.parametrize("name", ["school_id", "party_id", "pid7", "sales_to_date", "created_at", "dob"])
def test_a_name_alone_never_omits_a_column(name):
    assert prepare(make_frame(**{name: cycle_values(1, 2, 3, 4, 5, 6, 7)}), "a", "y").covariates == ("x", name)


def test_sorted_distinct_incomes_are_not_an_identifier():
    incomes = np.sort(RNG.choice(np.arange(20_000, 21_000), ROW_COUNT, replace=False))
    assert prepare(make_frame(income=incomes), "a", "y").covariates == ("x", "income")


def test_exclude_and_id_remove_columns_from_all():
    prepared = prepare(
        make_frame(z=RNG.normal(size=ROW_COUNT), code=RNG.normal(size=ROW_COUNT)), "a", "y", exclude="Z", id="code"
    )
    assert prepared.covariates == ("x",)
    assert [reading.role for reading in prepared.column_table] == ["treatment", "outcome", "covariate", "unused", "id"]


@pytest.mark.parametrize("offset", [2**62, -(2**62), 10**12])
def test_large_offset_is_removed_without_rounding(offset):
    integers, outcomes = (100 * X).astype(int), (100 * Y).astype(int)
    prepared = prepare(make_frame(x=integers + offset, y=outcomes + offset), "a", "y")
    np.testing.assert_array_equal(prepared.x[:, 0], integers - integers.min())
    np.testing.assert_array_equal(prepared.outcome, outcomes - outcomes.min())


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e200, 5e307])
def test_an_extreme_scale_is_removed(scale):
    np.testing.assert_allclose(prepare(make_frame(x=X * scale), "a", "y").x[:, 0], 2 * X / np.ptp(X))


def test_an_outlier_is_named_with_its_row():
    assert prepare(make_frame(), "a", "y").notes == ()
    (note,) = prepare(make_frame(x=replace_value(X, 3, 999)), "a", "y").notes
    assert "'x' has 1 value far from its others, such as 999 in data row 4" in note


def test_the_indicator_policy_keeps_rows_that_lack_only_covariates():
    frame = make_frame(
        x=replace_value(X, 0, None),
        y=replace_value(Y, 1, None),
        city=cycle_values("u", "u", "v", None, "u"),
        tick=cycle_values("x", None, None),
    )
    prepared = prepare(frame, "a", "y", missing="indicator")
    assert prepared.columns == ("x", "x=(missing)", "city=v", "city=(missing)", "tick=(missing)")
    assert prepared.n_dropped == 1
    assert prepared.x[:3].tolist() == [[np.median(X[2:]), 1, 0, 0, 0], [X[2], 0, 1, 0, 1], [X[3], 0, 0, 1, 0]]


@pytest.mark.parametrize("na_values", [["x=7"], {"X": 7}, {"x": ["7.0"]}])
def test_na_values_for_one_column_do_not_affect_other_columns(na_values):
    frame = make_frame(x=replace_value(X, 0, 7), z=cycle_values(5, 7, 6))
    assert prepare(frame, "a", "y", na_values=na_values).missing == {"x": 1}


def test_na_values_for_all_columns_turn_text_into_numbers():
    frame = make_frame(x=replace_value(X, 0, "Not asked"), a=replace_value(A, 1, 9), y=replace_value(Y, 2, 9))
    prepared = prepare(frame, "a", "y", na_values=["not asked", 9])
    np.testing.assert_array_equal(prepared.x[:, 0], X[3:])


@pytest.mark.parametrize(
    ("name", "code", "count"),
    [("y", -99, 4), ("y", 999, 1), ("x", -99, 6), ("x", 99.9, 6), ("y", 998, 9), ("x", 888, 9)],
)
def test_unlabelled_missing_code_is_rejected_unless_declared_in_na_values(name, code, count):
    frame = make_frame()
    frame.iloc[:count, frame.columns.get_loc(name)] = code
    with pytest.raises(DataError, match=rf"\(--na-values\) to {name}={code}$"):
        prepare(frame, "a", "y")
    assert prepare(frame, "a", "y", na_values=f"{name}={code}").n_dropped == count
    assert prepare(frame, "a", "y", na_values=f"{name}=").n_dropped == 0


def test_third_code_of_a_binary_outcome_is_rejected():
    with pytest.raises(DataError, match=r"to y=9$"):
        prepare(make_frame(y=cycle_values(0, 1, 1, 0, 1, 0, 9)), "a", "y")


def test_unusual_dtypes_are_read_with_na_values_and_as_ids():
    frame = make_frame(
        x=X.astype(">f8"),
        half=np.float16(cycle_values(1, 2, 4, 7, 7)),
        raw=cycle_values(b"\xff", b"a", b"b"),
        nested=[[row] for row in range(ROW_COUNT)],
        coded=pd.arrays.ArrowExtensionArray(pa.array(cycle_values("u", "v", "<=5")).dictionary_encode()),
    )
    prepared = prepare(frame, "a", "y", ["x", "half", "coded"], id="coded", na_values=[4, "<=5"])
    assert prepared.missing == {"half": 24, "coded": 40}


def test_long_cluster_identifiers_remain_distinct():
    prepared = prepare(make_frame(g=2**60 + np.arange(ROW_COUNT) // 3), "a", "y", cluster="g")
    np.testing.assert_array_equal(prepared.clusters, np.arange(ROW_COUNT) // 3)


@pytest.mark.parametrize(
    ("frame", "arguments", "cause"),
    [
        (make_frame(income=X), {"covariates": ["incme"]}, "Did you mean 'income'"),
        (make_frame(Age=X, AGE=X), {"covariates": ["age"]}, "could mean"),
        (make_frame(), {"covariates": ["A"]}, "only one of"),
        (make_frame(), {"covariates": ["x"], "exclude": ["x"]}, "both a covariate and excluded"),
        (make_frame(), {"exclude": ["z"]}, "no column 'z'"),
        (make_frame(), {"covariates": [], "categorical": ["x"]}, "Only covariates can be categorical"),
        (make_frame(), {"na_values": {"z": 9}}, "no column 'z'"),
        (make_frame(k=3), {"covariates": ["x", "k"]}, "'k' has only one value"),
        (
            make_frame(k=replace_value([3] * ROW_COUNT, 0, 4), y=replace_value(Y, 0, None)),
            {"covariates": ["k"]},
            "in the usable rows: 'k'",
        ),
        (make_frame(a=A + 1), {}, r"Set treated to '1' or '2' \(--treated\)"),
        (make_frame(y=cycle_values(1, 2, 2)), {}, r"Set event to '1' or '2' \(--event\)"),
        (make_frame(y=cycle_values(1, 5, 5)), {}, "Set event"),
        (
            make_frame(g=np.arange(ROW_COUNT) // 3, a=np.arange(ROW_COUNT) < 9),
            {"cluster": "g"},
            "40 clusters.*'True' in only 3 of them",
        ),
        (make_frame(a=1), {}, "has 1 value"),
        (make_frame(a=cycle_values(0, 1, 2)), {}, "has 3 values"),
        (make_frame(a=cycle_values("u", "v")), {}, "Set treated to 'u' or 'v'"),
        (make_frame(), {"treated": "yes"}, "no level 'yes'"),
        (make_frame(a=np.arange(ROW_COUNT) < 2), {}, "'True' in 2 and 'False' in 118"),
        (make_frame(y=3.5), {}, "has 1 value"),
        (
            make_frame(y=replace_value([0] * ROW_COUNT, 0, 1), x=replace_value(X, 0, None)),
            {},
            "'0' in every usable row",
        ),
        (make_frame(y=replace_value(Y, 4, "<0.1")), {}, "'<0.1' in data row 5"),
        (make_frame(x=replace_value(X, 6, "about 3")), {}, "'about 3' in data row 7"),
        (make_frame(x=replace_value(X, 6, "2,5")), {}, "'2,5' in data row 7"),
        (make_frame(x=cycle_values("1,234", "5,678", "9")), {}, "decimal"),
        (make_frame(**UNSUITABLE), {"covariates": ["remark"]}, "free text"),
        (make_frame(**UNSUITABLE), {"covariates": ["ambiguous"]}, "2024-01-31"),
        (make_frame(arm=cycle_values("u", "v")), {}, "'arm' is a copy of the treatment"),
        (make_frame(pounds=2.2 * Y), {}, "'pounds' is a copy of the outcome"),
        (make_frame().head(19), {}, "19 usable rows"),
        (make_frame().head(0), {}, "is empty"),
        (make_frame(g=cycle_values(1, 2, 3)), {"cluster": "g"}, "3 clusters"),
    ],
)
def test_invalid_input_raises_data_error(frame, arguments, cause):
    with pytest.raises(DataError, match=cause):
        prepare(frame, "a", "y", **arguments)


def test_extension_dtypes_and_integer_column_labels_are_accepted():
    frame = make_frame(
        nullable=pd.array(cycle_values(1, 2, 4, 4, None), "Int64"),
        flag=pd.array(cycle_values(True, True, False), "boolean"),
        grade=pd.Categorical(cycle_values(1, 1, 1, 1, 2, 3, 3)),
        wait=pd.to_timedelta(cycle_values(1, 2, 3), "s"),
        never=pd.NaT,
    ).rename(columns={"x": 7})
    assert prepare(frame, "a", "y").columns == ("7", "nullable", "flag=False", "grade=2", "grade=3", "wait")
