"""Sums of curves, one per covariate, fitted by a lasso over their basis functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.additive.basis import Basis, QuantileGrid
from cfsim_core.base_learners.additive.gram_lasso import Covariances, GramLasso, cross_validate
from cfsim_core.base_learners.additive.inner_folds import InnerFolds, split_into_blocks
from cfsim_core.base_learners.interface import Model

_MAX_SCREENED_COLUMNS = 250
_MAX_SIGNIFICANT_COLUMNS = 8
_SIGNIFICANCE_THRESHOLD = 2.0  # in standard errors; a smaller curve is too noisy for a finer basis

ColumnScores = dict[int, float]  # by column index


@dataclass(frozen=True)
class Curves(Model):
    """A fit to the standardised target."""

    intercept: float
    curves: dict[int, tuple[Array, Array]]  # by column: the knots, and the curve's values at them
    curve_sds: ColumnScores  # each curve's standard deviation

    def predict(self, table: Array) -> Array:
        values = (np.interp(table[:, column], *curve) for column, curve in self.curves.items())
        return sum(values, np.full(len(table), self.intercept))

    @property
    def nbytes(self) -> int:
        return sum(knots.nbytes + values.nbytes for knots, values in self.curves.values())


def fit_lines(folds: InnerFolds) -> list[Curves]:
    """Fit a linear lasso. Like every fit here, it returns one model per held-out fold, then the final model."""
    return _fit_nonadaptive_lasso(folds, _build_grids(folds), QuantileGrid.build_linear_basis)


def fit_curves(folds: InnerFolds) -> list[Curves]:
    """Fit an adaptive lasso: a coarse pilot fit selects covariates, which get a lower penalty and a finer basis.

    Each fit has a separate pilot, so a held-out fold does not influence which covariates predict it.
    """
    grids = _build_grids(folds)
    pilots = _fit_nonadaptive_lasso(folds, grids, QuantileGrid.build_coarse_basis)
    curve_sds = [pilot.curve_sds for pilot in pilots]
    refined = [find_significant_columns(pilot, folds) for pilot in pilots]
    coarse = {column: grids[column].build_coarse_basis() for sds in curve_sds for column in sds}
    fine = {column: grids[column].build_fine_basis() for columns in refined for column in columns}
    inverse_penalties = [
        {
            column: sds[column] ** 0.5 * (fine if column in columns else coarse)[column].inverse_penalty_weights
            for column in sds
        }
        for sds, columns in zip(curve_sds, refined, strict=True)
    ]
    return _fit_lasso(folds, coarse | fine, inverse_penalties)


def find_significant_columns(fit: Curves, folds: InnerFolds) -> list[int]:
    """Return the columns with the largest curves, among those above `_SIGNIFICANCE_THRESHOLD`."""
    min_sd = _SIGNIFICANCE_THRESHOLD / np.sqrt(folds.n_units)
    top_columns = _select_top_columns(fit.curve_sds, _MAX_SIGNIFICANT_COLUMNS)
    return [column for column in top_columns if fit.curve_sds[column] > min_sd]


def _build_grids(folds: InnerFolds) -> list[QuantileGrid]:
    return [QuantileGrid.from_column(column[folds.weight > 0]) for column in folds.table.T]


def _fit_nonadaptive_lasso(
    folds: InnerFolds, grids: Sequence[QuantileGrid], build_basis: Callable[[QuantileGrid], Basis]
) -> list[Curves]:
    bases = dict(enumerate(map(build_basis, grids)))
    screened = _screen_columns(folds, bases)
    inverse_penalties = [{column: bases[column].inverse_penalty_weights for column in columns} for columns in screened]
    return _fit_lasso(folds, {column: bases[column] for columns in screened for column in columns}, inverse_penalties)


def _screen_columns(folds: InnerFolds, bases: Mapping[int, Basis]) -> list[list[int]]:
    """Return each fit's columns, at most `_MAX_SCREENED_COLUMNS`: the cross-products are quadratic in their number."""
    if len(bases) <= _MAX_SCREENED_COLUMNS:
        return [list(bases)] * folds.n_fits
    scores: list[ColumnScores] = [{} for _ in range(folds.n_fits)]
    for column, basis in bases.items():
        training_covariances = Covariances.from_held_out_folds(_compute_cross_products(folds, {column: basis}))
        for score, covariances in zip(scores, training_covariances, strict=True):
            score[column] = np.abs(GramLasso(covariances, basis.inverse_penalty_weights).target_products).max()
    return [_select_top_columns(score, _MAX_SCREENED_COLUMNS) for score in scores]


def _select_top_columns(scores: ColumnScores, count: int) -> list[int]:
    return sorted(scores, key=lambda column: -scores[column])[:count]


def _fit_lasso(
    folds: InnerFolds, bases: Mapping[int, Basis], inverse_penalties: Sequence[Mapping[int, Array]]
) -> list[Curves]:
    """Fit i uses the first `len(inverse_penalties[i][column])` basis functions of each column."""
    ends = np.cumsum([0, *map(len, bases.values())])
    terms = {column: np.arange(start, end) for column, start, end in zip(bases, ends, ends[1:], strict=False)}
    term_inverse_penalties = np.zeros((len(inverse_penalties), ends[-1]))
    for row, by_column in zip(term_inverse_penalties, inverse_penalties, strict=True):
        for column, inverse_penalty in by_column.items():
            row[terms[column][: len(inverse_penalty)]] = inverse_penalty
    held_out = _compute_cross_products(folds, bases)
    training_covariances = Covariances.from_held_out_folds(held_out)
    lassos = list(map(GramLasso, training_covariances, term_inverse_penalties))
    solutions = cross_validate(lassos, held_out, folds.n_units)
    fits = []
    for solution, covariances in zip(solutions, training_covariances, strict=True):
        curves, curve_sds = {}, {}
        for column, indices in terms.items():
            if (slopes := solution[1:][indices]).any():
                curves[column] = bases[column].knots, slopes @ bases[column].values
                curve_sds[column] = float(np.sqrt(abs(slopes @ covariances.compute_rows(indices)[:, indices] @ slopes)))
        fits.append(Curves(float(solution[0]), curves, curve_sds))
    return fits


def _compute_cross_products(folds: InnerFolds, bases: Mapping[int, Basis]) -> list[Array]:
    """Return each fold's weighted cross-products of (1, basis functions, target), in blocks to bound memory."""
    width = sum(map(len, bases.values())) + 2
    cross_products = [np.zeros((width, width)) for _ in folds.held_out]
    for total, fold in zip(cross_products, folds.held_out, strict=True):
        for rows in split_into_blocks(fold):
            table = folds.table[rows]
            expanded = [basis.evaluate(table[:, column]) for column, basis in bases.items()]
            block = np.vstack([np.ones(len(rows)), *expanded, folds.target[rows]])
            block *= np.sqrt(folds.weight[rows])
            total += block @ block.T
    return cross_products
