import json

import numpy as np
import pandas as pd
import pytest
from support import draw_confounded_sample, run_cfsim

from cfsim_core import estimate
from cfsim_core.analysis.plasmode import PlasmodeSource, get_published_advice
from cfsim_core.analysis.request import AnalysisRequest, create_observed_source
from cfsim_core.analysis.row_nuisances import compute_row_nuisances
from cfsim_core.cli import main
from cfsim_core.data.example import TRUE_AVERAGE_EFFECT, example_table
from cfsim_core.data.prepare import prepare
from cfsim_core.errors import CfsimError

FAST_SETTINGS = {"covariates": "all", "base_learner": "glm", "repeats": 2, "workers": 1}
OPTIONS = [
    "--treatment",
    "coached",
    "--outcome",
    "exam_score",
    "--all-covariates",
    "--base-learner",
    "glm",
    "--repeats",
    "2",
]


def convert_to_frame(sample):
    return pd.DataFrame(sample.x).add_prefix("x").assign(a=sample.treatment, y=sample.outcome)


def test_default_method_recovers_example_effect_without_caching(cache):
    actual = estimate(example_table(), "coached", "exam_score", covariates="all", cluster="school_id", workers=1)
    assert abs(actual.estimate - TRUE_AVERAGE_EFFECT) < 3 * actual.se < 1
    assert (actual.request.average.procedure, actual.request.average.repeats) == ("cross-fit-all", 25)
    assert "Dropped 40 of 2,000 rows" in str(actual)
    assert not cache.exists()


def test_command_on_localized_csv_matches_python_api(tmp_path):
    text = example_table().replace({"coached": {"yes": " YES", "no": "No "}}).to_csv(sep=";", decimal=",", na_rep="NA")
    (tmp_path / "élèves.csv").write_bytes(f"Coaching étude\n\n{text}\n\n".encode("cp1252"))
    process = run_cfsim("estimate", "élèves.csv", *OPTIONS, "--json", "--balance", "balance.csv", cwd=tmp_path)
    actual, expected = json.loads(process.stdout), estimate(example_table(), "coached", "exam_score", **FAST_SETTINGS)
    for name in ("estimate", "se", "ci_low", "ci_high", "n"):
        assert actual[name] == pytest.approx(getattr(expected, name), rel=1e-6)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "balance.csv")["weighted"], expected.balance["weighted"], atol=1e-6
    )


def test_the_data_file_is_never_overwritten(tmp_path, capsys):
    example_table().to_csv(file := tmp_path / "data.csv")
    before = file.read_bytes()
    assert main(["estimate", str(file), *OPTIONS, "--balance", str(file)]) == 2
    assert "is the input" in capsys.readouterr().err
    assert file.read_bytes() == before


def test_column_names_are_escaped_in_terminal_and_csv(tmp_path, capsys):
    convert_to_frame(draw_confounded_sample()).rename(columns={"x0": "=1+1", "a": "a\x1b[2J"}).to_csv(
        tmp_path / "d.csv", index=False
    )
    output_options = ["--balance", str(tmp_path / "b.csv"), "--workers", "1"]
    assert (
        main(
            [
                "estimate",
                str(tmp_path / "d.csv"),
                *OPTIONS,
                "--treatment",
                "a\x1b[2J",
                "--outcome",
                "y",
                *output_options,
            ]
        )
        == 0
    )
    assert "\x1b" not in capsys.readouterr().out
    assert "'=1+1," in (tmp_path / "b.csv").read_text()


def test_a_binary_outcome_has_ratios_and_ipw_has_no_interval():
    frame = convert_to_frame(draw_confounded_sample(600, effect=1)).assign(
        y=lambda f: np.where(f["y"] > 0.5, "Yes", "no")
    )
    tmle, ipw = (
        estimate(frame, "a", "y", learner=name, procedure="in-sample", **FAST_SETTINGS) for name in ("tmle", "ipw")
    )
    untreated = tmle.estimate / (tmle.ratios["risk-ratio"].estimate - 1)
    treated = untreated + tmle.estimate
    assert tmle.ratios["odds-ratio"].estimate == pytest.approx(
        treated / (1 - treated) * (1 - untreated) / untreated, 1e-5
    )
    assert json.loads(json.dumps(ipw.to_dict(), allow_nan=False))["ci_low"] is None


