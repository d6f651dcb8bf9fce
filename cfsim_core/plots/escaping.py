"""plotly interprets HTML tags, entities and %{...} in labels. Only `Markup` may contain them."""

from html import escape
from typing import Any

from markupsafe import Markup


def escape_text(spec: Any) -> Any:
    """A copy of a figure's specification in which every string but `Markup` and hover templates is literal text."""
    if isinstance(spec, str):
        return (str(spec) if isinstance(spec, Markup) else escape(spec, quote=False)).replace("%{", "&#37;{")
    if isinstance(spec, dict):
        return {key: value if key == "hovertemplate" else escape_text(value) for key, value in spec.items()}
    if isinstance(spec, list | tuple) or (getattr(spec, "ndim", 0) > 0 and spec.dtype.kind in "OUT"):
        return [escape_text(item) for item in spec]
    return spec
