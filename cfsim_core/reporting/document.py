"""Markdown, formulas and figures in one HTML file."""

from base64 import b64encode
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import plotly.graph_objects as go
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from cfsim_core.data.export import spreadsheet_csv

FORMAT = 1
_FIGURE_HTML = Markup(
    '<figure><b>{}</b><div></div><script type="application/json">{}</script><figcaption>{}</figcaption></figure>'
)
_GRID = {"gridcolor": "#e8eaee"}
_PLOTLY_TEMPLATE = {
    "layout": {"font": {"family": "system-ui, sans-serif"}, "xaxis": _GRID | {"showgrid": False}, "yaxis": _GRID}
}


def _render_formula(latex: str, options: dict[str, Any]) -> str:
    # Browsers draw MathML themselves, with no fonts or scripts to fetch. The converter knows `aligned` as `align*`.
    return convert(latex.replace("{aligned}", "{align*}"), display="block" if options["display_mode"] else "inline")


_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").use(dollarmath_plugin, renderer=_render_formula)


class Figure(NamedTuple):
    title: str
    figure: go.Figure
    caption: str = ""  # Markdown


class Document:
    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[Markup] = []

    def add_heading(self, text: str, anchor: str = "") -> None:
        self._blocks.append(Markup('<h2 id="{}">{}</h2>').format(anchor or len(self._blocks), text))

    def add_markdown(self, markdown: str) -> None:
        self._blocks.append(_render_markdown(markdown))

    def add_note(self, text: str) -> None:
        self._blocks.append(Markup("<p><small>{}</small></p>").format(text))

    def add_details(self, label: str, markdown: str) -> None:
        self._blocks.append(
            Markup("<details><summary>{}</summary>{}</details>").format(label, _render_markdown(markdown))
        )

    def add_code(self, text: str) -> None:
        self._blocks.append(Markup("<pre>{}</pre>").format(text.strip()))

    def add_table(self, table: pd.DataFrame) -> None:
        self._blocks.append(Markup(table.to_html(index=False, border=0, na_rep="", float_format="{:.3f}".format)))

    def add_download(self, label: str, name: str, table: pd.DataFrame) -> None:
        content = b64encode(spreadsheet_csv(table).encode()).decode()
        link = Markup('<p><a download="{}" href="data:text/csv;base64,{}">{}</a></p>')
        self._blocks.append(link.format(name, content, label))

    def add_figures(self, *figures: Figure) -> None:
        elements = (
            _FIGURE_HTML.format(title, _serialize_figure(figure), _render_markdown(caption))
            for title, figure, caption in figures
        )
        self._blocks.append(Markup('<div class="figures">{}</div>').format(Markup().join(elements)))

    def render_html(self) -> str:
        template = jinja2.Template(files(__package__).joinpath("page.html").read_text("utf-8"), autoescape=True)
        return template.render(title=self._title, blocks=self._blocks, plotly=Markup(get_plotlyjs()), format=FORMAT)


def _render_markdown(markdown: str) -> Markup:
    return Markup(_MARKDOWN.render(markdown))


def _serialize_figure(figure: go.Figure) -> Markup:
    """plotly's encoder escapes angle brackets, so no label can end the script element."""
    spec = figure.to_dict()
    spec["layout"]["template"] = _PLOTLY_TEMPLATE
    return Markup(to_json_plotly(spec))
