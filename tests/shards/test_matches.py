"""Phrases with several boxes or none, from a source's rows to the shards and their readers."""

import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
from painted import PAINTS, RECIPE, build, copy_shards, edit_manifest, encode, find_paint, paint
from PIL import Image

from pipeline import box_in_original, open_shards
from pipeline.augment.views import Recipe, augment_sample
from pipeline.common.data_config import DataConfig
from pipeline.common.errors import DataError
from pipeline.common.files import FileSet
from pipeline.export.contact_sheet import draw_contact_sheet
from pipeline.export.formats import export_shards
from pipeline.index.build import build_index
from pipeline.index.from_rows import labels_from_rows
from pipeline.index.rows import Row
from pipeline.photos.build import build_photos
from pipeline.photos.origin import indexed_files
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples
from pipeline.shards.targets import all_targets
from pipeline.shards.verify import _find_fault, verify_shards
from pipeline.sources.common.source import Source, load_source

FROZEN = Path(__file__).resolve().parents[1] / "fixtures/shards-matches"
A, B, C = (2, 3, 12, 13), (20, 5, 30, 25), (40, 1, 50, 9)


def settings(folder, seed=0):
    return DataConfig(source="custom", datasets=[], annotations=folder, images=folder, seed=seed)


def write_pictures(folder, count):
    folder.mkdir(exist_ok=True)
    rng, boxes = random.Random(1), []
    for number in range(count):
        image, painted = paint(rng, 120, 90)
        (folder / f"{number}.png").write_bytes(encode(image, "PNG"))
        boxes.append(painted)
    return boxes


def expressions_of(folder, rows, seed=0):
    write_pictures(folder, 1 + max(int(row.image[0]) for row in rows))
    with FileSet(folder) as files:
        return labels_from_rows(rows, files, settings(folder, seed)).expressions


def build_from(rows, folder, monkeypatch, **options):
    data = settings(folder / "pictures")
    with FileSet(folder / "pictures") as files:
        build_index(folder / "index", labels_from_rows(rows, files, data), Source(data).describe())
        build_photos(folder / "photos", folder / "index", indexed_files(files))
    build(folder, folder / "shards", monkeypatch, **options)
    return folder / "shards"


@pytest.fixture(scope="module", params=[None, 100], ids=["whole", "reduced"])
def shards(request, tmp_path_factory):
    """Pictures 0 and 1 have only absences, 2 to 5 every kind, and the held-out ones one box."""
    folder = tmp_path_factory.mktemp("matches")
    rows = []
    for number, boxes in enumerate(write_pictures(folder / "pictures", 12)):
        phrases = [("a cat on the left", None), ("a cat", None)] if number < 6 else []
        if number >= 2:
            phrases.append(("blue block", boxes["blue"]))
        if 2 <= number < 6:
            phrases += [("warm blocks", boxes["red"]), ("warm blocks", boxes["green"])]
        split = "train" if number < 6 else "val"
        rows += [Row(f"{number}.png", text, box, split, category="toy") for text, box in phrases]
    with pytest.MonkeyPatch.context() as patch:
        return build_from(rows, folder, patch, recipe=RECIPE, views=4, max_side=request.param)


def test_rows_of_one_phrase_are_joined_and_exact_repeats_are_not(tmp_path):
    phrases = [("dogs", B), ("cat", C), ("Dogs ", A), ("cat", C), ("dogs", B), ("cow", None)]
    phrases += [("both", A), ("both", B), ("pup", A)]
    found = expressions_of(tmp_path, [Row("0.png", *each, "train") for each in phrases])
    number = {-1: -1} | {found[0].image_id + row: row for row in range(9)}
    assert [
        (number[e.sentence_id], e.text, number[e.ref_id], e.bbox_xyxy, e.boxes_xyxy) for e in found
    ] == [
        (0, "dogs", 0, (2, 3, 30, 25), (A, B)),
        (1, "cat", 1, C, None),
        (3, "cat", 1, C, None),
        (5, "cow", -1, None, None),
        (6, "both", 0, (2, 3, 30, 25), (A, B)),
        (8, "pup", 8, A, None),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("dog", A, "train"), ("Dog", None, "train")], "row 2: it has no box.* row 1 gives it"),
        ([("dog", None, None)], "no row has a box"),
        ([("dog", A, "train"), ("cat", None, "val")], "no row of the split val has a box"),
        ([("dog", A, "trian")], "the split is 'trian'"),
        ([("dog", A, f"s{number}") for number in range(21)], "21 splits"),
    ],
)
def test_rows_that_cannot_be_used(tmp_path, rows, message):
    with pytest.raises(DataError, match=message):
        expressions_of(tmp_path, [Row("0.png", *row) for row in rows])


