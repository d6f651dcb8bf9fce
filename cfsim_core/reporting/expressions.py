"""Expressions that a view evaluates and that its exported script prints, so that both make the same call."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cfsim_core.results.results import Results


class Expression(ABC):
    """A Python expression over the variables of an exported script: `study` and `results`."""

    @abstractmethod
    def evaluate(self, **variables: Any) -> Any:
        """Compute the value. `variables` needs only the names that the expression reads."""

    @abstractmethod
    def render_source(self) -> str:
        """Render the expression as Python source."""

    def list_functions(self) -> list[Callable[..., Any]]:
        """List the functions that the source calls by name, which a script must import."""
        return []


class Reference(Expression):
    """A variable, followed by a `path` of attribute names, indices and slices without a step."""

    def __init__(self, variable: str, *path: str | int | slice) -> None:
        self._variable, self._path = variable, path

    def select(self, *path: str | int | slice) -> "Reference":
        return Reference(self._variable, *self._path, *path)

    def evaluate(self, **variables: Any) -> Any:
        value = variables[self._variable]
        for step in self._path:
            value = getattr(value, step) if isinstance(step, str) else value[step]
        return value

    def render_source(self) -> str:
        return self._variable + "".join(map(_render_step, self._path))


class TableCall(Expression):
    """A call of a module-level function, or of a method whose instance is the first argument.

    Each argument is an `Expression` or a value whose `repr` is a literal. `attribute` selects a field of the result.
    """

    def __init__(
        self, function: Callable[..., Any], *arguments: Any, attribute: str | None = None, **keywords: Any
    ) -> None:
        self._function, self._attribute = function, attribute
        self._arguments = [_to_expression(value) for value in arguments]
        self._keywords = {name: _to_expression(value) for name, value in keywords.items()}
        self._is_method = "." in function.__qualname__

    def evaluate(self, **variables: Any) -> Any:
        result = self._function(
            *(argument.evaluate(**variables) for argument in self._arguments),
            **{name: argument.evaluate(**variables) for name, argument in self._keywords.items()},
        )
        return getattr(result, self._attribute) if self._attribute else result

    def render_source(self) -> str:
        arguments = [argument.render_source() for argument in self._arguments]
        arguments += [f"{name}={argument.render_source()}" for name, argument in self._keywords.items()]
        prefix = f"{arguments.pop(0)}." if self._is_method else ""
        suffix = f".{self._attribute}" if self._attribute else ""
        return f"{prefix}{self._function.__name__}({', '.join(arguments)}){suffix}"

    def list_functions(self) -> list[Callable[..., Any]]:
        arguments = [*self._arguments, *self._keywords.values()]
        nested = [function for argument in arguments for function in argument.list_functions()]
        return nested if self._is_method else [self._function, *nested]


class ForEachCell(Expression):
    """A list with the value of `element`, an expression over `CELL`, for each cell of the study or of `learner`."""

    def __init__(self, element: Expression, learner: str | None = None) -> None:
        self._element, self._learner = element, learner

    def evaluate(self, **variables: Any) -> list[Any]:
        cells = (cell for cell in variables["study"].cells if self._learner in (None, cell.method.learner))
        return [self._element.evaluate(**variables, cell=cell) for cell in cells]

    def render_source(self) -> str:
        condition = f" if cell.method.learner == {self._learner!r}" if self._learner else ""
        return f"[{self._element.render_source()} for cell in study.cells{condition}]"

    def list_functions(self) -> list[Callable[..., Any]]:
        return self._element.list_functions()


class _Literal(Expression):
    def __init__(self, value: Any) -> None:
        self._value = value

    def evaluate(self, **variables: Any) -> Any:
        return self._value

    def render_source(self) -> str:
        return repr(self._value)


def _to_expression(value: Any) -> Expression:
    return value if isinstance(value, Expression) else _Literal(value)


def _render_step(step: str | int | slice) -> str:
    if isinstance(step, slice):
        return f"[{step.start or ''}:{'' if step.stop is None else step.stop}]"
    return f".{step}" if isinstance(step, str) else f"[{step}]"


STUDY, RESULTS, CELL = Reference("study"), Reference("results"), Reference("cell")
BATCHES, CELLS = RESULTS.select("batches"), STUDY.select("cells")
FIRST_SCENARIO, FIRST_SOURCE = CELLS.select(0, "scenario"), CELLS.select(0, "source")
SUMMARY = TableCall(Results.summary, RESULTS)
REPLICATIONS = TableCall(Results.replications, RESULTS)
DIFFERENCES = TableCall(Results.differences, RESULTS)
