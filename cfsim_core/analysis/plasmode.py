"""Plasmode simulation: a data set's covariates and fitted propensities, with a known synthetic effect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cfsim_core.analysis.row_nuisances import RowNuisances
from cfsim_core.analysis.sources import ObservedSource
from cfsim_core.arrays import Array
from cfsim_core.data.names import to_list
from cfsim_core.data.prepare import Prepared
from cfsim_core.dgps import Sample
from cfsim_core.errors import SettingsError
from cfsim_core.estimands.estimand import CATE, Estimand
from cfsim_core.seeds import create_rng, derive_seed
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource
from cfsim_core.studies.settings import validate_setting
from cfsim_core.studies.study import Cell, build_methods

MAX_ROWS = 32_000
_MAX_TEST_POINTS = 1000
_MAX_EFFECT_SIZE = 10


class EffectShape(NamedTuple):
    title: str
    function: Callable[[Array], Array]  # of a covariate's quantile; ranges from 0 to 2, with mean 1


SHAPES = {
    "smooth": EffectShape("S-curve", lambda u: 2 / (1 + np.exp(-12 * (u - 0.5)))),
    "linear": EffectShape("Linear", lambda u: 2 * u),
    "step": EffectShape("Step", lambda u: 2.0 * (u > 0.5)),
    "constant": EffectShape("Constant", np.ones_like),
}


@dataclass(frozen=True)
class PlasmodeSettings:
    """The synthetic effect and the replication count: the `planted_*` settings without their prefix."""

    shape: str = "smooth"
    along: Sequence[str] = ()  # by default, the two columns with the most distinct values
    size: float = 0.5
    reps: int = 20

    def build_cells(
        self, data: Prepared, observed: ObservedSource, fitted: RowNuisances, nuisance_method: Method
    ) -> list[Cell]:
        source = PlasmodeSource(
            observed, fitted, nuisance_method, self.shape, self.find_feature_indices(data), float(self.size)
        )
        methods, _ = build_methods(observed.traits, learner="t,x,dr,r", procedure="full,cross-fit")
        return [Cell(source, method, self.reps) for method in methods]

    def find_feature_indices(self, data: Prepared) -> tuple[int, ...]:
        """Validate all settings, and return the indices of the columns of `data.x` along which the effect varies."""
        if not isinstance(self.shape, str) or self.shape not in SHAPES:
            raise SettingsError(f"planted_shape: choose from {', '.join(SHAPES)}, not {self.shape!r:.60}.")
        if not (isinstance(self.size, Real) and 0 < self.size <= _MAX_EFFECT_SIZE):
            raise SettingsError(
                f"planted_size: should be above 0 and at most {_MAX_EFFECT_SIZE}, not {self.size!r:.60}."
            )
        validate_setting("reps", self.reps)
        if unknown := [name for name in to_list(self.along) if name not in data.columns]:
            raise SettingsError(f"planted_along: {unknown[0]!r:.60} is not one of {', '.join(data.columns):.300}.")
        if along := to_list(self.along):
            return tuple(map(data.columns.index, along))
        distinct_counts = [len(np.unique(column)) for column in data.x[:2000].T]
        return tuple(sorted(np.argsort(distinct_counts, kind="stable")[-2:].tolist()))


@dataclass(frozen=True)
class PlasmodeSource(SampleSource):
    """Each data set keeps the training rows' covariates, and draws their treatments and outcomes anew.

    The fitted nuisances serve as the true ones. They are in-sample, so that they are functions of the covariates.
    """

    observed: ObservedSource
    fitted: RowNuisances = field(compare=False, repr=False)
    nuisance_method: Method
    shape: str
    columns: tuple[int, ...]  # along which the effect varies
    size: float  # the mean effect, in standard deviations of the outcome

    @property
    def n(self) -> int:  # type: ignore[override]
        return min(self.observed.n - self._test_point_count, MAX_ROWS)

    @property
    def share(self) -> float:
        return float(self.fitted.propensity.mean())

    @property
    def identity(self) -> tuple[tuple[str, Any], ...]:
        return *self.observed.identity, ("planted", f"{self.nuisance_method} {self.shape} {self.columns} {self.size}")

    def compute_truth(self, estimand: Estimand) -> Array:
        assert estimand is CATE
        return self._effect[self._row_permutation[: self._test_point_count]]

    def get_test_points(self, index: int) -> Array:
        return self.observed.sample.x[self._row_permutation[: self._test_point_count]]

    def derive_replication_seed(self, index: int) -> int:
        return derive_seed(self.observed.seed, "planted", index)

    def draw(self, index: int) -> Sample:
        sample, rng = self.observed.sample, create_rng(self.derive_replication_seed(index), "data")
        rows = self._row_permutation[self._test_point_count :][: self.n]
        treatment = (rng.random(self.n) < self.fitted.propensity[rows]).astype(float)
        mean = self._baseline[rows] + treatment * self._effect[rows]
        if sample.has_binary_outcome:
            return Sample(sample.x[rows], treatment, (rng.random(self.n) < mean).astype(float))
        residuals = (sample.outcome - self._baseline)[sample.treatment == 0]
        return Sample(sample.x[rows], treatment, mean + rng.choice(residuals - residuals.mean(), self.n))

    @property
    def _test_point_count(self) -> int:
        return min(_MAX_TEST_POINTS, self.observed.n // 5)

    @cached_property
    def _row_permutation(self) -> Array:
        return create_rng(self.observed.seed, "planted").permutation(self.observed.n)

    @property
    def _baseline(self) -> Array:
        fitted = self.fitted.untreated_outcome
        return fitted.clip(0, 1) if self.observed.sample.has_binary_outcome else fitted

    @cached_property
    def _effect(self) -> Array:
        sample = self.observed.sample
        curves = [SHAPES[self.shape].function(_compute_midranks(sample.x[:, column])) for column in self.columns]
        effect = self.size * sample.outcome.std() * np.mean(curves, axis=0)
        return (self._baseline + effect).clip(0, 1) - self._baseline if sample.has_binary_outcome else effect


def _compute_midranks(values: Array) -> Array:
    """Return ranks scaled to (0, 1). Ties receive their mean rank."""
    ordered = np.sort(values)
    return np.asarray((ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2 / len(values))


def get_published_advice(n: int, share: float) -> str:
    """Okasa (2022), section 6. The boundaries lie between the shares and sizes that the paper studied."""
    smaller_arm = min(share, 1 - share)
    if smaller_arm < 0.2:
        return "With about 15% or fewer in one arm, use the X-learner at any N. DR and R become unstable."
    if smaller_arm >= 0.375:
        return "With balanced arms, prefer the DR-learner or the R-learner. In small samples T is reasonable too."
    if n < 4000:
        return (
            "With about a quarter in one arm and up to 2,000 rows, use the X-learner, on the full sample or cross-fit."
        )
    return "With about a quarter in one arm and several thousand rows, use the DR-learner, cross-fit."
