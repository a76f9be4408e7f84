"""One attempt at one URL, continuing a partial file where the server allows it."""

import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import requests
import urllib3

from ..common.progress import progress

MEGABYTE = 10**6
LONGEST_WAIT_SECONDS = 300


class Refused(Exception):
    """This mirror will not serve the file, however often it is asked."""


class Interrupted(Exception):
    """The attempt failed in a way that may pass."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def transfer(
    session: requests.Session,
    url: str,
    partial: Path,
    *,
    limit: int,
    timeout: float,
    label: str | None,
    stop: threading.Event,
) -> None:
    """Append the rest of `url` to `partial`. With a `label`, show progress."""
    offset = size_of(partial)
    # Offsets count the file's own bytes, so the body must not be compressed on the way.
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={offset}-"} if offset else {})}
    try:
        with session.get(url, headers=headers, stream=True, timeout=timeout) as response:
            if response.status_code == 416 and offset:
                return  # Nothing is left to send; the caller's check judges the file.
            start = _start_of_body(response, offset, partial)
            end = start + (response.raw.length_remaining or 0)
            if end > limit:
                raise Refused(f"it offers {end:,} bytes, and at most {limit:,} are expected")
            with partial.open("ab" if start else "wb") as file:
                steps = _copy(response, file, start, limit, stop)
                if label and end > start:
                    total, done = end // MEGABYTE, start // MEGABYTE
                    steps = progress(steps, total=total, label=label, unit="MB", start=done)
                for _ in steps:
                    pass
    except Refused:
        partial.unlink(missing_ok=True)
        raise
    except (requests.Timeout, urllib3.exceptions.ReadTimeoutError) as error:
        raise Interrupted(f"no answer for {timeout:g} seconds") from error
    except (requests.exceptions.SSLError, requests.TooManyRedirects) as error:
        raise Refused(str(error)) from error
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Interrupted(f"the connection failed ({type(error).__name__})") from error


def _start_of_body(response: requests.Response, offset: int, partial: Path) -> int:
    status = response.status_code
    if status == 200:
        return 0  # A server that ignores Range sends everything again.
    if status == 206:
        stated = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        if stated and int(stated[1]) in (0, offset):
            return int(stated[1])
        partial.unlink(missing_ok=True)
        raise Interrupted("it sent another part of the file than the one asked for")
    if status in (408, 429) or status >= 500:
        raise Interrupted(f"HTTP {status}", _retry_after(response))
    raise Refused(f"HTTP {status}")


def _retry_after(response: requests.Response) -> float:
    try:
        seconds = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        return 0
    return min(seconds, LONGEST_WAIT_SECONDS)


def _copy(
    response: requests.Response, file: IO[bytes], size: int, limit: int, stop: threading.Event
) -> Iterator[None]:
    """Yield once a megabyte. read1 returns what has arrived, so a broken line loses nothing."""
    while chunk := response.raw.read1(2**16, decode_content=True):
        if stop.is_set():
            raise Interrupted("the run was stopped")
        before, size = size, size + len(chunk)
        if size > limit:
            raise Refused(f"it sends more than the {limit:,} bytes expected")
        file.write(chunk)
        yield from [None] * (size // MEGABYTE - before // MEGABYTE)
