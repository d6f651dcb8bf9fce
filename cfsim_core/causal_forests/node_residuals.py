"""Trees that refit the nuisances on each node's split sample before splitting the node."""

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.causal_forests.nuisances import CompiledLasso, Fold, NuisanceModels, make_fold, predict_by_lasso
from cfsim_core.causal_forests.observations import NuisancePredictions, Observations, orthogonalize
from cfsim_core.forest.growth import Growth, advance_growth, collect_trees
from cfsim_core.forest.honest import HonestTrees
from cfsim_core.forest.moments import Moments
from cfsim_core.jit import kernel

# Relative to the target's standard deviation. Node residuals only rank cuts, so low precision suffices.
_NODE_TOLERANCE = 3e-3


def grow_on_node_residuals(growth: Growth, data: Observations, models: NuisanceModels) -> HonestTrees:
    if isinstance(models.outcome, CompiledLasso) and isinstance(models.treatment, CompiledLasso):
        _grow_with_lassos(growth, data, models.outcome.penalty, models.treatment.penalty)
        return collect_trees(growth)
    split = False
    while len(rows := advance_growth(growth, split, True)):
        if split := _has_every_arm(data, rows):
            _residualize_node(growth.moments, data, rows, models.predict(data, make_fold(rows, rows)))
    return collect_trees(growth)


@kernel
def _grow_with_lassos(growth: Growth, data: Observations, outcome_penalty: float, treatment_penalty: float) -> None:
    """Run the loop of `grow_on_node_residuals` compiled: a Python call costs more than a small node's lasso."""
    # Not literals, because numba would compile a specialization of the callee for each.
    true, false = bool(1), bool(0)
    split = false
    while True:
        rows = advance_growth(growth, split, true)
        if len(rows) == 0:
            return
        split = _has_every_arm(data, rows)
        if split:
            fold = Fold(rows, np.full(len(rows), 1 / len(rows)), rows, false)
            outcome = predict_by_lasso(outcome_penalty, _NODE_TOLERANCE, data, fold, false)
            treatment = predict_by_lasso(treatment_penalty, _NODE_TOLERANCE, data, fold, true)
            _residualize_node(growth.moments, data, rows, NuisancePredictions(outcome, treatment))


@kernel
def _has_every_arm(data: Observations, rows: Array) -> bool:
    for arm in range(data.treatment.shape[1] if data.is_discrete else 0):
        for row in rows:
            if data.treatment[row, arm] == 1:
                break
        else:
            return False
    return True


@kernel
def _residualize_node(moments: Moments, data: Observations, rows: Array, nuisances: NuisancePredictions) -> None:
    responses, regressors = orthogonalize(data, rows, nuisances)
    for i, row in enumerate(rows):
        for k in range(responses.shape[1]):
            moments.responses[row, k] = responses[i, k]
        for k in range(regressors.shape[1]):
            moments.regressors[row, k] = regressors[i, k]
