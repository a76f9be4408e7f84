"""The gallery's data: every prediction as a short row, and each picture once."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pipeline.common.progress import progress
from pipeline.shards.manifest import TRAIN
from stages.reporting import thumbnails
from stages.reporting.breakdown import Breakdown
from stages.reporting.mistakes import Mistake
from stages.reporting.results import Split
from stages.scoring.lines import Line
from stages.scoring.matching import BAD_REPLY, count_found, true_boxes
from stages.scoring.metrics import SIZES, is_right, size_classes
from stages.scoring.photos import Photos

MOST_PICTURES = 8000  # the three datasets together hold out fewer
MOST_CLOSE_UPS = 600
MISTAKES = "likely label mistakes"  # the group that holds them, from training too
FALSE_MATCHES = "absent classes with a match"


def gallery_data(
    splits: Sequence[Split],
    breakdowns: Sequence[Breakdown],
    mistakes: Sequence[Mistake],
    photos: Photos,
    source: dict[str, Any],
) -> dict[str, Any]:
    held_out = [(split.name, line) for split in splits for line in split.lines]
    false = [(split.name, line) for split in splits for line in split.false_matches]
    ids = sorted({line["image_id"] for _, line in held_out})
    sampled = set(random.Random(0).sample(ids, min(len(ids), MOST_PICTURES)))
    reasons = {
        id(mistake.line): f"{mistake.reason}, with score {mistake.score:.2f}"
        for mistake in mistakes
    }
    entries = [
        *(
            each
            for each in held_out + false
            if each[1]["image_id"] in sampled or id(each[1]) in reasons
        ),
        *((mistake.split, mistake.line) for mistake in mistakes if mistake.split == TRAIN),
    ]
    # Shuffled, so that the first page is a fair sample and not one picture's phrases.
    random.Random(0).shuffle(entries)
    lines = [line for _, line in entries]
    pictures = _pictures(lines, [mistake.line for mistake in mistakes], photos)
    places = {image_id: place for place, image_id in enumerate(pictures)}
    rows = {id(line): row for row, line in enumerate(lines)}
    groups = {
        group.key: [held_out[position][1] for position in group.positions]
        for breakdown in breakdowns
        for group in breakdown.groups
    }
    groups[MISTAKES] = [mistake.line for mistake in mistakes]
    groups[FALSE_MATCHES] = [line for _, line in false]
    return {
        "pictures": list(pictures.values()),
        "rows": [
            {
                "picture": places[line["image_id"]],
                "split": split,
                **_row(line, reasons.get(id(line)), "classes" in source),
            }
            for split, line in entries
        ],
        "groups": {
            key: [rows[id(line)] for line in own if id(line) in rows] for key, own in groups.items()
        },
        "pictures_left_out": len(set(ids) - set(pictures)),
    }


def _row(line: Line, doubt: str | None, has_classes: bool) -> dict[str, Any]:
    """Leaves out what a line lacks, or what the page can tell from the rest."""
    truths, matches = true_boxes(line), [match["bbox_xyxy"] for match in line.get("matches", ())]
    row = {
        "text": line["text"],
        "right": is_right(line) if truths else not (matches or BAD_REPLY in line),
        "truths": list(map(_rounded, truths)),
        "box": _rounded(line["bbox_xyxy"]),
        "score": round(line["score"], 3) if "score" in line else None,
        "matches": list(map(_rounded, matches)) if "matches" in line else None,
        "found": count_found(matches, truths) if len(truths) > 1 else None,
        "doubt": doubt,
        "implied": "kind" in line or None,
        "badReply": line.get(BAD_REPLY),
    }
    if has_classes and max(len(truths), len(matches)) > 1 and "matches" in line:
        found = count_found(matches, truths)
        row |= {"byMatches": True, "found": found if truths else None}
        row["right"] = found == len(truths) == len(matches)
    if truths:
        row["size"] = SIZES[int(size_classes(line["true_xyxy"]))]
        # Rounded up, so that a right answer never shows 0.500.
        for name, key in (("iou", "iou"), ("before", "untrained_iou")):
            row[name] = math.ceil(line[key] * 1000) / 1000 if key in line else None
    return {key: value for key, value in row.items() if value is not None}


def _pictures(lines: Sequence[Line], doubted: Sequence[Line], photos: Photos) -> dict[int, Any]:
    firsts = {line["image_id"]: line for line in lines}
    side = thumbnails.thumbnail_side(len(firsts))
    # Close-ups go first to the cards that a reader is likeliest to enlarge.
    thin = dict.fromkeys(
        (line["image_id"], tuple(box))
        for line in (*doubted, *sorted(lines, key=is_right))
        for box in true_boxes(line)
        if thumbnails.needs_close_up(box, line["image_size"], side)
    )
    boxes = defaultdict(list)
    for image_id, box in list(thin)[:MOST_CLOSE_UPS]:
        boxes[image_id].append(box)
    pictures = {}
    stored = {image_id: place for place, image_id in enumerate(photos.ids())}
    in_order = sorted(firsts, key=lambda image_id: stored.get(image_id, -1))
    for image_id in progress(in_order, total=len(firsts), label="gallery", unit="pictures"):
        (jpeg, sample), size = photos.load(image_id), firsts[image_id]["image_size"]
        pictures[image_id] = {
            "name": sample["file_name"],
            "size": size,
            "url": thumbnails.thumbnail(jpeg, side),
            "closeUps": thumbnails.close_ups(jpeg, size, boxes[image_id]),
        }
    return pictures


def _rounded(xyxy: Sequence[float]) -> list[float]:
    return [round(edge, 1) for edge in xyxy]
