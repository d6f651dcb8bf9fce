"""How numba kernels are compiled, and where the machine code is cached."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from sys import implementation
from typing import Any, TypeVar, cast

from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent


@dataclass(frozen=True)
class WarmUp:
    """A step that imports or compiles a model's code, so that fit timings exclude both."""

    name: str
    run: Callable[[], None] = field(compare=False)
    compiles: bool = False


@cache
def get_jit_cache_directory() -> Path:
    """One directory per digest of the kernels' source: numba's invalidation misses edits to inlined files."""
    digest = hashlib.sha256(f"{_PACKAGE} {implementation.cache_tag} {version('numba')}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        if any(decorator in source for decorator in (b"@kernel", b"@inlined", b"@intrinsic")):
            digest.update(source)
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("cfsim")) / "kernels" / digest.hexdigest()[:16]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is serial, since replications are what runs in parallel."""
    import numba

    from cfsim_core.jit_cache import VerifiedFunctionCache

    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    # numba reads CACHE_DIR when it creates a cache. Restoring it leaves other numba code unaffected.
    previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(get_jit_cache_directory())
    try:
        dispatcher._cache = VerifiedFunctionCache(function)  # the attribute that `cache=True` sets
    finally:
        numba.config.CACHE_DIR = previous_directory
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call. It has no reference counting, so it cannot allocate arrays."""
    import numba

    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
