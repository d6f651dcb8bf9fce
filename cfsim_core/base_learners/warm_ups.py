"""What base learners import and compile before the clock starts."""

from functools import partial
from importlib import import_module

import numpy as np

from cfsim_core.jit import WarmUp


def _compile_forest() -> None:
    from cfsim_core.base_learners.forest import Forest
    from cfsim_core.base_learners.interface import Problem

    x, forest = np.eye(8), Forest(trees=1, min_leaf=1)
    table = forest.encoder(x)(x)
    model = forest.fit(Problem(table, x[0], None, is_probability=False, forces_last_column=False, seed=0))
    model.predict(table)
    model.average(x, table, table)


def _import_modules(package: str, *modules: str) -> None:
    for module in modules:
        import_module(f"{package}.{module}")


FOREST = WarmUp("forest", _compile_forest, compiles=True)
SCIKIT_LEARN = WarmUp(
    "scikit-learn", partial(_import_modules, "sklearn", "dummy", "ensemble", "linear_model", "pipeline")
)
SUPER_LEARNER = WarmUp("super-learner", partial(_import_modules, f"{__package__}.super_learner", "glm", "network"))
