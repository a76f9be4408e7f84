"""Data: sources, index, augmentation and shards. Knows no model."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .shards.api import open_shards
    from .shards.geometry import box_in_original

__all__ = ["box_in_original", "open_shards"]


def __getattr__(name: str) -> Any:
    # Lazy, so that a stage depends only on the modules that it uses.
    if name == "open_shards":
        from .shards.api import open_shards

        return open_shards
    if name == "box_in_original":
        from .shards.geometry import box_in_original

        return box_in_original
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
