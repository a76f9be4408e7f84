"""Give each checked row its split, so that no picture is both trained on and held out."""

from pathlib import Path

from ..common.errors import DataError
from ..common.files import FileSet
from .drawing import with_drawn_splits
from .entries import Entry
from .look_alikes import LookAlikes, find_look_alikes, guard_fingerprints
from .splits import TRAIN_BELOW

MOST_SPLITS = 20  # A column with more holds something else, such as ids.


def assign_splits(
    entries: list[Entry], files: FileSet, seed: int, reuse: Path | None
) -> tuple[list[Entry], dict[int, int], dict[int, str]]:
    """The entries with their splits and, by image_id, each copy's original and each fingerprint."""
    has_splits = any(entry.split for entry in entries)
    pictures = [entry.picture for entry in entries]
    alike = find_look_alikes(pictures, files, to_split=not has_splits, reuse=reuse)
    if not has_splits:
        entries = with_drawn_splits(entries, alike, seed)
    _check_splits(entries)
    if all(entry.split == "train" for entry in entries):
        cause = (
            "every row's split is train"
            if has_splits
            else "there is one picture or group, copies and shots of one scene aside"
        )
        print(f"Nothing is held out for scoring, because {cause}.")
    training = {entry.picture.image_id for entry in entries if entry.split == "train"}
    held_out = {entry.picture.image_id for entry in entries if entry.split != "train"}
    # The training copies of a held-out photo are about to be dropped.
    held_photos = {alike.photo[image_id] for image_id in held_out}
    training = {image_id for image_id in training if alike.photo[image_id] not in held_photos}
    _print_scenes(alike, training, held_out, has_splits or all(entry.group for entry in entries))
    copy_of = {image_id: photo for image_id, photo in alike.photo.items() if photo != image_id}
    return entries, copy_of, guard_fingerprints(alike, training, held_out)


def _print_scenes(alike: LookAlikes, training: set[int], held_out: set[int], given: bool) -> None:
    """`given` says that the labels, and no guess, placed every picture."""
    sizes = alike.scene_sizes()
    if len(sizes) == sizes.total():
        return
    trained = {alike.scene[image_id] for image_id in training}
    shared = sum(alike.scene[image_id] in trained for image_id in held_out)
    scenes = f"{len(sizes):,} scenes" if len(sizes) > 1 else "1 scene"
    message = f"Found {scenes} in {sizes.total():,} photos."
    if not shared:
        message += " No scene is both trained on and held out."
    elif given or alike.scene_over(TRAIN_BELOW) is None:
        message += (
            f" {shared:,} held-out photos seem to show a scene that is also trained on, which may "
            "flatter the scores. The labels' own splits and groups stand."
        )
    print(message)


def _check_splits(entries: list[Entry]) -> None:
    file = entries[0].row.file
    splits = dict.fromkeys(str(entry.split) for entry in entries)
    if len(splits) > MOST_SPLITS:
        raise DataError(
            f"{file} names {len(splits):,} splits, over the limit of {MOST_SPLITS}: "
            f"{', '.join(list(splits)[:5])}, ..."
        )
    boxed = {entry.split for entry in entries if entry.box}
    if not boxed:
        raise DataError(f"{file}: no row has a box")
    if bare := [split for split in splits if split not in boxed]:
        raise DataError(f"{file}: no row of the split {bare[0]} has a box; each split needs one")
