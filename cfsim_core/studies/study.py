"""A study: a validated, immutable grid of settings."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import ceil, prod
from typing import Any, NamedTuple, Never

from cfsim_core.arguments import require_type
from cfsim_core.dgps import DESIGNS, Traits
from cfsim_core.errors import SettingsError
from cfsim_core.studies.combinations import resolve_methods
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource, Scenario
from cfsim_core.studies.settings import (
    get_design_settings,
    get_method_settings,
    get_study_settings,
    require_known_settings,
)

MAX_COMBINATIONS = 20_000
MAX_COMBINATIONS_IN_PARTS = 60_000  # before those that several parts share are merged
MAX_RESULTS = 10_000_000
MAX_TABLE_CELLS = 50_000_000
MAX_ROWS_TIMES_TREES = 400_000_000


class Cell(NamedTuple):
    """One method in one scenario: a row of a results table."""

    source: SampleSource
    method: Method
    reps: int

    @property
    def scenario(self) -> Scenario:
        """The source of a study's cell."""
        assert isinstance(self.source, Scenario)
        return self.source


class Study:
    """A grid of settings, every combination of which is simulated. `dict(study)` gives them.

    Parameters
    ----------
    **settings : any in the manual's table of settings, or that an extension declares. All but `validation` and `seed`
        take one value or a list, and become tuples as attributes. A base learner may be a scikit-learn estimator.

    Examples
    --------
    >>> study = Study(n=[500, 2000], learner=["t", "dr"], procedure="k-fold", reps=50)
    >>> study.n, len(study.cells)
    ((500, 2000), 4)
    """

    dgp: tuple[str, ...]
    n: tuple[int, ...]
    learner: tuple[str, ...]
    reps: tuple[int, ...]
    validation: int
    seed: int
    _values: dict[str, Any]

    def __init__(self, /, *arguments: Never, **settings: Any) -> None:
        if arguments:
            raise SettingsError('Study takes settings by keyword, such as dgp="main". For a file, use load_study.')
        declared = get_study_settings()
        require_known_settings(settings, declared)
        values = {
            name: s.validate(settings[name]) if name in settings else s.default_values for name, s in declared.items()
        }
        # Unset settings are omitted, so that a study does not depend on an extension that it does not use.
        vars(self)["_values"] = {name: value for name, value in values.items() if value != (None,)}
        if len(self.reps) not in (1, len(self.n)):
            raise SettingsError(f"reps: give one number, or one for each of the {len(self.n)} values of n.")
        _require_at_most("combinations of settings", _count_combinations(self._values), MAX_COMBINATIONS)
        if not self.cells:
            raise SettingsError("Nothing to run. " + " ".join(self.notes))
        _require_at_most("results", count_results(self.cells), MAX_RESULTS)
        for cell in self.cells:
            scenario, method = cell.scenario, cell.method
            _require_at_most(f"rows in {scenario.dgp}", scenario.n, DESIGNS[scenario.dgp].max_n or scenario.n)
            rows = max(scenario.n, scenario.validation)
            _require_at_most("rows times covariates", rows * (scenario.p or 1), MAX_TABLE_CELLS)
            _require_at_most("rows times trees", scenario.n * (method.trees or 1), MAX_ROWS_TIMES_TREES)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values and name not in get_study_settings():
            raise AttributeError(f"Study has no setting or attribute {name!r}.")
        return self._values.get(name, (None,))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Study is immutable. Use replace_settings.")

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self._values.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Study) and self._values == other._values

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return f"Study({', '.join(f'{name}={value!r}' for name, value in self)})"

    def replace_settings(self, **changes: Any) -> "Study":
        """A copy with some settings changed."""
        return Study(**self._values | changes)

    @property
    def parts(self) -> tuple["Study", ...]:
        return (self,)

    @property
    def reps_by_n(self) -> dict[int, int]:
        return dict(zip(self.n, self.reps * len(self.n), strict=False))

    @property
    def cells(self) -> list[Cell]:
        return self._resolved[0]

    @property
    def notes(self) -> list[str]:
        """The reasons why combinations are omitted or renamed."""
        return self._resolved[1]

    @cached_property
    def _resolved(self) -> tuple[list[Cell], list[str]]:
        requests, design_settings = list(_expand_grid(self._values, get_method_settings())), get_design_settings()
        by_design = {name: resolve_methods(requests, DESIGNS[name].traits) for name in self.dgp}
        notes = [note for _, notes in by_design.values() for note in notes]
        notes += [
            f"The design {dgp} has no setting {name}, so it is ignored."
            for dgp, name in product(self.dgp, design_settings)
            if name not in DESIGNS[dgp].declared_settings and name in self._values
        ]
        grid, reps = _expand_grid(self._values, ("dgp", *design_settings, "n")), self.reps_by_n
        scenarios = dict.fromkeys(self._build_scenario(values) for values in grid)
        cells = [Cell(s, method, reps[s.n]) for s in scenarios for method in by_design[s.dgp][0]]
        return cells, list(dict.fromkeys(notes))

    def _build_scenario(self, values: Mapping[str, Any]) -> Scenario:
        design = DESIGNS[values["dgp"]]
        validation = min(self.validation, design.max_validation or self.validation)
        settings = tuple(
            (k, default if values[k] is None else values[k]) for k, default in design.default_values.items()
        )
        return Scenario(values["dgp"], values["n"], validation, self.seed, settings, design.code)


