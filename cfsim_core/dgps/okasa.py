"""The synthetic designs of Okasa (2022), section 4.2. They differ only in the effect and the share treated."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps.population import Design, Population, Sample
from cfsim_core.seeds import create_rng

_REFERENCE_DRAW_COUNT = 200_000
_ACTIVE_COLUMN_COUNT = 5  # the true functions read only these columns; also the minimum of `p`


def draw_correlation_factor(p: int, rng: np.random.Generator) -> Array:
    """The Cholesky factor of a matrix that is uniform over correlation matrices, by the onion method."""
    factor = np.eye(p)
    for k in range(1, p):
        explained_variance = rng.beta(k / 2, (p + 1 - k) / 2)
        direction = rng.standard_normal(k)
        factor[k, :k] = np.sqrt(explained_variance) * direction / np.linalg.norm(direction)
        factor[k, k] = np.sqrt(1 - explained_variance)
    return factor


def draw_correlated_uniforms(n: int, factor: Array, rng: np.random.Generator) -> Array:
    from scipy.special import ndtr

    return np.asarray(ndtr(rng.standard_normal((n, len(factor))) @ factor.T))


def compute_friedman_function(x: Array) -> Array:
    return np.sin(np.pi * x[:, 0] * x[:, 1]) + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3] + x[:, 4] / 2


def _compute_selection_score(x: Array) -> Array:
    """1 + the Beta(2, 4) density at sin(pi x1 x2 x3 x4)."""
    u = np.sin(np.pi * x[:, :4].prod(axis=1))
    return 1 + 20 * u * (1 - u) ** 3


@dataclass(frozen=True)
class FriedmanPopulation(Population):
    effect_function: Callable[[Array], Array]
    effect_formula: str
    default_alpha: Fraction
    seed: int
    share: float | None
    p: int
    noise: float
    confounding: float | None

    @cached_property
    def _correlation_factor(self) -> Array:
        return draw_correlation_factor(self.p, create_rng(self.seed, "correlation", self.p))

    @property
    def _uses_complement(self) -> bool:
        """For `share` > 0.5, scaling would give e(x) > 1, so the propensity is 1 minus the scaled score."""
        return self.share is not None and self.share > 0.5

    @cached_property
    def _alpha(self) -> float:
        if self.share is None:
            return float(self.default_alpha)
        x = draw_correlated_uniforms(
            _REFERENCE_DRAW_COUNT, self._correlation_factor[:4, :4], create_rng(self.seed, "share")
        )
        return min(self.share, 1 - self.share) / float(_compute_selection_score(x).mean())

    def covariates(self, n: int, rng: np.random.Generator) -> Array:
        return draw_correlated_uniforms(n, self._correlation_factor, rng)

    def draw_reference_covariates(self, rng: np.random.Generator) -> Array:
        # Antithetic sampling: 1 - x has the distribution of x, and cancels most of the Monte Carlo error.
        x = draw_correlated_uniforms(
            _REFERENCE_DRAW_COUNT, self._correlation_factor[:_ACTIVE_COLUMN_COUNT, :_ACTIVE_COLUMN_COUNT], rng
        )
        return np.concatenate([x, 1 - x])

    def propensity(self, x: Array) -> Array:
        score = self._alpha * _compute_selection_score(x)
        return 1 - score if self._uses_complement else score

    def baseline(self, x: Array) -> Array:
        return compute_friedman_function(x)

    def effect(self, x: Array) -> Array:
        return self.effect_function(x)

    def add_noise(self, mean: Array, rng: np.random.Generator) -> Array:
        return mean + self.noise * rng.standard_normal(len(mean))

    def outcome_mean(self, x: Array, treatment: Array | float) -> Array:
        """E[Y | x, A]. With `confounding` it includes the selection bias, so an oracle is biased too."""
        causal_mean = super().outcome_mean(x, treatment)
        if not self.confounding:
            return causal_mean
        from scipy.stats import norm

        e = self.propensity(x)
        return causal_mean + self.noise * self.confounding * (treatment - e) * norm.pdf(norm.ppf(e)) / (e * (1 - e))

    def draw_at(self, x: Array, rng: np.random.Generator) -> Sample:
        """Heckman's selection model, which preserves e(x), the noise variance and the random number stream."""
        if not self.confounding:
            return super().draw_at(x, rng)
        from scipy.special import ndtri

        selection_quantile, rho = rng.random(len(x)), self.confounding
        treatment = (selection_quantile < self.propensity(x)).astype(np.float64)
        error = np.sqrt(1 - rho**2) * rng.standard_normal(len(x)) - rho * ndtri(selection_quantile)
        return Sample(x, treatment, super().outcome_mean(x, treatment) + self.noise * error)

    def formulas(self) -> dict[str, str]:
        alpha = rf"\tfrac{{1}}{{{self.default_alpha.denominator}}}" if self.share is None else f"{self._alpha:.3f}"
        complement_prefix = "1 - " if self._uses_complement else ""
        confounder_formula = (
            r"A = \mathbf{1}\big(\Phi(U) > 1 - e(X)\big),\ \ U \sim N(0, 1),\ \ "
            rf"\mathrm{{Corr}}(U, \varepsilon) = {self.confounding}"
        )
        return {
            "Covariates": rf"X_j \sim \mathrm{{Uniform}}(0, 1) \text{{, correlated, }} j = 1, \dots, {self.p}",
            "Propensity": rf"e(x) = {complement_prefix}{alpha}\,\big(1 + 20u(1 - u)^3\big),\ \ "
            r"u = \sin(\pi x_1 x_2 x_3 x_4)",
            "Untreated outcome": r"\mu_0(x) = \sin(\pi x_1 x_2) + 2(x_3 - \tfrac12)^2 + x_4 + \tfrac12 x_5",
            "Effect": rf"\tau(x) = {self.effect_formula}",
            "Outcome": rf"Y = \mu_0(X) + A\,\tau(X) + \varepsilon,\ \ \varepsilon \sim N(0, {self.noise:g}^2)",
        } | ({"Hidden confounder": confounder_formula} if self.confounding else {})


