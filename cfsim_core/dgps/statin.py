"""Statins and heart disease: the design of Zivich and Breskin (2021), which Karim and Mondol reuse."""

from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.dgps.population import Design, Population, Traits

COVARIATES = ("diabetes", "age", "risk score", "log LDL")

# The risk score's term in the log odds of treatment: below, between and above the thresholds.
_RISK_THRESHOLDS = np.array([0.05, 0.075, 0.2])
_RISK_STEPS = np.array([0, 0.273, 1.592, 2.641])


def _compute_expit(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(-log_odds))


def _draw_bernoulli(probability: Array, rng: np.random.Generator) -> Array:
    return (rng.random(len(probability)) < probability).astype(np.float64)


def _draw_ages(n: int, rng: np.random.Generator) -> Array:
    """The density is constant from 40 to 60, then decreases linearly to 0 at 75."""
    v = rng.uniform(40, 67.5, n)
    return np.round(np.where(v <= 60, v, 75 - np.sqrt(30 * np.maximum(v - 60, 0))))


def _compute_risk_score(diabetes: Array, age: Array, ldl: Array, frailty: Array | float) -> Array:
    log_age = np.log(age)
    age_term = -2.07 * log_age + 0.051 * log_age**2
    return _compute_expit(4.299 + 3.501 * diabetes + age_term + (4.090 - 1.04 * log_age) * ldl + 0.01 * frailty)


def _compute_disease_probability(x: Array, treatment: int) -> Array:
    diabetes, age, risk, ldl = x.T
    statin_term = -0.75 + 0.35 * (5 - ldl) * (ldl < np.log(130))
    ldl_term = 0.14 * ldl**2 * (ldl > np.log(120))
    untreated_log_odds = -6.25 + 0.45 * np.sqrt(age - 39) + 1.75 * diabetes + 0.29 * np.exp(risk + 1) + ldl_term
    return _compute_expit(untreated_log_odds + treatment * statin_term)


@dataclass(frozen=True)
class StatinPopulation(Population):
    # Frailty is latent, but it affects treatment and outcome only through the risk score, which is observed. So the
    # generating equations are already the true nuisances given the four covariates: nothing has to be integrated out.

    def covariates(self, n: int, rng: np.random.Generator) -> Array:
        age = _draw_ages(n, rng)
        ldl = 0.005 * age + rng.normal(np.log(100), 0.18, n)
        diabetes = _draw_bernoulli(_compute_expit(-4.23 + 0.03 * ldl - 0.02 * age + 0.0009 * age**2), rng)
        frailty = _compute_expit(-5.5 + 0.05 * (age - 20) + 0.001 * age**2 + rng.standard_normal(n))
        return np.column_stack([diabetes, age, _compute_risk_score(diabetes, age, ldl, frailty), ldl])

    def propensity(self, x: Array) -> Array:
        diabetes, age, risk, ldl = x.T
        ldl_term = 0.112 * ldl + 0.973 * (ldl > np.log(160))
        age_term = -0.046 * (age - 30) + 0.003 * (age - 30) ** 2
        risk_term = _RISK_STEPS[np.digitize(risk, _RISK_THRESHOLDS)]
        return _compute_expit(-3.471 + 1.390 * diabetes + ldl_term + age_term + risk_term)

    def baseline(self, x: Array) -> Array:
        return _compute_disease_probability(x, 0)

    def effect(self, x: Array) -> Array:
        return _compute_disease_probability(x, 1) - _compute_disease_probability(x, 0)

    def add_noise(self, mean: Array, rng: np.random.Generator) -> Array:
        return _draw_bernoulli(mean, rng)

    def covariate_name(self, column: int) -> str:
        return COVARIATES[column]

    def formulas(self) -> dict[str, str]:
        return {
            "Age": r"Z = \operatorname{round}(T),\ \ T = \begin{cases} V & V \le 60 \\ "
            r"75 - \sqrt{30(V - 60)} & V > 60 \end{cases},\ \ V \sim \mathrm{Uniform}(40, 67.5)",
            "Log LDL": r"L \sim N(\ln 100 + 0.005 Z,\ 0.18^2)",
            "Diabetes": r"\operatorname{logit} P(D = 1) = -4.23 + 0.03 L - 0.02 Z + 0.0009 Z^2",
            "Frailty (hidden)": r"\operatorname{logit} F \sim N\big({-5.5} + 0.05 (Z - 20) + 0.001 Z^2,\ 1\big)",
            "Risk score": r"\operatorname{logit} R = 4.299 + 3.501 D - 2.07 \ln Z + 0.051 (\ln Z)^2 "
            r"+ 4.090 L - 1.04 L \ln Z + 0.01 F",
            "Propensity": r"\begin{aligned} \operatorname{logit} e(x) = {} & {-3.471} + 1.390 D + 0.112 L "
            r"+ 0.973\,\mathbf{1}(L > \ln 160) - 0.046 (Z - 30) + 0.003 (Z - 30)^2 \\ "
            r"& + 0.273\,\mathbf{1}(0.05 \le R < 0.075) + 1.592\,\mathbf{1}(0.075 \le R < 0.2) "
            r"+ 2.641\,\mathbf{1}(R \ge 0.2) \end{aligned}",
            "Untreated outcome": r"\operatorname{logit} \mu_0(x) = -6.25 + 0.45 \sqrt{Z - 39} + 1.75 D "
            r"+ 0.29 e^{R + 1} + 0.14 L^2\,\mathbf{1}(L > \ln 120)",
            "Effect": r"\tau(x) = \operatorname{expit}\big(\operatorname{logit} \mu_0(x) - 0.75 "
            r"+ 0.35 (5 - L)\,\mathbf{1}(L < \ln 130)\big) - \mu_0(x)",
            "Outcome": r"Y \sim \mathrm{Bernoulli}\big(\mu_0(X) + A\,\tau(X)\big)",
        }


DESIGNS = {
    "statin": Design(
        "Statins and heart disease",
        "A binary outcome, and four confounders with discontinuous and nonlinear effects. About a quarter are treated.",
        lambda seed: StatinPopulation(),  # the population has no random parameters
        {},
        Traits(has_binary_outcome=True),
    ),
}
