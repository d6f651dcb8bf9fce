"""Designs for the forest estimators: the last example of EconML's guide, and two similar ones with discrete arms."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps.population import Design, Population, Traits
from cfsim_core.errors import SettingsError
from cfsim_core.seeds import create_rng

_CONFOUNDER_COUNT = 4


@dataclass(frozen=True)
class _ControlledPopulation(Population):
    """The effect varies with uniform columns X; the other columns are normal controls W."""

    arms: ClassVar[int | None]
    effect_columns: ClassVar[slice]
    _micontrol_count: ClassVar[int]

    seed: int
    p: int
    noise: float

    def __post_init__(self) -> None:
        if self.p < (min_covariates := self._feature_count + self._micontrol_count):
            raise SettingsError(f"This design needs at least {min_covariates} covariates, not {self.p}.")

    @property
    def _feature_count(self) -> int:
        return self.effect_columns.stop

    @abstractmethod
    def _build_design_formulas(self) -> dict[str, str]: ...

    def covariates(self, n: int, rng: np.random.Generator) -> Array:
        features = rng.uniform(-1, 1, (n, self._feature_count))
        return np.hstack([features, rng.standard_normal((n, self.p - self._feature_count))])

    def covariate_name(self, column: int) -> str:
        return f"x{column + 1}" if column < self._feature_count else f"w{column - self._feature_count + 1}"

    def add_noise(self, mean: Array, rng: np.random.Generator) -> Array:
        return mean + rng.normal(0, self.noise, len(mean))

    def formulas(self) -> dict[str, str]:
        control_count, effect = self.p - self._feature_count, r"\tau_A(X)" if self.arms == 3 else r"A\,\tau(X)"
        return {
            "Covariates": rf"X \sim \mathrm{{Uniform}}(-1, 1)^{{{self._feature_count}}},\ "
            rf"W \sim N(0, I_{{{control_count}}})",
            **self._build_design_formulas(),
            "Outcome": rf"Y = \mu_0(X, W) + {effect} + \varepsilon,\ \ \varepsilon \sim N(0, {self.noise:g}^2)",
        }


class ExpDose(_ControlledPopulation):
    arms = None
    effect_columns = slice(0, 1)
    _micontrol_count = _CONFOUNDER_COUNT

    @cached_property
    def _slopes(self) -> Array:
        """Shape (2, p): the coefficients of the dose and of the outcome, nonzero on the same controls."""
        rng, slopes = create_rng(self.seed, "exp-dose", self.p), np.zeros((2, self.p))
        slopes[:, 1 + rng.choice(self.p - 1, _CONFOUNDER_COUNT, replace=False)] = rng.standard_normal(
            (2, _CONFOUNDER_COUNT)
        )
        return slopes

    def propensity(self, x: Array) -> Array:
        return x @ self._slopes[0]

    def baseline(self, x: Array) -> Array:
        return x @ self._slopes[1] + 0.5

    def effect(self, x: Array) -> Array:
        return np.exp(2 * x[:, 0])

    def assign(self, x: Array, rng: np.random.Generator) -> Array:
        return self.propensity(x) + rng.standard_normal(len(x))

    def _build_design_formulas(self) -> dict[str, str]:
        dose, outcome = (" ".join(f"{row[j]:+.2f}w_{{{j}}}" for j in np.flatnonzero(row)) for row in self._slopes)
        return {
            "Dose": rf"A = \eta {dose},\ \ \eta \sim N(0, 1)",
            "Untreated outcome": rf"\mu_0(x, w) = 0.5 {outcome}",
            "Effect": r"\tau(x) = e^{2x_1}",
        }


class _ArmsPopulation(_ControlledPopulation):
    effect_columns = slice(0, 2)
    _micontrol_count = 2
    _BASELINE_FORMULA = r"\mu_0(x, w) = x_1 + w_1 + \tfrac12 w_2"

    def baseline(self, x: Array) -> Array:
        return x[:, 0] + x[:, 2] + x[:, 3] / 2


class ThreeArm(_ArmsPopulation):
    arms = 3

    def propensity(self, x: Array) -> Array:
        """Shape (n, 3): the probability of each arm."""
        odds = np.exp(np.column_stack([np.zeros(len(x)), x[:, 0] + x[:, 2], x[:, 3] - x[:, 1]]) / 2)
        return odds / odds.sum(axis=1, keepdims=True)

    def effect(self, x: Array) -> Array:
        """Shape (n, 2): arms 1 and 2 against arm 0."""
        return np.column_stack([1 + x[:, 0], 2 / (1 + np.exp(-6 * x[:, 1]))])

    def assign(self, x: Array, rng: np.random.Generator) -> Array:
        return (rng.random((len(x), 1)) > self.propensity(x).cumsum(axis=1)[:, :-1]) @ np.ones(2)

    def outcome_mean(self, x: Array, treatment: Array | float) -> Array:
        return self.baseline(x) + np.sum(self.effect(x) * (np.reshape(treatment, (-1, 1)) == [1, 2]), axis=1)

    def mean_outcome(self, x: Array) -> Array:
        return self.baseline(x) + np.sum(self.effect(x) * self.propensity(x)[:, 1:], axis=1)

    def _build_design_formulas(self) -> dict[str, str]:
        return {
            "Propensity": r"e_0 : e_1 : e_2 = 1 : e^{(x_1 + w_1)/2} : e^{(w_2 - x_2)/2}",
            "Untreated outcome": self._BASELINE_FORMULA,
            "Effect": r"\tau_0 = 0,\ \ \tau_1(x) = 1 + x_1,\ \ \tau_2(x) = \frac{2}{1 + e^{-6x_2}}",
        }


class Smooth(_ArmsPopulation):
    arms = 2

    def propensity(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-(x[:, 0] + x[:, 2]) / 2))

    def effect(self, x: Array) -> Array:
        return 1 + np.sin(np.pi * x[:, 0] / 2) + x[:, 1] / 2

    def _build_design_formulas(self) -> dict[str, str]:
        return {
            "Propensity": r"e(x, w) = \frac{1}{1 + e^{-(x_1 + w_1)/2}}",
            "Untreated outcome": self._BASELINE_FORMULA,
            "Effect": r"\tau(x) = 1 + \sin(\tfrac\pi2 x_1) + \tfrac12 x_2",
        }


DESIGNS = {
    "exp-dose": Design(
        "Continuous dose",
        "The effect of a dose grows exponentially along x1. Four of the many controls confound it.",
        ExpDose,
        {"p": 51, "noise": 0.0},
        Traits("continuous"),
    ),
    "three-arm": Design(
        "Three arms",
        "One treatment's effect rises along x1, the other's along x2. Each arm has about a third of the observations.",
        ThreeArm,
        {"p": 12, "noise": 1.0},
        Traits("multi-valued"),
    ),
    "smooth": Design(
        "Smooth effect, few covariates",
        "The effect is smooth in x1 and x2, where intervals should have nominal coverage. About half are treated.",
        Smooth,
        {"p": 6, "noise": 1.0},
    ),
}
