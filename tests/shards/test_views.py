import colorsys
import copy
import math
import random
import subprocess
import sys

import numpy as np
import pytest
from painted import find_paint, paint, sentences_for

from pipeline.augment.views import Recipe, augment_sample


def make_record(image, boxes, texts=sentences_for):
    height, width = image.shape[:2]
    refs = [
        {
            "category": name,
            "bbox_xyxy": box,
            "sentences": [{"id": 10 * n + m, "text": text} for m, text in enumerate(texts(name))],
        }
        for n, (name, box) in enumerate(boxes.items())
    ]
    return {"width": width, "height": height, "original_size": [width, height], "refs": refs}


def augment(image, record, seed=0, crop=0, flip=0, jitter=0, blur=0):
    recipe = Recipe(crop, flip, jitter, blur)
    return augment_sample(image, record, recipe, np.random.default_rng(seed))


def texts_of(record):
    return [sentence["text"] for ref in record["refs"] for sentence in ref["sentences"]]


def test_boxes_stay_whole_on_their_pixels_and_map_back():
    rng = random.Random(0)
    seen = set()
    for seed in range(200):
        image, boxes = paint(rng, rng.randint(6, 200), rng.randint(3, 200), fractional=seed % 2)
        boxes = dict(rng.sample(sorted(boxes.items()), rng.randint(1, 3)))
        record = make_record(image, boxes)
        before = image.copy(), copy.deepcopy(record)
        ids = []
        for pixels, view in augment(image, record, seed, crop=0.8, flip=0.5, jitter=0.5):
            left, top, right, bottom = view["window_xyxy"]
            assert pixels.shape == (view["height"], view["width"], 3)
            assert (right - left, bottom - top) == (view["width"], view["height"])
            seen.add((view["flipped"], pixels.shape != image.shape))
            for ref in view["refs"]:
                x1, y1, x2, y2 = ref["bbox_xyxy"]
                outer = [math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)]
                assert find_paint(pixels, ref["category"]) == outer
                area = (x2 - x1) * (y2 - y1)
                assert ref["box_ratio"] == pytest.approx(area / pixels[..., 0].size)
                xs = (right - x2, right - x1) if view["flipped"] else (left + x1, left + x2)
                back = [xs[0], top + y1, xs[1], top + y2]
                assert back == pytest.approx(boxes[ref["category"]], abs=1e-9)
                ids += [sentence["id"] for sentence in ref["sentences"]]
        assert sorted(ids) == [s["id"] for ref in record["refs"] for s in ref["sentences"]]
        assert np.array_equal(image, before[0]) and record == before[1]
    assert len(seen) == 4


def test_the_pixels_are_the_window():
    image = np.random.default_rng(0).integers(256, size=(50, 80, 3), dtype=np.uint8)
    record = make_record(image, {"red": [30.5, 20.5, 40.5, 30.5]})
    for seed in range(20):
        for pixels, view in augment(image, record, seed, crop=1, flip=0.5):
            left, top, right, bottom = map(int, view["window_xyxy"])
            shown = image[top:bottom, left:right]
            assert np.array_equal(pixels, shown[:, ::-1] if view["flipped"] else shown)


def test_each_sentence_is_spared_what_could_falsify_it():
    image = np.zeros((100, 100, 3), np.uint8)
    record = make_record(image, {"red": [40.0, 40.0, 50.0, 50.0]})
    found = [
        (texts_of(view), view["flipped"], pixels.shape != image.shape)
        for pixels, view in augment(image, record, crop=1, flip=1)
    ]
    assert found == [
        (["red block"], True, True),
        (["red block on the right"], True, False),
        (["red block at 3 o'clock"], False, False),
    ]
    assert len(augment(image, record, crop=1)) == len(augment(image, record, flip=1)) == 2
    assert len(augment(image, record, jitter=1, blur=1)) == 1


