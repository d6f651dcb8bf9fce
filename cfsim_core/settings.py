"""A setting, declared once by its owner. Validation, flags, file keys, links, widgets and captions derive from it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationError

from cfsim_core.arguments import format_value
from cfsim_core.errors import SettingsError

DEFAULT = "default"  # None, for the command line, links and TOML, which have no word for it
MAX_VALUES = 20_000

# Settings, the names of shared ones, or a mapping from a name to the owner's default.
Declarations: TypeAlias = Iterable["Setting | str"] | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Setting:
    """One setting of a design, a learner, a base learner or a study.

    Parameters
    ----------
    name : the keyword in Python and study files, the query parameter and, with hyphens, the flag.
    label, help : the widget's label, and one sentence for its tooltip and for `--help`.
    default : None leaves the value to the owner.
    type : int, float or str. By default it is that of `default`.
    minimum, maximum : the inclusive range of a number.
    choices : the values of a str setting. A mapping also gives their titles.
    steps : the values that the slider offers. By default they divide the range evenly.
    caption, value_format : how a caption shows the values, as in "{} trees" and "{:,}".
    neutral_value : a value that captions omit.
    is_advanced : whether the widget is under "More settings".

    Examples
    --------
    >>> Setting("overlap", "Overlap", "1 is a randomised trial.", 0.5, minimum=0, maximum=1).validate("0.2, 1")
    (0.2, 1.0)
    """

    name: str
    label: str
    help: str
    default: Any = None
    _: KW_ONLY
    type: Any = None
    minimum: float | None = None
    maximum: float | None = None
    choices: Collection[str] | None = None
    steps: tuple[float, ...] = ()
    caption: str | None = None
    value_format: str = "{:,g}"
    neutral_value: Any = None
    is_advanced: bool = False
    excludes_maximum: bool = False
    cardinality: Literal["set", "sequence", "single"] = "set"  # of the values that a study takes
    parse: Callable[[Any], Any] | None = None  # validates one value, in place of `type` and `choices`

    def __post_init__(self) -> None:
        if self.type is None:
            inferred = str if self.choices is not None else float if self.default is None else type(self.default)
            object.__setattr__(self, "type", inferred)
        if self.type not in ((int, float) if self.choices is None else (str,)):
            raise SettingsError(f"The setting {self.name!r} should be an int, a float, or a str with choices.")

    @property
    def domain(self) -> tuple[Any, ...]:
        """Equal for settings that accept the same values."""
        return self.type, self.minimum, self.maximum, None if self.choices is None else tuple(self.choices)

    @property
    def default_values(self) -> Any:
        """The default as `validate` returns values."""
        is_wrapped = self.cardinality == "single" or isinstance(self.default, tuple)
        return self.default if is_wrapped else (self.default,)

    def validate(self, value: Any) -> Any:
        """A tuple from one value, several, or text with commas; or one value if `cardinality` is "single"."""
        try:
            if self.cardinality == "single":
                return self._adapter.validate_python(value)
            items = _split_values(value)
            values = [None if item is None is self.default else self._adapter.validate_python(item) for item in items]
        except ValidationError as error:
            raise SettingsError(f"{self.name}: {_describe_error(error)}.") from None
        except ValueError as error:
            raise SettingsError(f"{self.name}: {error}.") from None
        return tuple(dict.fromkeys(values) if self.cardinality == "set" else values)

    def format(self, value: Any) -> str:
        if self.choices is None:
            return self.value_format.format(value)
        return str(self.choices[value] if isinstance(self.choices, Mapping) else value)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        if self.parse or self.choices is not None:
            annotation: Any = Annotated[Any, PlainValidator(self.parse or self._parse_choice)]
            return TypeAdapter(annotation)
        limits: dict[str, Any] = {"ge": self.minimum, "lt" if self.excludes_maximum else "le": self.maximum}
        limits |= {"allow_inf_nan": False} if self.type is float else {}
        annotation = Annotated[self.type, Field(**limits), BeforeValidator(_reject_boolean)]
        return TypeAdapter(annotation)

    def _parse_choice(self, value: Any) -> str:
        return parse_name(self.choices or (), value)


def collect_declarations(declarations: Declarations, shared: Iterable[Setting]) -> dict[str, Setting]:
    """An owner's settings by name. A name in `shared` stands for that setting, with the owner's default if given."""
    shared_by_name, settings = {setting.name: setting for setting in shared}, {}
    for item in declarations:
        declared = declarations[item] if isinstance(declarations, Mapping) else item  # type: ignore[index]
        if isinstance(declared, Setting):
            setting = declared
        elif not isinstance(declarations, Mapping):
            setting = shared_by_name[parse_name(shared_by_name, item)]
        elif item in shared_by_name:
            setting = replace(shared_by_name[str(item)], default=declared)
        else:
            setting = Setting(str(item), str(item).replace("_", " ").capitalize(), "", declared)
        settings[setting.name] = setting
    return settings


def parse_name(names: Collection[str], value: Any) -> str:
    """The member of `names` that `value` spells, in any letter case and with hyphens or underscores."""

    def normalize(text: str) -> str:
        return text.strip().lower().replace("_", "-")

    if isinstance(value, str) and (name := {normalize(name): name for name in names}.get(normalize(value))):
        return name
    raise ValueError(f"unknown name {format_value(value)}; choose from {', '.join(names)}")


def _split_values(value: Any) -> list[Any]:
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    elif hasattr(value, "tolist"):
        _require_value_count(max(1, getattr(value, "size", 1)))
        value = value.tolist()
    values = value if isinstance(value, list | tuple | range) else [value]
    _require_value_count(len(values[: MAX_VALUES + 1]))  # `len` overflows on a long range
    return [None if isinstance(item, str) and item == DEFAULT else item for item in values]


def _require_value_count(count: int) -> None:
    if not 0 < count <= MAX_VALUES:
        raise ValueError(f"more than {MAX_VALUES:,} values" if count else "choose at least one")


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {value}")
    return value


def _describe_error(error: ValidationError) -> str:
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    return f"{problem['msg'].removeprefix('Input ').split(', unable')[0]}, not {format_value(problem['input'])}"
