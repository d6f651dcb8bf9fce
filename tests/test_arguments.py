"""Wrong types, huge integers and oversized studies, through the public functions."""

import numpy as np
import pytest
from support import make_small_study, run_without_progress

from cfsim_core import Results, Studies, Study, dump_study, load_extensions, load_study, replay, report, run
from cfsim_core.cli import main
from cfsim_core.errors import SettingsError
from cfsim_core.studies.settings import get_study_settings
from cfsim_core.studies.study_file import parse_study

HUGE_INTEGER = 10**5000
STUDY = make_small_study(learner="t", base_learner="oracle")
CALLS = {
    "run": run,
    "run workers": lambda value: run(STUDY, workers=value),
    "run scheduler": lambda value: run(STUDY, scheduler=value),
    "run cache": lambda value: run(STUDY, cache=value),
    "report": report,
    "replay": replay,
    "replay replication": lambda value: replay(STUDY, value),
    "load_study": load_study,
    "dump_study": dump_study,
    "load_extensions": load_extensions,
    "Study": Study,
    "Studies": Studies,
    "Results study": lambda value: Results(value, []),
    "Results batches": lambda value: Results(STUDY, value),
    "differences": lambda value: Results(STUDY, []).differences(value),
    "slopes": lambda value: Results(STUDY, []).slopes(value),
    "estimates": lambda value: run_without_progress(STUDY).estimates(n=value),
}


@pytest.mark.parametrize("name", CALLS)
def test_wrong_argument_raises_a_one_line_error(name):
    for value in (1.5, HUGE_INTEGER, b"okasa", ["okasa"], {"n": HUGE_INTEGER}, np.eye(2), object()):
        with pytest.raises(SettingsError, match=r"\A.{20,400}\Z"):
            CALLS[name](value)


def test_run_accepts_a_path_and_a_shipped_name(tmp_path):
    (path := tmp_path / "study.toml").write_text(dump_study(STUDY))
    assert (
        run_without_progress(path, workers=np.int64(1)).study.cells
        == run_without_progress(str(path)).study.cells
        == STUDY.cells
    )
    # The shipped study takes hours, so a later check stops it.
    with pytest.raises(SettingsError, match="either workers or a scheduler"):
        run_without_progress("karim-mondol", scheduler="tcp://127.0.0.1:9")


@pytest.mark.parametrize("name", get_study_settings())
def test_huge_integer_in_a_setting_is_one_short_line(name, capsys):
    for value in (HUGE_INTEGER, -HUGE_INTEGER, [[HUGE_INTEGER]], range(HUGE_INTEGER), np.broadcast_to(20, 10**12)):
        with pytest.raises(SettingsError, match=rf"\A{name}: .{{10,400}}\Z"):
            Study(**{name: value})
    for text in (f"{name} = 0x{'f' * 5000}", f"[[part]]\n{name} = 0x{'f' * 5000}"):
        with pytest.raises(SettingsError, match=rf"\A{name}: .*over 60 digits.{{0,300}}\Z"):
            parse_study(text)
    assert main(["simulate", f"--{name.replace('_', '-')}", "9" * 5000]) == 2
    assert len(capsys.readouterr().err) < 400


@pytest.mark.parametrize("option", ["simulate --workers", "run okasa --scale", "app --port"])
@pytest.mark.parametrize("digit_count", [4000, 5000])
def test_huge_integer_in_an_option_is_one_short_line(option, digit_count, capsys):
    assert main([*option.split(), "9" * digit_count]) == 2
    assert len(capsys.readouterr().err) < 400


GRID = f"n = {list(range(20, 220))}\np = {list(range(5, 105))}\nlearner = 't'\nreps = 1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID + "".join(f"[[part]]\nnoise = {index}\n" for index in range(100)), "2,000,000 combinations"),
        (GRID + "[[part]]\n[[part]]\ntrees = 0", "trees: should be"),
        (GRID + "[[part]]\n[[part]]\ncolour = 0", "Unknown setting 'colour'"),
        (GRID + "[[part]]\n[[part]]\nseed = 1", "same seed"),
        ("a" + ".a . 'b'" * 100 + " = 1", "dotted key"),
        (f"format = 0x{'f' * 5000}", "over 60 digits"),
        (f"n = {'9' * 5000}", "thousands of digits"),
    ],
    ids=range(7),
)
def test_study_file_is_refused_before_any_part_is_expanded(text, message, monkeypatch):
    monkeypatch.setattr("cfsim_core.studies.study.resolve_methods", lambda *_: pytest.fail("A part was expanded."))
    with pytest.raises(SettingsError, match=message):
        parse_study(text)


def test_expansion_stops_at_the_first_part_beyond_the_limit():
    with pytest.raises(SettingsError, match="40,000 or more combinations"):
        parse_study(GRID + "".join(f"[[part]]\nnoise = {index}\n" for index in range(3)))


def test_studies_counts_combinations_before_merging_cells():
    part = Study(n=range(20, 1020), learner="t")
    assert Studies(part, part).cells == part.cells
    with pytest.raises(SettingsError, match="100,000 combinations"):
        Studies(*[part] * 100)
