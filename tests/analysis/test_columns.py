"""Column selection in the command and in `estimate`, and its description in the output."""

import json
import shlex
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import binom, ttest_ind
from statsmodels.stats.proportion import confint_proportions_2indep
from support import COMMAND, get_published_file

from cfsim_core import CfsimError, estimate, read_table
from cfsim_core.cli import main
from cfsim_core.data.example import COVARIATES, example_table

ROLE_OPTIONS = ["--treatment", "coached", "--outcome", "exam_score"]
FAST_OPTIONS = ["--base-learner", "glm", "--repeats", "1", "--workers", "1"]


@pytest.fixture
def students_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example_table().head(400).to_csv("my students.csv", index=False)
    return "my students.csv"


@pytest.mark.parametrize("extra_options", [[], ["--covariates", ""], ["--exclude", "enrolled_on"]])
def test_missing_covariates_error_suggests_runnable_command(extra_options, students_path, capsys):
    assert (
        main(
            [
                "estimate",
                students_path,
                *ROLE_OPTIONS,
                "--cluster",
                "school_id",
                "--json",
                *FAST_OPTIONS,
                *extra_options,
            ]
        )
        == 2
    )
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert main(shlex.split(output.err.partition(": cfsim ")[2])) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["covariates"], result["n_clusters"] > 0, result["repeats"]) == (list(COVARIATES), True, 1)


def test_estimate_requires_covariates_argument():
    with pytest.raises(CfsimError, match=r"must precede the treatment.*'prior_score'.*covariates='all'"):
        estimate(example_table(), "coached", "exam_score")


def test_output_lists_covariates_and_json_contains_column_table(students_path, capsys):
    arguments = [
        "estimate",
        students_path,
        *ROLE_OPTIONS,
        *FAST_OPTIONS,
        "--all-covariates",
        "--exclude",
        "school_id,gender",
    ]
    arguments += ["--categorical", "age", "--id", "student_id"]
    assert main(arguments) == 0
    assert "area (4 levels, reference 'City'), first_generation" in capsys.readouterr().out
    assert main([*arguments, "--json"]) == 0
    table = pd.DataFrame(json.loads(capsys.readouterr().out)["columns"]).set_index("name")
    frame = pd.read_csv(students_path)
    assert table["n_missing"].to_dict() == frame.isna().sum().to_dict()
    assert table["n_levels"].to_dict() == frame.nunique().to_dict()
    assert list(table["role"][["student_id", "gender", "age", "coached"]]) == ["id", "unused", "covariate", "treatment"]
    assert list(table["kind"][["age", "enrolled_on", "prior_score"]]) == ["category", "date", "number"]
    assert list(table["reference"][["age", "coached"]]) == [str(frame["age"].mode()[0]), "no"]
    assert table["levels"]["area"] == ["City", "Rural", "Suburb", "Town"]


def test_exports_include_file_row_and_id(students_path):
    frame, workbook = pd.read_csv(students_path).rename(columns={"student_id": "group"}), openpyxl.Workbook()
    records = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    for row in [["Coaching"], list(frame), *records[:100], [], *records[100:]]:
        workbook.active.append(row)
    workbook.save("students.xlsx")
    options = ["--covariates", ",".join(COVARIATES), "--id", "group", "--learner", "t", "--effects", "effects.csv"]
    assert main(["estimate", "students.xlsx", *ROLE_OPTIONS, *FAST_OPTIONS, *options, "--overlap", "overlap.csv"]) == 0
    for path, id_name in (("effects.csv", "group (id)"), ("overlap.csv", "group")):
        table = pd.read_csv(path)
        assert len(table) == len(frame.dropna())
        assert [workbook.active.cell(number, 1).value for number in table["file_row"]] == list(table[id_name])
        assert (table["row"] == table["file_row"] - 2).all()


