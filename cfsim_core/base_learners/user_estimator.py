"""A user-supplied scikit-learn estimator as a base learner."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfsim_core.arguments import format_value
from cfsim_core.base_learners.interface import Problem
from cfsim_core.base_learners.scikit import ScikitLearner
from cfsim_core.base_learners.warm_ups import FOREST, SCIKIT_LEARN
from cfsim_core.errors import DataError
from cfsim_core.jit import WarmUp

_SERIALIZABLE_PACKAGES = ("sklearn.", "cfsim_core.")


@dataclass(frozen=True)
class UserEstimatorLearner(ScikitLearner):
    template: Any = field(compare=False)
    identity: str  # part of the cache key, so its format must not change
    is_storable: bool  # False if it contains user code, which could change under the same name

    @classmethod
    def from_estimator(cls, estimator: Any) -> "UserEstimatorLearner":
        import sklearn

        if isinstance(estimator, type) or not all(
            hasattr(estimator, name) for name in ("fit", "predict", "get_params")
        ):
            raise ValueError(
                f"{format_value(estimator)} is neither a base learner's name nor a scikit-learn estimator object"
            )
        template = sklearn.clone(estimator)
        if sklearn.base.is_classifier(template) and not hasattr(template, "predict_proba"):
            raise ValueError(f"{estimator!r} is a classifier without predict_proba")
        try:
            return cls(
                template, json.dumps([sklearn.__version__, template], default=_serialize_estimator), is_storable=True
            )
        except TypeError:
            return cls(template, uuid.uuid4().hex, is_storable=False)

    def __str__(self) -> str:
        return " ".join(repr(self.template).split())

    @property
    def is_classifier(self) -> bool:
        return hasattr(self.template, "predict_proba")

    @property
    def has_out_of_bag(self) -> bool:
        parameters = self.template.get_params(deep=False)
        uses_bootstrap = "oob_score" in parameters and parameters.get("bootstrap", False)
        return bool(uses_bootstrap or hasattr(type(self.template), "oob_prediction_"))

    @property
    def warm_ups(self) -> tuple[WarmUp, ...]:
        return (SCIKIT_LEARN, FOREST) if "cfsim_core.forest" in self.identity else (SCIKIT_LEARN,)

    def estimator(self, problem: Problem) -> Any:
        from sklearn import clone

        if self.is_classifier and not problem.is_probability:
            raise DataError(f"{self} is a classifier, but the target is not 0 or 1.")
        estimator = clone(self.template)
        if self.has_out_of_bag and "oob_score" in estimator.get_params(deep=False):
            estimator.set_params(oob_score=True)
        return estimator


def _serialize_estimator(value: Any) -> Any:
    """Return `value` as its class and parameters for JSON. Raise TypeError if those do not determine it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    value_type = type(value)
    if not (value_type.__module__.startswith(_SERIALIZABLE_PACKAGES) and hasattr(value, "get_params")):
        raise TypeError(value_type)
    return {f"{value_type.__module__}.{value_type.__qualname__}": value.get_params(deep=False)}
