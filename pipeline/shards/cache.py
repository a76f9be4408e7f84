"""A cache of bounded size for files behind URLs, which a machine's processes share."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from ..common.errors import DataError
from ..common.user_cache import cache_folder

DEFAULT_GB = 10.0


@dataclass(frozen=True)
class ShardCache:
    """Files are named by their SHA-256, and the one that has gone longest unused goes first."""

    gigabytes: float = DEFAULT_GB
    folder: Path = field(default_factory=lambda: cache_folder().absolute() / "shards")

    @property
    def limit(self) -> int:
        return round(self.gigabytes * 1e9)

    def read(self, sha256: str, fetch: Callable[[], bytes]) -> bytes:
        """The cached copy if it is sound. Otherwise one process fetches it while others wait."""
        try:
            if (data := self._sound_copy(sha256)) is None:
                with self._lock(sha256[:2]):
                    if (data := self._sound_copy(sha256)) is None:
                        self._add(sha256, data := fetch())
        except OSError as error:
            raise DataError(
                f"Cannot cache shards in {self.folder}: {error.strerror}. Free some space, or set "
                "TOBVG_CACHE to another folder."
            ) from error
        return data

    def use(self, sha256: str) -> Path:
        """Where the file is if it is cached. It then becomes the last to go."""
        with suppress(FileNotFoundError, PermissionError):
            os.utime(self.folder / sha256)
        return self.folder / sha256

    def _sound_copy(self, sha256: str) -> bytes | None:
        try:
            data = self.use(sha256).read_bytes()
        except FileNotFoundError:
            return None
        return data if hashlib.sha256(data).hexdigest() == sha256 else None

    def _add(self, sha256: str, data: bytes) -> None:
        """A reader checks what it reads, so a file that a crash cuts short does no harm."""
        if len(data) > self.limit:
            return
        with self._lock("folder"):
            files = {path: path.stat() for path in self.folder.glob("?" * len(sha256))}
            excess = sum(each.st_size for each in files.values()) + len(data) - self.limit
            for path in sorted(files, key=lambda path: files[path].st_mtime_ns):
                if excess <= 0:
                    break
                with suppress(PermissionError):  # Windows keeps a file that is open.
                    path.unlink()
                    excess -= files[path].st_size
            (self.folder / sha256).write_bytes(data)

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.folder / "locks" / name)
