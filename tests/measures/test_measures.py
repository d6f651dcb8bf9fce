import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import make_small_study, run_without_progress

from cfsim_core.estimators import Estimates
from cfsim_core.measures.average import measure_average
from cfsim_core.measures.effects import measure_effects
from cfsim_core.measures.estimate import fit_log_log_slope
from cfsim_core.storage.entry import Entry
from cfsim_core.tables.ranking import describe_ranking, ranking

Z = stats.norm.ppf(0.975)


def compute_measures(estimates, truth, errors=None):
    entries = [Entry(Estimates(row, None if errors is None else errors[r])) for r, row in enumerate(estimates)]
    return measure_effects(lambda: entries, truth)


def compute_reference_measures(estimates, truth, errors):
    deviations, normality = estimates - truth, stats.jarque_bera(estimates, axis=0)
    return {
        "rmse": np.sqrt((deviations**2).mean(axis=0)).mean(),
        "mae": np.abs(deviations).mean(),
        "bias": deviations.mean(),
        "mse": (deviations**2).mean(),
        "sd": estimates.std(axis=0, ddof=1).mean(),
        "variance": estimates.var(axis=0, ddof=1).mean(),
        "bias2": (deviations.mean(axis=0) ** 2 - estimates.var(axis=0, ddof=1) / len(estimates)).mean(),
        "skewness": stats.skew(estimates).mean(),
        "kurtosis": stats.kurtosis(estimates, fisher=False).mean(),
        "jarque_bera": normality.statistic.mean(),
        "jarque_bera_share": (normality.pvalue < 0.05).mean(),
        "correlation": np.mean([np.corrcoef(row, truth)[0, 1] for row in estimates]),
        "variance_ratio": (truth.var() / estimates.var(axis=1)).mean(),
        "coverage": (np.abs(deviations) <= Z * errors).mean(),
        "width": 2 * Z * errors.mean(),
    }


@given(st.integers(6, 14), st.sampled_from([3, 40, 3000]), st.sampled_from([0, 50]), st.integers(0, 10**6))
def test_measures_and_mcse_match_reference_jackknife(reps, points, shift, seed):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal(points).astype(np.float32).astype(float)
    estimates, errors = shift + truth / 2 + rng.exponential(size=(reps, points)), rng.random((reps, points))
    expected = compute_reference_measures(estimates, truth, errors)
    jackknife_measures = [
        compute_reference_measures(np.delete(estimates, r, 0), truth, np.delete(errors, r, 0)) for r in range(reps)
    ]
    expected["rmse"] = reps * expected["rmse"] - (reps - 1) * np.mean(
        [measures["rmse"] for measures in jackknife_measures]
    )
    actual = compute_measures(estimates, truth, errors)
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        jackknife = np.sqrt((reps - 1) * np.var([measures[name] for measures in jackknife_measures]))
        assert (actual[name].value, actual[name].mcse) == pytest.approx((value, jackknife), rel=1e-5, abs=1e-7), name


def test_small_batch_rmse_is_nearly_unbiased_with_calibrated_mcse():
    rng = np.random.default_rng(0)
    batches = [compute_measures(rng.standard_normal((6, 1)) * np.ones(3), np.zeros(3))["rmse"] for _ in range(1500)]
    values, errors = np.array([(batch.value, batch.mcse) for batch in batches]).T
    assert values.mean() == pytest.approx(1, abs=3 * stats.sem(values))  # uncorrected it is 0.96
    assert np.sqrt((errors**2).mean()) == pytest.approx(values.std(), rel=0.1)


def test_a_constant_effect_has_no_correlation():
    actual = compute_measures(np.random.default_rng(0).random((5, 9)), np.ones(9))
    assert np.isnan([actual["correlation"].value, actual["variance_ratio"].value]).all()


def test_average_measures_follow_morris_white_and_crowther():
    rng, n = np.random.default_rng(0), 50
    estimates, errors = rng.normal(1.3, 1, n), rng.uniform(0.6, 1.2, n)
    sd, model, squares = estimates.std(ddof=1), np.sqrt((errors**2).mean()), (estimates - 1) ** 2
    variance_of_variances = (errors**2).var(ddof=1)
    shares = [(np.abs(estimates - centre) <= Z * errors).mean() for centre in (1, estimates.mean())]
    expected = {
        "bias": (estimates.mean() - 1, sd / np.sqrt(n)),
        "sd": (sd, sd / np.sqrt(2 * (n - 1))),
        "mse": (squares.mean(), stats.sem(squares)),
        "model_se": (model, np.sqrt(variance_of_variances / (4 * n * model**2))),
        "relative_se_error": (
            100 * (model / sd - 1),
            100 * model / sd * np.sqrt(variance_of_variances / (4 * n * model**4) + 1 / (2 * (n - 1))),
        ),
        "coverage": (shares[0], np.sqrt(shares[0] * (1 - shares[0]) / n)),
        "bias_eliminated_coverage": (shares[1], np.sqrt(shares[1] * (1 - shares[1]) / n)),
    }
    actual = measure_average(Estimates(estimates, errors), 1)
    for name, pair in expected.items():
        assert (actual[name].value, actual[name].mcse) == pytest.approx(pair), name
    assert "coverage" not in measure_average(Estimates(estimates), 1)


def test_log_log_slope_and_standard_error_match_simulation():
    sizes, rng = np.array([100, 400, 3200.0]), np.random.default_rng(0)
    values = 3 / np.sqrt(sizes)
    slope, error = fit_log_log_slope(sizes, values, values / 50)
    noisy = [np.polyfit(np.log(sizes), np.log(rng.normal(values, values / 50)), 1)[0] for _ in range(2000)]
    assert slope == pytest.approx(-0.5)
    assert error == pytest.approx(np.std(noisy), rel=3 / np.sqrt(4000))


def test_differences_are_paired_and_ranking_requires_significance():
    study = make_small_study(learner=["t", "dr"], procedure="split", reps=12)
    results = run_without_progress(study)
    truth = study.cells[0].scenario.true_effects
    t, dr = (np.abs(results.estimates(learner=name) - truth).mean(axis=1) for name in ("t", "dr"))
    (row,) = results.differences("mae").itertuples()
    assert (row.value, row.mcse) == pytest.approx(((t - dr).mean(), stats.sem(t - dr)), rel=1e-5)
    assert describe_ranking(ranking(results.batches)).startswith("T is best")
    assert describe_ranking(ranking(run_without_progress(study.replace_settings(reps=3)).batches)).startswith(
        "Too early"
    )
    similar_batches = run_without_progress(study.replace_settings(learner="x", clip=[0.01, 0.011])).batches
    assert describe_ranking(ranking(similar_batches)).startswith("Too close to call")