def test_weighting_balances_a_confounder():
    sample = draw_confounded_sample(4000)
    row = estimate(convert_to_frame(sample), "a", "y", **FAST_SETTINGS).balance.iloc[0]
    treated, untreated = (sample.x[sample.treatment == arm, 0] for arm in (1, 0))
    raw = (treated.mean() - untreated.mean()) / np.sqrt((treated.var(ddof=1) + untreated.var(ddof=1)) / 2)
    assert (row["covariate"], row["raw"]) == ("x0", pytest.approx(raw))
    assert abs(row["weighted"]) < 0.05 < 0.4 < raw


def test_average_effect_uses_influence_function_with_conditional_learner():
    frame = convert_to_frame(draw_confounded_sample(1000))
    actual = estimate(
        frame, "a", "y", covariates="all", learner="causal-forest", base_learner="glm", trees=40, workers=1
    )
    assert actual.se == pytest.approx(np.sqrt(4.26 / 1000), rel=0.2)  # the efficiency bound, E[1 / (e (1 - e))] / n
    assert actual.effects["se"].mean() > 2 * actual.se


def test_row_effects_are_held_out_and_keep_their_labels():
    frame = convert_to_frame(draw_confounded_sample(300)).set_axis([f"p{i}" for i in range(300)])
    frame.loc["p3", "x1"] = np.nan
    with_outlier = frame.assign(y=frame["y"] + 1e3 * (frame.index == "p9"))
    before, after = (estimate(f, "a", "y", learner="t", **FAST_SETTINGS).effects for f in (frame, with_outlier))
    assert "p3" not in before.index
    assert "se" not in before
    assert before.loc["p9", "row"] == 10
    assert after.loc["p9", "effect"] == before.loc["p9", "effect"]
    assert (after["effect"] != before["effect"]).mean() > 0.7


@pytest.mark.parametrize("slope", [0, 1])
def test_group_effects_match_true_heterogeneity(slope):
    frame = convert_to_frame(draw_confounded_sample(3000)).assign(y=lambda f: f["y"] + slope * f["a"] * f["x1"])
    actual = estimate(frame, "a", "y", learner="dr", final_learner="forest", trees=30, **FAST_SETTINGS)
    truth = (2 + slope * frame["x1"]).groupby(actual.effects["group"]).mean().to_numpy()
    assert (np.abs(actual.groups["estimate"] - truth) < 3.5 * actual.groups["se"]).all()
    assert np.ptp(truth) >= 1.5 * slope


def test_tied_effects_in_sorted_data_give_no_spurious_heterogeneity():
    frame = convert_to_frame(draw_confounded_sample(1500)).sort_values(["a", "y"])
    groups = estimate(frame, "a", "y", learner="s", **FAST_SETTINGS).groups
    assert (np.abs(groups["estimate"] - 2) < 3.5 * groups["se"]).all()


@pytest.mark.parametrize("base_learner", ["glm", "lasso", "super-learner-light"])
def test_estimate_is_invariant_to_covariate_scale(base_learner):
    frame, settings = (
        convert_to_frame(draw_confounded_sample()),
        FAST_SETTINGS | {"base_learner": base_learner, "repeats": 1},
    )
    unscaled, scaled = (estimate(f, "a", "y", **settings).estimate for f in (frame, frame.assign(x1=1e9 * frame["x1"])))
    assert scaled == pytest.approx(unscaled, rel=1e-4)


@pytest.mark.parametrize("learner", ["tmle", "aipw", "ipw", "g-formula"])
def test_an_arm_without_events_has_no_ratios(learner):
    frame = convert_to_frame(draw_confounded_sample()).assign(y=lambda f: (f["y"] > 0) & (f["a"] == 0))
    actual = estimate(frame, "a", "y", learner=learner, **FAST_SETTINGS)
    assert actual.ratios == {}
    assert actual.estimate < 0
    assert "Ratios are undefined" in str(actual)


