"""Markdown templates, number formatting and escaping."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

_TEMPLATES = jinja2.Environment(undefined=jinja2.StrictUndefined, autoescape=False, trim_blocks=True)


def format_number(value: float, pattern: str = ".2f") -> str:
    return format(value, pattern).replace("-", "−")


def escape_markdown(text: str) -> str:
    """Escape untrusted `text` so that Markdown renders it literally."""
    # U+2060 (word joiner) prevents autolinking of URLs and email addresses; backslashes alone do not.
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", re.sub(r"(?<=:)(?=\S)|(?<=www)(?=\.)|(?=@)", "\u2060", text))


def escape_label(text: str) -> str:
    """Escape `text` only if it has inline Markdown syntax, since a label also identifies its widget."""
    return escape_markdown(text) if re.search(r"[\\`*_~$<>\[\]&:@|]|www\.|--", text) else text


def format_markdown_table(table: pd.DataFrame) -> str:
    """Format `table`, whose cells must already be Markdown."""
    rows: list[list[Any]] = [list(table), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


_TEMPLATES.filters |= {"f": format_number, "pct": lambda value, decimals=0: format_number(value, f".{decimals}%")}
_compile_template = lru_cache(maxsize=256)(_TEMPLATES.from_string)


class MarkdownTemplate:
    """A title, then sections under second-level headings. `{{ x | f }}` and `{{ x | pct }}` show numbers."""

    def __init__(self, path: Path) -> None:
        head, *parts = re.split(r"^## (.+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        self.title = head.removeprefix("# ").strip()
        self._sections = dict(zip(parts[::2], parts[1::2], strict=True))

    @property
    def headings(self) -> list[str]:
        return list(self._sections)

    def render_section(self, heading: str, **values: Any) -> str:
        return _compile_template(self._sections[heading]).render(values).strip()
