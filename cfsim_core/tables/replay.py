"""One replication, recomputed with its intermediate values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfsim_core.arguments import require_integer
from cfsim_core.arrays import Array
from cfsim_core.dgps import DESIGNS
from cfsim_core.errors import SettingsError
from cfsim_core.execution.replication import apply_method, build_split_plan, create_fit_cache
from cfsim_core.execution.warm_up import run_warm_ups
from cfsim_core.seeds import create_rng
from cfsim_core.stage.procedures import SplitPlan
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource, Scenario
from cfsim_core.studies.study import Cell, Study, require_study

_MAX_CORRELATED_COVARIATES = 30


@dataclass(frozen=True)
class Replay:
    folds: pd.DataFrame
    nuisances: pd.DataFrame  # row, treatment, nuisance, truth, estimate
    pseudo_outcomes: pd.DataFrame  # row, treatment, true_effect, pseudo_outcome
    effects: pd.DataFrame  # point, truth, estimate
    diagnostics: dict[str, float]


def replay(study: Study, replication: int = 0) -> Replay:
    """Recompute the first repetition of one replication, and return its intermediate values.

    The estimates equal those that `run` stores for that repetition. No results are read from or written to the cache.

    Parameters
    ----------
    study : a Study with exactly one cell, that is, one method in one scenario.
    replication : the index of the data set, from 0. It may exceed the study's `reps`.

    Returns
    -------
    Replay with these attributes, of which the first four are DataFrames:
    folds : one row per rotation, fold and role, with the counts `rows` and `treated`.
    nuisances : one row per nuisance prediction, with `row`, `treatment`, `nuisance`, `truth` and `estimate`. Empty if
        the design has no true nuisances.
    pseudo_outcomes : `row`, `treatment`, `true_effect` and `pseudo_outcome`. Empty if the learner has none.
    effects : one row per test point or contrast, with `point`, `truth` and `estimate`.
    diagnostics : scalar diagnostics by name.

    Raises
    ------
    SettingsError : `study` has several cells, or `replication` is not a non-negative integer.

    Examples
    --------
    >>> from cfsim_core import Study
    >>> result = replay(Study(n=200, learner="dr", procedure="cross-fit"), replication=3)
    >>> list(result.effects)
    ['point', 'truth', 'estimate']
    """
    require_study(study)
    if len(study.cells) > 1:
        raise SettingsError(f"A replay takes a study of one method in one setting, and this has {len(study.cells)}.")
    require_integer("replication", replication, 0, 2**53)
    return replay_cell(study.cells[0].scenario, int(replication), study.cells[0].method)


def replay_cell(scenario: Scenario, index: int, method: Method) -> Replay:
    """Recompute the first repetition of `method` on data set `index`. The estimates equal the stored ones."""
    run_warm_ups(method.warm_ups)
    fits, population = create_fit_cache(scenario, index), scenario.population
    result = apply_method(fits, RepetitionKey(method, 0), population)
    x, treatment = fits.sample.x, fits.sample.treatment
    truths = {
        "propensity": lambda: population.propensity(x),
        "mu0": lambda: population.outcome_mean(x, 0),
        "mu1": lambda: population.outcome_mean(x, 1),
        "m": lambda: population.mean_outcome(x),
        "pseudo-outcome": lambda: population.effect(x),
    }
    if not DESIGNS[scenario.dgp].traits.has_true_nuisances:
        truths = {"pseudo-outcome": truths["pseudo-outcome"]}
    parts = [
        pd.DataFrame(
            {"row": rows, "treatment": treatment[rows], "name": name, "truth": truths[name]()[rows], "value": values}
        )
        for name, recorded in result.diagnostics.intermediate_values.items()
        if name in truths
        for rows, values in recorded
    ]
    intermediates = pd.concat(parts) if parts else pd.DataFrame(columns=["row", "treatment", "name", "truth", "value"])
    effects = {"truth": scenario.compute_truth(method.estimand)}
    is_pseudo = intermediates["name"] == "pseudo-outcome"
    return Replay(
        build_fold_table(result.plan, treatment),
        intermediates[~is_pseudo].rename(columns={"name": "nuisance", "value": "estimate"}),
        intermediates[is_pseudo]
        .drop(columns="name")
        .rename(columns={"truth": "true_effect", "value": "pseudo_outcome"}),
        pd.DataFrame(effects | {"estimate": result.estimate}).rename_axis("point").reset_index(),
        result.diagnostics.summarize(),
    )


def propensity_table(cell: Cell) -> pd.DataFrame:
    """Recompute the estimated propensities of the first data set.

    Parameters
    ----------
    cell : an item of `study.cells` whose learner estimates a propensity.

    Returns
    -------
    DataFrame with one row per prediction: `treatment`, `propensity` and `procedure`.

    Examples
    --------
    >>> table = propensity_table(Study(n=200, learner="dr", procedure="k-fold").cells[0])
    """
    rows = replay_cell(cell.scenario, 0, cell.method).nuisances.query("nuisance == 'propensity'")
    return rows[["treatment"]].assign(propensity=rows["estimate"], procedure=cell.method.procedure)


def planned_folds(source: SampleSource, procedure: str, folds: int) -> pd.DataFrame:
    """Tabulate the folds of the first repetition on the first data set. No model is fitted.

    Parameters
    ----------
    source : a cell's `source` or `scenario`.
    procedure : a procedure's name, such as "cross-fit".
    folds : the fold count.

    Returns
    -------
    DataFrame with one row per `rotation`, `fold` (both from 1) and `role`, with the counts `rows` and `treated`.

    Examples
    --------
    >>> table = planned_folds(Study(n=200).cells[0].source, "cross-fit", 3)
    """
    fits = create_fit_cache(source, 0)
    return build_fold_table(build_split_plan(fits, procedure, folds, 0), fits.sample.treatment)


def build_fold_table(plan: SplitPlan, treatment: Array) -> pd.DataFrame:
    """Count the rows of each fold by rotation and combination of roles."""
    rows = []
    for rotation_number, rotation in enumerate(plan.rotations, start=1):
        # A bit for each role, as a row may have several.
        roles = np.zeros(len(plan.fold), int)
        for bit, role_rows in enumerate(rotation):
            roles[role_rows] |= 1 << bit
        for fold, bits in np.unique(np.column_stack([plan.fold, roles]), axis=0):
            block = (plan.fold == fold) & (roles == bits)
            role = " + ".join(name for bit, name in enumerate(rotation._fields) if bits >> bit & 1) or "unused"
            counts = {"rows": int(block.sum()), "treated": int(np.count_nonzero(treatment[block]))}
            rows.append({"rotation": rotation_number, "fold": fold + 1, "role": role} | counts)
    return pd.DataFrame(rows)


def people_table(scenario: Scenario, index: int) -> pd.DataFrame:
    """Tabulate a replication's observations with their true effects, potential outcomes and propensities.

    Parameters
    ----------
    scenario : a cell's `scenario`.
    index : the index of the data set, from 0.

    Returns
    -------
    DataFrame with `scenario.n` rows: `treatment`, `outcome` and `effect`. A design with true nuisances adds
    `untreated_outcome`, `treated_outcome` and `propensity`; the counterfactual outcome has independent noise.

    Examples
    --------
    >>> table = people_table(Study(n=200).cells[0].scenario, 0)
    """
    sample, population = scenario.draw(index), scenario.population
    observed = {"treatment": sample.treatment.astype(int), "outcome": sample.outcome}
    table = pd.DataFrame(observed | {"effect": population.effect(sample.x)})
    if not DESIGNS[scenario.dgp].traits.has_true_nuisances:
        return table
    rng = create_rng(scenario.derive_replication_seed(index), "counterfactual")
    counterfactual_mean = (
        population.outcome_mean(sample.x, sample.treatment) + (1 - 2 * sample.treatment) * table["effect"]
    )
    counterfactual = population.add_noise(counterfactual_mean.to_numpy(), rng)
    return table.assign(
        untreated_outcome=np.where(sample.treatment == 0, sample.outcome, counterfactual),
        treated_outcome=np.where(sample.treatment == 1, sample.outcome, counterfactual),
        propensity=population.propensity(sample.x),
    )


def data_table(scenario: Scenario, index: int) -> pd.DataFrame:
    """Tabulate a replication's observed data.

    Parameters
    ----------
    scenario : a cell's `scenario`.
    index : the index of the data set, from 0.

    Returns
    -------
    DataFrame of shape (n, covariate_count + 2): the covariates by name, `treatment` and `outcome`.

    Examples
    --------
    >>> data_table(Study(n=200, p=5).cells[0].scenario, 0).shape
    (200, 7)
    """
    sample = scenario.draw(index)
    names = [scenario.population.covariate_name(column) for column in range(sample.x.shape[1])]
    return pd.DataFrame(sample.x, columns=names).assign(treatment=sample.treatment, outcome=sample.outcome)


def build_correlation_table(scenario: Scenario, index: int) -> pd.DataFrame:
    x = scenario.draw(index).x[:, :_MAX_CORRELATED_COVARIATES]
    names = [scenario.population.covariate_name(column) for column in range(x.shape[1])]
    return pd.DataFrame(np.corrcoef(x.T), index=pd.Index(names, name="covariate"), columns=names).reset_index()
