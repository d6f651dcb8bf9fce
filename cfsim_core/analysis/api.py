"""Analysing a DataFrame from Python or the command line."""

from collections.abc import Iterable
from dataclasses import fields
from functools import cached_property
from typing import Any

import pandas as pd

from cfsim_core.analysis import summaries, unadjusted
from cfsim_core.analysis.plasmode import PlasmodeSettings
from cfsim_core.analysis.request import AnalysisRequest, create_observed_source
from cfsim_core.analysis.row_nuisances import RowNuisances, compute_row_nuisances
from cfsim_core.data.na_values import NaValues
from cfsim_core.data.prepare import Prepared, prepare
from cfsim_core.errors import SettingsError
from cfsim_core.estimands.estimand import ATE
from cfsim_core.estimators import LEARNERS
from cfsim_core.execution.api import compute_batches
from cfsim_core.execution.background import BackgroundCall
from cfsim_core.execution.local_workers import get_shared_workers
from cfsim_core.execution.workers import Workers
from cfsim_core.results.batch import Batch
from cfsim_core.storage.store import Store
from cfsim_core.studies.describe import describe_methods
from cfsim_core.studies.extensions import reload_extensions
from cfsim_core.studies.method import Method
from cfsim_core.studies.study import Cell
from cfsim_core.tables.averages import build_fold_estimate_table
from cfsim_core.tables.ranking import ranking

JSON_FORMAT = 1


