import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SPLITTING_PROCEDURES

from cfsim_core.errors import DataError
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.tables.replay import build_fold_table

given_plan_arguments = given(st.integers(40, 200), st.integers(3, 15), st.integers(0, 10**6))


def make_plan(procedure, n, folds, seed, clusters=None):
    treatment = (np.arange(n) < n // 4).astype(float)  # as in a file sorted by treatment
    return PROCEDURES[procedure].build_plan(treatment, folds, np.random.default_rng(seed), clusters), treatment


@pytest.mark.parametrize("procedure", SPLITTING_PROCEDURES)
@given_plan_arguments
def test_effect_rows_fit_no_nuisance_and_folds_are_stratified(procedure, n, folds, seed):
    plan, treatment = make_plan(procedure, n, folds, seed)
    for propensity, outcome, effect in plan.rotations:
        assert not set(effect) & {*propensity, *outcome}
        assert procedure == "k-fold" or not set(propensity) & set(outcome)
    assert np.ptp(np.bincount(plan.fold)) <= 1
    assert np.ptp(np.bincount(plan.fold, treatment)) <= 1
    if procedure != "split":
        assert sorted(np.concatenate([rotation.effect for rotation in plan.rotations])) == list(range(n))


@given_plan_arguments
def test_generalization_2_halves_all_other_rows(n, folds, seed):
    for propensity, outcome, effect in make_plan("cross-fit-all", n, folds, seed)[0].rotations:
        assert len(propensity) + len(outcome) + len(effect) == n
        assert abs(len(propensity) - len(outcome)) <= folds


def test_split_is_the_first_rotation_and_the_generalizations_meet_at_3_folds():
    split, first, second = (make_plan(name, 50, 3, 0)[0].rotations for name in SPLITTING_PROCEDURES[:3])
    np.testing.assert_equal(split, first[:1])
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("procedure", SPLITTING_PROCEDURES)
def test_roles_contain_whole_clusters(procedure):
    clusters = np.arange(200) % 40
    for rotation in make_plan(procedure, 200, 4, 0, clusters)[0].rotations:
        assert all(set(np.bincount(clusters[rows])) <= {0, 5} for rows in rotation)


def test_too_few_clusters_raise_data_error():
    with pytest.raises(DataError, match="6 clusters are too few for 9 folds"):
        make_plan("k-fold", 60, 9, 0, np.arange(60) % 6)


def test_the_fold_diagram_counts_the_rows_of_each_role():
    plan, treatment = make_plan("cross-fit-all", 103, 4, 0)
    counts = build_fold_table(plan, treatment).groupby(["rotation", "role"])[["rows", "treated"]].sum()
    for number, rotation in enumerate(plan.rotations, start=1):
        for role, rows in rotation._asdict().items():
            assert list(counts.loc[number, role]) == [len(rows), treatment[rows].sum()]
