"""Words choose among detected objects, and AP scores the choice. The values are worked by hand."""

import math

import numpy as np
import pytest

from model.prediction.calibration import Calibration, ClassCalibration
from model.prediction.findings import Candidate, Finding, Objects
from model.prediction.objects import DETECTIONS, distinct_objects
from model.prediction.queries import QueryReader
from model.prediction.selecting import select
from stages.scoring.detection import class_metrics

READ = QueryReader([["ship"], ["Storage_tank"], ["harbor"], ["left ventricle"], ["person"]])
THINGS = {
    "a": (0, [5, 40, 15, 50]),
    "b": (0, [25, 5, 35, 15]),
    "c": (0, [55, 60, 85, 90]),
    "d": (0, [90, 30, 95, 35]),
    "t": (1, [40, 40, 50, 50]),
    "v": (3, [70, 70, 80, 80]),
    "p": (4, [60, 62, 65, 70]),
}
PLAIN = ClassCalibration(weights=[1, 0, 0], biases=[0] * 5, first_match=0, further_matches=-1)


def ask(text, **logits):
    classes, boxes = zip(*THINGS.values(), strict=True)
    evidence = np.array([[logits.get(name, 6.0), 0, 0] for name in THINGS])
    objects = Objects(
        np.array(boxes) / 100, np.array(classes), np.zeros(len(boxes)), evidence, (100, 100)
    )
    return select(READ(text), Finding((24, 4, 36, 16), {}, [], None, objects), PLAIN)


def names(answer):
    boxes = {tuple(box): name for name, (_, box) in THINGS.items()}
    return "".join(sorted(boxes[tuple(map(round, each.bbox_xyxy))] for each in answer.matches))


@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        (
            "ship|The Ship.|a ship|all the ships|every boat|where are the ships?|how many ships",
            "abcd",
        ),
        ("storage tanks|the storage-tank|StorageTank|the storage tank near the ship", "t"),
        ("the leftmost ship|ship on the far left|left-most ship|first ship from the left", "a"),
        ("the ship closest to the left edge|the leftmost of the ships|westernmost ship", "a"),
        ("ship furthest to the right|the last ship|the smallest ship|last ship on the right", "d"),
        ("ship at the very top|upper left ship|second ship from the left|the northwest ship", "b"),
        ("the biggest ship|the lowest ship|the nearest ship|2nd ship from the right", "c"),
        ("the ships on the left|the two leftmost ships|ships left of the storage tank", "ab"),
        ("the ship below the storage tank|the ship with a person", "c"),
        ("the ship anchored on the left|point out the ship farthest from the right edge", "a"),
        ("ships without people", "abd"),
        ("the ship farthest from the storage tank", "d"),
        ("the red ship|the ship next to the lighthouse", "b"),  # where the network points
        ("the left ventricle|left ventricles", "v"),
        ("ships and storage tanks", "abcdt"),
        ("harbor|the leftmost harbor|the fifth ship from the top|the ship in the harbor", ""),
    ],
)
def test_what_a_phrase_chooses(texts, wanted):
    assert {text: names(ask(text)) for text in texts.split("|")} == dict.fromkeys(
        texts.split("|"), wanted
    )


@pytest.mark.parametrize(
    "text", ["a giraffe", "the mast of the ship", "ship deck", "not a ship", "?"]
)
def test_a_phrase_about_something_else_is_left_to_the_network(text):
    assert READ(text) == []


def test_a_doubtful_object_does_not_take_the_place_of_a_sure_one():
    answer = ask("the leftmost ship", a=math.log(0.4 / 0.6), b=math.log(9))
    assert names(answer) == "b" and answer.score == pytest.approx(0.6 * 0.9)


def test_the_box_of_a_name_encloses_its_matches_and_the_score_is_the_firsts():
    answer = ask("ships", a=2, b=1, c=-0.5, d=-2)
    assert names(answer) == "abc" and answer.bbox_xyxy == pytest.approx((5, 5, 85, 90))
    assert answer.score == answer.matches[0].score == pytest.approx(0.8808, abs=1e-4)
    assert ask("a ship", a=2, b=1, c=0, d=0).bbox_xyxy == pytest.approx(THINGS["a"][1])
    missed = ask("storage tank", t=-0.5)
    assert not missed.matches and missed.score == pytest.approx(0.3775, abs=1e-4)


def test_the_networks_score_never_contradicts_its_matches():
    box, other = (0, 0, 1, 1), (2, 2, 3, 3)
    finding = Finding(box, {"confidence": 4.0}, [Candidate(box, 6.0), Candidate(other, 5.0)], None)
    _, score, matches = Calibration(first_match=7).answer(finding)
    assert not matches and score == 0.49
    _, score, matches = Calibration().answer(finding)
    assert [each.score for each in matches] == [score] * 2 and score == pytest.approx(
        0.982, abs=1e-3
    )


def test_a_crowd_is_not_capped_and_its_duplicates_vote():
    corners = np.indices((12, 12)).reshape(2, -1).T / 12
    cells = np.hstack([corners, corners + 0.06])
    arrays = np.vstack([cells, cells + 0.002]), np.ones((288, 1)), np.zeros((144, 1))
    found = dict(zip(DETECTIONS, arrays, strict=True))
    objects, theirs = np.split(distinct_objects(found, None), [144])
    assert theirs[:, :4] == pytest.approx(cells + 0.002)
    assert objects[:, :4] == pytest.approx(cells + 0.001, abs=1e-4)
    assert np.array_equal(distinct_objects(found, 1), theirs)


def test_average_precision_false_matches_and_counts():
    one, two, far = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]

    def line(image_id, text, truths, *matches):
        found = [{"bbox_xyxy": box, "score": score} for box, score in matches]
        return {
            "image_id": image_id,
            "text": text,
            "true_boxes": truths,
            "true_xyxy": None,
            "matches": found,
        }

    lines = [
        line(1, "ship", [one, two], (one, 0.9), ([20, 0, 30, 7.2], 0.6)),  # an IoU of 0.72
        line(2, "ship", [], (far, 0.8)),
        line(1, "harbor", []),
        line(2, "Harbor", [far]),
        line(2, "the leftmost harbor", [far], (far, 1.0)),
    ]
    found = class_metrics(lines, [["ship"], ["harbor"], ["bridge"]])
    # Of 101 recalls, 51 have a precision of 1. At five of the ten IoUs, the other 50 have 2/3.
    ship = found["classes"]["ship"]
    assert ship["ap50"] == pytest.approx(100 * (51 + 50 * 2 / 3) / 101, abs=1e-3)
    assert ship["ap"] == pytest.approx(100 * (51 + 25 * 2 / 3) / 101, abs=1e-3)
    assert found["ap50"] == pytest.approx(ship["ap50"] / 2, abs=1e-3)
    assert (found["false_matches"], found["count_error"], found["objects"]) == (50, 0.5, 3)
    assert found["classes"]["bridge"]["ap"] is None
