"""Reading a diskcache database without write permission. diskcache itself writes whenever it opens one."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from diskcache.core import MODE_RAW


class ReadOnlyCache:
    """The reading methods of `diskcache.Cache`, for text keys and byte values. It never unpickles."""

    def __init__(self, database_path: Path) -> None:
        self._path = database_path.resolve()
        self._wal_path, self._wal_index_path = (Path(f"{self._path}{suffix}") for suffix in ("-wal", "-shm"))
        self._lock = threading.Lock()
        self._state = self._get_file_state()
        self._connection = self._create_connection()

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._execute_query("SELECT key FROM Cache WHERE raw = 1 AND typeof(key) = 'text'"))

    def get(self, key: str, default: bytes, retry: bool) -> bytes:
        statement = "SELECT value FROM Cache WHERE key = ? AND raw = 1 AND mode = ? AND typeof(value) = 'blob'"
        rows = self._execute_query(statement, key, MODE_RAW)
        return rows[0][0] if rows else default

    def volume(self) -> int:
        return self._execute_query("PRAGMA page_count")[0][0] * self._execute_query("PRAGMA page_size")[0][0]

    def _execute_query(self, statement: str, *parameters: Any) -> list[Any]:
        with self._lock:
            # The owner of the cache may still write to it, which a connection without locks does not notice.
            if (state := self._get_file_state()) != self._state:
                self._connection.close()
                self._state, self._connection = state, self._create_connection()
            return self._connection.execute(statement, parameters).fetchall()

    def _get_file_state(self) -> tuple[int, bool, bool]:
        has_wal = False
        with suppress(FileNotFoundError):
            has_wal = self._wal_path.stat().st_size > 0
        return self._path.stat().st_mtime_ns, has_wal, has_wal and self._wal_index_path.exists()

    def _create_connection(self) -> sqlite3.Connection:
        """In WAL mode, SQLite's plain `mode=ro` fails unless the -wal and -shm files exist or can be created."""
        _, has_wal, has_wal_index = self._get_file_state()
        if has_wal_index:
            return self._open_connection("mode=ro")
        if not has_wal:
            return self._open_connection("immutable=1")
        # In exclusive mode SQLite builds the WAL's index in memory. This VFS takes no file locks.
        connection = self._open_connection("mode=ro&vfs=unix-none")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    def _open_connection(self, uri_parameters: str) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.as_uri()}?{uri_parameters}", 60, uri=True, check_same_thread=False)
