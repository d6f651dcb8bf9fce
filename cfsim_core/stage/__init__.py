"""A learner's interface to its rows, their nuisance predictions, and the last-stage regression."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.stage.diagnostics import Diagnostics
from cfsim_core.stage.fits import FitCache, FitRequest, PredictionRequest, Step
from cfsim_core.stage.nuisances import ModelConfiguration, NuisanceModels, require_every_arm
from cfsim_core.stage.procedures import Role, Rotation

NuisancePredictor = Callable[[Rotation, PredictionRequest], Array]


@dataclass
class Stage:
    """The argument of a learner's `estimate` function. It applies the procedure's folds for the learner.

    The stage's n rows are those with the effect role. Their nuisance predictions are held out as the procedure
    specifies. Fits are cached, and shared among the methods of a replication. The engine constructs each stage.

    Examples
    --------
    >>> def estimate_by_r_learner(stage):
    ...     residual = stage.treatment - stage.propensity()
    ...     return stage.regress("r", (stage.outcome - stage.mean_outcome()) / residual, weight=residual**2)
    """

    fits: FitCache
    configuration: ModelConfiguration
    rotations: list[Rotation]  # several if they are pooled
    out_of_bag: frozenset[Role]
    diagnostics: Diagnostics

    @cached_property
    def rows(self) -> Array:
        """The indices of the stage's rows in the sample, of shape (n,). They need not be sorted."""
        rows = np.concatenate([rotation.effect for rotation in self.rotations])
        return require_every_arm(self.fits.sample, rows, "effect")

    @property
    def settings(self) -> Mapping[str, Any]:
        """The values of the settings that the learner and its base learners declare."""
        return self.configuration.settings

    @property
    def fold(self) -> Array:
        """The index of the rotation in which each row was held out, of shape (n,)."""
        return np.repeat(np.arange(len(self.rotations)), [len(rotation.effect) for rotation in self.rotations])

    @property
    def treatment(self) -> Array:
        """The treatments of the stage's rows, of shape (n,)."""
        return self.fits.sample.treatment[self.rows]

    @property
    def outcome(self) -> Array:
        """The outcomes of the stage's rows, of shape (n,)."""
        return self.fits.sample.outcome[self.rows]

    @property
    def clusters(self) -> Array | None:
        """The cluster labels of the stage's rows, of shape (n,), or None without clusters."""
        return self.fits.sample.get_clusters(self.rows)

    def propensity(self) -> Array:
        """Predict e(X) = E[A | X] for the stage's rows, clipped to the method's `clip` bound.

        Returns
        -------
        An array of shape (n,), or (n, arms) with more than two arms. For a continuous treatment, its unclipped mean.
        """
        e = self._predict_at_rows("propensity", self._nuisances.predict_propensity)
        if self.fits.sample.arms is not None:
            e, a = self._clip_propensity(e), self.treatment.astype(np.intp)
            observed_arm_probability = np.where(a == 1, e, 1 - e) if e.ndim == 1 else e[np.arange(len(e)), a]
            self.diagnostics.largest_weight = max(
                float(1 / observed_arm_probability.min()), self.diagnostics.largest_weight or 0
            )
        return self.diagnostics.record_values("propensity", self.rows, e)

    def propensity_at_points(self) -> Array:
        """Predict the clipped e(x) at the test points, averaged over the stage's rotations.

        Returns
        -------
        An array of shape (point_count,), or (point_count, arms) with more than two arms.
        """
        return self._clip_propensity(self._predict_at_points(self._nuisances.predict_propensity))

    def arm_outcome(self, arm: int, where: Array | None = None) -> Array:
        """Predict mu_arm(X) for the stage's rows, from a model fitted on that arm only.

        Parameters
        ----------
        arm : the treatment arm, 0 for control.
        where : a Boolean mask over the stage's rows, of shape (n,). By default all rows.

        Returns
        -------
        An array with one value for each selected row.
        """
        mu = self._predict_at_rows("outcome", partial(self._nuisances.predict_arm_outcome, arm), where)
        return self.diagnostics.record_values(f"mu{arm}", self.rows if where is None else self.rows[where], mu)

    def arm_outcome_at_points(self, arm: int) -> Array:
        """Predict mu_arm(x) at the test points, averaged over the stage's rotations.

        Parameters
        ----------
        arm : the treatment arm, 0 for control.

        Returns
        -------
        An array of shape (point_count,).
        """
        return self._predict_at_points(partial(self._nuisances.predict_arm_outcome, arm))

    def mean_outcome(self) -> Array:
        """Predict m(X) = E[Y | X] for the stage's rows.

        Returns
        -------
        An array of shape (n,).
        """
        return self.diagnostics.record_values(
            "m", self.rows, self._predict_at_rows("outcome", self._nuisances.predict_mean_outcome)
        )

    def joint_outcome(self, arm: int) -> Array:
        """Predict mu(X, arm) for the stage's rows, from one model with the treatment as a covariate.

        In a forest, the treatment is a split candidate in every node.

        Parameters
        ----------
        arm : the treatment arm, 0 for control.

        Returns
        -------
        An array of shape (n,).
        """
        mu = self._predict_at_rows("outcome", partial(self._nuisances.predict_joint_outcome, arm, True))
        return self.diagnostics.record_values(f"mu{arm}", self.rows, mu)

    def joint_outcome_at_points(self, arm: int, force_treatment: bool) -> Array:
        """Predict mu(x, arm) at the test points, averaged over the stage's rotations.

        Parameters
        ----------
        arm : the treatment arm, 0 for control.
        force_treatment : whether the treatment is a split candidate in every node, if the base learner supports that.

        Returns
        -------
        An array of shape (point_count,).
        """
        return self._predict_at_points(partial(self._nuisances.predict_joint_outcome, arm, force_treatment))

    def regress(
        self,
        name: str,
        target: Array,
        where: Array | None = None,
        weight: Array | None = None,
        average: Array | None = None,
    ) -> Array:
        """Fit the last stage: regress a pseudo-outcome on the covariates, and predict at the test points.

        Parameters
        ----------
        name : identifies the regression. It is part of the fit's seed and cache key.
        target : the pseudo-outcome, with one value for each selected row.
        where : a Boolean mask over the stage's rows, of shape (n,). By default all rows.
        weight : the sample weight of each selected row.
        average : k columns, with a row for each selected row, to average with the fitted forest's weights.

        Returns
        -------
        An array of shape (point_count,), or with `average` the weighted averages, of shape (point_count, k).
        """
        assert self.configuration.final is not None
        rows = self.rows if where is None else self.rows[where]
        self.diagnostics.record_values("pseudo-outcome", rows, target)
        # Sorted by row index, so that procedures with the same training rows produce the same fit.
        order = np.argsort(rows)
        fit = FitRequest(
            name, self.configuration.final, rows[order], target[order], None if weight is None else weight[order]
        )
        request = PredictionRequest(columns=None if average is None else average[order])
        return self.fits.predict(fit, request, self.diagnostics.timings, "final")

    def create_rng(self, name: str) -> np.random.Generator:
        """Create a random number generator for the learner.

        Parameters
        ----------
        name : distinguishes the learner's generators.

        Returns
        -------
        A generator whose seed depends only on `name`, the replication and the stage's rows.
        """
        return np.random.default_rng(self.fits.derive_fit_seed(name, self.rows))

    @contextmanager
    def timed(self, is_prediction: bool = False) -> Iterator[None]:
        """Add the CPU time of a `with` block to the last stage's timings.

        The block must not request nuisance predictions, whose time would be counted twice.

        Parameters
        ----------
        is_prediction : whether the time counts as prediction at the test points, rather than as fitting.
        """
        start = time.thread_time()
        yield
        self.diagnostics.timings.steps[object()] = Step("final", time.thread_time() - start, is_prediction)

    @cached_property
    def _nuisances(self) -> NuisanceModels:
        return NuisanceModels(self.fits, self.configuration, self.diagnostics.timings)

    def _predict_at_points(self, predict: NuisancePredictor) -> Array:
        return np.asarray(np.mean([predict(rotation, PredictionRequest()) for rotation in self.rotations], axis=0))

    def _predict_at_rows(self, role: Role, predict: NuisancePredictor, where: Array | None = None) -> Array:
        is_selected = np.zeros(len(self.fits.sample.outcome), bool)
        is_selected[self.rows if where is None else self.rows[where]] = True
        out_of_bag = role in self.out_of_bag
        return np.concatenate(
            [
                predict(
                    rotation, PredictionRequest(rotation.effect[is_selected[rotation.effect]], out_of_bag=out_of_bag)
                )
                for rotation in self.rotations
            ]
        )

    def _clip_propensity(self, e: Array) -> Array:
        """Clip `e` to [clip, 1 - clip], and record which values changed. No other stage code clips propensities."""
        if self.configuration.clip is None:
            return e
        clipped = np.clip(e, self.configuration.clip, 1 - self.configuration.clip)
        self.diagnostics.was_clipped.append((clipped != e).ravel())
        return clipped
