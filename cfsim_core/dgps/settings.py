"""The settings that several designs share. A design declares those that it uses, with its defaults."""

from cfsim_core.settings import Setting

SHARE = Setting(
    "share",
    "Share treated",
    "The share treated, 0.05 to 0.95.",
    minimum=0.05,
    maximum=0.95,
    steps=tuple(percent / 100 for percent in range(5, 100, 5)),
    caption="{} treated",
    value_format="{:.0%}",
)
COVARIATE_COUNT = Setting(
    "p",
    "Covariates",
    "The number of covariates.",
    type=int,
    minimum=5,
    maximum=2000,
    steps=(5, 10, 20, 50, 100, 200, 500),
    caption="{} covariates",
    value_format="{}",
    is_advanced=True,
)
NOISE = Setting(
    "noise",
    "Noise SD",
    "The standard deviation of the outcome's noise.",
    minimum=0,
    maximum=1000,
    steps=(0, 0.1, 0.25, 0.5, 1, 2, 4),
    caption="noise SD {}",
    is_advanced=True,
)
CONFOUNDING = Setting(
    "confounding",
    "Hidden confounder",
    "The correlation of an unobserved cause of treatment with the noise, 0 to 1.",
    minimum=0,
    maximum=1,
    steps=(0.1, 0.25, 0.5, 0.75),
    caption="hidden confounding {}",
    neutral_value=0,
    is_advanced=True,
)
SHARED_SETTINGS = (SHARE, COVARIATE_COUNT, NOISE, CONFOUNDING)
