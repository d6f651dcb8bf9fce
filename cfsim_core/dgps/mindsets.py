"""The semi-synthetic design of Okasa (2022), section 4.4: rows of the ACIC 2018 file, whose effects are known."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.data.sources import MINDSETS
from cfsim_core.dgps.okasa import draw_correlated_uniforms, draw_correlation_factor
from cfsim_core.dgps.population import Design, Population, Sample, Traits
from cfsim_core.errors import SettingsError
from cfsim_core.seeds import create_rng

MAX_N = 8_000
TEST_POINT_COUNT = 1_000

_NOISE_COLUMN_COUNT = 90
_COVARIATES = ("S3", "C1", "C2", "C3", "XC", "X1", "X2", "X3", "X4", "X5")


@dataclass(frozen=True)
class MindsetsPopulation(Population):
    """Treatments and outcomes are read from the file. The effect is the only known true function."""

    seed: int
    path: str | Path | None = None

    @cached_property
    def _full_sample(self) -> Sample:
        """All rows, permuted by `seed`. The first TEST_POINT_COUNT are the test points."""
        import pandas as pd

        table = pd.read_csv(MINDSETS.fetch(self.path))
        rng = create_rng(self.seed, "mindsets")
        table = table.iloc[rng.permutation(len(table))]
        noise = draw_correlated_uniforms(len(table), draw_correlation_factor(_NOISE_COLUMN_COUNT, rng), rng)
        x = np.hstack([table[list(_COVARIATES)].to_numpy(np.float64), noise])
        return Sample(x, table["Z"].to_numpy(np.float64), table["Y"].to_numpy(np.float64))

    def covariates(self, n: int, rng: np.random.Generator) -> Array:
        """The first `n` test points, which no training sample contains."""
        if n > TEST_POINT_COUNT:
            raise SettingsError(f"The mindsets design has {TEST_POINT_COUNT:,} test points, not {n:,}.")
        return self._full_sample.x[:n].copy()

    def draw_reference_covariates(self, rng: np.random.Generator) -> Array:
        return self._full_sample.x[TEST_POINT_COUNT:]

    def draw(self, n: int, rng: np.random.Generator) -> Sample:
        if n > MAX_N:
            raise SettingsError(f"The mindsets design draws from a file, so n is at most {MAX_N:,}, not {n:,}.")
        sample = self._full_sample
        indices = TEST_POINT_COUNT + rng.choice(len(sample.x) - TEST_POINT_COUNT, n, replace=False)
        return Sample(sample.x[indices], sample.treatment[indices], sample.outcome[indices])

    def effect(self, x: Array) -> Array:
        x1, x2, c1 = (x[:, _COVARIATES.index(name)] for name in ("X1", "X2", "C1"))
        return 0.228 + 0.05 * (x1 < 0.07) - 0.05 * (x2 < -0.69) - 0.08 * np.isin(c1, (1, 13, 14))

    def propensity(self, x: Array) -> Array:
        _raise_unknown_function("propensity")

    def baseline(self, x: Array) -> Array:
        _raise_unknown_function("untreated outcome")

    def add_noise(self, mean: Array, rng: np.random.Generator) -> Array:
        _raise_unknown_function("noise")

    def covariate_name(self, column: int) -> str:
        return _COVARIATES[column] if column < len(_COVARIATES) else f"noise{column - len(_COVARIATES) + 1}"

    def formulas(self) -> dict[str, str]:
        return {
            "Covariates": rf"\text{{{len(_COVARIATES)} from the file and {_NOISE_COLUMN_COUNT} correlated uniforms}}",
            "Effect": r"\tau(x) = 0.228 + 0.05\,\mathbf{1}(X_1 < 0.07) - 0.05\,\mathbf{1}(X_2 < -0.69)"
            r" - 0.08\,\mathbf{1}(C_1 \in \{1, 13, 14\})",
            "Outcome": r"A \text{ and } Y \text{ as in the file}",
        }


def _raise_unknown_function(function_name: str) -> NoReturn:
    raise SettingsError(f"The mindsets design has no known true {function_name}, so it has no oracle.")


DESIGNS = {
    "mindsets": Design(
        "Learning mindsets (semi-synthetic)",
        "Students modelled on a real trial, with a known effect that is piecewise constant. About a third are treated.",
        MindsetsPopulation,
        {},
        Traits(has_true_nuisances=False),
        MAX_N,
        TEST_POINT_COUNT,
        f"Data: {MINDSETS.credit} {MINDSETS.terms}",
    )
}
