"""The folder in which shards are written, and from which a set is made of hard links.

A killed build continues from it. So does an experiment in a temporary folder, to which DVC's run
cache restores no persistent output.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock


@contextmanager
def open_store(reuse: Path | None, out: Path, prune: bool) -> Iterator[Path]:
    """For one build at a time. With `prune`, it keeps only what is in `out` after a success."""
    if reuse is None:
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out.parent, prefix=".") as folder:
            yield Path(folder).absolute()
        return
    store = reuse.absolute() / "shards"
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store.with_suffix(".lock")):
        yield store
        if prune:
            for file in store.rglob("*"):
                if file.is_file() and not (out / file.relative_to(store)).exists():
                    file.unlink()
