"""The fitted model of the stack and of the super learner: a weighted sum of its members' predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.base_learners.interface import Model

Predictor = Callable[[Array], Array]


class EnsembleMember(NamedTuple):
    weight: float
    predict: Predictor
    uses_encoded_table: bool = True  # if False, `predict` receives the table as the ensemble received it


@dataclass(frozen=True)
class EnsembleModel(Model):
    members: Sequence[EnsembleMember]
    encode: Callable[[Array], Array]  # applied to the table once per prediction, for all members
    fit_diagnostics: Mapping[str, float]
    retained_bytes: int  # by the members and `encode`
    decode: Callable[[Array], Array] | None = None  # maps the weighted sum to the target's scale

    def predict(self, table: Array) -> Array:
        encoded_table, total = self.encode(table), np.zeros(len(table))
        for member in self.members:
            total += member.weight * member.predict(encoded_table if member.uses_encoded_table else table)
        return total if self.decode is None else self.decode(total)

    @property
    def diagnostics(self) -> dict[str, float]:
        return dict(self.fit_diagnostics)

    @property
    def nbytes(self) -> int:
        return self.retained_bytes
