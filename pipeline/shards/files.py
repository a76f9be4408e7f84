"""The files of a set of shards, in a folder or behind any URL that fsspec opens."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.errors import DataError
from ..common.links import broken_link
from .cache import ShardCache

Root = str | Path
# With the pauses between them, these last about 4 s and a minute. A wrong URL shows at the
# manifest, and a run that has come as far as a shard is worth waiting for.
MANIFEST_ATTEMPTS, SHARD_ATTEMPTS = 4, 8
SHORT_READ_ATTEMPTS = 3  # Where a server states no length, a dropped connection looks like the end.


def is_url(root: Root) -> bool:
    return isinstance(root, str) and "://" in root


def locate(root: Root, path: str) -> str:
    """A file's place for messages, without any password."""
    if not is_url(root):
        return str(Path(root) / path)
    return f"{re.sub(r'://[^/]*:[^/]*@', '://', str(root)).rstrip('/')}/{path}"


def read_file(root: Root, path: str, limit: int, attempts: int = MANIFEST_ATTEMPTS) -> bytes:
    """The start of a file, up to `limit` bytes."""
    if is_url(root):
        from .remote import read_remote  # fsspec and aiohttp are slow to import

        return read_remote(str(root), path, limit, attempts, name=locate(root, path))
    try:
        with (Path(root) / path).open("rb") as file:
            return file.read(limit)
    except OSError as error:
        fault = f"Cannot read {locate(root, path)}: {error.strerror}"
        raise DataError(broken_link(Path(root) / path) or fault) from error


@dataclass(frozen=True)
class ListedFile:
    """A shard or an index, as a manifest's `entry` describes it."""

    root: Root
    entry: dict[str, Any]
    cache: ShardCache | None = None  # for a file behind a URL

    def __str__(self) -> str:
        return locate(self.root, self.entry["path"])

    def read(self) -> bytes:
        """The whole file, checked first, so that nothing of a damaged one is ever used."""
        return self.cache.read(self.entry["sha256"], self._fetch) if self.cache else self._fetch()

    def read_at_hand(self, spans: list[tuple[int, int]]) -> list[bytes]:
        """The unchecked bytes at each offset and size, or none if the file is not on this disk."""
        if path := self.keep():
            with suppress(OSError), path.open("rb", buffering=0) as file:
                parts = []
                for offset, size in spans:
                    file.seek(offset)
                    parts.append(file.read(size))
                return parts
        return []

    def keep(self) -> Path | None:
        """Its place on this disk, where a cache now keeps it for as long as it can."""
        if self.cache:
            return self.cache.use(self.entry["sha256"])
        return None if is_url(self.root) else Path(self.root) / self.entry["path"]

    def check_present(self) -> None:
        """Find a missing or truncated local file now, rather than hours into a run."""
        if is_url(self.root):
            return
        path = Path(self.root) / self.entry["path"]
        if not path.is_file():
            raise DataError(
                broken_link(path) or f"{path} is missing, though the manifest lists it."
            )
        self._check_size(path.stat().st_size)

    def check_counts(self, samples: int, expressions: int, absences: int) -> None:
        listed = self.entry
        if (samples, expressions) != (listed["samples"], listed["expressions"]):
            raise DataError(
                f"{self} holds {samples} samples and {expressions} expressions, "
                f"but the manifest says {listed['samples']} and {listed['expressions']}."
            )
        if absences != listed.get("absences", 0):
            raise DataError(
                f"{self} holds {absences} absences, "
                f"but the manifest says {listed.get('absences', 0)}."
            )

    def _fetch(self) -> bytes:
        size = self.entry["bytes"]
        for _ in range(SHORT_READ_ATTEMPTS if is_url(self.root) else 1):
            data = read_file(self.root, self.entry["path"], size + 1, SHARD_ATTEMPTS)
            if len(data) >= size:
                break
        self._check_size(len(data))
        if hashlib.sha256(data).hexdigest() != self.entry["sha256"]:
            raise DataError(f"{self} has been altered: its SHA-256 is not the manifest's.")
        return data

    def _check_size(self, size: int) -> None:
        if size != (listed := self.entry["bytes"]):
            fault = f"is truncated: {size:,} of" if size < listed else "is longer than"
            raise DataError(f"{self} {fault} the manifest's {listed:,} bytes.")
