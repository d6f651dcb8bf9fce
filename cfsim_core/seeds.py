"""Seeds are derived from names, so that they do not depend on execution order."""

import hashlib

import numpy as np

from cfsim_core.arrays import Array


def derive_seed(*parts: object) -> int:
    """Return a 64-bit seed that depends only on `str` of each of `parts`."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:8], "little")


def create_rng(*parts: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*parts))


def hash_array(array: Array) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:32]
