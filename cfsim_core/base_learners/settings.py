"""The settings that base learners and learners with trees share."""

from cfsim_core.settings import Setting

TREES = Setting(
    "trees",
    "Trees per forest",
    "The number of trees in each forest.",
    200,
    minimum=1,
    maximum=10_000,
    steps=(20, 50, 100, 200, 500, 1000, 2000),
    caption="{} trees",
    is_advanced=True,
)
MIN_LEAF = Setting(
    "min_leaf",
    "Minimum leaf size",
    "The minimum number of rows in a forest's leaf.",
    1,
    minimum=1,
    maximum=10_000,
    steps=(1, 2, 5, 10, 20, 50, 100),
    caption="leaves of at least {}",
    neutral_value=1,
    is_advanced=True,
)
SHARED_SETTINGS = (TREES, MIN_LEAF)