def test_a_crop_that_cuts_nothing_makes_no_further_sample():
    image = np.zeros((20, 30, 3), np.uint8)
    [(pixels, view)] = augment(image, make_record(image, {"red": [0.2, 0, 29.5, 20]}), crop=1)
    assert pixels is image
    assert texts_of(view) == sentences_for("red")


def test_jitter_keeps_hue_even_where_a_channel_clips():
    colours = [(255, 150, 0), (250, 220, 40), (200, 30, 120), (30, 160, 250), (128, 128, 128)]
    image = np.array([colours], np.uint8)
    record = make_record(image, {"x": [0, 0, 5, 1]}, lambda _: ["thing"])
    results = [augment(image, record, seed, jitter=1)[0][0][0] for seed in range(100)]
    assert len({result.tobytes() for result in results}) > 90
    for result in results:
        assert len(set(result[4])) == 1
        for old, new in zip(colours[:4], result[:4].tolist(), strict=True):
            assert abs(colorsys.rgb_to_hsv(*old)[0] - colorsys.rgb_to_hsv(*new)[0]) * 360 < 2


def test_jitter_is_gentler_where_a_sentence_names_a_colour():
    image = np.full((4, 4, 3), 250, np.uint8)

    def darkest(text):
        record = make_record(image, {"x": [0, 0, 4, 4]}, lambda _: [text])
        return min(augment(image, record, seed, jitter=1)[0][0].min() for seed in range(100))

    assert darkest("white shirt") >= 212
    assert 150 <= darkest("shirt") < 160


def test_no_blur_where_a_sentence_is_about_focus():
    image = np.random.default_rng(0).integers(256, size=(40, 640, 3), dtype=np.uint8)

    def contrast(text):
        record = make_record(image, {"x": [0, 0, 4, 4]}, lambda _: [text])
        return min(augment(image, record, seed, blur=1)[0][0].std() for seed in range(5))

    assert contrast("blurry man") == image.std() > 2 * contrast("man")


def test_only_the_given_generator_decides_and_the_draws_are_independent():
    image, boxes = paint(random.Random(0), 90, 60)
    record = make_record(image, {"green": boxes["green"]}, lambda _: ["thing"])

    def draw(seed):
        [(pixels, view)] = augment(image, record, seed, crop=0.5, flip=0.5, jitter=1, blur=1)
        return pixels.shape != image.shape, view["flipped"], pixels.tobytes()

    first = [draw(seed) for seed in range(200)]
    assert [draw(seed) for seed in range(10)] == first[:10]
    for outcome in [(False, False), (False, True), (True, False), (True, True)]:
        assert 20 < sum(result[:2] == outcome for result in first) < 80


@pytest.mark.slow
def test_imports_stay_light_and_offline(user_environment):
    code = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        print("network")
        raise OSError(event)

sys.addaudithook(refuse_network)
from tobvg.pipeline import open_shards
print(sorted({"torch", "albumentations", "transformers", "dvc"} & set(sys.modules)))
import tobvg.pipeline.augment.views
print(sorted({"transformers", "dvc"} & set(sys.modules)))
"""
    environment = {k: v for k, v in user_environment.items() if k != "NO_ALBUMENTATIONS_UPDATE"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["[]", "[]"]


@pytest.mark.parametrize("flip", [0, 1])
def test_a_box_is_moved_to_the_last_bit(flip):
    image = np.zeros((480, 6000, 3), np.uint8)
    box = [4096.07, 0.0, 6000.0, 301.93]
    record = make_record(image, {"x": box}, lambda _: ["thing"])
    for seed in range(10):
        [(_, view)] = augment(image, record, seed, crop=1, flip=flip)
        left, top, right, _ = view["window_xyxy"]
        x1, x2 = (right - box[2], right - box[0]) if flip else (box[0] - left, box[2] - left)
        assert repr(view["refs"][0]["bbox_xyxy"]) == repr([x1, box[1] - top, x2, box[3] - top])
