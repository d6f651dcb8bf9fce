"""The checks of a user's columns: false alarms, detection and time; and the adjustment for integer codes."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.faulty_data import FAULTS, draw_valid_table
from benchmarks.harness import measure_seconds, print_table
from benchmarks.ordinary_data import MISSING_TYPES, OUTCOME_TYPES, draw_ordinary_table
from cfsim_core import estimate
from cfsim_core.data.prepare import prepare
from cfsim_core.errors import DataError

FIRST_SEED = 1_000_000  # the checks' thresholds were set on lower seeds


def get_refusal(frame: pd.DataFrame) -> str:
    try:
        prepare(frame, "a", "y")
    except DataError as error:
        return str(error)
    return ""


def measure_false_alarms(row_count: int, repeats: int) -> dict[str, Any]:
    settings = enumerate(product(range(repeats), OUTCOME_TYPES, MISSING_TYPES), FIRST_SEED + 10_000 * row_count)
    refusals = [get_refusal(draw_ordinary_table(seed, row_count, *kinds)) for seed, (_, *kinds) in settings]
    return {"rows": row_count, "data sets": len(refusals), "refused": sum(map(bool, refusals))}


def measure_detection(fault: str, repeats: int = 40) -> dict[Any, Any]:
    def is_detected(row_count: int, seed: int) -> bool:
        rng = np.random.default_rng(seed)
        frame = draw_valid_table(rng, row_count)
        added = FAULTS[fault](frame, rng)
        refusal = get_refusal(frame.assign(**added))
        return all(repr(name) in refusal for name in added if name.startswith("bad"))

    seeds = range(FIRST_SEED, FIRST_SEED + repeats)
    return {"fault": fault} | {n: np.mean([is_detected(n, seed) for seed in seeds]) for n in (100, 400, 4000)}


def measure_times() -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    frame = draw_valid_table(rng, 20_000, 50)
    covariates = frame.filter(like="x")
    tables = {
        "continuous": frame,
        "binary outcome": frame.assign(y=frame["y"] > 21),
        "integers": frame.assign(**(10 * covariates).round()),
        "1% of every covariate missing": frame.assign(**covariates.mask(rng.random(covariates.shape) < 0.01)),
    }
    for name, table in tables.items():
        yield {"table": name, "seconds": measure_seconds(partial(prepare, table, "a", "y"), 3)[0]}


def draw_coded_table(seed: int, row_count: int, level_count: int, shape: str) -> pd.DataFrame:
    """`code` is the only confounder, and the effect is 0."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(level_count, size=row_count)
    position = np.linspace(-1.7, 1.7, level_count)
    effects = {
        "categories": rng.normal(size=level_count),
        "faint categories": 0.25 * rng.normal(size=level_count),
        "linear": position,
        "curved": position**2 - 1,
        "step": np.sign(position - 0.3),
    }[shape][codes]
    frame = pd.DataFrame(rng.normal(size=(row_count, 5))).add_prefix("x").assign(code=codes)
    return frame.assign(a=rng.binomial(1, expit(effects)), y=2 * effects + rng.normal(size=row_count))


def measure_codes(row_count: int, level_count: int, shape: str, repeats: int = 60) -> dict[str, Any]:
    """The default analysis, beside the same with `code` as a number only."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + repeats):
        analyze = partial(estimate, draw_coded_table(seed, row_count, level_count, shape), "a", "y", covariates="all")
        default = analyze(repeats=3)
        with patch("cfsim_core.data.classification._P_VALUE", -1):
            as_number = default if len(default.data.columns) == 6 else analyze(repeats=3)
        assert default.se
        assert as_number.se
        rows.append((as_number is not default, default.estimate, default.se, as_number.estimate, as_number.se))
    has_dummies, estimates, errors, number_estimates, number_errors = np.array(rows).T
    return {
        "rows": row_count,
        "codes": level_count,
        "shape": shape,
        "expanded": has_dummies.mean(),
        "bias": estimates.mean(),
        "its error": estimates.std() / np.sqrt(repeats),
        "coverage": np.mean(np.abs(estimates) < 1.96 * errors),
        "bias as a number": number_estimates.mean(),
        "SE ratio": errors.mean() / number_errors.mean(),
    }


if __name__ == "__main__":
    sizes = ((60, 25), (200, 25), (1000, 25), (5000, 10), (20_000, 5))
    print_table("Ordinary data sets", (measure_false_alarms(*size) for size in sizes))
    print_table("Share refused with the columns named, by rows", map(measure_detection, FAULTS))
    print_table("Reading and checking 20,000 rows and 50 covariates", measure_times())
    shapes = ("categories", "faint categories", "linear", "curved", "step")
    grid = [(*size, shape) for size in ((500, 45), (1500, 45), (1500, 150)) for shape in shapes]
    print_table("Integer codes", (measure_codes(*setting) for setting in grid))
