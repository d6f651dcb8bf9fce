"""Exported scripts and HTML reports."""

import io
import json
import os
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from support import SMALL_OPTIONS, get_summary_without_times, make_small_study, run_without_progress

import cfsim_core
from cfsim_core import Studies, estimate, read_table, replay, report
from cfsim_core.cli import main
from cfsim_core.data.example import example_table
from cfsim_core.data.prepare import prepare
from cfsim_core.errors import SettingsError
from cfsim_core.reporting.expressions import (
    BATCHES,
    CELL,
    RESULTS,
    STUDY,
    ForEachCell,
    TableCall,
)
from cfsim_core.reporting.scripts import STUDY_FILE, build_analysis_script, build_replay_script, build_study_script
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.studies.study_file import parse_study
from cfsim_core.tables.effects import effect_tables
from cfsim_core.tables.ranking import ranking
from cfsim_core.tables.replay import propensity_table


def execute_script(python):
    exec(python, names := {})
    return names


def run_command(line):
    program, *arguments = shlex.split(line)
    assert (program, main(arguments)) == ("cfsim", 0)


def draw_value_lists(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=2, unique=True)


@given(
    st.fixed_dictionaries(
        {"seed": st.integers(0, 2**53 - 1)},
        optional={
            "dgp": draw_value_lists("main", "statin", "step"),
            "share": draw_value_lists(None, 0.05, 1 / 3),
            "confounding": draw_value_lists(None, 0.0, 0.5),
            "learner": draw_value_lists("t", "dr", "tmle"),
            "procedure": draw_value_lists(None, "k-fold", "cross-fit"),
            "clip": draw_value_lists(None, 1e-6, 0.1),
        },
    )
)
def test_python_command_and_file_name_the_same_cells(settings):
    study, executed_studies = make_small_study(**settings), []
    script = build_study_script(study, STUDY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cfsim_core.cli.simulate._run_study", lambda study, _: executed_studies.append(study))
        run_command(script.command)
    assert (
        execute_script(script.python)["study"].cells
        == executed_studies[0].cells
        == parse_study(script.study_file).cells
        == study.cells
    )


def test_script_and_command_reproduce_a_study_of_several_parts(tmp_path, monkeypatch, capsys):
    study = Studies(
        make_small_study(learner="t"), make_small_study(learner="dr", procedure="split", n=[60, 90], reps=[3, 2])
    )
    script, expected = build_study_script(study), get_summary_without_times(run_without_progress(study))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CFSIM_CACHE", "another")
    pd.testing.assert_frame_equal(get_summary_without_times(execute_script(script.python)["results"]), expected)
    capsys.readouterr()
    (tmp_path / STUDY_FILE).write_text(script.study_file)
    run_command(f"{script.command} --csv --workers=1")
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out)).query("measure == 'rmse'")
    assert list(printed["value"]) == pytest.approx(list(expected.query("measure == 'rmse'")["value"]), rel=1e-12)


@pytest.mark.parametrize(
    ("expression", "source"),
    [
        (TableCall(Results.summary, RESULTS), "results.summary()"),
        (TableCall(ranking, BATCHES.select(slice(-2, None))), "ranking(results.batches[-2:])"),
        (TableCall(replay, STUDY, replication=1, attribute="effects"), "replay(study, replication=1).effects"),
        (
            TableCall(effect_tables, TableCall(tuple, BATCHES), 3, 0, attribute="along_covariate"),
            "effect_tables(tuple(results.batches), 3, 0).along_covariate",
        ),
        (
            ForEachCell(TableCall(propensity_table, CELL), learner="dr"),
            "[propensity_table(cell) for cell in study.cells if cell.method.learner == 'dr']",
        ),
    ],
)
def test_exported_expression_prints_its_evaluated_value(expression, source):
    study, printed = make_small_study(learner="dr", procedure="cross-fit"), []
    expected = expression.evaluate(study=study, results=run_without_progress(study))
    python = build_study_script(study, expression, expression).python
    exec(python, {"print": printed.append})
    assert expression.render_source() == source
    assert ("run(study)" in python) == ("results" in source)
    (actual,) = printed
    if isinstance(expected, list):
        actual, expected = pd.concat(actual), pd.concat(expected)
    pd.testing.assert_frame_equal(actual, expected)


def test_any_replication_can_be_replayed():
    study = make_small_study(learner="t,dr", procedure="cross-fit")
    replayed = replay(execute_script(build_replay_script(study, study.cells[1], 2).python)["study"], 2)
    assert np.array_equal(
        replayed.effects["estimate"].to_numpy(np.float32), run_without_progress(study).estimates(learner="dr")[2]
    )
    average = make_small_study(learner="aipw", base_learner="glm", repeats=1)
    assert replay(average, 3).effects["estimate"].item() == pytest.approx(run_without_progress(average).estimates()[3])
    with pytest.raises(SettingsError, match="one method"):
        replay(study)


