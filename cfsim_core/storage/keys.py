"""The keys of stored results."""

from typing import NamedTuple

from cfsim_core.studies.method import Method

# Increment this whenever a stored number would change. Results of two versions are never mixed.
ENGINE_VERSION = 2


class RepetitionKey(NamedTuple):
    method: Method
    repetition: int
