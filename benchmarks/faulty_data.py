"""Invalid columns that the data checks must detect. Each is added to a table with a true effect of 2."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

Fault = Callable[[pd.DataFrame, np.random.Generator], dict[str, Any]]


def draw_valid_table(rng: np.random.Generator, row_count: int, covariate_count: int = 6) -> pd.DataFrame:
    frame = pd.DataFrame(rng.normal(size=(row_count, covariate_count))).add_prefix("x")
    frame["a"] = rng.binomial(1, expit(frame["x0"] / 2))
    frame["y"] = 20 + 2 * frame["a"] + frame["x0"] + frame["x1"] + 2 * rng.normal(size=row_count)
    return frame


def _draw_weight(frame: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    return pd.Series(rng.normal(70, 12, len(frame)), frame.index)


def _draw_column_with_missing(is_missing: pd.Series, rng: np.random.Generator) -> dict[str, Any]:
    return {"bad": np.where(is_missing, np.nan, rng.normal(size=len(is_missing)))}


def _standardize_with_noise(values: pd.Series, rng: np.random.Generator) -> pd.Series:
    return (values - values.mean()) / values.std() + rng.normal(0, 0.5, len(values))


# An error must name every added column that starts with "bad".
FAULTS: dict[str, Fault] = {
    "outcome is a difference": lambda f, rng: {"bad": (w := _draw_weight(f, rng)), "bad_after": w + f["y"]},
    "the same, rounded": lambda f, rng: {"bad": (w := _draw_weight(f, rng)).round(1), "bad_2": (w + f["y"]).round(1)},
    "outcome is a percentage": lambda f, rng: {"bad": (w := _draw_weight(f, rng)), "bad_2": w * (1 + f["y"] / 100)},
    "outcome is a ratio": lambda f, rng: {"bad": (d := rng.lognormal(size=len(f))), "bad_total": d * f["y"]},
    "log of the outcome": lambda f, _: {"bad": np.log(f["y"])},
    "the same, both rounded": lambda f, _: {"bad": np.log(f["y"]).round(3), "y": f["y"].round(1)},
    "squared deviation of the outcome": lambda f, _: {"bad": (f["y"] - 21) ** 2},
    "indicator of the outcome": lambda f, _: {"bad": f["y"] > 23},
    "the same, then rounded": lambda f, _: {"bad": f["y"] > 22, "y": f["y"].round(1)},
    "indicator of a positive outcome": lambda f, _: {"bad": f["y"] > 20, "y": f["y"].where(f["y"] > 20, 0)},
    "outcome is a log ratio": lambda f, rng: {
        "bad": (w := rng.lognormal(size=len(f))),
        "bad_2": w * np.exp(f["y"] / 3),
    },
    "named bins of the outcome": lambda f, _: {"bad": pd.qcut(f["y"], 4, ["low", "fair", "good", "best"]).astype(str)},
    "binary outcome is a threshold": lambda f, _: {"bad": f["y"], "y": f["y"] > 21},
    "binary outcome is a comparison": lambda f, rng: {
        "bad": (w := _draw_weight(f, rng)),
        "bad_after": w + f["y"],
        "y": f["y"] > 21,
    },
    "dose": lambda f, rng: {"bad": f["a"] * rng.uniform(1, 40, len(f))},
    "dose with exceptions": lambda f, rng: {"bad": f["a"] * rng.uniform(1, 40, len(f)) * (f.index % 80 > 0)},
    "arm number": lambda f, rng: {"bad": f["a"] + 2 * rng.integers(2, size=len(f))},
    "treatment is a threshold": lambda f, rng: {"bad": (x := rng.normal(size=len(f))), "a": x > 0},
    "treatment is a sum's threshold": lambda f, rng: {
        "bad": (first := rng.normal(size=len(f))),
        "bad_2": (second := rng.normal(size=len(f))),
        "a": first + second > 0,
    },
    "treatment is a conjunction": lambda f, rng: {
        "bad": (age := rng.integers(18, 90, len(f))),
        "bad_2": (income := rng.lognormal(size=len(f))),
        "a": (age >= 40) & (income < 1.5),
    },
    "missing with a high outcome": lambda f, rng: _draw_column_with_missing(
        _standardize_with_noise(f["y"], rng) > 0.5, rng
    ),
    "the same, in one arm": lambda f, rng: _draw_column_with_missing(
        (_standardize_with_noise(f["y"], rng) > 0.5) & (f["a"] == 1), rng
    ),
    "missing with an extreme outcome": lambda f, rng: _draw_column_with_missing(
        _standardize_with_noise(f["y"], rng).abs() > 1, rng
    ),
    "date of death": lambda f, rng: (
        {"y": f["y"] > 22} | _draw_column_with_missing((f["y"] <= 22) & (f.index % 2 == 0), rng)
    ),
}
