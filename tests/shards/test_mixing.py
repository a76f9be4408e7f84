"""Several sets as one, and choosing among their expressions."""

import io
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from painted import build, encode, key_of, paint, write_inputs
from PIL import Image

from pipeline import open_shards
from pipeline.common.errors import DataError
from pipeline.index.table import Expression
from pipeline.shards.mix import Mix
from stages.scoring.seen import add_pictures, was_trained_on

FIXTURES = Path(__file__).parents[1] / "fixtures"


def scenery(seed):
    """A picture with detail, which a fingerprint tells from any other."""
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    return encode(Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC))


def resaved(jpeg):
    return encode(Image.open(io.BytesIO(jpeg)).resize((120, 90)), quality=70)


def make_set(folder, dataset, id_space, train, val, views=0):
    """`train` and `val` map image ids to pictures."""
    rows = [
        Expression(
            dataset,
            split,
            image_id,
            f"{image_id}.jpg",
            *Image.open(io.BytesIO(jpeg)).size,
            *(
                image_id,
                image_id,
                "thing",
                image_id,
                f"{folder.name} thing",
                (5.0, 5.0, 50.0, 40.0),
            ),
        )
        for split, pictures in (("train", train), (f"{dataset}-val", val))
        for image_id, jpeg in pictures.items()
    ]
    summary = {"datasets": [dataset], "id_space": id_space}
    write_inputs(folder, rows, train | val, credit=f"By {folder.name}.", **summary)
    with pytest.MonkeyPatch.context() as monkeypatch:
        build(folder, folder / "shards", monkeypatch, views=views)
    return folder / "shards"


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Two users' own sets. Their ids collide, and each trains on what the other holds out."""
    folder = tmp_path_factory.mktemp("sets")
    train = {n: scenery(n) for n in range(1, 21)}
    first = make_set(folder / "first", "custom", "custom", train, {30: scenery(30)}, views=1)
    train = {n: scenery(100 + n) for n in range(1, 10)} | {40: resaved(scenery(30))}
    held_out = {30: scenery(130), 31: scenery(7)}
    return [first, make_set(folder / "second", "custom", "custom", train, held_out, views=2)]


def test_a_picture_that_any_set_holds_out_is_dropped_from_training(sets):
    assert Mix(sets).dropped == {7, 40}
    for epoch in range(3):
        samples = list(open_shards(sets, "train", epoch=epoch))
        assert Counter(s["dataset"] for s in samples) == {"custom": 19, "custom_2": 9}
        assert {(s["dataset"], s["view"]) for s in samples} == {
            ("custom", epoch % 2),
            ("custom_2", epoch),
        }


def test_the_guard_then_excludes_nothing_but_still_knows_the_training_pictures(sets):
    mix = Mix(sets)
    catalog = mix.catalog("train")
    history = add_pictures([], catalog, np.unique(catalog.expressions["sample"]))
    assert [entry["image_ids"][:2] for entry in history] == [[1, 2], [1, 2]]
    for split, expected in (("custom-val", False), ("custom_2-val", False), ("train", True)):
        seen = was_trained_on(history, mix.source_of(split))
        assert {seen(sample) for sample in open_shards(sets, split)} == {expected}


def test_ids_never_collide_and_each_set_keeps_its_splits_and_credit(sets):
    mix = Mix(sets)
    assert list(mix.splits) == ["train", "custom-val", "custom_2-val"]
    assert mix.source["credit"] == "[custom] By first. [custom_2] By second."
    samples = [sample for split in mix.splits for sample in open_shards(sets, split)]
    assert len({s["image_id"] for s in samples}) == len(set(map(key_of, samples))) == 28 + 3
    assert {s["text"] for s in open_shards(sets, "custom_2-val")} == {"second thing"}
    catalog = mix.catalog("train")
    assert len(set(catalog.expressions["object"])) == 28
    for row in (0, len(catalog.samples) - 1):
        assert catalog.load(row)[1]["image_id"] == catalog.samples["image_id"][row]


def test_one_benchmarks_id_is_one_photo_and_two_benchmarks_ids_are_not(tmp_path):
    def benchmark(dataset, id_space, train, val):
        rng = random.Random(dataset)
        photos = [{n: encode(paint(rng, 80, 60)[0]) for n in ids} for ids in (train, val)]
        return make_set(tmp_path / dataset, dataset, id_space, *photos)

    first, second = benchmark("refcoco", "coco", [1, 2], [3]), benchmark("g", "coco", [1, 3], [4])
    assert Mix([first, second]).dropped == {3}
    assert sorted(s["image_id"] for s in open_shards([first, second], "train")) == [1, 1, 2]
    other = make_set(tmp_path / "f", "f", "flickr30k", {3: scenery(1)}, {1: scenery(2)})
    assert Mix([first, other]).dropped == set()


