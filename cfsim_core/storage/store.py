"""The cache of results: SQLite through diskcache, without pickles and without eviction."""

import hashlib
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import DBNAME, MODE_RAW
from platformdirs import user_cache_path

from cfsim_core.base_learners import UserEstimatorLearner
from cfsim_core.errors import DamagedStoreError, StoreError
from cfsim_core.storage.entry import FORMAT, Entry
from cfsim_core.storage.keys import ENGINE_VERSION, RepetitionKey
from cfsim_core.storage.read_only_cache import ReadOnlyCache
from cfsim_core.studies.method import Method
from cfsim_core.studies.scenario import SampleSource

_SETTINGS_KEY = "settings"
_DATABASE_FILES = (DBNAME, f"{DBNAME}-wal", f"{DBNAME}-shm")


def get_default_cache_directory() -> Path:
    if configured_path := os.environ.get("CFSIM_CACHE"):
        return Path(configured_path).expanduser()
    repository_root = Path(__file__).parents[2]
    return (
        repository_root / "cache"
        if (repository_root / "pyproject.toml").is_file()
        else user_cache_path("cfsim") / "results"
    )


class _BytesOnlyDisk(diskcache.Disk):
    """Keeps text keys and byte values inside the database. diskcache itself would unpickle stored values."""

    def store(self, value: bytes, read: bool, key: Any = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes:
        return value if mode == MODE_RAW and isinstance(value, bytes) else b""

    def get(self, key: Any, raw: bool) -> str:
        return key if raw and isinstance(key, str) else ""

    def remove(self, file_path: str) -> None:
        """No entry has a file, so a path in the database is untrusted and is never deleted."""


@dataclass(frozen=True)
class Series:
    """All stored replications of one method in one scenario."""

    name: str
    settings: dict[str, Any]  # with `engine`; empty if that record is damaged
    entry_count: int


@lru_cache(maxsize=4096)
def _serialize_series_key(source: tuple[tuple[str, Any], ...], method: Method, engine: int) -> tuple[str, bytes]:
    """A series' name (a digest) and its settings as JSON. Neither depends on `reps` or `repeats`."""
    settings = dict(source) | method.as_stored.to_dict() | {"engine": engine, "format": FORMAT}
    non_null_settings = {
        name: v.identity if isinstance(v, UserEstimatorLearner) else v for name, v in settings.items() if v is not None
    }
    text = json.dumps(non_null_settings, sort_keys=True).encode()
    return hashlib.sha256(text).hexdigest()[:32], text


class Store:
    """An in-memory store, for results that must not be persisted."""

    engine = ENGINE_VERSION

    def __init__(self) -> None:
        self._items: dict[str, bytes] = {}

    def read(self, source: SampleSource, index: int, key: RepetitionKey) -> Entry | None:
        """None if the entry is missing or corrupt, and must be computed."""
        name, _ = _serialize_series_key(source.identity, key.method, self.engine)
        return Entry.from_bytes(self._get_value(f"{name}/{index}/{key.repetition}"))

    def write(self, source: SampleSource, index: int, entries: Mapping[RepetitionKey, Entry]) -> None:
        items: dict[str, bytes] = {}
        for (method, repetition), entry in entries.items():
            name, settings = _serialize_series_key(source.identity, method, self.engine)
            items |= {f"{name}/{_SETTINGS_KEY}": settings, f"{name}/{index}/{repetition}": entry.to_bytes()}
        self._put_values(items)

    def require_writable(self, purpose: str) -> None:
        """Raise StoreError if the store is read-only. `purpose` completes "so it cannot ..."."""

    def _get_value(self, key: str) -> bytes:
        return self._items.get(key, b"")

    def _put_values(self, items: Mapping[str, bytes]) -> None:
        self._items |= items


class DiskStore(Store):
    """Thread-safe and process-safe. `engine` is the engine version whose results are read."""

    def __init__(self, directory: str | Path | None = None, engine: int = ENGINE_VERSION) -> None:
        self.directory = get_default_cache_directory() if directory is None else Path(directory)
        self.engine = engine
        expanded_path = Path(os.path.expandvars(os.path.expanduser(self.directory)))  # as diskcache expands it
        with self._translate_storage_errors():
            self._cache: Any = (
                ReadOnlyCache(expanded_path / DBNAME)
                if _is_read_only(expanded_path)
                else diskcache.Cache(str(self.directory), disk=_BytesOnlyDisk, eviction_policy="none", cull_limit=0)
            )

    def require_writable(self, purpose: str) -> None:
        if isinstance(self._cache, ReadOnlyCache):
            raise StoreError(
                f"The cache in {self.directory} is read-only, so it cannot {purpose}. "
                "Make it writable, or set CFSIM_CACHE to a writable copy."
            )

    def find_latest_engine(self, source: SampleSource, method: Method) -> int | None:
        """The highest engine version, up to `self.engine`, with results of `method` on `source`."""
        for engine in range(self.engine, 0, -1):
            name, _ = _serialize_series_key(source.identity, method, engine)
            if self._get_value(f"{name}/{_SETTINGS_KEY}"):
                return engine
        return None

    def list_series(self) -> list[Series]:
        with self._translate_storage_errors():
            counts = Counter(key.partition("/")[0] for key in self._cache if not key.endswith(_SETTINGS_KEY))
            return [Series(name, self._read_settings(name), count) for name, count in counts.items()]

    def remove(self, series: Iterable[Series]) -> None:
        self.require_writable("be pruned")
        names = {item.name for item in series}
        with self._translate_storage_errors(), self._cache.transact(retry=True):
            for key in [key for key in self._cache if key.partition("/")[0] in names]:
                self._cache.delete(key)

    @property
    def n_bytes(self) -> int:
        with self._translate_storage_errors():
            return int(self._cache.volume())

    def _get_value(self, key: str) -> bytes:
        with self._translate_storage_errors():
            return bytes(self._cache.get(key, b"", retry=True))

    def _put_values(self, items: Mapping[str, bytes]) -> None:
        self.require_writable("store results")
        with self._translate_storage_errors(), self._cache.transact(retry=True):
            for key, value in items.items():
                self._cache.set(key, value)

    def _read_settings(self, name: str) -> dict[str, Any]:
        text = self._get_value(f"{name}/{_SETTINGS_KEY}")
        return json.loads(text) if hashlib.sha256(text).hexdigest()[:32] == name else {}

    @contextmanager
    def _translate_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            # After a full disk SQLite has rolled back already, and diskcache's own attempt hides the cause.
            cause = error.__context__ if "rollback" in str(error) else error
            raise StoreError(
                f"Cannot use the cache in {self.directory}: {getattr(cause, 'strerror', None) or cause}. "
                "Stored results are intact. Free some space, or set CFSIM_CACHE to a writable directory."
            ) from None
        except sqlite3.DatabaseError as error:
            raise DamagedStoreError(
                f"The cache in {self.directory} is damaged ({error}). `cfsim cache prune --all` starts a new one."
            ) from None


def _is_read_only(directory: Path) -> bool:
    paths = [directory, *(directory / name for name in _DATABASE_FILES)]
    # Other processes create and delete the -wal and -shm files, so existence is tested on both sides of `access`.
    return (directory / DBNAME).is_file() and any(
        path.exists() and not os.access(path, os.W_OK) and path.exists() for path in paths
    )


def delete_database(directory: Path) -> None:
    """Delete the database files in `directory` without opening them. Other files are left unchanged."""
    try:
        for name in _DATABASE_FILES:
            with suppress(FileNotFoundError):
                (directory / name).unlink()
    except OSError as error:
        raise StoreError(f"Cannot delete the cache in {directory}: {error.strerror}.") from None
