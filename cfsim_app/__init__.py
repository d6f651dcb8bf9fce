"""Widgets, state and layout that the pages share."""

from pathlib import Path

# Holds app.py, pages/ and .streamlit/: the checkout, or their copy inside the wheel.
_PACKAGED = Path(__file__).parent / "site"
SITE = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parent.parent
