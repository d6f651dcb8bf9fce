"""The methods and cells of one analysis, shared by the page, the command and `estimate`."""

from dataclasses import dataclass, replace
from typing import Any

from cfsim_core.analysis.sources import OUTER_FOLDS, HeldOutSource, ObservedSource
from cfsim_core.data.prepare import Prepared
from cfsim_core.dgps import Sample
from cfsim_core.errors import SettingsError
from cfsim_core.estimands.estimand import CATE
from cfsim_core.estimators import LEARNERS
from cfsim_core.studies.method import Method
from cfsim_core.studies.settings import get_tuning_settings, validate_setting
from cfsim_core.studies.study import MAX_ROWS_TIMES_TREES, Cell, build_methods

# Variation between splits decreases with n, so the default `repeats` is limited to this value divided by n.
_MAX_ROWS_TIMES_REPETITIONS = 250_000
_SHARED_SETTINGS = ("base_learner", "propensity_learner", "clip")
_COMPARISON_SEED_COUNT = 5


def create_observed_source(data: Prepared, seed: Any = 0, name: str = "file") -> ObservedSource:
    sample = Sample(data.x, data.treatment, data.outcome, clusters=data.clusters)
    return ObservedSource.from_sample(sample, validate_setting("seed", seed), name)


@dataclass(frozen=True)
class AnalysisRequest:
    """With a learner of conditional effects, the average comes from TMLE: pointwise results have no joint error."""

    observed: ObservedSource
    average: Method
    conditional: Method | None
    shared_settings: dict[str, Any]  # the settings that the auxiliary methods inherit

    @classmethod
    def from_settings(cls, observed: ObservedSource, learner: str = "tmle", **settings: Any) -> "AnalysisRequest":
        settings = {name: value for name, value in settings.items() if value is not None}
        shared_settings = {
            name: settings[name] for name in (*_SHARED_SETTINGS, *get_tuning_settings()) if name in settings
        }
        names = validate_setting("learner", learner)
        max_repeats = LEARNERS["tmle"].defaults.repeats
        repeats = min(max_repeats, max(1, _MAX_ROWS_TIMES_REPETITIONS // observed.n))
        if not (estimand := LEARNERS[names[0]].estimand).is_pointwise:
            return cls(
                observed,
                _build_single_method(observed, learner=names, **{"repeats": repeats} | settings),
                None,
                shared_settings,
            )
        if estimand is not CATE:
            raise SettingsError(f"An analysis reports effects by row, and {names[0]} estimates: {estimand.title}.")
        conditional = _build_single_method(observed, learner=names, **{"procedure": "k-fold"} | settings)
        return cls(
            observed,
            _build_single_method(observed, learner="tmle", repeats=repeats, **shared_settings),
            conditional,
            shared_settings,
        )

    @property
    def average_cells(self) -> list[Cell]:
        """The difference, then any ratios. They share their fits."""
        names = self.average.estimand.list_outputs(self.observed.traits.has_binary_outcome)
        return [Cell(self.observed, replace(self.average, contrast=name), 1) for name in names]

    @property
    def conditional_cell(self) -> Cell:
        if self.conditional is None:
            raise SettingsError("Effects by row and by group need a learner of conditional effects, such as r or dr.")
        return Cell(HeldOutSource.from_observed(self.observed), self.conditional, OUTER_FOLDS)

    @property
    def comparison_cells(self) -> list[Cell]:
        """Single repetitions of the estimator under other procedures, folds and seeds."""
        procedures = ["in-sample", "k-fold", "cross-fit", "cross-fit-all"]
        settings = {"learner": self.average.learner, "procedure": procedures, "folds": [3, 5], "repeats": 1}
        methods, _ = build_methods(self.observed.traits, **settings | self.shared_settings)
        return [Cell(self.observed, method, _COMPARISON_SEED_COUNT) for method in methods]

    @property
    def scoring_method(self) -> Method:
        """The method that supplies each row's held-out propensity and doubly robust score."""
        return _build_single_method(
            self.observed, learner="aipw", procedure="k-fold", repeats=1, **self.shared_settings
        )

    @property
    def plasmode_method(self) -> Method:
        """The method whose in-sample fits are the plasmode's true nuisances. A deep forest would overfit."""
        return _build_single_method(self.observed, learner="aipw", procedure="in-sample")


def _build_single_method(observed: ObservedSource, **settings: Any) -> Method:
    method, *others = build_methods(observed.traits, **settings)[0]
    if others:
        raise SettingsError("An analysis takes one value for each setting.")
    if observed.n * (method.trees or 1) > MAX_ROWS_TIMES_TREES:
        raise SettingsError(f"n * trees may be at most {MAX_ROWS_TIMES_TREES:,}. Reduce trees={method.trees}.")
    return method
