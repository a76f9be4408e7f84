"""A progress bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
LOG_INTERVAL_SECONDS = 15


def progress(
    items: Iterable[Item], *, total: int, label: str, unit: str = "it", start: int = 0
) -> Iterator[Item]:
    """Yield `items`, showing the count and the time left. `start` of them were done earlier."""
    if sys.stderr.isatty():
        yield from tqdm(items, total=total, desc=label, unit=unit, initial=start)
        return
    began = warm = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        warm = now if done == 1 else warm  # The first item may take minutes, to compile.
        if now - shown >= LOG_INTERVAL_SECONDS or start + done == total:
            shown = now
            rest = total - start - done
            seconds = (now - warm) / max(1, done - 1) * rest
            left = "?" if rest and done == 1 else tqdm.format_interval(seconds)
            print(
                f"{label}: {start + done}/{total} {unit}, "
                f"{tqdm.format_interval(now - began)} spent, {left} left",
                file=sys.stderr,
                flush=True,
            )


def announce(message: str) -> None:
    """Print a line without breaking a bar that is on the terminal."""
    tqdm.write(message)
    sys.stdout.flush()
