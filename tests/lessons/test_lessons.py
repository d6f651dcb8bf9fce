"""Every lesson renders at every control value, and the claims in its text hold in the precomputed results."""

import re
from itertools import pairwise, product

import plotly.graph_objects as go
import pytest

from cfsim_core.lessons import LESSONS
from cfsim_core.published import check
from cfsim_core.reporting.scripts import build_study_script
from cfsim_core.studies.study import merge_studies


def get_template_values(number):
    return LESSONS[number].compute_template_values()


def is_significant(gap, sign):
    return sign * gap["gap"] > 4 * gap["gap_mcse"]


@pytest.mark.parametrize("number", LESSONS)
def test_every_control_value_renders_valid_figures_from_precomputed_cells(number):
    lesson = LESSONS[number]
    shipped = {cell[:2] for precomputed in lesson.precomputed_studies for cell in precomputed.study.cells}
    options = {name: control.options for name, control in list(lesson.controls.items())[:2]}
    views = [
        lesson.build_panels(**lesson.defaults | dict(zip(options, values, strict=True)))
        for values in product(*options.values())
    ]
    texts = [lesson.render_text(section) for section in ("Setting", "Answer", "Why", "Exercise", "Solution")]
    for panel in [lesson.build_opening_panel(), *views[0]]:
        assert go.Figure(panel.figure.to_dict()).data
    for panels in [[lesson.build_opening_panel()], *views]:
        assert {cell[:2] for cell in merge_studies(panel.study for panel in panels).cells} <= shipped
        assert all(len(panel.table) for panel in panels)
        assert re.search(r"Replications: \d.* Engine version \d", lesson.describe_panels(panels))
        texts += [text for panel in panels for text in lesson.render_title_and_caption(panel)]
    assert [text for text in texts if re.search(r"\bnan\b|\{\{ |\{%", text)] == []
    assert len({tuple(str(panel.figure.data) for panel in panels) for panels in views}) > len(views) / 2


@pytest.mark.parametrize("number", LESSONS)
def test_exported_lesson_script_runs(number, capsys):
    lesson = LESSONS[number]
    for panels in ([lesson.build_opening_panel()], lesson.build_panels(**lesson.defaults)):
        reduced_settings = {"n": 200, "reps": 2, "trees": 4, "validation": 40, "p": 5, "min_leaf": 5}
        study = merge_studies(
            part.replace_settings(**reduced_settings, repeats=min(part.repeats[0] or 1, 2))
            for panel in panels
            for part in panel.study.parts
        )
        exec(build_study_script(study, *{panel.python for panel in panels}).python, {})
        assert capsys.readouterr().out.count("\n") > 1


def test_s_learner_has_low_variance_and_shrinkage_bias():
    s, sw, t = map(get_template_values(1)["measures"].get, ("s", "sw", "t"))
    assert s["sd"] < t["sd"] / 2
    assert s["rmse"] > t["rmse"] + 4 * (s["rmse_mcse"] + t["rmse_mcse"])
    assert s["bias"] < -0.4 * get_template_values(1)["average"]
    assert sw["rmse"] == pytest.approx(t["rmse"], rel=0.02)


def test_in_sample_intervals_undercover():
    aipw, dr = get_template_values(2)["aipw"], get_template_values(2)["dr"]
    assert aipw["in-sample"]["coverage"] < min(
        0.7, get_template_values(2)["aipw_large_leaves"]["in-sample"]["coverage"]
    )
    assert abs(aipw["in-sample"]["bias"]) > 4 * aipw["in-sample"]["bias_mcse"]
    for held_out in (aipw["full"], aipw["k-fold"]):
        assert abs(held_out["coverage"] - 0.95) < 3 * held_out["coverage_mcse"]
    assert dr["k-fold"]["bias2"] < dr["in-sample"]["bias2"] < dr["in-sample"]["mse"] < dr["k-fold"]["mse"]


def test_cross_fitting_reduces_variance_but_not_bias():
    measures, largest = get_template_values(3)["measures"], get_template_values(3)["largest"]
    assert 2.5 < measures["split"]["variance"] / measures["cross-fit"]["variance"] < 4
    assert abs(measures["split"]["bias2"] - measures["cross-fit"]["bias2"]) < 3 * measures["split"]["bias2_mcse"]
    assert measures["outcome-in-sample"]["bias2"] < measures["cross-fit"]["bias2"]
    assert largest["outcome-in-sample"]["bias2"] > largest["cross-fit"]["bias2"]


