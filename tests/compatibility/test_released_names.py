"""Every name in fixtures/released_names.txt exists, with its arguments."""

import inspect
import re
from importlib import import_module
from operator import attrgetter

import numpy as np
import pytest
from released_cases import COVARIATES, FIXTURES, FOREST_SETTINGS, SMALL, make_students, run_study

import cfsim_core
from cfsim_core.base_learners import Problem
from cfsim_core.data.prepare import prepare
from cfsim_core.dgps import Population
from cfsim_core.errors import DataError, SettingsError
from cfsim_core.tables.effects import effect_tables

LINES = (FIXTURES / "released_names.txt").read_text(encoding="utf-8").splitlines()
DECLARATIONS = [line for line in LINES if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def instances(tmp_path_factory):
    directory, frame = tmp_path_factory.mktemp("names"), make_students()
    frame.to_csv(directory / "students.csv", index=False)
    study = cfsim_core.Study(**SMALL, learner="dr", procedure="split")
    results, roles = run_study(study, directory), (frame, "coached", "exam_score")
    settings = {"learner": "r", "base_learner": "glm", "trees": 8, "workers": 1}
    settings |= {"planted_shape": "step", "planted_along": ["age"], "planted_size": 1, "planted_reps": 2}
    x = np.random.default_rng(0).random((200, 3))
    outcome, treatment = x.sum(axis=1), np.arange(200) % 2
    forests = {name: getattr(cfsim_core, name)(**options) for name, options in FOREST_SETTINGS.items()}
    return {name: forest.fit(outcome, treatment, X=x) for name, forest in forests.items()} | {
        "ForestRegressor": cfsim_core.ForestRegressor(100, random_state=0).fit(x, outcome),
        "study": study,
        "cell": study.cells[0],
        "results": results,
        "replay": cfsim_core.replay(study, 0),
        "analysis": cfsim_core.estimate(*roles, covariates=COVARIATES, **settings),
        "table": cfsim_core.read_table(directory / "students.csv"),
        "prepared": prepare(*roles, COVARIATES, cluster="school_id"),
        "problem": Problem(x, outcome, None, False, False, 0),
        "effect_tables": effect_tables(tuple(results.batches), person=0, covariate=0),
    }


@pytest.mark.parametrize("declaration", DECLARATIONS, ids=lambda line: line.partition("(")[0])
def test_name_exists_and_takes_its_arguments(declaration, request):
    owner, name, arguments = re.fullmatch(r"(.+):([\w.]+)(?:\((.*)\))?", declaration).groups()
    parent = request.getfixturevalue("instances")[owner[1:-1]] if owner.startswith("<") else import_module(owner)
    value = attrgetter(name)(parent)
    if arguments is not None:
        positional, keywords = (re.findall(r"\w+", text) for text in arguments.partition("*")[::2])
        signature = inspect.signature(value)
        signature.bind(*positional, **dict.fromkeys(keywords))
        assert set(keywords) <= set(signature.parameters)
        for index, expected in enumerate(positional):
            assert expected == "_" or list(signature.parameters)[index] == expected


def test_package_exports_every_released_name():
    names = {match[1] for line in DECLARATIONS if (match := re.match(r"cfsim_core:(\w+)", line))}
    assert len(names) == 17
    assert names <= set(cfsim_core.__all__)


def test_population_requires_exactly_the_released_methods():
    assert Population.__abstractmethods__ == {"covariates", "propensity", "baseline", "effect", "add_noise", "formulas"}


@pytest.mark.parametrize("error", [DataError, SettingsError])
def test_errors_keep_their_base_classes(error):
    assert {ValueError, cfsim_core.CfsimError} <= set(error.__mro__)