def test_a_weight_is_how_often_an_epoch_uses_an_expression(sets):
    shards = open_shards({sets[0]: 0.5, sets[1]: 2}, "train")
    halves = []
    for epoch in (0, 1):
        shards.set_epoch(epoch)
        keys = list(map(key_of, shards))
        counts = Counter(keys)
        assert len(keys) == len(shards) == 10 + 18
        assert {(dataset, n) for (dataset, _), n in counts.items()} == {
            ("custom", 1),
            ("custom_2", 2),
        }
        assert sum(dataset == "custom" for dataset, _ in keys[:14]) == 5
        halves.append({key for key in counts if key[0] == "custom"})
    assert halves[0] != halves[1]
    ranks = [
        open_shards({sets[0]: 0.5, sets[1]: 2}, "train", epoch=1, rank=n, world_size=3)
        for n in range(3)
    ]
    assert [key_of(sample) for rank in ranks for sample in rank] == keys
    assert len(open_shards({sets[0]: 0.5, sets[1]: 2}, "custom_2-val")) == 2


def test_released_shards_mix_with_new_ones(sets):
    old = [FIXTURES / "format-1/shards", FIXTURES / "shards-format-2"]
    alone = sum(len(open_shards(each, "train")) for each in (*old, sets[0]))
    assert len(list(open_shards([*old, sets[0]], "train"))) == alone


@pytest.mark.parametrize(
    ("wanted", "passes"),
    [
        ({"datasets": ["RefCOCO+"]}, lambda s: s["dataset"] == "refcoco+"),
        ({"categories": ["red", "blue"]}, lambda s: s["category"] != "green"),
        ({"without_categories": ["red"]}, lambda s: s["category"] != "red"),
        ({"min_box_ratio": 0.12, "max_box_ratio": 0.2}, lambda s: 0.12 <= s["box_ratio"] <= 0.2),
        ({"max_words": 2}, lambda s: len(s["text"].split()) <= 2),
        ({"min_words": 3, "categories": ["red"]}, lambda s: s["text"].startswith("red block ")),
    ],
)
def test_a_filter_keeps_the_same_expressions_in_every_view(painted_shards, wanted, passes):
    expected = sorted(key_of(s) for s in open_shards(painted_shards, "train") if passes(s))
    assert 0 < len(expected) < 216
    for epoch in (0, 1):
        shards = open_shards(painted_shards, "train", epoch=epoch, filter=wanted)
        assert sorted(map(key_of, shards)) == expected and len(shards) == len(expected)


def test_absences_and_generated_expressions_are_filtered_too(matches_shards):
    found = open_shards(matches_shards, "train", all_boxes=True, filter={"max_words": 1})
    assert [(s["text"], s["boxes_xyxy"]) for s in found] == [("cow", [])] * 3
    classes = FIXTURES / "classes-1/shards"
    every = list(open_shards(classes, "train", generated=True, all_boxes=True))
    for generated in (False, True):
        options = {"generated": True, "all_boxes": True, "filter": {"generated": generated}}
        expected = [key_of(s) for s in every if (s["kind"] != "labelled") == generated]
        assert (
            sorted(map(key_of, open_shards(classes, "train", **options))) == sorted(expected) != []
        )


def test_small_boxes_are_drawn_in_proportion(painted_shards):
    ratios = {key_of(s): s["box_ratio"] for s in open_shards(painted_shards, "train")}
    chances = {key: ratio**-1.0 for key, ratio in ratios.items()}
    due = {key: 216 * chance / sum(chances.values()) for key, chance in chances.items()}
    shards, total = open_shards(painted_shards, "train", small_boxes=1), Counter()
    for epoch in range(24):
        shards.set_epoch(epoch)
        counts = Counter(map(key_of, shards))
        assert counts.total() == 216 and all(abs(counts[key] - due[key]) < 1 for key in due)
        total += counts
    assert np.mean([abs(total[key] / 24 - due[key]) for key in due]) < 0.1


def test_a_mistake_is_named_at_once(painted_shards, sets):
    for message, root, options in [
        ("listed twice", [sets[0], sets[0]], {}),
        ("weight of .* must be above 0", {sets[0]: 0}, {}),
        ("filter.max_word .* did you mean max_words", painted_shards, {"filter": {"max_word": 1}}),
        ("category 'rde'.*did you mean 'red'", painted_shards, {"filter": {"categories": ["rde"]}}),
        ("No expression", painted_shards, {"filter": {"min_words": 40}}),
        ("small_boxes is 2", painted_shards, {"small_boxes": 2}),
    ]:
        with pytest.raises(DataError, match=message):
            open_shards(root, "train", **options)
