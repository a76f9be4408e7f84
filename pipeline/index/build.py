"""Build one validated table of expressions, whatever the source."""

from collections import Counter
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..common.atomic import atomic_folder
from ..common.errors import DataError
from .outlines import with_masks
from .table import Expression, Labels, write_index


def build_index(
    output: Path, labels: Labels, description: dict[str, Any], *, masks: bool = False
) -> None:
    """Write the labels, less any training picture that is also held out."""
    rows = labels.expressions
    kept = list(rows) if labels.splits_share_pictures else _without_leaks(labels)
    training = [row for row in kept if row.split == "train"]
    if training and not any(row.bbox_xyxy for row in training):
        raise DataError("every training picture with a box is also held out; only absences remain")
    for key in ("sentence_id", "ref_id", "dataset", "image_id", "split"):
        kept.sort(key=attrgetter(key))  # One at a time, as a tuple for each row takes much memory.
    if masks:
        kept = with_masks(kept, labels.outlines())
    summary = {
        **description,
        "dropped": {
            "photos": _count_training_photos(rows) - _count_training_photos(kept),
            "expressions": len(rows) - len(kept),
        },
        "official": labels.official,
        "clipped_boxes": labels.clipped_boxes,
        "unusable_expressions": labels.unusable_expressions,
        **labels.classes,
    }
    if labels.fingerprints:
        summary |= {"reversed_boxes": labels.reversed_boxes, "copies": len(labels.copy_of)}
    with atomic_folder(output) as folder:
        write_index(folder, kept, summary, labels)
    _print_summary(kept, summary)


def _without_leaks(labels: Labels) -> list[Expression]:
    def original(row: Expression) -> int:
        return labels.copy_of.get(row.image_id, row.image_id)

    rows = labels.expressions
    held_out = {original(row) for row in rows if row.split != "train"}
    return [row for row in rows if row.split != "train" or original(row) not in held_out]


def _count_training_photos(rows: list[Expression]) -> int:
    return len({row.image_id for row in rows if row.split == "train"})


def _print_summary(rows: list[Expression], summary: dict[str, Any]) -> None:
    photos = Counter(split for split, _ in {(row.split, row.image_id) for row in rows})
    several = Counter(row.split for row in rows if row.boxes_xyxy)
    absences = Counter(row.split for row in rows if not row.bbox_xyxy)
    for split, expressions in Counter(row.split for row in rows if row.bbox_xyxy).items():
        print(
            f"{split}: {photos[split]:,} photos, {expressions:,} expressions"
            + (f" ({several[split]:,} with several boxes)" if several[split] else "")
            + (f", {absences[split]:,} absences" if absences[split] else "")
        )
    if summary.get("copies"):
        print(f"{summary['copies']:,} photos are copies of others, resized, re-saved or edited.")
    dropped = summary["dropped"]
    if dropped["photos"] or len(summary["datasets"]) > 1:
        print(
            f"Dropped {dropped['photos']:,} photos ({dropped['expressions']:,} expressions) "
            "from training, because they or their copies are also held out."
        )
    if summary["unusable_expressions"]:
        print(
            f"Left out {summary['unusable_expressions']:,} expressions of the official data, "
            "whose phrase or box is unusable."
        )
    if summary.get("reversed_boxes"):
        print(f"Turned round {summary['reversed_boxes']:,} boxes that were drawn backwards.")
    if summary["clipped_boxes"]:
        print(f"Clipped {summary['clipped_boxes']:,} boxes to the edge of their picture.")
