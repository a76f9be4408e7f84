"""Reads a file through fsspec, and tries again when the connection fails."""

import time
from http import HTTPStatus

import aiohttp
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs

from ..common.errors import DataError

FIRST_PAUSE_SECONDS = 0.5  # doubled after each failure
SILENCE_SECONDS = 60
# aiohttp would otherwise ignore proxy variables, and give a whole download five minutes.
HTTP_OPTIONS = {
    "client_kwargs": {
        "trust_env": True,
        "timeout": aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS),
    }
}
PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def read_remote(root: str, path: str, limit: int, attempts: int, name: str) -> bytes:
    """Up to `limit` bytes of the file `path` under the URL `root`. Messages call it `name`."""
    failures = 0
    while True:
        try:
            # Looked up for each file, as a forked worker cannot use its parent's connections.
            filesystem, folder = _open_root(root, name)
            return bytes(filesystem.cat_file(f"{folder.rstrip('/')}/{path}", start=0, end=limit))
        except DataError:
            raise
        except FileNotFoundError as error:
            raise DataError(f"{name} is missing.") from error
        except Exception as error:  # Each protocol's library has errors of its own.
            failures += 1
            if failures == attempts or _is_final(error):
                raise DataError(f"Cannot read {name}: {_reason(error)}") from error
        time.sleep(FIRST_PAUSE_SECONDS * 2 ** (failures - 1))


def _open_root(root: str, name: str) -> tuple[AbstractFileSystem, str]:
    options = HTTP_OPTIONS if root.startswith(("http://", "https://")) else {}
    try:
        filesystem, folder = url_to_fs(root, **options)
    except ImportError as error:
        package = getattr(error.__cause__, "name", None)
        advice = f"its protocol needs a package; run `pip install {package}`" if package else error
        raise DataError(f"Cannot read {name}: {advice}") from error
    except ValueError as error:  # an unknown protocol, or a malformed URL
        raise DataError(f"Cannot read {name}: {error}") from error
    return filesystem, folder


def _is_final(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientResponseError):
        return 400 <= error.status < 500 and error.status not in PASSING_STATUSES
    return isinstance(error, PermissionError | IsADirectoryError | KeyError)


def _reason(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):  # Its own text repeats the URL.
        return f"HTTP {error.status} {error.message}"
    return str(error) or type(error).__name__
