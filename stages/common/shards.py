"""The shards that a workspace trains and scores on, and how DVC learns that they have changed."""

import json
from pathlib import Path

from pipeline.common.data_config import DataConfig
from pipeline.common.links import broken_link
from pipeline.shards.cache import DEFAULT_GB, ShardCache
from pipeline.shards.files import Root, is_url
from pipeline.shards.manifest import MANIFEST
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError
from stages.common.inputs import LINKS, link, user_path, vacated
from stages.common.paths import DERIVED, RESULTS, SHARDS, real_workspace

# DVC writes its own process and locks here, so the file is never as it was in an earlier run.
EVER_CHANGING = Path(".dvc/tmp/rwlock")


def open_mix(data: DataConfig, cache_gb: float = DEFAULT_GB) -> Mix:
    """`data.shards`, or else what the stage `shard` has built."""
    roots = {_locate(each.path): each.weight for each in data.shards}
    if len(roots) < len(data.shards):
        raise UsageError("data.shards lists the same shards twice; give them a weight of 2 instead")
    if not roots and data.brings_shards:
        check_built(SHARDS, f"set data.shards, or run `dvc pull {SHARDS.as_posix()}`")
    elif not roots:
        check_built(SHARDS)
    return Mix(roots or SHARDS, ShardCache(cache_gb))


def check_built(folder: Path, advice: str = "run `dvc repro shard` first") -> None:
    if not (manifest := folder / MANIFEST).is_file():
        raise UsageError(broken_link(manifest) or f"there are no shards in {folder}; {advice}")


def link_shards(data: DataConfig) -> Mix | None:
    """Record the shards that `data` brings, so that a change to a manifest reruns what reads them.

    A folder's manifest is linked. DVC cannot watch a URL, so there this stage runs every time.
    """
    mix = open_mix(data) if data.brings_shards else None
    vacated(LINKS / "shards").write_text(json.dumps(mix and mix.sha256) + "\n")
    for number, each in enumerate(mix.sets if mix else ()):
        watched = EVER_CHANGING if is_url(each.root) else Path(each.root, MANIFEST)
        if watched.is_relative_to(Path.cwd()):
            watched = watched.relative_to(Path.cwd())
        if watched.exists():
            link(LINKS / "data-probe" / f"manifest-{number}", watched)
    return mix


def _locate(path: str) -> Root:
    if is_url(path):
        return path
    if Path(path) == SHARDS:  # An experiment has its own, from DVC's cache.
        return SHARDS
    found = user_path(path)
    for output in (DERIVED, RESULTS):
        if found.resolve().is_relative_to((real_workspace() / output).resolve()):
            raise UsageError(f"data.shards: a rerun replaces what is in {output}/; move {path}")
    return found
