"""Plotly figures built from tidy tables."""
