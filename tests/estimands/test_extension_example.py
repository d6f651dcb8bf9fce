"""One extension file adds a setting, an estimand and an interval, and each works on every interface."""

import io
import shlex
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import binom, norm
from streamlit.testing.v1 import AppTest
from support import run_cfsim, run_without_progress, wait_until

from cfsim_app import SITE
from cfsim_core import CfsimError, Study, dump_study, estimate, load_extensions, load_study, report
from cfsim_core.tables.averages import interval_table

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "examples" / "treated_effect.py"
SETTINGS = {"dgp": "selection", "selection": 0.6, "learner": "att", "resamples": 150, "n": 300, "reps": 5}


@pytest.fixture(autouse=True)
def extension():
    load_extensions(EXTENSION)
    yield
    load_extensions()


def compute_exact_att(selection):
    return 1 + quad(lambda x: x * expit(selection * x) * norm.pdf(x), -10, 10)[0] / 0.5


def test_the_learner_is_judged_against_its_own_truth_with_its_own_interval():
    results = run_without_progress(
        Study(**SETTINGS | {"learner": "att,aipw", "base_learner": "glm", "reps": 100, "repeats": 1})
    )
    att, ate = results.batch(learner="att"), results.batch(learner="aipw")
    assert (att.true_average, ate.true_average) == pytest.approx((compute_exact_att(0.6), 1), abs=0.004)
    assert abs(att.measures["bias"].value) < 3 * att.measures["bias"].mcse < att.true_average - 1
    rows = results.replications().query("learner == 'att'")
    covered_count = ((rows["ci_low"] <= rows["truth"]) & (rows["truth"] <= rows["ci_high"])).sum()
    assert 100 * att.measures["coverage"].value == pytest.approx(covered_count)
    assert covered_count >= binom.ppf(0.001, 100, 0.95)
    assert list(interval_table([att])["low"]) == list(rows["ci_low"])
    assert rows["se"].isna().all()
    assert results.differences().empty
    assert "selection, effect on the treated" in report(results)


def test_the_command_and_a_study_file_give_pythons_numbers(tmp_path):
    study = Study(**SETTINGS | {"selection": [0, 0.6]})
    (tmp_path / "study.toml").write_text(dump_study(study))
    assert load_study(tmp_path / "study.toml") == study
    expected = run_without_progress(study, cache=tmp_path / "other").summary().query("measure == 'width'")
    flags = [f"--{name}={value}" for name, value in (SETTINGS | {"selection": "0,0.6"}).items()]
    for arguments in (["simulate", *flags], ["run", tmp_path / "study.toml"]):
        output = run_cfsim(*arguments, "--extension", EXTENSION, "--csv", "--workers", 1).stdout
        table = pd.read_csv(io.StringIO(output)).query("measure == 'width'")
        np.testing.assert_allclose(table[["selection", "value"]], expected[["selection", "value"]])
    assert expected["value"].nunique() == 2


def test_the_command_in_the_manual_is_valid():
    command = next(line for line in EXTENSION.read_text().splitlines() if line.startswith("cfsim "))
    assert command in (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    result = run_cfsim(*shlex.split(command)[1:], "--reps", 2, "--repeats", 1, "--base-learner", "glm", cwd=ROOT)
    assert result.stdout.count("selection") == 5, result.stderr


def test_a_link_sets_the_widgets_and_the_page_shows_the_estimands_truth():
    app = AppTest.from_file(SITE / "app.py", default_timeout=120).switch_page("pages/splits.py")
    link = {"sizes": 300, "fold_counts": 3, "repeats": 1, "base_learner": "glm", "procedure": "cross-fit"}
    app.query_params.update({name: str(value) for name, value in (SETTINGS | link).items()})

    def wait_for_caption(text):
        def has_caption():
            time.sleep(0.05)
            assert not app.run().exception
            return any(text in caption.value.replace("\\", "") for caption in app.caption)

        wait_until(has_caption)

    wait_for_caption(f"true effect on the treated is {compute_exact_att(0.6):.2f}"[:-1])
    wait_for_caption("selection 0.6. Nuisances by linear model, resamples 150")
    sliders = {slider.label: slider for slider in app.select_slider}
    assert (sliders["Selection"].value, sliders["Resamples"].value) == (0.6, 150)
    sliders["Selection"].set_value(2.0)
    wait_for_caption(f"true effect on the treated is {compute_exact_att(2):.2f}"[:-1])
    assert app.query_params["selection"] in ("2.0", ["2.0"])


def test_an_analysis_reports_the_estimand_and_its_interval():
    sample = Study(**SETTINGS | {"n": 4000}).cells[0].scenario.draw(0)
    frame = pd.DataFrame(sample.x).assign(a=sample.treatment, y=sample.outcome)
    analysis = estimate(frame, "a", "y", covariates="all", learner="att", repeats=3, workers=1)
    assert analysis.se is None
    assert 1 < analysis.ci_low < compute_exact_att(0.6) < analysis.ci_high
    assert "Effect on the treated: " in str(analysis)


def test_a_study_that_does_not_use_the_extension_does_not_mention_it():
    with_extension = dump_study(Study())
    load_extensions()
    assert dump_study(Study()) == with_extension


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"selection": 3}, "selection: should be less than or equal to 2"), ({"resamples": 0.5}, "resamples: should be")],
)
def test_declared_ranges_are_enforced(settings, message):
    with pytest.raises(CfsimError, match=message):
        Study(**SETTINGS | settings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Setting("selection"', 'Setting("workers"', "cannot have a setting named 'workers'"),
        ('Setting("resamples"', 'Setting("trees"', "declares 'trees' differently"),
        ('Setting("resamples"', 'Setting("selection"', "declares 'selection' differently"),
        ("1.0, minimum=0, maximum=2", "5.0, minimum=0, maximum=2", "invalid setting: selection"),
    ],
)
def test_a_conflicting_declaration_is_refused(old, new, message, tmp_path):
    (tmp_path / "edited.py").write_text(EXTENSION.read_text().replace(old, new))
    with pytest.raises(CfsimError, match=message):
        load_extensions(tmp_path / "edited.py")


def test_a_plain_default_declares_a_setting(tmp_path):
    (tmp_path / "edited.py").write_text(EXTENSION.read_text().replace("[SELECTION]", '{"selection": 1.5}'))
    load_extensions(tmp_path / "edited.py")
    cells = Study(dgp="selection", learner="att", selection=["default", 7]).cells
    assert [cell.scenario.population.selection for cell in cells] == [1.5, 7]
