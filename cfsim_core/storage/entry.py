"""One method's result on one data set, and its serialization."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cfsim_core.arrays import Array
from cfsim_core.estimands.intervals import Estimates, PoolingRule, pool_estimates, stack_estimates

FORMAT = 1
_STORED_DTYPE = np.dtype("<f4")
_CHECKSUM_BYTES = 4


@dataclass(frozen=True, eq=False)
class Entry:
    estimates: Estimates = field(default_factory=lambda: Estimates(np.empty(0)))
    diagnostics: dict[str, float] = field(default_factory=dict)  # including timings
    processor: str = ""
    failure: str | None = None

    @property
    def estimate(self) -> Array:
        return self.estimates.value

    def to_bytes(self) -> bytes:
        """A CRC-32, a line of JSON, then as float32 the estimates, any standard errors, and any bounds."""
        arrays = [array for array in self.estimates if array is not None]
        header = {"format": FORMAT, "arrays": len(arrays), "facts": self.diagnostics}
        header |= {"processor": self.processor, "failure": self.failure}
        body = json.dumps(header).encode() + b"\n" + np.array(arrays, _STORED_DTYPE).tobytes()
        return _compute_checksum(body) + body

    @classmethod
    def from_bytes(cls, serialized: bytes) -> "Entry | None":
        """None if the bytes are damaged."""
        body = serialized[_CHECKSUM_BYTES:]
        if not body or serialized[:_CHECKSUM_BYTES] != _compute_checksum(body):
            return None
        line, _, payload = body.partition(b"\n")
        try:
            header = json.loads(line)
            values = np.frombuffer(payload, _STORED_DTYPE)
            value, *uncertainty_arrays = values.reshape(header["arrays"], len(values) // header["arrays"])
            # Bounds come in pairs, so an odd count means that the standard errors are present.
            estimates = (
                Estimates(value, *uncertainty_arrays)
                if len(uncertainty_arrays) % 2
                else Estimates(value, None, *uncertainty_arrays)
            )
            return cls(estimates, header["facts"], header["processor"], header["failure"])
        except (ValueError, KeyError, TypeError):
            return None


def _compute_checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")


def pool_repetitions(entries: Sequence[Entry], rule: PoolingRule) -> Entry:
    """One failed repetition fails the replication: pooling only the others would introduce selection bias."""
    if failures := [entry.failure for entry in entries if entry.failure]:
        return Entry(failure=failures[0], diagnostics={"failed_repetitions": len(failures)})
    if len(entries) == 1:
        return entries[0]
    diagnostics = {
        name: _pool_diagnostic(name, [entry.diagnostics.get(name, 0.0) for entry in entries])
        for name in entries[0].diagnostics
    }
    estimates = pool_estimates(stack_estimates([entry.estimates for entry in entries]), rule)
    return Entry(estimates, diagnostics, entries[0].processor)


def _pool_diagnostic(name: str, values: list[float]) -> float:
    if name.endswith("seconds"):
        return sum(values)
    return max(values) if name.startswith("largest") else sum(values) / len(values)