@pytest.mark.parametrize("scale", [1e-50, 1e40])
def test_an_outcome_beyond_stored_precision_is_refused(scale):
    with pytest.raises(CfsimError, match="Rescale"):
        estimate(
            convert_to_frame(draw_confounded_sample()).assign(y=lambda f: scale * f["y"]), "a", "y", **FAST_SETTINGS
        )


def test_estimate_command_accepts_example_output(tmp_path, capsys):
    assert main(["example"]) == 0
    (file := tmp_path / "students.csv").write_text(capsys.readouterr().out)
    assert main(["estimate", str(file), *OPTIONS, "--learner", "r", "--workers", "1", "--json"]) == 0
    actual = json.loads(capsys.readouterr().out)
    assert (actual["n"], actual["learner"], actual["conditional"]["learner"], len(actual["groups"])) == (
        1960,
        "tmle",
        "r",
        5,
    )


def test_comparison_row_matches_estimate_with_same_seed():
    frame = convert_to_frame(draw_confounded_sample())
    table = estimate(frame, "a", "y", seed=1, **FAST_SETTINGS).comparison.set_index(["procedure", "folds", "seed"])
    single_analysis = estimate(frame, "a", "y", procedure="k-fold", folds=3, seed=2, **FAST_SETTINGS | {"repeats": 1})
    assert table.loc[("k-fold", 3, 2), "estimate"] == single_analysis.estimate


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"base_learner": "oracle"}, "unknown"),
        ({"folds": [3, 5]}, "one value"),
        ({"fold": 3}, "Unknown setting"),
        ({"procedure": "full", "base_learner": "glm"}, "out-of-bag"),
        ({"folds": 20}, "30 rows are too few for 20 folds"),
        ({"seed": -1}, "seed"),
        ({"missing": "impute"}, "choose from drop, indicator"),
    ],
)
def test_invalid_settings_raise_specific_errors(settings, expected_message):
    with pytest.raises(CfsimError, match=expected_message):
        estimate(convert_to_frame(draw_confounded_sample(30)), "a", "y", covariates="all", workers=1, **settings)


@pytest.mark.parametrize("is_binary", [False, True])
def test_plasmode_samples_match_true_effects(is_binary):
    frame = convert_to_frame(draw_confounded_sample(2000)).assign(y=lambda f: f["y"] > 1 if is_binary else f["y"])
    request = AnalysisRequest.from_settings(create_observed_source(prepare(frame, "a", "y")), base_learner="glm")
    method = request.plasmode_method
    fitted = compute_row_nuisances(request.observed, method)
    source = PlasmodeSource(request.observed, fitted, method, "step", (1,), 0.5)
    samples = [source.draw(index) for index in range(200)]
    a, y = (np.array([getattr(sample, name) for sample in samples]) for name in ("treatment", "outcome"))
    effects = (a * y).sum(axis=0) / a.sum(axis=0) - ((1 - a) * y).sum(axis=0) / (1 - a).sum(axis=0)
    assert not {*samples[0].x[:, 0]} & {*source.get_test_points(0)[:, 0]}
    assert a.mean() == pytest.approx(frame["a"].mean(), abs=0.01)
    for side in (-1, 1):
        truth = source.true_effects[side * source.get_test_points(0)[:, 1] > 0.2]
        empirical_effects = effects[side * samples[0].x[:, 1] > 0.2]
        error = np.hypot(empirical_effects.std() / np.sqrt(len(empirical_effects)), truth.std() / np.sqrt(len(truth)))
        assert empirical_effects.mean() == pytest.approx(truth.mean(), abs=4 * error)
        assert (truth.mean() > 0.2) == (side == 1)


def test_published_advice_depends_on_size_and_share():
    assert "X-learner at any N" in get_published_advice(32000, 0.9)
    assert "X-learner" in get_published_advice(2000, 0.25)
    assert "DR-learner, cross-fit" in get_published_advice(8000, 0.25)
    assert "R-learner" in get_published_advice(500, 0.5)
