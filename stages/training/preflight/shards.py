"""Whether the settings fit the shards that `data.shards` names."""

import heapq

from pipeline.common.disk import Need, check_free_space, format_size, size_on_disk
from pipeline.shards.cache import ShardCache
from pipeline.shards.files import is_url, locate
from pipeline.shards.manifest import TRAIN
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError
from stages.settings.full import Settings
from stages.training.data.prefetching import WINDOWS_HELD
from stages.training.preflight.held_out_only import check_has_model_to_score
from stages.training.validation.selection import selection_splits


def check_shards(settings: Settings) -> None:
    mix, image_size = settings.mix(), settings.model.image_size
    selection_splits(mix.manifest, settings.train)
    if TRAIN not in mix.splits:
        check_has_model_to_score(settings)
    for each in mix.sets:
        max_side = each.manifest["recipe"].get("max_side")
        if each.manifest["format"] > 1 and max_side and image_size > max_side:
            raise UsageError(
                f"model.image_size ({image_size}) is over the {max_side} px to which the pictures "
                f"in {locate(each.root, '')} were reduced"
            )
    _check_cache(mix, ShardCache(settings.run.cache_gb), settings.train.shuffle_window)


def _check_cache(mix: Mix, cache: ShardCache, window: int | None) -> None:
    """With less room, shards would be fetched again and again."""
    needed = whole = 0
    for each in (each for each in mix.sets if is_url(each.root)):
        whole += sum(shard["bytes"] for entry in each.splits.values() for shard in entry["shards"])
        views: dict[int, list[int]] = {}
        for shard in each.splits.get(TRAIN, {}).get("shards", ()):
            views.setdefault(shard["view"], []).append(shard["bytes"])
        held = (heapq.nlargest(WINDOWS_HELD * (window or len(v)), v) for v in views.values())
        needed += max(map(sum, held), default=0)
    if needed > cache.limit:
        raise UsageError(
            f"run.cache_gb is {cache.gigabytes:g}, but streaming holds up to {format_size(needed)} "
            "of these shards at once; raise it, or lower train.shuffle_window"
        )
    if size := min(whole, cache.limit):
        print(f"Streaming keeps up to {format_size(size)} of shards in {cache.folder}.")
        missing = Need("cached shards", cache.folder, max(0, size - size_on_disk(cache.folder)))
        check_free_space([missing], "lower run.cache_gb, or move TOBVG_CACHE elsewhere")
