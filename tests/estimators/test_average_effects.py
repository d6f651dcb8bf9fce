import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from support import apply_method_to_sample, draw_confounded_sample, run_without_progress

from cfsim_core import Study
from cfsim_core.dgps import Sample
from cfsim_core.estimands import ATE
from cfsim_core.execution.replication import apply_method, create_fit_cache
from cfsim_core.storage.keys import RepetitionKey

STATIN = Study(dgp="statin", n=600, learner="tmle").cells[0].scenario.draw(0)


def get_nuisances(result, n):
    return (result.diagnostics.get_row_values(name, n) for name in ("propensity", "mu0", "mu1"))


def test_defaults_match_published_recommendation():
    (cell,) = Study(dgp="statin", n=3000, learner="tmle").cells
    assert (cell.method.procedure, cell.method.folds, cell.method.repeats) == ("cross-fit-all", 5, 25)
    assert cell.method.compute_clip_bound(3000) == pytest.approx(0.0114, abs=1e-4)


@pytest.mark.parametrize(("procedure", "folds"), [("cross-fit", 3), ("cross-fit-all", 4), ("k-fold", 7), ("split", 3)])
@pytest.mark.parametrize("sample", [STATIN, draw_confounded_sample()], ids=["binary", "continuous"])
def test_tmle_is_one_pooled_logistic_fit_with_variances_by_fold(sample, procedure, folds):
    import statsmodels.api as sm

    result = apply_method_to_sample(sample, learner="tmle", procedure=procedure, folds=folds, base_learner="glm")
    parts = [rotation.effect for rotation in result.plan.rotations]
    rows, a, low, span = np.concatenate(parts), sample.treatment, sample.outcome.min(), np.ptp(sample.outcome)
    g, *q = get_nuisances(result, len(a))
    y, (q0, q1) = (sample.outcome - low) / span, logit(np.clip((np.array(q) - low) / span, 0.0005, 0.9995))
    h = np.column_stack([a / g, (1 - a) / (1 - g)])
    epsilon = sm.GLM(y[rows], h[rows], sm.families.Binomial(), offset=np.where(a, q1, q0)[rows]).fit(tol=1e-12).params
    q1, q0 = expit(q1 + epsilon[0] / g), expit(q0 + epsilon[1] / (1 - g))
    influence = (h[:, 0] - h[:, 1]) * (y - np.where(a, q1, q0)) + q1 - q0
    assert result.estimate[0] == pytest.approx(span * np.mean([(q1 - q0)[part].mean() for part in parts]))
    variance = np.mean([influence[part].var(ddof=1) for part in parts]) / len(rows)
    assert result.standard_error[0] == pytest.approx(span * np.sqrt(variance))


def test_aipw_equals_doubleml_on_the_same_folds_and_nuisances():
    from doubleml import DoubleMLData, DoubleMLIRM
    from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

    sample = draw_confounded_sample(203)
    result = apply_method_to_sample(
        sample, learner="aipw", procedure="k-fold", folds=4, base_learner="forest", clip=0.05
    )
    data = DoubleMLData.from_arrays(sample.x, sample.outcome, sample.treatment)
    reference_model = DoubleMLIRM(data, DMLDummyRegressor(), DMLDummyClassifier(), draw_sample_splitting=False)
    reference_model.set_sample_splitting([(rotation.outcome, rotation.effect) for rotation in result.plan.rotations])
    predictions = dict(
        zip(("ml_m", "ml_g0", "ml_g1"), (values[:, None] for values in get_nuisances(result, 203)), strict=True)
    )
    reference_model.fit(external_predictions={"d": predictions})
    assert (result.estimate[0], result.standard_error[0]) == pytest.approx(
        (reference_model.coef[0], reference_model.se[0]), rel=1e-10
    )


