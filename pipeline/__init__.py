"""Data: sources, index, augmentation and shards. Knows no model."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .shards.api import open_shards

__all__ = ["open_shards"]


def __getattr__(name: str) -> Any:
    # Lazy, so that a stage depends only on the modules that it uses.
    if name == "open_shards":
        from .shards.api import open_shards

        return open_shards
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
