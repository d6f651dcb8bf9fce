"""All settings of a study: its own, and those that the designs, learners and base learners declare."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cfsim_core.arguments import format_value
from cfsim_core.base_learners import BASE_LEARNERS, BaseLearnerChoice, UserEstimatorLearner
from cfsim_core.dgps import DESIGNS
from cfsim_core.errors import SettingsError
from cfsim_core.estimators import LEARNERS
from cfsim_core.settings import Setting, parse_name
from cfsim_core.stage.procedures import PROCEDURES


def _parse_base_learner(value: Any) -> BaseLearnerChoice:
    if isinstance(value, UserEstimatorLearner):
        return value
    return parse_name(BASE_LEARNERS, value) if isinstance(value, str) else UserEstimatorLearner.from_estimator(value)


class _OutputNames:
    """A live view, since extensions add estimands."""

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for learner in LEARNERS.values() for name in learner.estimand.outputs))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(name == output for output in self)


_BASE_LEARNER: dict[str, Any] = {"choices": BASE_LEARNERS.keys(), "parse": _parse_base_learner}
_DATA_SETTINGS = (
    Setting("dgp", "Design", "The design.", "main", choices=DESIGNS.keys()),
    Setting(
        "n",
        "Sample size, N",
        "The number of training observations.",
        2000,
        minimum=20,
        maximum=1_000_000,
        steps=(100, 250, 500, 1000, 2000, 4000, 8000, 16000, 32000),
    ),
)
_MODEL_SETTINGS = (
    Setting("learner", "Learners", "The learner.", ("t", "x", "dr"), choices=LEARNERS.keys()),
    Setting(
        "procedure",
        "Procedures",
        "The procedure. By default full,cross-fit; for forests k-fold; for averages cross-fit-all.",
        choices=PROCEDURES.keys(),
    ),
    Setting(
        "base_learner",
        "Base learner",
        "The model of the nuisances. By default forest; for averages super-learner-light.",
        **_BASE_LEARNER,
    ),
    Setting(
        "propensity_learner",
        "Propensity model",
        "The model of the propensity. By default the base learner.",
        **_BASE_LEARNER,
    ),
    Setting(
        "final_learner",
        "Last stage",
        "The model of the last stage. By default the base learner, or a forest for oracle.",
        **_BASE_LEARNER,
    ),
)
_SPLIT_SETTINGS = (
    Setting(
        "folds",
        "Folds",
        "The number of folds. By default 3; for forests 2; for averages 5.",
        type=int,
        minimum=2,
        maximum=20,
        steps=tuple(range(2, 16)),
    ),
    Setting(
        "repeats",
        "Repetitions",
        "How often the split is drawn; the results are pooled by their median. By default 1; for averages 25.",
        type=int,
        minimum=1,
        maximum=100,
        steps=(1, 2, 3, 5, 10, 25, 50, 100),
    ),
    Setting(
        "clip",
        "Propensity clipping",
        "The minimum distance of estimated propensities from 0 and 1. By default 0.01; for averages 5/(sqrt(n) ln n).",
        minimum=1e-6,
        maximum=0.5,
        excludes_maximum=True,
        steps=(0.001, 0.01, 0.025, 0.05, 0.1, 0.2),
    ),
    Setting(
        "contrast",
        "Effect",
        "The average effect to measure. Ratios are on the log scale.",
        "difference",
        choices=_OutputNames(),
    ),
)
_RUN_SETTINGS = (
    Setting(
        "reps",
        "Replications",
        "The number of simulated data sets: one number, or one for each N.",
        20,
        minimum=1,
        maximum=100_000,
        steps=(5, 10, 15, 20, 50, 100, 200, 500, 1000, 2000),
        cardinality="sequence",
    ),
    Setting(
        "validation",
        "Test points",
        "The number of points at which conditional effects are evaluated.",
        2000,
        minimum=2,
        maximum=100_000,
        steps=(200, 500, 1000, 2000, 5000, 10000),
        cardinality="single",
    ),
    Setting("seed", "Seed", "The seed of all random numbers.", 0, minimum=0, maximum=2**53 - 1, cardinality="single"),
)
CORE_SETTING_NAMES = frozenset(s.name for s in (*_DATA_SETTINGS, *_MODEL_SETTINGS, *_SPLIT_SETTINGS, *_RUN_SETTINGS))


def get_design_settings() -> dict[str, Setting]:
    """The settings that any design declares. Their default is None, which selects each design's default."""
    return _index_by_name(_clear_default(s) for design in DESIGNS.values() for s in design.declared_settings.values())


def get_tuning_settings() -> dict[str, Setting]:
    """The settings that any base learner or learner declares. An extension's default is None, as for designs."""
    owners: list[Any] = sorted([*BASE_LEARNERS.values(), *LEARNERS.values()], key=lambda owner: bool(owner.code))
    return _index_by_name(_clear_default(s) if o.code else s for o in owners for s in o.declared_settings.values())


def get_method_settings() -> dict[str, Setting]:
    return _index_by_name([*_MODEL_SETTINGS, *get_tuning_settings().values(), *_SPLIT_SETTINGS])


def get_study_settings() -> dict[str, Setting]:
    """All settings, in the order of a study file."""
    return (
        _index_by_name(_DATA_SETTINGS) | get_design_settings() | get_method_settings() | _index_by_name(_RUN_SETTINGS)
    )


def validate_setting(name: str, value: Any) -> Any:
    """Validate `value`, and return it in the form that `Study` stores."""
    settings = get_study_settings()
    require_known_settings([name], settings)
    return settings[name].validate(value)


def require_known_settings(names: Iterable[str], settings: dict[str, Setting]) -> None:
    if unknown := [name for name in names if name not in settings]:
        raise SettingsError(f"Unknown setting {format_value(unknown[0])}; the settings are {', '.join(settings)}.")


def _index_by_name(settings: Iterable[Setting]) -> dict[str, Setting]:
    """The first declaration of each name."""
    by_name: dict[str, Setting] = {}
    for setting in settings:
        by_name.setdefault(setting.name, setting)
    return by_name


@lru_cache(maxsize=1024)
def _clear_default(setting: Setting) -> Setting:
    """Cached, because a setting builds its validator once."""
    return replace(setting, default=None)
