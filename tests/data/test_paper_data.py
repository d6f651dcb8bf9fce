import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cfsim_core.data import nhanes
from cfsim_core.data.prepare import prepare
from cfsim_core.data.sources import MINDSETS, NHANES
from cfsim_core.dgps.mindsets import MindsetsPopulation
from cfsim_core.errors import SettingsError
from cfsim_core.seeds import create_rng


def get_data_path_or_skip(name):
    directory = os.environ.get("CFSIM_DATA")
    if not directory or not (Path(directory) / name).is_file():
        pytest.skip(f"needs {name} in the directory CFSIM_DATA")
    return Path(directory) / name


def test_nhanes_matches_the_reference_table_and_is_cached(tmp_path, monkeypatch):
    source = get_data_path_or_skip(NHANES.file_name)
    expected = pd.read_csv(get_data_path_or_skip("nhanes_2017_18_obesity_diabetes.csv"))
    monkeypatch.setattr(nhanes, "get_data_cache_directory", lambda: tmp_path)
    pd.testing.assert_frame_equal(nhanes.nhanes(source), expected, check_exact=True)
    monkeypatch.setattr(nhanes, "derive_table", None)
    pd.testing.assert_frame_equal(nhanes.nhanes(source), expected, check_exact=True)

    data = prepare(expected, nhanes.TREATMENT, nhanes.OUTCOME)
    assert (len(data.rows), data.left_out["id"]) == (2418, "looks like an identifier")
    unadjusted_difference = data.outcome[data.treatment == 1].mean() - data.outcome[data.treatment == 0].mean()
    assert unadjusted_difference == pytest.approx(0.1144, abs=5e-5)


def test_mindsets_samples_are_disjoint_from_the_test_points():
    path = get_data_path_or_skip(MINDSETS.file_name)
    population = MindsetsPopulation(1, path)
    points, sample = population.covariates(1000, create_rng(0)), population.draw(8000, create_rng(0))
    assert (points.shape, sample.x.shape) == ((1000, 100), (8000, 100))
    assert len(np.unique(np.r_[points[:, -1], sample.x[:, -1]])) == 9000
    file_rows = set(pd.read_csv(path).iloc[:, 1:].itertuples(index=False, name=None))
    assert set(map(tuple, np.c_[sample.treatment, sample.outcome, sample.x[:, :10]])) <= file_rows
    np.testing.assert_array_equal(MindsetsPopulation(1, path).covariates(1000, create_rng(5)), points)
    assert not np.array_equal(MindsetsPopulation(2, path).covariates(1000, create_rng(0)), points)


def test_mindsets_effect_and_invalid_requests(tmp_path):
    population = MindsetsPopulation(0, tmp_path)
    x = np.zeros((3, 100))
    x[:, [1, 5, 6]] = [[4, 1, 0], [4, 0, 0], [13, 1, -1]]  # C1, X1, X2
    np.testing.assert_allclose(population.effect(x), [0.228, 0.278, 0.098])
    with pytest.raises(SettingsError, match="8,000"):
        population.draw(8001, create_rng(0))
    with pytest.raises(SettingsError, match="1,000"):
        population.covariates(1001, create_rng(0))
    with pytest.raises(SettingsError, match="no oracle"):
        population.propensity(x)
