"""Each learner against a reference implementation in scikit-learn, with the same folds."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from support import (
    SPLITTING_PROCEDURES,
    apply_method_to_sample,
    draw_confounded_sample,
    make_small_study,
    run_without_progress,
)

from cfsim_core.base_learners import BASE_LEARNERS
from cfsim_core.causal_forests.honest_forest import HonestForest
from cfsim_core.estimators.forests import LEARNERS as FORESTS
from cfsim_core.forest.bagging import BaggedForest
from cfsim_core.stage.fits import FitCache

SAMPLE, POINTS = draw_confounded_sample(), draw_confounded_sample(25, seed=1).x
MODELS = {"base_learner": KNeighborsRegressor(3), "propensity_learner": LogisticRegression()}


def compute_reference_estimate(learner, rotations):
    """A last stage on the rotations' effect rows together."""
    x, a, y = SAMPLE.x, SAMPLE.treatment, SAMPLE.outcome
    e, mu0, mu1, m, e_at_points = *np.zeros((4, len(y))), []
    for propensity, outcome, effect in rotations:
        model = LogisticRegression().fit(x[propensity], a[propensity])
        e[effect] = model.predict_proba(x[effect])[:, 1]
        e_at_points.append(model.predict_proba(POINTS)[:, 1])
        for values, rows in ((mu0, outcome[a[outcome] == 0]), (mu1, outcome[a[outcome] == 1]), (m, outcome)):
            values[effect] = KNeighborsRegressor(3).fit(x[rows], y[rows]).predict(x[effect])
    rows = np.concatenate([rotation.effect for rotation in rotations])
    x, a, y, e, mu0, mu1, m = (values[rows] for values in (x, a, y, e, mu0, mu1, m))

    def regress(target, where=slice(None), weight=None):
        return LinearRegression().fit(x[where], target[where], weight).predict(POINTS)

    if learner == "x":
        propensity_weight = np.mean(e_at_points, axis=0)
        return propensity_weight * regress(mu1 - y, a == 0) + (1 - propensity_weight) * regress(y - mu0, a == 1)
    if learner == "dr":
        return regress(mu1 - mu0 + a * (y - mu1) / e - (1 - a) * (y - mu0) / (1 - e))
    return regress((y - m) / (a - e), weight=(a - e) ** 2)


@pytest.mark.parametrize("procedure", ["in-sample", *SPLITTING_PROCEDURES])
@pytest.mark.parametrize("learner", ["x", "dr", "r"])
def test_two_stage_learners_match_reference(learner, procedure):
    result = apply_method_to_sample(
        SAMPLE, POINTS, learner=learner, procedure=procedure, folds=4, final_learner="glm", clip=1e-6, **MODELS
    )
    groups = [result.plan.rotations] if procedure == "k-fold" else [[rotation] for rotation in result.plan.rotations]
    np.testing.assert_allclose(
        result.estimate, np.mean([compute_reference_estimate(learner, group) for group in groups], axis=0), atol=1e-6
    )


def test_s_and_t_learners_match_reference():
    x, a, y = SAMPLE.x, SAMPLE.treatment, SAMPLE.outcome
    joint = KNeighborsRegressor(3).fit(np.column_stack([x, a]), y)
    s1, s0 = (joint.predict(np.column_stack([POINTS, np.full(len(POINTS), arm)])) for arm in (1, 0))
    t1, t0 = (KNeighborsRegressor(3).fit(x[a == arm], y[a == arm]).predict(POINTS) for arm in (1, 0))
    np.testing.assert_allclose(apply_method_to_sample(SAMPLE, POINTS, learner="s", **MODELS).estimate, s1 - s0)
    np.testing.assert_allclose(apply_method_to_sample(SAMPLE, POINTS, learner="t", **MODELS).estimate, t1 - t0)


def test_sw_shrinks_less_than_s():
    sample = draw_confounded_sample(400, p=50, effect=1)
    s, sw = (apply_method_to_sample(sample, learner=name, trees=50).estimate.mean() for name in ("s", "sw"))
    assert 0 < s < 0.75 * sw


def test_full_procedure_uses_scikit_learn_out_of_bag_predictions():
    forest = RandomForestRegressor(30, random_state=1)
    result = apply_method_to_sample(SAMPLE, learner="r", procedure="full", base_learner=forest)
    expected = forest.set_params(oob_score=True).fit(SAMPLE.x, SAMPLE.outcome).oob_prediction_
    np.testing.assert_allclose(result.diagnostics.get_row_values("m", 200), expected)


