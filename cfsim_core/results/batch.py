"""The stored replications of one cell, and their measures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.errors import PrunedError
from cfsim_core.estimands.intervals import Estimates, pool_estimates, stack_estimates
from cfsim_core.measures import MEASURES
from cfsim_core.measures.average import measure_average
from cfsim_core.measures.effects import measure_effects
from cfsim_core.measures.estimate import Estimate, estimate_mean
from cfsim_core.storage.entry import Entry, pool_repetitions
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import Store
from cfsim_core.studies.study import Cell

# Above this share of clipped propensities, a poor-overlap warning is reported.
_MAX_CLIPPED_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Replication:
    """The in-memory summary of a replication. Pointwise estimates stay in the store."""

    diagnostics: dict[str, float]
    processor: str = ""
    failure: str | None = None
    pooled: Estimates | None = None  # scalars, for an estimand that is not pointwise
    repetitions: Estimates | None = None  # likewise, with an entry for each repetition

    @property
    def estimate(self) -> float:
        return float(self.pooled.value) if self.pooled else np.nan

    @property
    def se(self) -> float:
        return np.nan if not self.pooled or self.pooled.standard_error is None else float(self.pooled.standard_error)


@dataclass(frozen=True, eq=False)
class Batch:
    cell: Cell
    store: Store
    replications: dict[int, Replication] = field(default_factory=dict)
    _subsets: dict[tuple[int, ...], "Batch"] = field(default_factory=dict, repr=False)

    def load_replications(self, indices: Iterable[int]) -> "Batch":
        """Return a batch extended by those of `indices` whose repetitions are all stored."""
        loaded = {
            i: replication
            for i in indices
            if i not in self.replications and (replication := self._read_replication(i)) is not None
        }
        return Batch(self.cell, self.store, self.replications | loaded) if loaded else self

    def select_replications(self, indices: Iterable[int]) -> "Batch":
        selected = tuple(sorted(set(indices) & set(self.indices)))
        if selected == self.indices:
            return self
        return self._subsets.setdefault(
            selected, Batch(self.cell, self.store, {i: self.replications[i] for i in selected})
        )

    @cached_property
    def indices(self) -> tuple[int, ...]:
        """The sorted indices of the successful replications."""
        return tuple(sorted(index for index, replication in self.replications.items() if not replication.failure))

    @property
    def failures(self) -> dict[int, str]:
        return {index: replication.failure for index, replication in self.replications.items() if replication.failure}

    @property
    def failed_repetitions(self) -> int:
        return int(
            sum(replication.diagnostics.get("failed_repetitions", 0) for replication in self.replications.values())
        )

    @property
    def processors(self) -> set[str]:
        return {self.replications[index].processor for index in self.indices}

    @cached_property
    def diagnostics(self) -> dict[str, Array]:
        """Times and diagnostics, with a value for each successful replication."""
        records = [self.replications[index].diagnostics for index in self.indices]
        return {
            name: np.array([record.get(name, 0.0) for record in records]) for name in (records[0] if records else ())
        }

    @property
    def truth(self) -> Array:
        """The true effects at the test points, for a pointwise estimand."""
        return self.cell.source.compute_truth(self.cell.method.estimand)

    @property
    def true_average(self) -> float:
        """The true value of the selected contrast, for an estimand that is not pointwise."""
        return float(self.truth[self._output_index])

    def read_entries(self) -> Iterator[Entry]:
        for index in self.indices:
            if (entries := self._read_repetitions(index)) is None:
                raise PrunedError
            yield pool_repetitions(entries, self.cell.method.estimand.pool)

    def stack_repetitions(self) -> Estimates:
        """Return arrays of shape (repetition_count, len(indices)), for an estimand that is not pointwise."""
        parts = filter(None, (self.replications[index].repetitions for index in self.indices))
        return stack_estimates(list(parts)).transform(np.transpose)

    def pool_averages(self, repeats: int | None = None) -> Estimates:
        """Each replication's result from its first `repeats` repetitions (default: all)."""
        repetitions = self.stack_repetitions().transform(lambda array: array[:repeats])
        return pool_estimates(repetitions, self.cell.method.estimand.pool)

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        if not self.indices:
            return {}
        if self.cell.method.estimand.is_pointwise:
            measures = measure_effects(self.read_entries, self.truth)
        else:
            measures = measure_average(self.pool_averages(), self.true_average)
        measures |= {name: estimate_mean(values) for name, values in self.diagnostics.items()}
        return {name: measures[name] for name in MEASURES if name in measures}

    def list_warnings(self) -> list[str]:
        """Return messages on failed replications, poor overlap and failed super learner candidates."""
        warnings = []
        if failures := self.failures:
            reason = Counter(failures.values()).most_common(1)[0][0]
            warnings.append(f"{len(failures)} of {len(self.replications)} replications failed. {reason}")
        means = {name: values.mean() for name, values in self.diagnostics.items()}
        if means.get("clipped", 0) > _MAX_CLIPPED_SHARE:
            warnings.append(
                f"{means['clipped']:.0%} of estimated propensities were clipped at "
                f"{self.cell.method.compute_clip_bound(self.cell.source.n):.3g}. "
                "The estimated overlap between the arms is poor."
            )
        if failed := sum(mean for name, mean in means.items() if name.endswith("failed_candidates")):
            warnings.append(f"On average {failed:.2g} super learner candidates failed in a fit, and got no weight.")
        return warnings

    @property
    def _output_index(self) -> int:
        return list(self.cell.method.estimand.outputs).index(str(self.cell.method.contrast))

    def _read_repetitions(self, index: int) -> list[Entry] | None:
        (source, method, _), entries = self.cell, []
        for repetition in method.repetitions:
            if (entry := self.store.read(source, index, RepetitionKey(method, repetition))) is None:
                return None
            entries.append(entry)
        return entries

    def _read_replication(self, index: int) -> Replication | None:
        if (entries := self._read_repetitions(index)) is None:
            return None
        estimand = self.cell.method.estimand
        pooled = pool_repetitions(entries, estimand.pool)
        if pooled.failure or estimand.is_pointwise:
            return Replication(pooled.diagnostics, pooled.processor, pooled.failure)
        column = self._output_index
        if not np.isfinite(pooled.estimate[column]):
            return Replication({}, failure="Ratios are undefined, as an arm's risk is not strictly between 0 and 1.")
        scalars = pooled.estimates.transform(lambda array: float(array[column]))
        repetitions = stack_estimates([entry.estimates for entry in entries]).transform(lambda array: array[:, column])
        return Replication(pooled.diagnostics, pooled.processor, None, scalars, repetitions)


def collect_warnings(batches: Iterable[Batch]) -> list[str]:
    lines = (f"{batch.cell.method.label}: {warning}" for batch in batches for warning in batch.list_warnings())
    return list(dict.fromkeys(lines))


def compute_paired_difference(first: Batch, second: Batch, measure: str) -> tuple[Estimate | None, int]:
    """Return `first` minus `second` on the replications where both succeeded, and their count."""
    first, second = first.select_replications(second.indices), second.select_replications(first.indices)
    if measure not in first.measures or measure not in second.measures:
        return None, 0
    return first.measures[measure].subtract(second.measures[measure]), len(first.indices)
