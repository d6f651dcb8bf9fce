"""cfsim: a laboratory for cross-fitting in causal machine learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cfsim_core.analysis.api import estimate as estimate
    from cfsim_core.causal_forests.global_estimators import CausalForestDML as CausalForestDML
    from cfsim_core.causal_forests.global_estimators import ForestDRLearner as ForestDRLearner
    from cfsim_core.causal_forests.ortho_estimators import DMLOrthoForest as DMLOrthoForest
    from cfsim_core.causal_forests.ortho_estimators import DROrthoForest as DROrthoForest
    from cfsim_core.data.reading import read_table as read_table
    from cfsim_core.errors import CfsimError as CfsimError
    from cfsim_core.execution.api import run as run
    from cfsim_core.forest.regressor import ForestRegressor as ForestRegressor
    from cfsim_core.reporting.report import report as report
    from cfsim_core.results.results import Results as Results
    from cfsim_core.studies.extensions import load_extensions as load_extensions
    from cfsim_core.studies.study import Studies as Studies
    from cfsim_core.studies.study import Study as Study
    from cfsim_core.studies.study_file import dump_study as dump_study
    from cfsim_core.studies.study_file import load_study as load_study
    from cfsim_core.tables.replay import replay as replay

# Imported on first use: workers and `cfsim --help` should not wait for pandas and scikit-learn.
_MODULE_BY_NAME = {
    "CausalForestDML": "causal_forests.global_estimators",
    "CfsimError": "errors",
    "DMLOrthoForest": "causal_forests.ortho_estimators",
    "DROrthoForest": "causal_forests.ortho_estimators",
    "ForestDRLearner": "causal_forests.global_estimators",
    "ForestRegressor": "forest.regressor",
    "Results": "results.results",
    "Studies": "studies.study",
    "Study": "studies.study",
    "dump_study": "studies.study_file",
    "estimate": "analysis.api",
    "load_extensions": "studies.extensions",
    "load_study": "studies.study_file",
    "read_table": "data.reading",
    "replay": "tables.replay",
    "report": "reporting.report",
    "run": "execution.api",
}
__all__ = [
    "CausalForestDML",
    "CfsimError",
    "DMLOrthoForest",
    "DROrthoForest",
    "ForestDRLearner",
    "ForestRegressor",
    "Results",
    "Studies",
    "Study",
    "dump_study",
    "estimate",
    "load_extensions",
    "load_study",
    "read_table",
    "replay",
    "report",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
