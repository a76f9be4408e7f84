"""Spares a stage even the young collections while it imports torch and transformers."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """Their million objects last as long as the process, so the collector need never visit them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
