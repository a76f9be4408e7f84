"""The folder in which shards are written, and from which a set is made of hard links.

A killed build continues from it. Experiments in temporary folders share their shards through it,
because DVC's run cache restores no persistent output.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock


@contextmanager
def open_store(reuse: Path | None, out: Path, shared: bool) -> Iterator[Path]:
    """For one build at a time. A success empties it, unless its shards are to be `shared`."""
    if reuse is None:
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out.parent, prefix=".") as folder:
            yield Path(folder).absolute()
        return
    store = reuse.absolute() / "shards"
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store.with_suffix(".lock")):
        yield store
        if not shared:
            shutil.rmtree(store, ignore_errors=True)
