import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask
from source_kit import contents, make_index, make_photos, write_description

from pipeline.common.errors import DataError
from pipeline.common.pictures import decode_picture
from pipeline.photos.store import PhotoStore
from pipeline.sources.common.descriptions import read_description
from pipeline.sources.scenes.description import DemoDescription
from pipeline.sources.scenes.phrases import choose_phrases
from pipeline.sources.scenes.scenes import COLOURS, make_scene

SHIPPED = Path(__file__).resolve().parents[2] / "pipeline/sources/demo.yaml"
GRAMMAR = re.compile(
    r"the (?:(small|large) )?(?:(red|green|blue|yellow|purple) )?(shape|square|ring|flag)"
    r"(?: (?:on|at) the (left|right|top|bottom)| (left of|right of|above|below) the (\w+) (\w+))?"
)
WAYS = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "bottom": (1, 1)}
WAYS |= {"left of": (0, -1), "right of": (0, 1), "above": (1, -1), "below": (1, 1)}


@pytest.fixture(scope="module")
def scenes():
    demo = read_description(SHIPPED, DemoDescription, setting="", source="demo")
    drawn = {image_id: make_scene(demo, 0, image_id) for image_id in range(400)}
    return [(scene, choose_phrases(scene, demo, 0, i)) for i, scene in drawn.items()]


def read_phrase(text, objects, size):
    """An independent reader: the one object that fits, which no other comes close to fitting."""
    extent, colour, shape, position, relation, *anchor_look = GRAMMAR.fullmatch(text).groups()
    fits = [o for o in objects if colour in (None, o[0]) and shape in ("shape", o[1])]
    if extent:
        small, large = sorted(fits, key=lambda o: o[3])
        assert large[3] >= 1.4 * small[3]
        fits = [small if extent == "small" else large]
    if position or relation:
        axis, sign = WAYS[position or relation]
        line = size[axis] / 2
        if relation:
            (anchor,) = [o for o in objects if list(o[:2]) == anchor_look]
            line, fits = anchor[2][axis], [o for o in fits if o != anchor]
        assert len(fits) > 1
        assert all(abs(o[2][axis] - line) >= 0.07 * size[axis] for o in fits)
        fits = [o for o in fits if sign * (o[2][axis] - line) > 0]
    (only,) = fits
    return objects.index(only)


@pytest.mark.parametrize("flipped", [False, True])
def test_each_phrase_is_clearly_true_of_its_object_alone(scenes, flipped):
    for scene, phrases in scenes:
        objects = []
        for f in scene.figures:
            x, y = f.x + f.size / 2, f.y + f.size / 2
            objects.append((f.colour, f.shape, (scene.width - x if flipped else x, y), f.size))
        for figure, text in phrases:
            swap = {"left": "right", "right": "left"} if flipped else {}
            said = " ".join(swap.get(word, word) for word in text.split())
            found = read_phrase(said, objects, (scene.width, scene.height))
            assert scene.figures[found] == figure


def test_scenes_hold_separate_look_alikes_on_oblong_pictures(scenes):
    for scene, _ in scenes:
        assert 3 <= len(scene.figures) <= 5 and scene.width != scene.height
        boxes = [[f.x, f.y, f.size, f.size] for f in scene.figures]
        assert (mask.iou(boxes, boxes, [0] * len(boxes)) == np.eye(len(boxes))).all()
        pairs = itertools.combinations(scene.figures, 2)
        assert sum((a.colour, a.shape) == (b.colour, b.shape) for a, b in pairs) == 1
    assert {scene.width > scene.height for scene, _ in scenes} == {True, False}
    parts = [GRAMMAR.fullmatch(text) for _, phrases in scenes for _, text in phrases]
    kinds = Counter("position" if p[4] else "relation" if p[5] else "attribute" for p in parts)
    assert kinds["attribute"] > kinds["position"] > kinds["relation"] > 0
    assert len(parts) > 2 * len(scenes)


def test_no_fixed_box_scores_20(scenes):
    boxes = [
        [f.x / scene.width, f.y / scene.height, f.size / scene.width, f.size / scene.height]
        for scene, phrases in scenes
        for f, _ in phrases
    ]
    assert (mask.iou(boxes, boxes, [0] * len(boxes)) > 0.5).mean(axis=1).max() < 0.2


def tiny(path, **content):
    scenes = {"train": 8, "val": 3, "test": 3}
    return write_description(path, **{"kind": "demo", "scenes": scenes} | content)


def test_boxes_fit_the_painted_shapes(tmp_path):
    demo = tiny(tmp_path / "demo.yaml")
    rows = make_index(tmp_path, "demo", demo)
    assert {row["split"] for row in rows} == {"train", "demo-val", "demo-test"}
    photos = PhotoStore(make_photos(tmp_path, demo))
    for row in rows:
        pixels = np.asarray(decode_picture(photos.read(row["image_id"]), "demo"), int)
        x1, y1, x2, y2 = map(int, row["bbox_xyxy"])
        painted = np.ptp(pixels[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1], axis=2) > 80
        ys, xs = np.nonzero(painted)
        edges = (xs.min(), ys.min(), xs.max(), ys.max())
        assert edges == pytest.approx((1, 1, x2 - x1, y2 - y1), abs=1)
        low, high = {"square": (0.95, 1.05), "ring": (0.28, 0.45), "flag": (0.5, 0.8)}[
            row["category"]
        ]
        assert low < painted.sum() / (x2 - x1) ** 2 < high
        if colour := GRAMMAR.fullmatch(row["text"])[2]:
            near_top = pixels[y1 + 1, (x1 + x2) // 2]
            assert tuple(near_top) == pytest.approx(COLOURS[colour], abs=20)


def test_the_seed_alone_decides_the_bytes(tmp_path):
    demo = tiny(tmp_path / "demo.yaml")
    outputs = []
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        make_index(tmp_path / name, "demo", demo, seed=seed)
        make_photos(tmp_path / name, demo, seed)
        outputs.append(contents(tmp_path / name))
    assert outputs[0] == outputs[1]
    for name in ("refs/demo/instances.json", "index/expressions.parquet", "images/photos.parquet"):
        assert outputs[0][name] != outputs[2][name]


def test_pictures_of_another_demo_are_refused(tmp_path):
    make_index(tmp_path, "demo", tiny(tmp_path / "demo.yaml"))
    with pytest.raises(DataError, match="must describe the same demo"):
        make_photos(tmp_path, tiny(tmp_path / "other.yaml", object_size=[0.1, 0.12]))