def test_cross_fitting_outperforms_in_sample_but_not_out_of_bag_on_main():
    gap, largest = get_template_values(4)["gap"], get_template_values(4)["largest"]
    assert all(is_significant(row, 1 if n <= 2000 else -1) for n, row in gap["outcome-in-sample"].items())
    assert all(is_significant(row, 1) for row in gap["full"].values())
    assert largest["DR · k-fold"]["rmse"] == pytest.approx(largest["DR · full"]["rmse"], rel=0.04)
    assert all(is_significant(row, 1) for n, row in gap["k-fold"].items() if n >= 2000)
    assert is_significant(get_template_values(4)["constant"][2000], -1)
    assert all(largest[f"{name} · full"]["rmse"] < largest[f"{name} · cross-fit"]["rmse"] for name in "XR")


def test_x_learner_is_robust_to_imbalance_and_clipping_improves_only_dr():
    imbalanced, balanced = get_template_values(5)["imbalanced"], get_template_values(5)["balanced"]
    growth = {name: imbalanced[0.01][name]["rmse"] / balanced[name]["rmse"] for name in ("x", "dr", "r")}
    assert 2 * growth["x"] < min(growth["dr"], growth["r"])
    assert max(imbalanced[0.05]["dr"]["rmse"], imbalanced[0.001]["ndr"]["rmse"]) < imbalanced[0.001]["dr"]["rmse"] / 2
    assert imbalanced[0.05]["r"]["rmse"] == pytest.approx(imbalanced[0.001]["r"]["rmse"], rel=0.03)


def test_many_folds_inflate_standard_error_only_under_generalization_1():
    unsplit, generalization_1, generalization_2, seed_sd = map(
        get_template_values(6).get, ("unsplit", "generalization_1", "generalization_2", "seed_sd")
    )
    assert unsplit["coverage"] < 0.95 - 3 * unsplit["coverage_mcse"]
    assert generalization_1[9]["relative_se_error"] > 3 * generalization_1[9]["relative_se_error_mcse"]
    assert all(
        abs(row["relative_se_error"]) < 3 * row["relative_se_error_mcse"]
        for row in (generalization_1[3], *generalization_2.values())
    )
    assert all(later_sd < earlier_sd for earlier_sd, later_sd in pairwise(seed_sd.values()))


def test_final_learner_affects_rmse_more_than_procedure():
    forest, additive, causal = map(get_template_values(7).get, ("forest", "additive", "causal"))
    errors = [row["rmse"] for row in forest.values()]
    assert forest["k-fold"]["rmse"] - additive["k-fold"]["rmse"] > 2 * (max(errors) - min(errors))
    assert max(additive["k-fold"]["rmse"], additive["full"]["rmse"]) < additive["cross-fit"]["rmse"]
    assert causal[500]["coverage"] < causal[8000]["coverage"] < 0.9


def test_ten_replications_separate_only_worst_method_and_confounding_biases_all():
    ranks = get_template_values(8)["ranks"]
    assert [row["rank"] for row in ranks[10]] == [1, 1, 1, 4]
    assert ranks[200][1]["rank"] == 1
    assert all(
        row["bias"] > get_template_values(8)["unconfounded"][name]["bias"] + 0.5
        for name, row in get_template_values(8)["confounded"].items()
    )


def test_paper_check_claims_match_results():
    assert "main" not in check.compute_template_values()["wins"]
    assert {"zero", "constant"} <= check.compute_template_values()["wins"].keys()
    tmle = check.build_karim_mondol_cells()
    for _, rows in tmle.query("procedure == 'cross-fit'").groupby("n"):
        assert rows["model_se"].is_monotonic_increasing
    generalization_2_se = tmle.query("procedure == 'cross-fit-all'")["model_se"]
    assert generalization_2_se.max() < 1.02 * generalization_2_se.min()
    assert (tmle.query("procedure == 'in-sample'")["relative_se_error"] < 0).all()
