"""The HTML report of a study's results, with the code that reproduces them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

from cfsim_core.arguments import require_type
from cfsim_core.base_learners import UserEstimatorLearner
from cfsim_core.estimands.estimand import CATE, Estimand
from cfsim_core.measures import MEASURES
from cfsim_core.plots.averages import plot_by_folds
from cfsim_core.plots.effects import plot_effect_curves, plot_sampling_distributions
from cfsim_core.plots.performance import plot_bias_and_variance, plot_curves, plot_ranking
from cfsim_core.reporting.document import Document, Figure
from cfsim_core.reporting.markdown import escape_markdown
from cfsim_core.reporting.scripts import STUDY_FILE, build_study_script
from cfsim_core.results.batch import Batch
from cfsim_core.results.results import Results
from cfsim_core.studies.describe import describe_provenance
from cfsim_core.studies.settings import get_design_settings
from cfsim_core.tables.averages import build_fold_measure_table
from cfsim_core.tables.effects import effect_tables, find_test_point
from cfsim_core.tables.performance import build_measure_table
from cfsim_core.tables.ranking import describe_ranking, ranking

MAX_SECTIONS = 24
_PERCENTILE = 75


def report(results: Results) -> str:
    """Render a study's results as one HTML document that opens offline.

    It contains the provenance, warnings, figures for up to 24 groups of settings, the main measures, the full summary
    as a CSV download, and the code that reproduces the study.

    Parameters
    ----------
    results : the Results that `run` returns. The report states how many replications are missing, if any.

    Returns
    -------
    The HTML text. Save it as UTF-8.

    Raises
    ------
    SettingsError : `results` is not a Results.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cfsim_core import Study, run
    >>> html = report(run(Study(n=200, reps=5), progress=False))
    >>> _ = Path("report.html").write_text(html, encoding="utf-8")
    """
    require_type("results", results, Results, "the Results of a simulation study, as run(study) returns")
    study, document = results.study, Document("A cfsim study")
    processors = ", ".join(sorted({name for batch in results.batches for name in batch.processors}))
    document.add_markdown(escape_markdown(describe_provenance(study, results.batches[0].store.engine)))
    document.add_note(f"Times are for one core: {processors}.")
    if missing := sum(batch.cell.reps - len(batch.replications) for batch in results.batches):
        document.add_markdown(f"**The run is not finished:** {missing:,} of its results are missing.")
    document.add_markdown("\n".join(f"- {escape_markdown(line)}" for line in [*study.notes, *results.warnings()]))
    groups = _group_comparable_batches(results)
    for title, batches in islice(groups, MAX_SECTIONS):
        document.add_heading(title)
        document.add_figures(
            *(_build_conditional_figures if batches[0].cell.method.estimand.is_pointwise else _build_average_figures)(
                batches
            )
        )
    if next(groups, None):
        document.add_note(f"Figures stop after {MAX_SECTIONS} groups of settings. The table has them all.")
    document.add_heading("Measures")
    document.add_table(results.headline())
    document.add_note("Monte Carlo standard errors are in brackets.")
    document.add_download("Every measure, as CSV", "summary.csv", results.summary())
    document.add_heading("Run it again")
    if any(isinstance(choice, UserEstimatorLearner) for cell in study.cells for choice in cell.method.choices):
        document.add_markdown(
            "This study holds a scikit-learn estimator, so only the Python that made it can repeat it."
        )
    else:
        script = build_study_script(study)
        for label, code in zip(("Python", "Command", STUDY_FILE), script, strict=True):
            document.add_markdown(f"### {label}")
            document.add_code(code or "")
    return document.render_html()


def _group_comparable_batches(results: Results) -> Iterator[tuple[str, list[Batch]]]:
    """Yield titled groups of batches that share figures. A method that lacks a setting matches all its values."""
    batches_by_design: dict[tuple[str, Estimand], list[tuple[Batch, dict[str, Any]]]] = defaultdict(list)
    for batch in (batch for batch in results.batches if batch.indices):
        batches_by_design[batch.cell.scenario.dgp, batch.cell.method.estimand].append(
            (batch, results.get_settings(batch))
        )
    for (dgp, estimand), members in batches_by_design.items():
        batches = [batch for batch, _ in members]
        swept_setting = _find_swept_setting(batches) if estimand.is_pointwise else "folds"
        values = {
            name: list(
                dict.fromkeys(settings[name] for batch, settings in members if _has_setting(batch, name, settings))
            )
            or [None]
            for name in results.varied
            if name != swept_setting
        }
        for combination in product(*values.values()):
            selected = dict(zip(values, combination, strict=True))
            matching = [
                batch
                for batch, settings in members
                if all(settings[k] == v or not _has_setting(batch, k, settings) for k, v in selected.items())
            ]
            labels = (
                f"{name} = {'default' if v is None else v}" for name, v in selected.items() if len(values[name]) > 1
            )
            if matching:
                yield ", ".join([dgp, *[estimand.title.lower()] * (estimand is not CATE), *labels]), matching


def _has_setting(batch: Batch, name: str, settings: dict[str, Any]) -> bool:
    """None means that a method lacks the setting. For a design setting, None is a distinct value."""
    return settings[name] is not None or name in get_design_settings()


def _find_swept_setting(batches: Sequence[Batch]) -> str | None:
    scenarios = {batch.cell.scenario for batch in batches}
    if len({scenario.n for scenario in scenarios}) > 1:
        return "n"
    shares = {scenario.share for scenario in scenarios}
    return "share" if len(shares) > 1 and None not in shares else None


def _build_conditional_figures(batches: list[Batch]) -> list[Figure]:
    figures = []
    if swept_setting := _find_swept_setting(batches):
        for name in ("rmse", "seconds"):
            figure = plot_curves(build_measure_table(batches, name), swept_setting, name)
            figures.append(Figure(MEASURES[name].title, figure, "Bands are 95% Monte Carlo intervals."))
    scenario = max((batch.cell.scenario for batch in batches), key=lambda candidate: candidate.n)
    plotted_batches = tuple(batch for batch in batches if batch.cell.scenario == scenario)
    title_suffix = f", N = {scenario.n:,}" + (f", {scenario.share:.0%} treated" if swept_setting == "share" else "")
    ranks, decomposition = ranking(plotted_batches), build_measure_table(plotted_batches, "bias2", "variance")
    figures.append(Figure(f"Ranking{title_suffix}", plot_ranking(ranks), escape_markdown(describe_ranking(ranks))))
    figures.append(Figure(f"Bias² and variance{title_suffix}", plot_bias_and_variance(decomposition)))
    if len(scenario.true_effects) == len(scenario.points):
        tables = effect_tables(plotted_batches, find_test_point(scenario, _PERCENTILE), 0)
        ridges = plot_sampling_distributions(tables.at_person, tables.reach)
        curves = plot_effect_curves(tables.along_covariate, scenario.population.covariate_name(0), tables.reach)
        figures.append(
            Figure(f"One test point{title_suffix}", ridges, f"At the {_PERCENTILE}th percentile of the true effect.")
        )
        figures.append(Figure(f"Along a covariate{title_suffix}", curves, "Bands contain 90% of the replications."))
    return figures


def _build_average_figures(batches: list[Batch]) -> list[Figure]:
    table = build_fold_measure_table(batches)
    tables_by_measure = {
        name: table.dropna(subset=name) for name in ("bias", "sd", "relative_se_error", "coverage") if name in table
    }
    return [
        Figure(MEASURES[name].title, plot_by_folds(rows, name, MEASURES[name].title), MEASURES[name].summary)
        for name, rows in tables_by_measure.items()
        if len(rows)
    ]
