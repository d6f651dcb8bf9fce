"""Text descriptions of a study's settings, for captions and reports."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from cfsim_core.base_learners import BASE_LEARNERS, ORACLE, BaseLearnerChoice
from cfsim_core.dgps import DESIGNS
from cfsim_core.settings import Setting
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import Scenario
from cfsim_core.studies.settings import get_design_settings, get_tuning_settings
from cfsim_core.studies.study import Cell, Studies, Study


def _join_values(values: Iterable[object], pattern: str = "{}") -> str:
    *leading_values, last = [pattern.format(value) for value in dict.fromkeys(values) if value is not None] or [""]
    return f"{', '.join(leading_values)} and {last}" if leading_values else last


def _format_model(choice: BaseLearnerChoice | None) -> str | None:
    if choice == ORACLE:
        return "the true functions"
    return BASE_LEARNERS[choice].title.lower() if isinstance(choice, str) else str(choice) if choice else None


def _describe_settings(settings: Mapping[str, Setting], owners: Sequence[Scenario | Method]) -> Iterator[str]:
    for name, setting in settings.items():
        values = [value for owner in owners if (value := owner.get_setting(name)) is not None]
        if set(values) - {setting.neutral_value}:
            text = _join_values(map(setting.format, values))
            yield setting.caption.format(text) if setting.caption else f"{setting.label.lower()} {text}"


def describe_data(study: Study | Studies) -> str:
    scenarios = list(dict.fromkeys(cell.scenario for cell in study.cells))
    parts = [
        f"N = {_join_values((s.n for s in scenarios), '{:,}')}",
        *_describe_settings(get_design_settings(), scenarios),
    ]
    credits = "".join(f" {credit}" for credit in dict.fromkeys(DESIGNS[s.dgp].credit for s in scenarios) if credit)
    return f"{_join_values(DESIGNS[s.dgp].title for s in scenarios)}: {', '.join(parts)}.{credits}"


def describe_methods(cells: Sequence[Cell]) -> str:
    methods = list(dict.fromkeys(cell.method for cell in cells))
    base = _join_values(_format_model(method.base_learner or method.propensity_learner) for method in methods)
    final = _join_values(_format_model(method.final_learner) for method in methods)
    folds, repeats = _join_values(m.folds for m in methods), _join_values(m.repeats for m in methods)
    clip = _join_values((cell.method.compute_clip_bound(cell.source.n) for cell in cells), "{:.3g}")
    parts = [
        base and f"nuisances by {base}",
        final and f"last stage by {final}",
        *_describe_settings(get_tuning_settings(), methods),
        folds and f"{folds} folds",
        repeats not in ("", "1") and f"{repeats} repetitions",
        clip and f"propensities clipped at {clip}",
    ]
    text = ", ".join(part for part in parts if part)
    return f"{text[:1].upper()}{text[1:]}."


def describe_clipping(diagnostics: Mapping[str, float], bound: float | None) -> str:
    clipped = (
        f"{diagnostics['clipped']:.1%} of propensities were clipped at {bound:.3g}. "
        if "clipped" in diagnostics
        else ""
    )
    return clipped + (
        f"The largest weight is {diagnostics['largest_weight']:.1f}." if "largest_weight" in diagnostics else ""
    )


def describe_provenance(study: Study | Studies, engine: int) -> str:
    return f"{describe_study(study)} {_describe_replications(study)} Engine version {engine}."


def _describe_replications(study: Study | Studies) -> str:
    counts = sorted({cell.reps for cell in study.cells})
    span = f"{counts[0]:,} to {counts[-1]:,}" if len(counts) > 2 else _join_values(counts, "{:,}")
    return f"Replications: {span}."


def describe_study(study: Study | Studies) -> str:
    has_test_points = any(cell.method.estimand.is_pointwise for cell in study.cells)
    ending = f"{study.cells[0].scenario.validation:,} test points; seed" if has_test_points else "Seed"
    return f"{describe_data(study)} {describe_methods(study.cells)} {ending} {study.parts[0].seed}."