def estimate(
    frame: pd.DataFrame,
    treatment: str,
    outcome: str,
    *,
    covariates: Iterable[str] | None = None,
    cluster: str | None = None,
    treated: object = None,
    event: object = None,
    exclude: Iterable[str] = (),
    categorical: Iterable[str] = (),
    id: str | None = None,
    na_values: NaValues = None,
    missing: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> "Analysis":
    """Estimate the effect of a binary treatment from a table. No results are written to the cache.

    Parameters
    ----------
    frame : DataFrame with one row per observation. It is not modified.
    treatment : the name of a column with two values.
    outcome : the name of a column with numbers or two labels.
    covariates : required. The names of columns that precede the treatment, "all" for every usable column not in
        `exclude`, or `[]` for the difference of means in a randomised trial.
    cluster : the name of a column that identifies groups of dependent rows. Folds and standard errors respect them.
    treated, event : the value or value label that is coded 1, of the treatment and of an outcome with two values.
    exclude : columns that `covariates="all"` omits.
    categorical : covariates to encode as categories, regardless of their inferred kind.
    id : a column that identifies the rows in `overlap` and `effects`.
    na_values : values or value labels that mean missing: a list for all columns, or a mapping by column.
    missing : "drop" drops incomplete rows; "indicator" keeps rows that lack only covariates. By default rows are
        dropped unless their loss depends on the outcome.
    seed : the seed of the folds and the fits.
    workers : the number of worker processes; by default one per core.
    progress : whether to show a progress bar.
    **settings : the method settings of a Study, with one value each: `learner` (default "tmle"), `procedure`,
        `base_learner`, `folds`, `repeats`, `clip` and others. With a learner of conditional effects, the average effect
        still comes from TMLE. `planted_shape` ("smooth", "linear", "step" or "constant"), `planted_along` (column
        names), `planted_size` (the mean effect in outcome standard deviations, default 0.5) and `planted_reps` (default
        20) define the plasmode simulation behind `ranking`.

    Returns
    -------
    Analysis, with the scalars `estimate`, `se`, `ci_low` and `ci_high`, and tables that are computed on access.

    Raises
    ------
    DataError : a column cannot be used in its role, too few rows remain, or the fit fails.
    SettingsError : `covariates` is omitted, or a setting is invalid.

    Examples
    --------
    >>> from cfsim_core.data.example import example_table
    >>> analysis = estimate(example_table(), "coached", "exam_score", covariates="all", cluster="school_id")
    >>> analysis.n
    1960
    """
    reload_extensions()
    options: dict[str, Any] = {"exclude": exclude, "categorical": categorical, "id": id, "na_values": na_values}
    data = prepare(frame, treatment, outcome, covariates, cluster, treated, event, missing=missing, **options)
    plasmode_names = [field.name for field in fields(PlasmodeSettings) if f"planted_{field.name}" in settings]
    plasmode_settings = PlasmodeSettings(**{name: settings.pop(f"planted_{name}") for name in plasmode_names})
    plasmode_settings.find_feature_indices(data)  # validates the settings before any fit
    return Analysis(
        data,
        AnalysisRequest.from_settings(create_observed_source(data, seed), **settings),
        plasmode_settings,
        get_shared_workers(workers),
        progress,
    )


class Analysis:
    """The result of `estimate`. The average effect is computed on construction, and each table on first access.

    The tables are `columns`, `balance`, `overlap`, `comparison`, `effects`, `groups` and `ranking`. All but `columns`
    raise SettingsError if the analysis has no covariates. `str(analysis)` is a text summary.

    Attributes
    ----------
    estimate : the average effect, treated minus untreated; a risk difference for a binary outcome.
    se, ci_low, ci_high : its standard error and 95% interval, or None if the learner has none.
    average : those four values as an Interval.
    ratios : for a binary outcome, the Interval of "risk-ratio" and "odds-ratio" where defined. A ratio's `se` is that
        of its logarithm.
    n : the number of observations used.
    notes : messages on dropped rows, the interpretation of columns, clipping and overlap.
    data, request : the encoded data and the methods to apply.

    Examples
    --------
    >>> from cfsim_core.data.example import example_table
    >>> analysis = estimate(example_table(), "coached", "exam_score", covariates="all", learner="dr")
    >>> len(analysis.effects), len(analysis.groups)
    (1960, 5)
    """

    def __init__(
        self,
        data: Prepared,
        request: AnalysisRequest,
        plasmode_settings: PlasmodeSettings,
        workers: Workers,
        progress: bool,
    ) -> None:
        self.data, self.request, self._plasmode_settings = data, request, plasmode_settings
        self._workers, self._progress, self._store = workers, progress, Store()
        if data.covariates:
            batches = self._compute_batches(request.average_cells)
            self.ratios = summaries.summarize_average_effects(batches, request.observed)
            self.notes = [*data.notes, *summaries.describe_diagnostics(batches), *batches[0].list_warnings()]
        elif (method := request.conditional or request.average).estimand is not ATE:
            raise SettingsError(f"The learner {method.learner} {unadjusted.NEEDS_COVARIATES}")
        else:
            self.ratios, self.notes = unadjusted.compute_unadjusted_effects(request.observed.sample), list(data.notes)
        self.average = self.ratios.pop(next(iter(self.ratios)))
        self.estimate, self.se, self.ci_low, self.ci_high = self.average
        self.n = request.observed.n

    @property
    def columns(self) -> pd.DataFrame:
        """One row per input column, with its `name`, `role`, `kind`, levels and count of missing values."""
        return pd.DataFrame(self.data.column_table)

    @property
    def balance(self) -> pd.DataFrame:
        """One row per encoded `covariate`, in descending order of raw imbalance.

        `raw` and `weighted` are the standardized mean differences before and after inverse propensity weighting.
        """
        return summaries.build_balance_table(self.data, self._row_nuisances)

    @property
    def overlap(self) -> pd.DataFrame:
        """One row per observation: its row identifiers, `treatment` and held-out `propensity`."""
        return summaries.build_overlap_table(self.data, self._row_nuisances)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """One row per observation: its row identifiers, held-out conditional `effect` and quintile `group` (1 to 5).

        A learner with intervals adds `se`, `ci_low` and `ci_high`. Raises SettingsError unless `learner` estimates
        conditional effects.
        """
        return summaries.build_row_effect_table(self.data, self._compute_batches([self.request.conditional_cell])[0])

    @property
    def groups(self) -> pd.DataFrame:
        """One row per quintile of `effects`: `group`, its count of `rows`, and its mean effect as `predicted`.

        `estimate`, `se`, `ci_low` and `ci_high` are for the group's mean doubly robust score. Raises SettingsError
        unless `learner` estimates conditional effects.
        """
        return summaries.build_group_effect_table(self.data, self.effects, self._row_nuisances)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """One row per `procedure`, `folds` and `seed`, with `estimate`, `se`, `ci_low`, `ci_high` and `seconds`."""
        return build_fold_estimate_table(
            self._compute_batches(self.request.comparison_cells), self.request.observed.seed
        )

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """One row per meta-learner and procedure, ordered by RMSE in a plasmode simulation on these covariates.

        The columns are those of `tables.ranking.ranking`. The `planted_*` settings define the true effect.
        """
        method = self.request.plasmode_method
        cells = self._plasmode_settings.build_cells(
            self.data, self.request.observed, self._compute_row_nuisances(method), method
        )
        return ranking([batch for batch in self._compute_batches(cells) if batch.indices])

    def to_dict(self) -> dict[str, Any]:
        """Return the average effect, counts, settings and notes as the mapping that `--json` prints, less `groups`."""
        data, settings = self.data, self._get_method_settings(self.request.average)
        return {
            "format": JSON_FORMAT,
            **self.average._asdict(),
            "estimand": self.request.average.estimand.title,
            "n": self.n,
            "n_treated": int(data.treatment.sum()),
            "n_dropped": data.n_dropped,
            "n_clusters": None if data.clusters is None else int(data.clusters.max()) + 1,
            **{name.replace("-", "_"): ratio._asdict() for name, ratio in self.ratios.items()},
            "treated": data.treated,
            "event": data.outcome_levels and data.outcome_levels[1],
            "covariates": list(data.covariates),
            "columns": [reading._asdict() for reading in data.column_table],
            **(settings if data.covariates else dict.fromkeys(settings) | {"learner": unadjusted.LEARNER}),
            "conditional": self.request.conditional and self._get_method_settings(self.request.conditional),
            "seed": self.request.observed.seed,
            "notes": self.notes,
        }

    def format_lines(self) -> list[str]:
        """Return the text summary as a list of lines. A line break within an item comes from a column's name."""
        method, description = self.request.average, unadjusted.DESCRIPTION
        if self.data.covariates:
            settings = describe_methods(self.request.average_cells)
            description = f"{LEARNERS[method.learner].title}, {method.procedure}. {settings}"
        error = "" if self.se is None else f", SE {self.se:.4g}"
        return [
            summaries.describe_comparison(self.data),
            f"{method.estimand.title}: {self.average}{error}",
            *(f"{name.replace('-', ' ').capitalize()}: {ratio}" for name, ratio in self.ratios.items()),
            description,
            summaries.format_covariates(self.data),
            *self.notes,
        ]

    def __str__(self) -> str:
        return "\n".join(self.format_lines())

    __repr__ = __str__

    def _get_method_settings(self, method: Method) -> dict[str, Any]:
        model = method.base_learner or method.propensity_learner
        settings = {name: getattr(method, name) for name in ("learner", "procedure", "folds", "repeats")}
        return settings | {"base_learner": model and str(model), "clip": method.compute_clip_bound(self.n)}

    @cached_property
    def _row_nuisances(self) -> RowNuisances:
        return self._compute_row_nuisances(self.request.scoring_method)

    def _compute_row_nuisances(self, method: Method) -> RowNuisances:
        self._require_covariates()
        call = BackgroundCall(self._workers, method.warm_ups, compute_row_nuisances, self.request.observed, method)
        call.wait_until_complete()
        nuisances: RowNuisances = call.result
        return nuisances

    def _compute_batches(self, cells: list[Cell]) -> list[Batch]:
        self._require_covariates()
        return compute_batches(cells, self._store, self._workers, self._progress)

    def _require_covariates(self) -> None:
        if not self.data.covariates:
            raise SettingsError(f"That table {unadjusted.NEEDS_COVARIATES}")