def test_the_rows_of_replications_average_to_the_measures():
    results = run_without_progress(make_small_study(learner="t"))
    rows, measures = results.replications(), results.batches[0].measures
    assert list(rows[["mean_error", "mse"]].mean()) == pytest.approx([measures["bias"].value, measures["mse"].value])


@pytest.mark.parametrize("covariates", [[], ["weight\n(kg)", "--", "age", "family_income"]])
def test_analysis_script_reproduces_every_column_role(covariates, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = example_table(5).head(300).rename(columns={"prior_score": "weight\n(kg)", "area": "--"})
    frame["coached"] = frame["coached"].map({"yes": "--", "no": "++"})
    frame.to_parquet("data.parquet")
    choices = {"covariates": covariates, "treated": "--", "id": "student_id", "na_values": {"age": 19}}
    choices |= {"categorical": covariates[2:3], "missing": "indicator"}
    settings = {"base_learner": "glm", "repeats": 1, "workers": 1}
    expected = estimate(frame, "coached", "exam_score", **choices, **settings)
    script = build_analysis_script("data.parquet", expected.data, [settings])
    run_command(f"{script.command} --json")
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    assert execute_script(script.python)["analysis"].to_dict() == expected.to_dict()


def test_analysis_script_quotes_special_characters_in_names(tmp_path, monkeypatch):
    names = {"coached": "-t 'x'", "exam_score": '$(touch "hit")', "prior_score": 'a,"b"; c'}
    monkeypatch.chdir(tmp_path)
    example_table(5).head(300).rename(columns=names).to_csv(file := "-my file.csv", index=False)
    frame = read_table(file).frame
    settings = {"learner": "aipw", "base_learner": "glm", "repeats": 2, "seed": 7, "folds": None, "workers": 1}
    settings |= {"planted_along": [names["prior_score"]], "planted_reps": 1}
    roles = (frame, names["coached"], names["exam_score"])
    script = build_analysis_script(file, prepare(*roles), [settings], ["ranking"], {"decimal": "."})
    expected = estimate(*roles, covariates="all", **settings)
    assert execute_script(script.python)["analysis"].average == expected.average
    run_command(script.command)
    assert list(pd.read_csv("ranking.csv")["value"]) == pytest.approx(list(expected.ranking["value"]))
    assert len(expected.ranking) == 7


@pytest.mark.skipif(not os.environ.get("CFSIM_DATA"), reason="needs the papers' data")
def test_nhanes_as_a_file_gives_the_pages_numbers(tmp_path, capsys):
    from cfsim_core.data.nhanes import OUTCOME, TREATMENT, nhanes

    run_command("cfsim example nhanes")
    (file := tmp_path / "nhanes.csv").write_text(capsys.readouterr().out)
    roles = (TREATMENT, OUTCOME, nhanes().columns.drop(["id", TREATMENT, OUTCOME]))
    assert np.array_equal(prepare(read_table(file).frame, *roles).x, prepare(nhanes(), *roles).x)


@pytest.mark.parametrize(
    ("settings", "headings"),
    [
        ({"n": [60, 120], "learner": "t,dr", "clip": [0.01, 0.1]}, ["main, clip = 0.01", "main, clip = 0.1"]),
        ({"share": [0.3, 0.5], "learner": "t", "reps": 1}, ["main"]),
        ({"confounding": [None, 0.5], "learner": "t"}, ["main, confounding = default", "main, confounding = 0.5"]),
        (
            {"learner": "t,tmle,ipw", "base_learner": "glm", "repeats": 1, "folds": [3, 5]},
            ["main", "main, average effect"],
        ),
        ({"dgp": "three-arm", "learner": "dr-forest", "n": 300, "reps": 2}, ["three-arm"]),
    ],
)
def test_a_report_has_a_section_for_each_comparable_group(settings, headings):
    results = run_without_progress(make_small_study(**settings))
    html = report(results).partition("<script>")[0]
    actual_headings = [part.partition(">")[2].partition("<")[0] for part in html.split("<h2")[1:]]
    assert actual_headings == [*headings, "Measures", "Run it again"]
    assert all(str(batch.measures["rmse"]) in html for batch in results.batches)


def test_report_counts_missing_results_and_escapes_names():
    results = run_without_progress(make_small_study(learner="t", base_learner=Ridge(solver="</script><b>")))
    assert "</script><b>" not in report(results)
    assert "4 of 4 replications failed" in report(results)
    empty = Results(results.study, [Batch(batch.cell, batch.store) for batch in results.batches])
    assert "4 of its results are missing" in cfsim_core.report(empty)


def test_a_file_that_cannot_be_written_is_refused_before_the_work(tmp_path, cache, capsys):
    assert main(["simulate", *SMALL_OPTIONS, f"--report={tmp_path}/no/r.html"]) == main(["handout", str(tmp_path)]) == 2
    assert capsys.readouterr().err.count("Cannot write") == 2
    assert not cache.exists()
