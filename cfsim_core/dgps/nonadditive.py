"""Designs that are not in the papers."""

from fractions import Fraction

import numpy as np

from cfsim_core.dgps.okasa import friedman_design

DESIGNS = {
    "interaction": friedman_design(
        "Interaction",
        "The effect is 3 where x1 and x2 are both high and 1 elsewhere, which no additive model can express. "
        "About a quarter are treated.",
        Fraction(1, 8),
        lambda x: 1 + 2.0 * ((x[:, 0] > 0.5) & (x[:, 1] > 0.5)),
        r"1 + 2 \cdot \mathbf{1}(x_1 > \tfrac12,\ x_2 > \tfrac12)",
    ),
    "bump": friedman_design(
        "Bump",
        "The effect peaks where x2 and x5 are both near 0.5, and has no trend. About a third are treated.",
        Fraction(1, 6),
        lambda x: 2 * np.exp(-10 * ((x[:, 1] - 0.5) ** 2 + (x[:, 4] - 0.5) ** 2)),
        r"2 \exp\big({-10}\,[(x_2 - \tfrac12)^2 + (x_5 - \tfrac12)^2]\big)",
    ),
    "ridge": friedman_design(
        "Diagonal ramp",
        "The effect is 0 on one side of a diagonal through four covariates, and rises on the other. "
        "About a quarter are treated.",
        Fraction(1, 8),
        lambda x: 2 * np.maximum(0, x[:, 0] - x[:, 2] + x[:, 3] - x[:, 4]),
        r"2 \max(0,\ x_1 - x_3 + x_4 - x_5)",
    ),
}