class Studies:
    """Several studies that are run and reported as one, for a grid that is not a full product.

    Parameters
    ----------
    *parts : studies with the same seed.

    Examples
    --------
    >>> Studies(Study(learner="t"), Study(learner="dr", procedure=["split", "cross-fit"]))
    """

    def __init__(self, *parts: Study) -> None:
        if not parts:
            raise SettingsError("Studies needs at least one Study.")
        for part in parts:
            require_type("Each argument of Studies", part, Study, "a Study")
        _validate_parts([dict(part) for part in parts])
        self.parts = parts
        reps: dict[tuple[SampleSource, Method], int] = {}
        for source, method, count in (cell for part in parts for cell in part.cells):
            reps[source, method] = max(count, reps.get((source, method), 0))
        self.cells = [Cell(source, method, count) for (source, method), count in reps.items()]
        self.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        _require_at_most("combinations of settings", len(self.cells), MAX_COMBINATIONS)
        _require_at_most("results", count_results(self.cells), MAX_RESULTS)


def build_studies(parts: Sequence[Mapping[str, Any]]) -> Studies:
    """From values that `validate_setting` returned. Expansion stops at the first part that exceeds a limit."""
    _validate_parts(parts)
    studies: list[Study] = []
    cell_keys: set[tuple[SampleSource, Method]] = set()
    for settings in parts:
        studies.append(Study(**settings))
        cell_keys.update((cell.source, cell.method) for cell in studies[-1].cells)
        _require_at_most("or more combinations of settings", len(cell_keys), MAX_COMBINATIONS)
    return Studies(*studies)


def _validate_parts(parts: Sequence[Mapping[str, Any]]) -> None:
    """Run the checks that do not require the slow expansion into cells."""
    if len({part.get("seed", get_study_settings()["seed"].default) for part in parts}) != 1:
        raise SettingsError("The parts of a study must have the same seed.")
    counts = [_count_combinations(part) for part in parts]
    _require_at_most("combinations of settings", max(counts), MAX_COMBINATIONS)
    _require_at_most("combinations of settings, summed over its parts", sum(counts), MAX_COMBINATIONS_IN_PARTS)


def _count_combinations(settings: Mapping[str, Any]) -> int:
    grid = (setting for setting in get_study_settings().values() if setting.cardinality == "set")
    return prod(len(settings.get(setting.name, setting.default_values)) for setting in grid)


def require_study(study: object) -> None:
    require_type("study", study, Study | Studies, "a Study or Studies, such as load_study returns")


def scale_replications(study: Study | Studies, factor: float = 1) -> Study | Studies:
    """A copy with `reps` multiplied by `factor`, rounded up."""
    if not 0 < factor <= 1:
        raise SettingsError(f"scale: should be above 0 and at most 1, not {factor}.")
    parts = [
        part.replace_settings(reps=[ceil(round(count * factor, 9)) or 1 for count in part.reps]) for part in study.parts
    ]
    return Studies(*parts) if isinstance(study, Studies) else parts[0]


def merge_studies(studies: Iterable[Study | Studies]) -> Study | Studies:
    """Combine the parts of `studies`, omitting each part whose cells are all in earlier parts."""
    parts: list[Study] = []
    for part in (part for study in studies for part in study.parts):
        if not set(part.cells) <= {cell for earlier_part in parts for cell in earlier_part.cells}:
            parts.append(part)
    return parts[0] if len(parts) == 1 else Studies(*parts)


def build_methods(traits: Traits, **settings: Any) -> tuple[list[Method], list[str]]:
    """The methods that `settings` specify for observed data with `traits`, and notes on omitted combinations."""
    declared = get_method_settings()
    require_known_settings(settings, declared)
    grid = {name: setting.validate(settings.get(name, setting.default)) for name, setting in declared.items()}
    _require_at_most("combinations of settings", prod(map(len, grid.values())), MAX_COMBINATIONS)
    methods, notes = resolve_methods(_expand_grid(grid, declared), traits)
    if not methods:
        raise SettingsError("Nothing to run. " + " ".join(notes))
    return methods, notes


def count_results(cells: Iterable[Cell]) -> int:
    return sum(cell.reps * len(cell.method.repetitions) for cell in cells)


def _expand_grid(settings: Mapping[str, Any], names: Collection[str]) -> Iterator[dict[str, Any]]:
    combinations = product(*(settings.get(name, (None,)) for name in names))
    return (dict(zip(names, values, strict=True)) for values in combinations)


def _require_at_most(unit: str, count: int, limit: int) -> None:
    if count > limit:
        raise SettingsError(f"The study has {count:,} {unit}; the limit is {limit:,}.")