def test_row_without_out_of_bag_trees_is_not_predicted_as_0():
    shifted = replace(SAMPLE, outcome=SAMPLE.outcome + 1000)
    for base_learner in (RandomForestRegressor(3), "forest"):
        result = apply_method_to_sample(shifted, learner="r", procedure="full", base_learner=base_learner, trees=3)
        assert result.diagnostics.get_row_values("m", 200).min() > 990


def test_ndr_normalises_within_the_dr_learners_forest(monkeypatch):
    average, kernels = BaggedForest.average_columns, []

    def record_kernel(forest, columns, training, table):
        kernels.append(average(forest, np.eye(len(training)), training, table))
        return average(forest, columns, training, table)

    monkeypatch.setattr(BaggedForest, "average_columns", record_kernel)
    ndr, dr = (
        apply_method_to_sample(SAMPLE, POINTS, learner=name, procedure="k-fold", trees=40) for name in ("ndr", "dr")
    )
    e, mu0, mu1, score = (
        ndr.diagnostics.get_row_values(name, 200) for name in ("propensity", "mu0", "mu1", "pseudo-outcome")
    )
    (kernel,), a, y = kernels, SAMPLE.treatment, SAMPLE.outcome
    np.testing.assert_allclose(kernel @ score, dr.estimate, atol=1e-9)
    for weights, estimate in zip(kernel, ndr.estimate, strict=True):
        treated = np.average(y - mu1, weights=weights * a / e)
        untreated = np.average(y - mu0, weights=weights * (1 - a) / (1 - e))
        assert estimate == pytest.approx(weights @ (mu1 - mu0) + treated - untreated)


def test_causal_forest_learner_equals_honest_forest_on_residuals():
    result = apply_method_to_sample(SAMPLE, POINTS, learner="causal-forest", base_learner="glm", trees=20)
    m, e = (result.diagnostics.get_row_values(name, 200) for name in ("m", "propensity"))
    seed = FitCache(SAMPLE, POINTS, 0).derive_fit_seed("honest forest", np.arange(200))
    expected = HonestForest.from_residuals(
        SAMPLE.x, SAMPLE.outcome - m, SAMPLE.treatment - e, 20, seed
    ).estimate_effects(POINTS)
    np.testing.assert_allclose(result.estimate, expected.values[:, 0])
    np.testing.assert_allclose(result.standard_error, expected.standard_errors[:, 0])


@pytest.mark.parametrize(("dgp", "count"), [("smooth", 4), ("three-arm", 4), ("exp-dose", 2)])
def test_forests_are_accurate_for_every_treatment_type(dgp, count):
    study = make_small_study(dgp=dgp, learner=[*FORESTS, "t"], n=1500, p=6, trees=60, reps=2, base_learner="glm")
    forests = [batch for batch in run_without_progress(study).batches if batch.cell.method.learner != "t"]
    assert len(forests) == count
    assert any("T is omitted" in note for note in study.notes) == (dgp != "smooth")
    for batch in forests:
        assert batch.measures["correlation"].value > 0.75, batch.cell.method.label
        assert batch.measures["coverage"].value > 0.7, batch.cell.method.label


@pytest.mark.parametrize("learner", ["t", "x", "dr", "r", "tmle", "aipw", "ipw", "g-formula"])
def test_estimates_are_equivariant_to_arm_swap_and_outcome_scale(learner):
    settings = {"learner": learner, "procedure": "in-sample", "base_learner": "glm"}
    changed = replace(SAMPLE, treatment=1 - SAMPLE.treatment, outcome=1000 + 3 * SAMPLE.outcome)
    np.testing.assert_allclose(
        apply_method_to_sample(changed, **settings).estimate,
        -3 * apply_method_to_sample(SAMPLE, **settings).estimate,
        atol=1e-3,
    )


@pytest.mark.parametrize("base_learner", BASE_LEARNERS)
def test_every_base_learner_removes_confounding(base_learner):
    settings = {"dgp": "smooth", "n": 600, "noise": 0.3, "reps": 2, "validation": 300, "procedure": "k-fold"}
    study = make_small_study(learner="r", base_learner=base_learner, folds=2, **settings)
    (batch,) = run_without_progress(study).batches
    assert abs(batch.measures["bias"].value) < 0.3  # the unadjusted difference is about 0.7 too large
    assert batch.measures["correlation"].value > 0.5
