"""The regression forest's cluster bootstrap, and averages with its weights."""

import numpy as np
import pytest

from cfsim_core.base_learners import Problem
from cfsim_core.base_learners.forest import Forest


def fit_forest(x, y, weight=None, clusters=None, trees=40):
    learner = Forest(trees, min_leaf=1)
    table = learner.encoder(x)(x)
    return learner.fit(Problem(table, y, weight, False, False, 0, clusters)), table


@pytest.mark.parametrize("weighted", [False, True])
def test_out_of_bag_prediction_excludes_the_whole_cluster(weighted):
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.repeat(np.arange(40), 5))
    x, y, weight = rng.random((40, 3))[clusters], rng.random(40)[clusters], rng.random(200) if weighted else None
    in_cluster = clusters == 7
    baseline_model, table = fit_forest(x, y, weight, 10 * clusters)
    perturbed_model, _ = fit_forest(x, y + 1e6 * in_cluster, weight, 10 * clusters)
    assert perturbed_model.predict(table)[in_cluster].min() > 1e5
    assert perturbed_model.predict_out_of_bag(table)[in_cluster] == pytest.approx(
        baseline_model.predict_out_of_bag(table)[in_cluster]
    )


def test_zero_weight_clusters_do_not_affect_predictions():
    x, clusters = np.random.default_rng(0).random((30, 2)), np.arange(30) // 10
    model, table = fit_forest(x, clusters + 5.0, 1.0 * (clusters == 1), clusters)
    assert model.predict(table) == pytest.approx(6)


@pytest.mark.parametrize(
    ("n", "weighted", "clustered"), [(200, False, False), (200, True, True), (200, False, True), (4000, True, False)]
)
def test_average_uses_the_same_weights_as_predict(n, weighted, clustered):
    rng = np.random.default_rng(0)
    x, y = rng.random((n, 4)), rng.normal(size=n)
    model, table = fit_forest(x, y, rng.random(n) if weighted else None, np.arange(n) // 3 if clustered else None)
    points = table[::7, ::-1]
    means = model.average(np.column_stack([y, np.ones(n), 2 - 3 * y]), table, points)
    expected = model.predict(points)
    assert means == pytest.approx(np.column_stack([expected, np.ones(len(points)), 2 - 3 * expected]))
