"""A synthetic data set with a known effect of a coaching programme on exam scores."""

import numpy as np
import pandas as pd

from cfsim_core.seeds import create_rng

TREATMENT, OUTCOME, CLUSTER, ID = "coached", "exam_score", "school_id", "student_id"
COVARIATES = ("age", "gender", "area", "first_generation", "family_income", "prior_score", "study_hours")
TRUE_AVERAGE_EFFECT = 4.0  # 3 + 2.5 * 0.4, as the prior score's term averages to 0

_ROW_COUNT = 2_000
_SCHOOL_COUNT = 80
_FIRST_GENERATION_PROBABILITY = 0.4
_MISSING_PROBABILITY = 0.01


def example_table(seed: int = 0) -> pd.DataFrame:
    """Generate 2,000 students in 80 schools, with an average treatment effect of 4.

    Coaching adds 3 points, 2.5 more for first-generation students, and 0.15 per point of prior score below 60.
    The propensity rises with prior score and income, so the unadjusted difference is about twice the effect. Values
    are missing completely at random, so the complete rows have the same average effect.

    Parameters
    ----------
    seed : the random seed. Equal seeds give equal tables.

    Returns
    -------
    DataFrame of shape (2000, 12): `student_id`, the cluster `school_id`, the date `enrolled_on`, the seven
    `COVARIATES`, the treatment `coached` and the outcome `exam_score`. About 1% of `family_income` and of
    `study_hours` is missing.

    Examples
    --------
    >>> example_table(seed=1).shape
    (2000, 12)
    """
    rng = create_rng(seed, "example")
    school = rng.integers(_SCHOOL_COUNT, size=_ROW_COUNT)
    area = rng.choice(["City", "Suburb", "Town", "Rural"], _SCHOOL_COUNT, p=[0.35, 0.3, 0.2, 0.15])[school]
    is_first_generation = rng.random(_ROW_COUNT) < _FIRST_GENERATION_PROBABILITY
    socioeconomic_status = rng.standard_normal(_ROW_COUNT)
    ability = 0.4 * socioeconomic_status + np.sqrt(1 - 0.4**2) * rng.standard_normal(_ROW_COUNT)
    prior_score = np.round(60 + 10 * ability, 1)
    income = np.round(48_000 * np.exp(0.45 * socioeconomic_status - 0.2 * is_first_generation), -2)
    hours = np.round(rng.gamma(4, 2, _ROW_COUNT), 1)

    log_odds = -0.5 + 0.55 * ability + 0.3 * socioeconomic_status + 0.06 * (hours - 8) + 0.4 * (area == "City")
    is_coached = rng.random(_ROW_COUNT) < 1 / (1 + np.exp(-log_odds))
    untreated_outcome = 48 + 6 * ability + 1.5 * socioeconomic_status + 3 * np.sqrt(hours) + 2 * (area == "City")
    effect = 3 + 2.5 * is_first_generation + 0.15 * (60 - prior_score)
    noise = rng.normal(0, 1.5, _SCHOOL_COUNT)[school] + rng.normal(0, 4, _ROW_COUNT)

    frame = pd.DataFrame(
        {
            ID: [f"S{number:04d}" for number in range(1, _ROW_COUNT + 1)],
            CLUSTER: 101 + school,
            "enrolled_on": np.datetime64("2024-08-15") + rng.integers(45, size=_ROW_COUNT),
            "age": rng.integers(16, 20, _ROW_COUNT),
            "gender": rng.choice(["Female", "Male"], _ROW_COUNT),
            "area": area,
            "first_generation": np.where(is_first_generation, "yes", "no"),
            "family_income": income,
            "prior_score": prior_score,
            "study_hours": hours,
            TREATMENT: np.where(is_coached, "yes", "no"),
            OUTCOME: np.round(untreated_outcome + is_coached * effect + noise, 1),
        }
    )
    for name in ("family_income", "study_hours"):
        frame[name] = frame[name].mask(rng.random(_ROW_COUNT) < _MISSING_PROBABILITY)
    return frame