def test_a_held_out_split_may_have_any_name(tmp_path):
    names = ["Training", "testA", "TESTA", "night shots", "Valid"]
    found = expressions_of(tmp_path, [Row(f"{n}.png", "dog", A, s) for n, s in enumerate(names)])
    splits = [each.split.removeprefix("custom-") for each in found]
    assert splits == ["train", "testA", "testA", "night_shots", "val"]


@pytest.mark.parametrize("seed", range(6))
def test_a_drawn_split_always_has_a_box(tmp_path, seed):
    rows = [Row(f"{n}.png", "dog", A if n < 2 else None) for n in range(8)]
    found = expressions_of(tmp_path, rows, seed)
    boxed = {each.split for each in found if each.bbox_xyxy}
    assert boxed == {each.split for each in found} == {"train", "custom-val"}


@pytest.mark.parametrize("view", range(5))
def test_every_view_keeps_each_box_on_its_paint_and_each_absence_true(shards, view):
    samples = list(open_shards(shards, "train", view=view, all_boxes=True))
    assert sorted(len(each["boxes_xyxy"]) for each in samples) == [0] * 12 + [1] * 4 + [2] * 4
    for sample in samples:
        if sample["bbox_xyxy"] is None:
            side = "right" if sample["flipped"] else "left"
            assert sample["text"] in ("a cat", f"a cat on the {side}")
            assert sample["window_xyxy"] == [0, 0, 120, 90]
            continue
        paints = list(PAINTS)[:2] if sample["text"] == "warm blocks" else ["blue"]
        painted = [find_paint(sample["image"], name) for name in paints]
        np.testing.assert_allclose(sample["boxes_xyxy"], painted, atol=1.6)


def test_a_picture_with_only_absences_takes_every_transform_but_the_crop():
    absent = [{"id": 1, "text": "left cat"}]
    record = {"width": 8, "height": 6, "original_size": [8, 6], "refs": [], "absent": absent}
    image = np.zeros((6, 8, 3), np.uint8)
    [(pixels, view)] = augment_sample(image, record, Recipe(1, 1, 1, 1), np.random.default_rng(0))
    assert pixels.shape == image.shape and view["refs"] == []
    assert view["absent"] == [{"id": 1, "text": "right cat"}]


def test_a_reader_of_one_box_a_phrase_sees_what_it_always_saw(shards, painted_shards):
    stream = open_shards(shards, "train", view=1)
    usual = list(next(iter(open_shards(painted_shards, "train"))))
    assert len(stream) == 8 and [list(sample) for sample in stream] == [usual] * 8


def test_ranks_divide_the_absences_too(shards):
    parts = [open_shards(shards, "train", rank=r, world_size=3, all_boxes=True) for r in range(3)]
    ids = [sample["sentence_id"] for part in parts for sample in part]
    assert len(ids) == len(set(ids)) == sum(map(len, parts)) == 20


def test_the_catalog_finds_every_query(shards):
    catalog = Mix(shards).catalog("train", 1)
    assert (len(catalog.expressions), len(catalog.absences)) == (8, 12)
    assert len(set(catalog.queries["object"])) == 20
    ids = set()
    for row, query in enumerate(catalog.queries):
        [target] = all_targets(catalog.load_queries(np.array([row]))[1])
        assert len(target["boxes_xyxy"]) == query["boxes"] and target["category"] == "toy"
        ids |= {sentence["id"] for sentence in target["sentences"]}
    assert len(ids) == 20


