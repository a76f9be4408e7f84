import gzip
import json
import re

import pytest

from pipeline.augment.appearance import names_colour, needs_sharpness
from pipeline.augment.mirror import mirror_sentence
from pipeline.augment.position import why_no_crop


def cases(text):
    return [case.strip() for case in text.replace("\n", "|").split("|") if case.strip()]


@pytest.mark.parametrize(
    ("text", "mirrored"),
    [
        ("left dog", "right dog"),
        ("bright light on the right", "bright light on the left"),
        ("upright bear with leftovers", "upright bear with leftovers"),
        ("leftmost cup, right of the rightmost jar", "rightmost cup, left of the leftmost jar"),
        ("Top-Left one, NOT RIGHT side", "Top-Right one, NOT LEFT side"),
        ("man raising his left hand", "man raising his right hand"),
        ("left-handed batter", "right-handed batter"),
        ("2nd from right", "2nd from left"),
        ("second row from the top", "second row from the top"),
        ("boy on the right behind the fence", "boy on the left behind the fence"),
        ("the leftish  café_left", "the rightish  café_right"),
        ("man in a t-shirt", "man in a t-shirt"),
    ],
)
def test_a_flip_swaps_whole_words(text, mirrored):
    assert mirror_sentence(text) == mirrored
    assert mirror_sentence(mirrored) == text


@pytest.mark.parametrize(
    "text",
    cases("""
    donut at 3 o'clock | slice at nine oclock | cow at 9pm | bananas at three | sheep at 900
    right behind the bus | guy right in the middle | dog right next to the left tree
    looking right at the camera | cup right side up | pizza with two slices left
    what is left of the cake | left over rice | bag left behind
    guy on rigth | lef zebra | far rite | top let piece | on le t | bottomleft | leftguy
    rightside cup | lfet man | righmost | second from light | guy on l | r zebra
    east plate | westernmost bowl | northwest corner | second going clockwise | driver's side door
    sign that says stop | number two | jersey 23 | player thirteen | the letter b | "open" sign
    first bus | third apple slice | last one | second row third donut | the one after the red
    """),
)
def test_what_cannot_be_mirrored_safely_is_not(text):
    assert mirror_sentence(text) is None


@pytest.mark.parametrize(
    "text",
    cases("""
    left dog | top shelf | middle one | botom bowl | midle zebra | in the corner | lowerleft
    closest car | second bus | 3 o'clock | east plate | man in the background | frontmost
    half visible man | cut off chair | tallest giraffe | the bigger one | not the red one
    dog next to the tree | cat on a couch | man in a white boat | woman with a dog
    boy holding a kite | man walking a dog | man and dog | the girl's chair | chair he sits in
    her chair
    """),
)
def test_no_crop_for_a_sentence_that_leans_on_the_rest_of_the_picture(text):
    assert why_no_crop(text)


@pytest.mark.parametrize(
    "text",
    cases("""
    laptop | stop sign | bright red bottle | man in a white shirt | woman with a hat on
    red and white bus | standing zebra | slice of pizza | girl wearing a blue vest | flower vase
    """),
)
def test_a_description_of_the_object_alone_may_be_cropped(text):
    assert why_no_crop(text) is None


def test_colour_and_sharpness_words():
    assert all(map(names_colour, ["Orange cat", "darker one", "bluish vase", "in the shadow"]))
    assert not any(map(names_colour, ["bored man", "left zebra", "tank"]))
    assert all(map(needs_sharpness, ["blurry man", "out of focus", "number 7", "blured car"]))
    assert not any(map(needs_sharpness, ["blue car", "2nd from left"]))


@pytest.fixture(scope="module")
def real(shared_data):
    with gzip.open(shared_data / "expressions.jsonl.gz", "rt") as lines:
        rows = [json.loads(line) for line in lines]
    return [(row, mirror_sentence(row["sentence"])) for row in rows if row["dataset"] == "refcoco"]


def test_most_real_sentences_flip_and_flip_back(real):
    flipped = {row["sentence"]: mirrored for row, mirrored in real if mirrored}
    assert sum(bool(mirrored) for _, mirrored in real) / len(real) > 0.95
    for text, mirrored in flipped.items():
        assert re.sub("left|right", "", text) == re.sub("left|right", "", mirrored)
        assert re.findall(r"\bleft\b", text) == ["left"] * len(re.findall(r"\bright\b", mirrored))


def test_real_rewritten_sentences_agree_with_their_mirrored_boxes(real):
    agreements = []
    for row, mirrored in real:
        if side := re.fullmatch(r"(?:far )?(left|right)(?:most)? \w+", mirrored or ""):
            centre = 1 - (row["bbox"][0] + row["bbox"][2] / 2) / row["width"]
            agreements.append((centre < 0.5) == (side[1] == "left"))
    assert len(agreements) > 3000
    assert sum(agreements) / len(agreements) > 0.9
