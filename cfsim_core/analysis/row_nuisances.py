"""Each row's nuisances and doubly robust score. This runs on a worker, so it must not import pandas."""

from dataclasses import dataclass

from cfsim_core.analysis.sources import ObservedSource
from cfsim_core.arrays import Array
from cfsim_core.execution.replication import apply_method, create_fit_cache
from cfsim_core.execution.warm_up import run_warm_ups
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.studies.method import Method


@dataclass(frozen=True)
class RowNuisances:
    propensity: Array
    untreated_outcome: Array
    score: Array
    diagnostics: dict[str, float]


def compute_row_nuisances(observed: ObservedSource, aipw: Method) -> RowNuisances:
    run_warm_ups(aipw.warm_ups)
    diagnostics = apply_method(create_fit_cache(observed, 0), RepetitionKey(aipw, 0)).diagnostics
    propensity, mu0, score = (
        diagnostics.get_row_values(name, observed.n) for name in ("propensity", "mu0", "pseudo-outcome")
    )
    return RowNuisances(propensity, mu0, score, diagnostics.summarize())
