"""Stored replications as measures and tidy tables."""
