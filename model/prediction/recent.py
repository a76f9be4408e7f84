"""The last few pictures, by content, so that a further phrase decodes and encodes nothing."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .pictures import UNNAMED, PictureSource, open_picture, read_file

RECENT_PICTURES = 4


@dataclass
class Seen:
    """It holds no pixels at the picture's own size, so the model alone bounds its memory."""

    size: tuple[int, int]  # upright
    prepared: Any  # what the network's runner made of the pixels
    features: Any = None  # which the runner may add later


class RecentPictures:
    def __init__(self, count: int) -> None:
        self.count = count
        self._seen: dict[bytes, Seen] = {}  # the oldest first
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentPictures, (self.count,)  # a lock cannot be copied

    def see(self, source: PictureSource, prepare: Callable[[np.ndarray], Any]) -> Seen:
        name, rgb = UNNAMED, None
        if isinstance(source, str | Path):
            name, source = str(source), read_file(source)
        if isinstance(source, bytes):
            key = hashlib.sha256(source).digest()
        else:
            rgb = np.asarray(open_picture(source))
            key = hashlib.sha256(rgb.data).digest() + str(rgb.shape).encode()
        if not (seen := self._seen.get(key)):
            rgb = np.asarray(open_picture(source, name)) if rgb is None else rgb
            seen = Seen((rgb.shape[1], rgb.shape[0]), prepare(rgb))
        with self._lock:
            self._seen.pop(key, None)
            self._seen[key] = seen
            if len(self._seen) > self.count:
                del self._seen[next(iter(self._seen))]
        return seen