def friedman_design(
    title: str, summary: str, alpha: Fraction, effect: Callable[[Array], Array], formula: str
) -> Design:
    """Create a design with the covariates, propensity and baseline of Okasa (2022), and a custom effect.

    Parameters
    ----------
    title, summary : its display name, and one or two sentences.
    alpha : a unit fraction of at most 1/4 that scales the propensity, alpha (1 + 20 u (1 - u)^3) with
        u = sin(pi x1 x2 x3 x4). About 2 alpha of the observations are treated. The setting `share` overrides it.
    effect : maps covariates in (0, 1) of shape (n, p) to effects of shape (n,). It may read only the first five
        columns, since true average effects are computed from those alone.
    formula : the effect in LaTeX.

    Returns
    -------
    A `Design` with the settings `share`, `p`, `noise` and `confounding`.

    Examples
    --------
    >>> DESIGNS = {"slope": friedman_design("Slope", "Linear in x1.", Fraction(1, 8), lambda x: x[:, 0], "x_1")}
    """
    build = partial(FriedmanPopulation, effect, formula, alpha)
    return Design(title, summary, build, {"share": None, "p": 100, "noise": 1.0, "confounding": None})


DESIGNS = {
    "main": friedman_design(
        "Smooth nonlinear effect",
        "The effect rises in S-curves along x1, x2 and x3. About a quarter are treated.",
        Fraction(1, 8),
        lambda x: 1 + 4 * (1 / (1 + np.exp(-12 * (x[:, :3] - 0.5))) - 0.5).mean(axis=1),
        r"1 + \tfrac43 \sum_{j=1}^{3} \Big(\frac{1}{1 + e^{-12(x_j - 1/2)}} - \frac12\Big)",
    ),
    "zero": friedman_design(
        "No effect",
        "The effect is 0 everywhere. About half are treated.",
        Fraction(1, 4),
        lambda x: np.zeros(len(x)),
        "0",
    ),
    "disjoint": friedman_design(
        "Unrelated arms",
        "The expected treated outcome is 1, so the effect is as complex as the baseline. About half are treated.",
        Fraction(1, 4),
        lambda x: 1 - compute_friedman_function(x),
        r"1 - \mu_0(x)",
    ),
    "constant": friedman_design(
        "Constant effect",
        "The effect is 1 for every observation. About one in six is treated.",
        Fraction(1, 12),
        lambda x: np.ones(len(x)),
        "1",
    ),
    "step": friedman_design(
        "Step effect",
        "The effect jumps from 1 to 2 at x1 = 0.5. About a quarter are treated.",
        Fraction(1, 8),
        lambda x: 1.0 + (x[:, 0] > 0.5),
        r"1 + \mathbf{1}(x_1 > \tfrac12)",
    ),
    "linear": friedman_design(
        "Linear effect",
        "The effect rises linearly along x1 and x2. About a quarter are treated.",
        Fraction(1, 8),
        lambda x: 1 + x[:, 0] / 2 + x[:, 1] / 2,
        r"1 + \tfrac12 x_1 + \tfrac12 x_2",
    ),
}
