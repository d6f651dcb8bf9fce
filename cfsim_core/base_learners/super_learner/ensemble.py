"""Cross-validate every candidate, then fit the ensemble weights."""

from dataclasses import dataclass, replace

import numpy as np

from cfsim_core.base_learners.ensemble_model import EnsembleMember, EnsembleModel
from cfsim_core.base_learners.interface import BaseLearner, Model, Problem
from cfsim_core.base_learners.mixture import minimize_log_loss, minimize_squared_error
from cfsim_core.base_learners.super_learner.candidates import Candidate, FittedCandidate, Mean
from cfsim_core.base_learners.super_learner.preprocessing import PreprocessedProblem, ProblemScaler
from cfsim_core.base_learners.warm_ups import FOREST, SUPER_LEARNER
from cfsim_core.errors import DataError, SettingsError
from cfsim_core.jit import WarmUp


@dataclass(frozen=True)
class SuperLearner(BaseLearner):
    library: tuple[Candidate, ...]
    folds: int

    def __post_init__(self) -> None:
        titles = [candidate.title for candidate in self.library]
        if not titles or len(set(titles)) < len(titles):
            raise SettingsError(f"library must be non-empty and have unique candidate titles, not {titles}.")
        if self.folds < 2:
            raise SettingsError(f"folds must be at least 2 for a super learner, not {self.folds}.")

    @property
    def warm_ups(self) -> tuple[WarmUp, ...]:
        return (FOREST, SUPER_LEARNER)

    def exclude_candidates(self, *titles: str) -> "SuperLearner":
        if unknown := set(titles) - {candidate.title for candidate in self.library}:
            raise SettingsError(f"The library has no candidate titled {min(unknown)!r}.")
        return replace(self, library=tuple(candidate for candidate in self.library if candidate.title not in titles))

    def fit(self, problem: Problem) -> Model:
        problem = _drop_zero_weight_rows(problem)
        scaler = ProblemScaler.from_problem(problem)
        preprocessed = PreprocessedProblem.from_problem(problem, scaler, self.folds)
        has_variation = scaler.target_span > 0 and scaler.is_varying.any()
        attempts = {
            candidate.title: _try_fit_candidate(candidate, preprocessed) for candidate in self.library if has_variation
        }
        fits = {title: fitted for title, fitted in attempts.items() if fitted}
        if fits:
            weights = dict(zip(fits, _solve_ensemble_weights(list(fits.values()), preprocessed), strict=True))
            members = [EnsembleMember(weight, fits[title].predict) for title, weight in weights.items() if weight > 0]
        else:
            weights = {Mean().title: 1.0}
            members = [EnsembleMember(1.0, Mean.fit_predictor(preprocessed.target, preprocessed.weight))]
        diagnostics = {
            **{f"weight of {candidate.title}": weights.get(candidate.title, 0.0) for candidate in self.library},
            "failed_candidates": float(len(attempts) - len(fits)),
            "constant_columns": float(np.count_nonzero(~scaler.is_varying)),
        }
        nbytes = scaler.is_varying.nbytes + sum(fitted.nbytes for title, fitted in fits.items() if weights[title] > 0)
        return EnsembleModel(members, scaler.select_columns, diagnostics, nbytes, scaler.unscale_prediction)


def _drop_zero_weight_rows(problem: Problem) -> Problem:
    """Rows of weight 0 must not affect scales, fold assignment or the detection of constant columns."""
    if problem.weight is None or problem.weight.all():
        return problem
    rows = np.flatnonzero(problem.weight)
    if not len(rows):
        raise DataError(f"All {len(problem.weight)} rows have weight 0, so there is nothing to fit.")
    clusters = None if problem.clusters is None else problem.clusters[rows]
    return replace(
        problem, table=problem.table[rows], target=problem.target[rows], weight=problem.weight[rows], clusters=clusters
    )


def _try_fit_candidate(candidate: Candidate, preprocessed: PreprocessedProblem) -> FittedCandidate | None:
    if preprocessed.n_folds < 2:  # a single cluster leaves nothing to hold out
        return None
    try:
        fitted = candidate.fit(preprocessed)
    except (ArithmeticError, MemoryError, RuntimeError, ValueError):
        return None
    return fitted if np.isfinite(fitted.held_out).all() else None


def _solve_ensemble_weights(fits: list[FittedCandidate], preprocessed: PreprocessedProblem) -> list[float]:
    solve = minimize_log_loss if preprocessed.is_probability else minimize_squared_error
    return solve(np.array([fitted.held_out for fitted in fits]), preprocessed.target, preprocessed.weight).tolist()
