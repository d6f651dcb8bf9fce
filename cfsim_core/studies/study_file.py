"""Studies as TOML files."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from cfsim_core.arguments import format_value, require_path
from cfsim_core.base_learners import UserEstimatorLearner
from cfsim_core.errors import SettingsError
from cfsim_core.settings import DEFAULT
from cfsim_core.studies.settings import validate_setting
from cfsim_core.studies.study import Studies, Study, build_studies, require_study

FORMAT = 1
MAX_BYTES = 64 * 1024
MAX_PARTS = 100
SHIPPED_STUDY_PATHS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
# tomllib needs time and memory quadratic in the length of a dotted key, such as a.b.c.
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


def load_study(path: str | Path) -> Study | Studies:
    """Read a study from a TOML file.

    Parameters
    ----------
    path : a UTF-8 file of at most 64 KB, or the name of a shipped study, such as "okasa" or "karim-mondol".

    Returns
    -------
    A `Study`, or `Studies` if the file has [[part]] tables.

    Raises
    ------
    SettingsError : if the file is unreadable, is not valid TOML, or has an invalid setting.

    Examples
    --------
    >>> len(load_study("okasa").cells)
    324
    """
    require_path("path", path)
    try:
        with open(SHIPPED_STUDY_PATHS.get(str(path), path), "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SettingsError(f"it is larger than a study file's limit of {MAX_BYTES // 1024} KB.")
        return parse_study(content.decode("utf-8-sig"))
    except FileNotFoundError:
        raise SettingsError(
            f"{path}: there is no such file. The shipped studies are {', '.join(SHIPPED_STUDY_PATHS)}."
        ) from None
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None


def parse_study(text: str) -> Study | Studies:
    if _LONG_DOTTED_KEY.search(text):
        raise SettingsError("it has a dotted key of over 32 names. Write each setting as name = value.")
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise SettingsError("its brackets are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"this is not valid TOML: {error}.") from None
    except ValueError:
        raise SettingsError("it has an integer with thousands of digits, beyond every setting's range.") from None
    settings = _normalize_names(table)
    if (file_format := settings.pop("format", FORMAT)) != FORMAT:
        raise SettingsError(
            f"it has format {format_value(file_format)}, and this version of cfsim reads format {FORMAT}."
        )
    if not settings:
        raise SettingsError("it holds no settings.")
    if (parts := settings.pop("part", None)) is None:
        return Study(**settings)
    if not (isinstance(parts, list) and 0 < len(parts) <= MAX_PARTS and all(isinstance(part, dict) for part in parts)):
        raise SettingsError(f"it may have up to {MAX_PARTS} parts, each a table headed [[part]].")
    overrides = [_validate_settings(_normalize_names(part)) for part in parts]
    shared = _validate_settings({k: v for k, v in settings.items() if any(k not in part for part in overrides)})
    return build_studies([shared | part for part in overrides])


def _validate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: validate_setting(name, value) for name, value in settings.items()}


def _normalize_names(table: dict[str, Any]) -> dict[str, Any]:
    settings = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(settings) < len(table):
        raise SettingsError("a setting is given twice, in different spellings.")
    return settings


def dump_study(study: Study | Studies) -> str:
    """Serialize a study as TOML that `load_study` reads.

    Parameters
    ----------
    study : a `Study` or `Studies`.

    Returns
    -------
    The text, with every setting except those whose default depends on the design or the method and that are unset.

    Raises
    ------
    SettingsError : if a base learner is an estimator object rather than a name.

    Examples
    --------
    >>> Path("study.toml").write_text(dump_study(Study(n=[500, 2000], learner="dr")))
    """
    require_study(study)
    heading = "\n[[part]]\n" if isinstance(study, Studies) else ""
    return f"format = {FORMAT}\n" + "".join(heading + _format_settings(part) for part in study.parts)


def _format_settings(study: Study) -> str:
    lines = []
    for name, value in study:
        values = value if isinstance(value, tuple) else (value,)
        if any(isinstance(item, UserEstimatorLearner) for item in values):
            raise SettingsError(f"{name}: a study file holds base learners by name only.")
        items = [DEFAULT if item is None else item for item in values]
        lines.append(f"{name} = {json.dumps(items if len(items) > 1 else items[0])}")
    return "\n".join(lines) + "\n"