def test_counts_are_recorded_and_verified(shards, tmp_path):
    train = verify_shards(shards)["splits"]["train"]
    counts = [train[key] for key in ("images", "expressions", "several_boxes", "absences")]
    assert counts == [6, 8, 4, 12]
    assert "| train | 6 | 8 | 4 | 12 |" in (shards / "README.md").read_text(encoding="utf-8")
    jpeg, record = next(each for each in open_samples(shards, "train") if len(each[1]["refs"]) == 2)
    record["refs"][1]["boxes_xyxy"][0][0] += 1
    max_side = max(Image.open(io.BytesIO(jpeg)).size)
    assert "not the one around" in _find_fault(jpeg, record, 0, max_side)
    copy = copy_shards(shards, tmp_path)
    edit_manifest(copy, lambda manifest: manifest["splits"]["train"]["shards"][0].pop("absences"))
    with pytest.raises(DataError, match="0 of the 12 absences"):
        verify_shards(copy)


def test_a_shard_may_hold_only_absences(tmp_path, monkeypatch):
    write_pictures(tmp_path / "pictures", 14)
    rows = [Row(f"{n}.png", "dog", None if n else A, "train") for n in range(14)]
    root = build_from(rows, tmp_path, monkeypatch, views=0)
    assert {s["expressions"] for s in verify_shards(root)["splits"]["train"]["shards"]} == {0, 1}
    assert len(list(open_shards(root, "train"))) == 1
    assert len(Mix(root).catalog("train", 0).queries) == 14


def test_exports_keep_them(shards, tmp_path):
    export_shards(shards, tmp_path / "out", "coco", splits=["train"])
    coco = json.loads((tmp_path / "out/train.json").read_text())
    assert [len(image["absent"]) for image in coco["images"]] == [2] * 6
    assert sorted(len(each.get("bboxes", ())) for each in coco["annotations"]) == [0] * 4 + [2] * 4
    assert draw_contact_sheet(list(open_samples(shards, "train"))).width > 0


def test_the_coco_export_reads_back_as_own_data(shards, tmp_path):
    export_shards(shards, tmp_path / "out", "coco")
    source = load_source(settings(tmp_path / "out"))
    source.fetch(tmp_path)
    found = {
        (each.split, int(Path(each.file_name).stem), each.text): each.boxes_xyxy
        or ([each.bbox_xyxy] if each.bbox_xyxy else [])
        for each in source.labels(tmp_path).expressions
    }
    stored = {
        (split, sample["image_id"], sample["text"]): sample["boxes_xyxy"]
        for split in ("train", "custom-val")
        for sample in open_shards(shards, split, all_boxes=True)
    }
    assert found.keys() == stored.keys() and set(map(len, found.values())) == {0, 1, 2}
    for key, boxes in stored.items():
        np.testing.assert_allclose(found[key], boxes, atol=1e-6)


def test_stock_datasets_reads_fields_that_its_first_samples_lack(shards, tmp_path):
    from datasets import load_dataset

    for name, view in ((None, 0), ("view1", 1)):
        rows = load_dataset(str(shards), name, split="train", cache_dir=str(tmp_path))
        expected = [record for _, record in open_samples(shards, "train", view=view)]
        assert [without_nulls(row["json"]) for row in rows] == expected
        assert rows[0]["jpg"].size == (expected[0]["width"], expected[0]["height"])


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def test_the_frozen_shards_mean_what_they_meant():
    verify_shards(FROZEN)
    for view in (0, 1):
        found = {
            sample["text"]: [box_in_original(sample, box) for box in sample["boxes_xyxy"]]
            for sample in open_shards(FROZEN, "train", view=view, all_boxes=True)
        }
        assert found == {"dogs": [list(A), list(B)], "cat": [list(C)], "cow": [], "hen": []}
