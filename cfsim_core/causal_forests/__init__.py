"""Forests that estimate effects, with pointwise intervals."""

CRITERIA = ("mse", "het")
