"""`open_shards`, the entry point for other people's training loops."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .cache import DEFAULT_GB

if TYPE_CHECKING:
    from .expressions import ExpressionStream
    from .mix import Roots


def open_shards(
    root: "Roots",
    split: str,
    *,
    view: int | None = None,
    shuffle: bool | None = None,
    seed: int = 0,
    epoch: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    equal_ranks: bool | None = None,
    all_boxes: bool = False,
    generated: bool = False,
    filter: Mapping[str, Any] | None = None,
    small_boxes: float = 0.0,
    cache_gb: float = DEFAULT_GB,
) -> "ExpressionStream":
    """Every expression of a split once, as a dict with image, text, bbox_xyxy, box_ratio and ids.

    The result works in a plain loop and as the dataset of a torch DataLoader, whose workers and
    torch.distributed ranks each get their own part. In shards with masks, `mask` is pycocotools'
    RLE, or None. `state_dict` and `load_state_dict` resume within an epoch.

    Args:
        root: The folder that holds manifest.json, or its fsspec URL, such as "s3://bucket/shards".
            A list mixes several. So does a dict, whose values say how often an epoch uses each
            training expression.
        split: "train", or a held-out split such as "refcoco-val".
        view: A stored view. Unless set, each epoch reads the next, starting with the original.
        shuffle: Unless set, only "train" is shuffled. The order depends on `seed` and `epoch`.
        rank, world_size: Unless set, those of torch.distributed, if it is initialised.
        equal_ranks: Leave out up to `world_size - 1` expressions, so that every rank takes the
            same number of steps, as DistributedDataParallel needs. Unless set, it is on only for
            "train" under an initialised process group.
        all_boxes: Give each sample `boxes_xyxy`, the list of its phrase's boxes, and yield the
            absences too, whose list is empty and whose `bbox_xyxy` is None. Any `masks` are by box.
        generated: Also yield the expressions that were written from class boxes and, with
            `all_boxes`, the absences that exhaustive labels imply. Each sample then has a `kind`,
            which is "labelled" for the others.
        filter: Keeps only some expressions. Its keys are those of `train.filter`.
        small_boxes: Draws an expression with a chance of `box_ratio ** -small_boxes`, from 0 to 1.
        cache_gb: The size of the cache for shards behind a URL. 0 turns it off.
    """
    # Imported late, as webdataset loads torch where that is installed.
    from .expressions import ExpressionStream

    return ExpressionStream(
        root,
        split,
        view=view,
        shuffle=shuffle,
        seed=seed,
        epoch=epoch,
        rank=rank,
        world_size=world_size,
        equal_ranks=equal_ranks,
        all_boxes=all_boxes,
        generated=generated,
        wanted=filter or {},
        small_boxes=small_boxes,
        cache_gb=cache_gb,
    )
