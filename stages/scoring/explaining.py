"""Chooses a few phrases for the report's maps, and runs the model on them."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from model.explain import explain
from model.prediction.grounder import Grounder
from model.prediction.pictures import open_picture
from pipeline.shards.manifest import TRAIN
from pipeline.shards.mix import Mix
from stages.scoring.examples import Example, Examples, Framing
from stages.scoring.lines import Line, truth_lines
from stages.scoring.metrics import is_right
from stages.scoring.overlap import box_iou
from stages.scoring.photos import Photos

RIGHT, WRONG = 3, 1
MOST_PAIRED = 20  # of a picture's expressions
TRAINING_PICTURES = 20  # to choose from, where no box was scored


def explain_examples(grounder: Grounder, shards: Mix, scored: Mapping[str, list[Line]]) -> Examples:
    """`scored` has each held-out split's predictions."""
    lines = [line for own in scored.values() for line in own if line["true_xyxy"]]
    photos = Photos(shards, list(scored) if lines or TRAIN not in shards.splits else [TRAIN])
    for image_id in () if lines else photos.ids()[:TRAINING_PICTURES]:
        lines += [line for line in truth_lines(photos.load(image_id)[1]) if line["true_xyxy"]]
    random.Random(0).shuffle(lines)

    def explained(chosen: Sequence[Line]) -> list[Example]:
        """For lines of one picture."""
        jpeg = photos.load(chosen[0]["image_id"])[0]
        picture = open_picture(jpeg)
        found = explain(grounder, picture, [line["text"] for line in chosen])
        # A line is in the original's pixels, and the shards may hold the picture reduced.
        scale = np.divide(picture.size * 2, chosen[0]["image_size"] * 2)
        truths = [(scale * line["true_xyxy"]).tolist() for line in chosen]
        return [Example(jpeg, *pair) for pair in zip(found, truths, strict=True)]

    host = grounder.host
    return Examples(
        singles=[each for line in choose_examples(lines) for each in explained([line])],
        pair=explained(two) if (two := choose_pair(lines)) else [],
        framing=Framing(host.patch, host.config.image_size, host.config.padding),
        is_calibrated=grounder.calibration.answers > 0,
        has_classes=bool(grounder.queries.classes),
    )


def choose_examples(lines: Sequence[Line]) -> list[Line]:
    """The first right and wrong lines, each on a picture of its own; others if those run out."""
    chosen: dict[int, Line] = {}
    rounds = ((RIGHT, (True,)), (WRONG, (False,)), (RIGHT + WRONG, (True, False)))
    for count, outcomes in rounds:
        goal = min(len(chosen) + count, RIGHT + WRONG)
        for line in lines:
            if len(chosen) < goal and is_right(line) in outcomes:
                chosen.setdefault(line["image_id"], line)
    return list(chosen.values())


def choose_pair(lines: Sequence[Line]) -> tuple[Line, Line] | None:
    """Two phrases of one picture: if there are such, both right and for objects that lie apart."""
    by_picture = defaultdict(list)
    for line in lines:
        by_picture[line["image_id"]].append(line)
    best, best_merit = None, (False, -1)
    for own in by_picture.values():
        for first, second in combinations(own[:MOST_PAIRED], 2):
            apart = bool(box_iou(first["true_xyxy"], second["true_xyxy"]) < 0.1)
            merit = (apart, is_right(first) + is_right(second))
            if first["text"] != second["text"] and merit > best_merit:
                best, best_merit = (first, second), merit
        if best_merit == (True, 2):
            break
    return best
