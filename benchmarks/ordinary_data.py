"""Random valid data sets, which every data check should accept."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cfsim_core.arrays import Array

OUTCOME_TYPES = ("continuous", "skewed", "rounded", "binary", "rare", "count", "ordinal", "zero-inflated")
MISSING_TYPES = ("none", "completely at random", "at random", "at random, in a block", "by treatment")


def draw_ordinary_table(seed: int, row_count: int, outcome_type: str, missing_type: str) -> pd.DataFrame:
    """Draw `a`, `y`, a baseline outcome with a correlation of up to 0.99, and covariates of mixed types."""
    rng = np.random.default_rng(seed)
    covariate_count = int(rng.integers(2, min(50, row_count // 8) + 1))
    correlation = rng.uniform(0, 0.7)
    latent = np.sqrt(correlation) * rng.normal(size=(row_count, 1))
    latent = latent + np.sqrt(1 - correlation) * rng.normal(size=(row_count, covariate_count))
    columns = {f"x{index}": _transform_covariate(values, rng) for index, values in enumerate(latent.T)}

    def draw_index() -> Array:
        first, second = latent[:, 0], latent[:, 1]
        values = latent[:, :5] @ rng.normal(size=min(5, covariate_count))
        values += rng.choice([0, 0.5]) * (first**2 + first * second + 2 * (second > 0))
        return np.asarray((values - values.mean()) / values.std())

    prognosis = 0.7 * draw_index() + 0.7 * rng.normal(size=row_count)
    share = rng.uniform(max(0.1, 20 / row_count), 0.6)
    treatment_index = rng.uniform(0, 1.5) * (0.7 * draw_index() + 0.7 * prognosis)
    is_treated = rng.random(row_count) < expit(np.log(share / (1 - share)) + treatment_index)
    stability = rng.choice([0.5, 0.8, 0.9, 0.95, 0.99])
    noise = np.sqrt(1 - stability**2) * rng.standard_t(rng.choice([4, 100]), row_count)
    follow_up = stability * prognosis + rng.choice([0, 0.3]) * is_treated + noise
    # The baseline is the same measure as the outcome, or the latent score behind it.
    columns["baseline"] = _transform_outcome(prognosis, outcome_type) if rng.random() < 0.5 else prognosis
    frame = pd.DataFrame(columns | {"a": is_treated.astype(int), "y": _transform_outcome(follow_up, outcome_type)})

    # Missingness may depend on the baseline and on x0, which stay complete.
    complete_covariates = np.column_stack([_standardize_ranks(frame["baseline"]), _standardize_ranks(frame["x0"])])
    incomplete = [f"x{index}" for index in range(1, min(covariate_count, int(rng.integers(2, 8))))]
    is_missing = np.zeros(row_count, bool)
    for name in incomplete if missing_type != "none" else ():
        if missing_type != "at random, in a block" or name == incomplete[0]:
            slopes = rng.uniform(-2, 2, 2) * missing_type.startswith("at random")
            log_odds = complete_covariates @ slopes + 1.5 * is_treated * (missing_type == "by treatment")
            is_missing = rng.random(row_count) < expit(log_odds + rng.uniform(-4, -1) - np.log(len(incomplete)))
        frame[name] = frame[name].mask(is_missing)
    return frame


def _standardize_ranks(values: pd.Series) -> Array:
    return np.asarray((values.rank(pct=True) - 0.5) * np.sqrt(12))


def _transform_covariate(values: Array, rng: np.random.Generator) -> Array:
    transforms = [
        values,
        np.exp(values),
        np.round(50 + 12 * values),
        (values > 0.5).astype(int),
        np.clip(np.round(3 + values), 1, 5),
        np.array(list("CADB"))[np.digitize(values, [-0.7, 0, 0.7])],
    ]
    return np.asarray(transforms[rng.integers(len(transforms))])


def _transform_outcome(score: Array, outcome_type: str) -> Array:
    transforms = {
        "continuous": score,
        "skewed": np.exp(score),
        "rounded": np.round(70 + 14 * score),
        "binary": score > 0,
        "rare": score > 1.3,
        "count": np.floor(np.exp(np.minimum(score, 3))),
        "ordinal": np.clip(np.round(4 + 1.5 * score), 1, 7),
        "zero-inflated": np.maximum(score, 0) * 5000,
    }
    return np.asarray(transforms[outcome_type], float)
