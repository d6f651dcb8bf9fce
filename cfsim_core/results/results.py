"""A study's stored replications as tidy tables."""

from collections import defaultdict
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cfsim_core.arguments import format_value, require_type
from cfsim_core.arrays import Array
from cfsim_core.base_learners import UserEstimatorLearner
from cfsim_core.errors import SettingsError
from cfsim_core.measures import MEASURES
from cfsim_core.measures.estimate import Estimate, fit_log_log_slope
from cfsim_core.results.batch import Batch, compute_paired_difference
from cfsim_core.studies.settings import get_design_settings, get_method_settings, get_study_settings
from cfsim_core.studies.study import Studies, Study, require_study

_KEY_COLUMNS = ("dgp", "n", "learner", "procedure")
_HEADLINE_MEASURES = ("rmse", "mae", "bias", "sd", "model_se", "coverage", "clipped", "seconds")


class Results:
    """The stored replications of a study, as `run` returns them.

    Failed replications are counted and excluded from the measures. Tables have the setting columns `dgp`, `n`,
    `learner` and `procedure`, and one for each name in `varied`.

    Parameters
    ----------
    study : the Study or Studies that was run.
    batches : the replications of each cell, in the order of `study.cells`.

    Attributes
    ----------
    study, batches : as given.
    varied : the names of the other settings that take several values.

    Examples
    --------
    >>> from cfsim_core import Study, run
    >>> results = run(Study(n=[200, 400], learner=["t", "x"], procedure="full", reps=5), progress=False)
    >>> len(results.batches)
    4
    """

    def __init__(self, study: Study | Studies, batches: list[Batch]) -> None:
        require_study(study)
        require_type("batches", batches, list | tuple, "a list of batches")
        for batch in batches:
            require_type("Each item of batches", batch, Batch, "a Batch")
        self.study, self.batches = study, batches
        self._method_settings = get_method_settings()
        self._settings = get_study_settings()
        self.varied = [
            name
            for name in (*get_design_settings(), "validation", *self._method_settings)
            if name not in _KEY_COLUMNS
            and len({value for part in study.parts for value in _get_setting_values(part, name)}) > 1
        ]

    def get_settings(self, batch: Batch) -> dict[str, Any]:
        """Return the settings that distinguish `batch` from the study's other batches, by name."""
        values = _get_all_settings(batch)
        return {name: values.get(name) for name in (*_KEY_COLUMNS, *self.varied)}

    def summary(self) -> pd.DataFrame:
        """Tabulate every measure with its Monte Carlo standard error.

        Returns
        -------
        DataFrame with one row per cell and measure: the setting columns, `measure`, `value`, `mcse`, and the counts of
        successful (`reps`) and `failed` replications. A cell without a success has one row, whose `value` is NaN.

        Examples
        --------
        >>> rmse = results.summary().query("measure == 'rmse'")
        """
        rows = [
            self.get_settings(batch)
            | {"measure": name, "value": estimate.value, "mcse": estimate.mcse}
            | {"reps": len(batch.indices), "failed": len(batch.failures)}
            for batch in self.batches
            for name, estimate in (batch.measures or {"rmse": Estimate(np.nan, np.empty(0))}).items()
        ]
        return self._build_table(rows, "measure", "value", "mcse", "reps", "failed")

    def headline(self) -> pd.DataFrame:
        """Tabulate the main measures for display.

        Returns
        -------
        DataFrame with one row per cell: the setting columns, each measure as text in the form "value (mcse)", `reps`
        and `failed`.

        Examples
        --------
        >>> text = results.headline().to_string(index=False)
        """
        rows = [
            {name: "" if value is None else value for name, value in self.get_settings(batch).items()}
            | {name: str(batch.measures[name]) for name in _HEADLINE_MEASURES if name in batch.measures}
            | {"reps": len(batch.indices), "failed": len(batch.failures)}
            for batch in self.batches
        ]
        return pd.DataFrame(rows).filter([*_KEY_COLUMNS, *self.varied, *_HEADLINE_MEASURES, "reps", "failed"])

    def replications(self) -> pd.DataFrame:
        """Tabulate the individual replications.

        Returns
        -------
        DataFrame with one row per cell and replication: the setting columns, `replication`, times, diagnostics, and
        `failure` (the reason, if it failed). `scenario` and `method` together identify the cell. Average effects add
        `estimate`, `se` and `truth`, the format that R's rsimsum reads, and `ci_low` and `ci_high` if the learner
        supplies its own bounds. Conditional effects add `mean_error` and `mse` over the test points.

        Examples
        --------
        >>> seconds = results.replications().groupby("method")["seconds"].sum()
        """
        rows, scenarios = [], []
        for batch in self.batches:
            settings = self.get_settings(batch)
            varied = [
                f"{k}={settings[k]}" for k in self.varied if k in self._method_settings and settings[k] is not None
            ]
            method = " ".join([settings["learner"], settings["procedure"], *varied])
            data_settings = [
                k for k in settings if k not in ("dgp", *self._method_settings) and settings[k] is not None
            ]
            scenario = " ".join([settings["dgp"], *(f"{k}={settings[k]}" for k in data_settings)])
            scenarios += [scenario] * len(batch.replications)
            errors = _compute_replication_errors(batch) if batch.cell.method.estimand.is_pointwise else {}
            for index, replication in sorted(batch.replications.items()):
                row = {"method": method, "replication": index} | errors.get(index, {})
                if not batch.cell.method.estimand.is_pointwise:
                    row |= {"estimate": replication.estimate, "se": replication.se, "truth": batch.true_average}
                if replication.pooled and replication.pooled.ci_low is not None:
                    row |= {"ci_low": replication.pooled.ci_low, "ci_high": replication.pooled.ci_high}
                rows.append(settings | row | replication.diagnostics | {"failure": replication.failure})
        extra_columns = dict.fromkeys(name for row in rows for name in row if name not in (*settings, "failure"))
        return self._build_table(rows, *extra_columns, "failure").assign(scenario=scenarios)

    def estimates(self, **settings: Any) -> Array:
        """Read the estimates of one cell's successful replications.

        Parameters
        ----------
        **settings : values that select exactly one cell, such as `learner="x"`.

        Returns
        -------
        Array of shape (replication_count, test_point_count) for conditional effects, with the test points repeated for
        each effect if there are several; of shape (replication_count,) for an average effect.

        Raises
        ------
        SettingsError : `settings` match no cell or several.

        Examples
        --------
        >>> mean_estimates = results.estimates(learner="x", n=400).mean(axis=0)
        """
        batch = self.batch(**settings)
        if not batch.cell.method.estimand.is_pointwise:
            return batch.pool_averages().value
        return np.array([entry.estimate for entry in batch.read_entries()])

    def batch(self, **settings: Any) -> Batch:
        """Select the replications of one cell.

        Parameters
        ----------
        **settings : values that select exactly one cell. None matches a setting that the cell lacks.

        Returns
        -------
        Batch, with its `cell`, its `measures` by name and the `indices` of its successful replications.

        Raises
        ------
        SettingsError : `settings` match no cell or several.
        """
        for name, value in settings.items():
            require_type(name, value, str | Real | None, "one number or name")
        unset = dict.fromkeys(self._settings)
        matches = [batch for batch in self.batches if settings.items() <= (unset | _get_all_settings(batch)).items()]
        if len(matches) != 1:
            names = ", ".join((*_KEY_COLUMNS, *self.varied))
            requested = ", ".join(f"{name}={format_value(value)}" for name, value in settings.items()) or "no settings"
            raise SettingsError(f"{len(matches)} cells match {requested}. Name exactly one by {names}.")
        return matches[0]

    def differences(self, measure: str = "rmse") -> pd.DataFrame:
        """Compare the methods that share a scenario, estimand and contrast, paired by data set.

        Parameters
        ----------
        measure : a name from the `measure` column of `summary()`.

        Returns
        -------
        DataFrame with one row per pair: the first method's setting columns, the second's with the prefix `other_`,
        `measure`, `value` (first minus second), `mcse`, and `reps`, the count of replications where both succeeded.

        Raises
        ------
        SettingsError : `measure` is unknown.

        Examples
        --------
        >>> significant = results.differences("mae").query("abs(value) > 2 * mcse")
        """
        _require_measure(measure)
        by_scenario = defaultdict(list)
        for batch in self.batches:
            by_scenario[batch.cell.scenario, batch.cell.method.estimand, batch.cell.method.contrast].append(batch)
        extra_columns = [f"other_{name}" for name in (*_KEY_COLUMNS, *self.varied) if name in self._method_settings]
        rows = []
        for batches in by_scenario.values():
            for index, first in enumerate(batches):
                for second in batches[index + 1 :]:
                    difference, count = compute_paired_difference(first, second, measure)
                    if difference is not None:
                        other = {f"other_{name}": value for name, value in self.get_settings(second).items()}
                        columns = {
                            "measure": measure,
                            "value": difference.value,
                            "mcse": difference.mcse,
                            "reps": count,
                        }
                        rows.append(self.get_settings(first) | other | columns)
        return self._build_table(rows, *extra_columns, "measure", "value", "mcse", "reps")

    def slopes(self, measure: str = "rmse") -> pd.DataFrame:
        """Estimate convergence rates as the least-squares slope of log `measure` on log N.

        Parameters
        ----------
        measure : a name from the `measure` column of `summary()`. The RMSE has slope -0.5 under root-N convergence.

        Returns
        -------
        DataFrame with one row per method and design: the setting columns except `n`, `measure`, `slope` and `mcse`.
        `slope` is NaN if there is only one N or a value is not positive.

        Raises
        ------
        SettingsError : `measure` is unknown.

        Examples
        --------
        >>> rates = results.slopes("sd")[["learner", "slope"]]
        """
        _require_measure(measure)
        curves = defaultdict(list)
        for batch in self.batches:
            if measure in batch.measures:
                curves[replace(batch.cell.scenario, n=0), batch.cell.method].append(batch)
        rows = []
        for batches in curves.values():
            points = [
                (batch.cell.scenario.n, batch.measures[measure].value, batch.measures[measure].mcse)
                for batch in batches
            ]
            slope, mcse = fit_log_log_slope(*np.array(points).T)
            rows.append(self.get_settings(batches[0]) | {"measure": measure, "slope": slope, "mcse": mcse})
        return self._build_table(rows, "measure", "slope", "mcse").drop(columns="n")

    def warnings(self) -> list[str]:
        """List failed replications, poor overlap and failed super learner candidates.

        Returns
        -------
        List of messages, each prefixed with its method and scenario.

        Examples
        --------
        >>> text = " ".join(results.warnings())
        """
        return [
            f"{batch.cell.method.label} ({self._format_scenario(batch)}): {warning}"
            for batch in self.batches
            for warning in batch.list_warnings()
        ]

    def _format_scenario(self, batch: Batch) -> str:
        settings = self.get_settings(batch)
        return ", ".join(
            [settings["dgp"], *(f"{k} = {settings[k]}" for k in ("n", *self.varied) if settings[k] is not None)]
        )

    def _build_table(self, rows: list[dict[str, Any]], *columns: str) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=[*_KEY_COLUMNS, *columns, *self.varied])
        # The nullable dtype keeps integer settings integral where some methods lack them.
        return table.astype(
            {name: "Int64" for name in self.varied if self._settings[name].type is int and name != "validation"}
        )


def _compute_replication_errors(batch: Batch) -> dict[int, dict[str, Any]]:
    truth = batch.truth
    errors = zip(batch.indices, (entry.estimate - truth for entry in batch.read_entries()), strict=True)
    return {index: {"mean_error": error.mean(), "mse": np.mean(error**2)} for index, error in errors}


def _get_all_settings(batch: Batch) -> dict[str, Any]:
    values = dict(batch.cell.source.identity) | batch.cell.method.to_dict()
    return {name: str(value) if isinstance(value, UserEstimatorLearner) else value for name, value in values.items()}


def _get_setting_values(study: Study, name: str) -> tuple[Any, ...]:
    values = getattr(study, name)
    return values if isinstance(values, tuple) else (values,)


def _require_measure(measure: str) -> None:
    if not isinstance(measure, str) or measure not in MEASURES:
        raise SettingsError(f"Unknown measure {format_value(measure)}; choose from {', '.join(MEASURES)}.")