def test_reordered_frame_omits_file_row(students_path):
    frame = read_table(students_path).frame
    options = {"covariates": ["age"], "base_learner": "glm", "repeats": 1, "workers": 1}
    assert "file_row" in estimate(frame.assign(extra=1), "coached", "exam_score", **options).overlap
    assert (
        "file_row"
        not in estimate(frame.sort_values("age", ignore_index=True), "coached", "exam_score", **options).overlap
    )


def test_files_are_written_when_stdout_pipe_is_closed(students_path):
    arguments = [
        "estimate",
        students_path,
        *ROLE_OPTIONS,
        *FAST_OPTIONS,
        "--covariates",
        "age",
        "--learner",
        "t",
        "--effects",
        "e.csv",
    ]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert len(pd.read_csv("e.csv")) == 400


def test_without_covariates_the_result_is_welchs_test_on_lalondes_experiment(capsys):
    path = get_published_file("nsw_mixtape")
    assert main(["estimate", str(path), "--treatment", "treat", "--outcome", "re78", "--no-covariates", "--json"]) == 0
    result, frame = json.loads(capsys.readouterr().out), pd.read_stata(path)
    expected = ttest_ind(*(frame["re78"][frame["treat"] == arm].astype(float) for arm in (1, 0)), equal_var=False)
    assert (result["ci_low"], result["ci_high"]) == pytest.approx(expected.confidence_interval())
    assert (round(result["estimate"]), result["learner"], result["folds"]) == (1794, "difference-of-means", None)


@pytest.mark.parametrize("event_count", [0, 6])
def test_without_covariates_a_risk_difference_has_newcombes_interval(event_count):
    frame = pd.DataFrame({"a": np.arange(400) < 50, "y": (np.arange(400) < event_count) | (np.arange(400) >= 386)})
    analysis = estimate(frame, "a", "y", covariates=[])
    expected = confint_proportions_2indep(event_count, 50, 14, 350, method="newcomb")
    assert (analysis.ci_low, analysis.ci_high) == pytest.approx(expected)
    ratios = [ratio.estimate for ratio in analysis.ratios.values()]
    assert ratios == pytest.approx([3, (6 / 44) / (14 / 336)] if event_count else [])


def test_without_covariates_the_interval_covers_in_a_cluster_trial():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(300):
        school = np.repeat(np.arange(20), rng.integers(5, 40, 20))
        frame = pd.DataFrame(
            {"g": school, "a": school < 6, "y": rng.normal(size=20)[school] + rng.normal(size=len(school))}
        )
        analysis = estimate(frame, "a", "y", covariates=[], cluster="g")
        is_covered.append(analysis.ci_low < 0 < analysis.ci_high)
    assert binom.ppf(0.001, 300, 0.95) <= sum(is_covered) <= binom.ppf(0.999, 300, 0.95)


def test_adjusted_results_raise_without_covariates():
    roles = (example_table(), "coached", "exam_score")
    with pytest.raises(CfsimError, match="needs covariates"):
        estimate(*roles, covariates=[], learner="t")
    with pytest.raises(CfsimError, match="needs covariates"):
        _ = estimate(*roles, covariates=[]).balance


def test_too_many_folds_error_reports_cluster_count():
    frame = example_table().assign(coached=lambda f: f["school_id"] < 107)
    with pytest.raises(CfsimError, match="only 6 clusters hold rows of arm 1"):
        estimate(
            frame, "coached", "exam_score", covariates=["age"], cluster="school_id", folds=10, repeats=1, workers=1
        )


def test_nhefs_rejects_outcome_leakage_and_matches_ols_on_baseline_covariates():
    frame = read_table(get_published_file("nhefs")).frame
    with pytest.raises(CfsimError, match="'wt82', 'wt71' determine the outcome"):
        estimate(frame, "qsmk", "wt82_71", covariates="all")
    names = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
    analysis = estimate(frame, "qsmk", "wt82_71", covariates=names, repeats=3, workers=1)
    expected = smf.ols(f"wt82_71 ~ qsmk + I(age ** 2) + {' + '.join(names)}", frame.astype({"age": float})).fit()
    assert analysis.estimate == pytest.approx(expected.params["qsmk"], abs=analysis.se)
