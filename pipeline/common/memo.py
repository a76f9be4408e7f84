"""Results that are kept between runs, until the code or a library that made them changes."""

import hashlib
import pickle
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .errors import DataError
from .libraries import library_versions
from .source_code import code_digest, import_closure

SAVE_EVERY_SECONDS = 5
LOCK_WAIT_SECONDS = 600  # Experiments that run side by side share a memo.


class Memo:
    """A key is any value whose `repr` says all that the result depends on."""

    def __init__(self, database: sqlite3.Connection, version: bytes) -> None:
        self._database, self._version = database, version
        self._unsaved: dict[bytes, bytes] = {}
        self._saved_at = time.monotonic()
        with database:
            database.execute("CREATE TABLE IF NOT EXISTS memo (key BLOB PRIMARY KEY, value BLOB)")
            # Keys start with their version, so this is what other versions left.
            for side, bound in (("<", version), (">", version + b"\xff" * 16)):
                database.execute(f"DELETE FROM memo WHERE key {side} ?", [bound])

    def get(self, key: object) -> Any:
        """None if there is none."""
        query = "SELECT value FROM memo WHERE key = ?"
        found = self._database.execute(query, [self._version + digest(key)]).fetchall()
        return pickle.loads(found[0][0]) if found else None

    def put(self, key: object, value: object) -> None:
        self._unsaved[self._version + digest(key)] = pickle.dumps(value)
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO memo VALUES (?, ?)", self._unsaved.items())
        self._unsaved, self._saved_at = {}, time.monotonic()


def digest(key: object) -> bytes:
    return hashlib.sha256(repr(key).encode()).digest()[:16]


@contextmanager
def open_memo(folder: Path | None, module: str) -> Iterator[Memo]:
    """For the results of this module of ours. Without a folder, they last only for the block."""
    if folder is None:
        path, version = "", b""  # SQLite's name for a temporary file
    else:
        folder.mkdir(parents=True, exist_ok=True)
        path = str(folder / f"{module.rpartition('.')[2]}.sqlite")
        files = import_closure([Path(str(sys.modules[module].__file__))])
        code = [code_digest(file.read_bytes()) for file in sorted(files)]
        version = digest((code, library_versions()))[:8]
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS)) as database:
            memo = Memo(database, version)
            try:
                yield memo
            finally:
                memo.save()
    except sqlite3.DatabaseError as error:
        raise DataError(f"{path} cannot be used ({error}). Deleting it costs only time") from error