def test_without_covariates_the_results_are_those_of_a_two_by_two_table():
    a, y = np.repeat([1.0, 1, 0, 0], [30, 70, 100, 100]), np.repeat([1.0, 0, 1, 0], [30, 70, 100, 100])
    expected = [0.3 - 0.5, np.log(0.3 / 0.5), np.log(30 / 70)]
    variances = [0.21 / 100 + 0.25 / 200, 1 / 30 - 1 / 100 + 1 / 100 - 1 / 200, 1 / 30 + 1 / 70 + 2 / 100]
    for learner in ("tmle", "aipw", "ipw", "g-formula"):
        result = apply_method_to_sample(
            Sample(np.zeros((300, 1)), a, y), learner=learner, procedure="in-sample", base_learner="glm"
        )
        np.testing.assert_allclose(result.estimate, expected, atol=1e-4)
        if learner in ("tmle", "aipw"):
            np.testing.assert_allclose(result.standard_error, np.sqrt(variances), rtol=0.002)
        else:
            assert result.standard_error is None


def test_tmle_matches_zepid_reference_values():
    file = Path(os.environ.get("CFSIM_DATA", "")) / "zivich_breskin_sim.csv"
    if not file.is_file():
        pytest.skip("needs zEpid's copy of the statin data in CFSIM_DATA")
    from cfsim_core import estimate

    table, settings = pd.read_csv(file), {"base_learner": "glm", "clip": 0.01, "workers": 1}
    settings["covariates"] = ["diabetes", "age", "risk_score", "ldl_log"]
    in_sample = estimate(table, "statin", "Y", procedure="in-sample", **settings)
    assert (in_sample.estimate, in_sample.se) == pytest.approx((-0.12155, 0.02905), abs=1e-4)
    # zEpid targets within folds, and draws different folds.
    cross_fitted = estimate(table, "statin", "Y", procedure="cross-fit", folds=3, repeats=20, **settings)
    assert (cross_fitted.estimate, cross_fitted.se) == pytest.approx((-0.1216, 0.0274), abs=0.006)


def test_oracle_intervals_have_nominal_coverage():
    reps, settings = 400, {"procedure": ["split", "cross-fit"], "folds": [3, 15], "repeats": 1}
    cells = Study(dgp="statin", n=3000, learner=["tmle", "aipw"], base_learner="oracle", **settings).cells
    scenario, covered = cells[0].scenario, np.zeros(len(cells))
    for index in range(reps):
        fits = create_fit_cache(scenario, index)
        for cell_index, cell in enumerate(cells):
            result = apply_method(fits, RepetitionKey(cell.method, 0), scenario.population)
            covered[cell_index] += (
                abs(result.estimate[0] - scenario.compute_truth(ATE)[0]) <= 1.96 * result.standard_error[0]
            )
    np.testing.assert_allclose(covered / reps, 0.95, atol=3 * np.sqrt(0.95 * 0.05 / reps))


def test_fewer_repetitions_are_a_prefix_of_more():
    study = Study(dgp="statin", n=300, learner="tmle", base_learner="glm", repeats=7, reps=3)
    (longer,), (shorter,) = (
        run_without_progress(study).batches,
        run_without_progress(study.replace_settings(repeats=2)).batches,
    )
    np.testing.assert_array_equal(longer.pool_averages(2)[:2], shorter.pool_averages()[:2])
    assert len(np.unique(longer.stack_repetitions()[0])) == 21


def test_replication_table_has_rsimsum_columns():
    settings = {"procedure": "cross-fit", "folds": [3, 4], "repeats": 1, "contrast": ["difference", "odds-ratio"]}
    results = run_without_progress(
        Study(dgp="statin", n=300, learner=["aipw", "ipw"], base_learner="glm", reps=3, **settings)
    )
    table = results.replications()
    assert len(table.drop_duplicates(["method", "replication"])) == len(table) == 24
    assert list(table["se"].isna()) == list(table["learner"] == "ipw")
    bias = (table["estimate"] - table["truth"]).groupby(table["method"], sort=False).mean()
    np.testing.assert_allclose(bias, results.summary().query("measure == 'bias'")["value"])


def test_super_learner_weights_are_in_replication_table():
    table = run_without_progress(Study(dgp="statin", n=300, learner="tmle", repeats=2, reps=2)).replications()
    for model in ("outcome", "propensity"):
        np.testing.assert_allclose(table.filter(like=f"{model}: weight of").sum(axis=1), 1)
