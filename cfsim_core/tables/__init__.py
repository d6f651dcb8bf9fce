"""Tidy tables for each view, built from stored results."""

from typing import Any

from cfsim_core.studies.method import Method


def get_method_columns(method: Method) -> dict[str, Any]:
    """The columns by which figures label, colour and dash a method."""
    return {"method": method.label, "learner": method.learner, "procedure": method.procedure}
