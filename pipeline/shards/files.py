"""The files of a set of shards, in a folder or behind a URL."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import urlopen

from ..common.errors import DataError

Root = str | Path
TIMEOUT_SECONDS = 60


def is_url(root: Root) -> bool:
    return isinstance(root, str) and "://" in root


def locate(root: Root, path: str) -> str:
    return f"{str(root).rstrip('/')}/{quote(path)}" if is_url(root) else str(Path(root) / path)


def read_file(root: Root, path: str, limit: int) -> bytes:
    """At most `limit` bytes of a file."""
    place = locate(root, path)
    try:
        if is_url(root):
            with urlopen(place, timeout=TIMEOUT_SECONDS) as response:
                return bytes(response.read(limit))
        with Path(place).open("rb") as file:
            return file.read(limit)
    except (OSError, HTTPException) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {place}: {reason}") from error


def read_shard(root: Root, shard: dict[str, Any]) -> bytes:
    """A whole shard, checked first, so that no sample of a damaged one is ever used."""
    data = read_file(root, shard["path"], shard["bytes"] + 1)
    _check_size(root, shard, len(data))
    if hashlib.sha256(data).hexdigest() != shard["sha256"]:
        place = locate(root, shard["path"])
        raise DataError(f"{place} has been altered: its SHA-256 is not the manifest's.")
    return data


def check_present(root: Root, shards: list[dict[str, Any]]) -> None:
    """Find a missing or truncated local shard now, rather than hours into a run."""
    if is_url(root):
        return
    for shard in shards:
        path = Path(root) / shard["path"]
        if not path.is_file():
            raise DataError(f"{path} is missing, though the manifest lists it.")
        _check_size(root, shard, path.stat().st_size)


def check_counts(root: Root, shard: dict[str, Any], samples: int, expressions: int) -> None:
    if (samples, expressions) != (shard["samples"], shard["expressions"]):
        raise DataError(
            f"{locate(root, shard['path'])} holds {samples} samples and {expressions} expressions, "
            f"but the manifest says {shard['samples']} and {shard['expressions']}."
        )


def _check_size(root: Root, shard: dict[str, Any], size: int) -> None:
    if size != shard["bytes"]:
        fault = f"is truncated: {size:,} of" if size < shard["bytes"] else "is longer than"
        place = locate(root, shard["path"])
        raise DataError(f"{place} {fault} the manifest's {shard['bytes']:,} bytes.")
