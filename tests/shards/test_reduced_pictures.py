"""Pictures over `shards.max_side`: stored small, and scored in the original's pixels."""

import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
from painted import (
    build,
    copy_shards,
    edit_manifest,
    encode,
    find_paint,
    key_of,
    paint,
    write_inputs,
)
from PIL import Image

from pipeline import box_in_original, open_shards
from pipeline.augment.views import Recipe
from pipeline.common.errors import DataError
from pipeline.export.formats import export_shards
from pipeline.index.table import Expression
from pipeline.shards import samples
from pipeline.shards.decoding import decode_sample
from pipeline.shards.encoding import view_encoding
from pipeline.shards.manifest import read_manifest
from pipeline.shards.stream import open_samples
from pipeline.shards.verify import verify_shards
from stages.common.errors import UsageError
from stages.scoring.lines import answered, check_original_pixels, truth_lines

MAX_SIDE = 90  # of the painted pictures' 60 to 130
FROZEN = Path(__file__).parents[1] / "fixtures" / "shards-format-2"


@pytest.fixture(scope="module")
def reduced(painted_shards, tmp_path_factory):
    out = tmp_path_factory.mktemp("reduced") / "shards"
    with pytest.MonkeyPatch.context() as monkeypatch:
        build(painted_shards.parent, out, monkeypatch, max_side=MAX_SIDE)
    return out


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("view", [0, 1, 2])
def test_a_box_lies_on_its_picture_and_maps_back(reduced, train_rows, view):
    found = list(open_shards(reduced, "train", view=view))
    assert sorted(map(key_of, found)) == sorted(train_rows)
    for sample in found:
        row, box = train_rows[key_of(sample)], sample["bbox_xyxy"]
        assert max(sample["image"].size) <= MAX_SIDE
        assert find_paint(sample["image"], row.category) == pytest.approx(box, abs=1.5)
        assert sample["original_size"] == [row.width, row.height]
        assert box_in_original(sample, box) == pytest.approx(row.bbox_xyxy, abs=1e-8)


def test_mapping_back_by_hand():
    sample = {"width": 100, "height": 50, "window_xyxy": [40.0, 10.0, 440.0, 210.0]}
    assert box_in_original(sample | {"flipped": False}, [10, 5, 30, 25]) == [80, 30, 160, 110]
    assert box_in_original(sample | {"flipped": True}, [10, 5, 30, 25]) == [320, 30, 400, 110]


def test_small_pictures_and_the_counts_are_untouched(reduced, painted_shards):
    small = 0
    for view in (0, 1):
        pairs = [open_samples(root, "train", view=view) for root in (reduced, painted_shards)]
        ours, whole = (
            [s for s in each if max(s[1]["original_size"]) <= MAX_SIDE] for each in pairs
        )
        assert sorted(ours, key=repr) == sorted(whole, key=repr)
        small += len(ours)
    assert small > 10
    manifest, before = verify_shards(reduced), read_manifest(painted_shards)
    assert (manifest["format"], before["format"]) == (2, 1)
    for key in ("box_ratio_counts", "flipped_expressions"):
        assert manifest["splits"]["train"][key] == before["splits"]["train"][key]


def test_a_bound_that_nothing_reaches_keeps_format_1(painted_shards, tmp_path, monkeypatch):
    manifest = build(painted_shards.parent, tmp_path / "shards", monkeypatch, max_side=130)
    assert manifest["format"] == 1 and manifest["splits"] == read_manifest(painted_shards)["splits"]


def test_truths_and_exports_are_in_the_originals_pixels(reduced, painted_shards, tmp_path):
    ours, whole = (
        [line for _, sample in open_samples(root, "refcoco+-val") for line in truth_lines(sample)]
        for root in (reduced, painted_shards)
    )
    assert any(max(line["image_size"]) > MAX_SIDE for line in ours)
    assert ours == [w | {"true_xyxy": pytest.approx(w["true_xyxy"], abs=1e-8)} for w in whole]
    export_shards(reduced, tmp_path / "out", "coco", splits=["refcoco+-val"])
    document = json.loads((tmp_path / "out/refcoco+-val.json").read_text())
    names = {image["id"]: image["file_name"] for image in document["images"]}
    truths = {line["ref_id"]: line["true_xyxy"] for line in whole}
    for each in document["annotations"]:
        picture = Image.open(tmp_path / "out/images" / names[each["image_id"]])
        (x, y, w, h), colour = each["bbox"], each["sentences"][0]["text"].split()[0]
        assert find_paint(picture, colour) == pytest.approx([x, y, x + w, y + h], abs=1.5)
        x, y, w, h = each["original_bbox"]
        assert [x, y, x + w, y + h] == pytest.approx(truths[each["ref_id"]], abs=1e-8)


def test_boxes_in_the_reduced_pixels_are_not_scored():
    [(_, sample)] = open_samples(FROZEN, "custom-val")
    truths = truth_lines(sample)
    check_original_pixels([answered(line, line["true_xyxy"]) for line in truths], [sample])
    stored = [answered(t, ref["bbox_xyxy"]) for t, ref in zip(truths, sample["refs"], strict=True)]
    with pytest.raises(UsageError, match="box_in_original"):
        check_original_pixels(stored, [sample])


def test_each_is_decoded_once_for_any_number_of_workers(
    reduced, painted_shards, painted_dataset, tmp_path, monkeypatch
):
    build(painted_shards.parent, tmp_path / "two", monkeypatch, max_side=MAX_SIDE, workers=2)
    assert contents(tmp_path / "two") == contents(reduced)
    assert {path.suffix for path in contents(reduced)} == {".tar", ".json", ".md", ".parquet"}
    names, decode = [], samples.decode_reduced
    monkeypatch.setattr(samples, "decode_reduced", lambda *a: names.append(a[1]) or decode(*a))
    build(painted_shards.parent, tmp_path / "one", monkeypatch, max_side=MAX_SIDE)
    large = {r.file_name for r in painted_dataset[0] if max(r.width, r.height) > MAX_SIDE}
    assert {names.count(name) for name in large} == {1}


def test_verify_knows_the_scale(reduced, tmp_path):
    root = copy_shards(reduced, tmp_path)
    edit_manifest(root, lambda manifest: manifest["recipe"].update(max_side=80))
    with pytest.raises(DataError, match="window_xyxy does not fit"):
        verify_shards(root)


def test_a_large_turned_photo_keeps_its_box(tmp_path, monkeypatch):
    image, boxes = paint(random.Random(2), 3003, 1501)  # sides that no JPEG scale divides
    exif = Image.Exif()
    exif[0x0112] = 6
    box = tuple(boxes["blue"])
    row = Expression("custom", "train", 1, "big.jpg", 3003, 1501, 1, 1, "blue", 1, "block", box)
    write_inputs(tmp_path, [row], {1: encode(np.rot90(image), exif=exif)})
    build(
        tmp_path, tmp_path / "out", monkeypatch, recipe=Recipe(1, 1, 0, 0), views=1, max_side=1400
    )
    for view in (0, 1):
        [sample] = open_shards(tmp_path / "out", "train", view=view)
        assert view or sample["image"].size == (1400, 700)
        assert find_paint(sample["image"], "blue") == pytest.approx(sample["bbox_xyxy"], abs=1)
        assert box_in_original(sample, sample["bbox_xyxy"]) == list(box)


def test_views_are_coded_by_size_and_detail():
    def chosen(rgb, max_side=1400, from_jpeg=True):
        encoding = view_encoding(rgb, max_side, from_jpeg)
        return encoding.quality, encoding.subsampled

    noise = np.random.default_rng(0).integers(256, size=(700, 1400, 3), dtype=np.uint8)
    assert chosen(noise[:99, :256]) == chosen(noise[:480, :640], from_jpeg=False) == (90, False)
    assert chosen(noise[:480, :640]) == chosen(noise, max_side=None) == (85, True)
    assert (chosen(noise), chosen(0 * noise)) == ((40, True), (80, True))


@pytest.mark.parametrize("kind", ["4:4:4", "4:2:2", "4:2:0", "progressive", "stray bytes"])
def test_a_sample_is_decoded_as_pillow_does(kind):
    noise = np.random.default_rng(0).integers(256, size=(37, 51, 3), dtype=np.uint8)
    jpeg = encode(noise, **({"subsampling": kind} if ":" in kind else {"progressive": True}))
    if kind == "stray bytes":
        jpeg = jpeg.replace(b"\xff\xda", b"stray\xff\xda", 1)
    assert np.array_equal(decode_sample(jpeg), Image.open(io.BytesIO(jpeg)))


def test_the_frozen_format_2_shards_open():
    assert verify_shards(FROZEN)["format"] == 2
    expected = json.loads((FROZEN / "expected.json").read_text())
    for split, view in (("train", 0), ("train", 1), ("custom-val", 0)):
        found = list(open_shards(FROZEN, split, view=view))
        assert len(found) == 3
        for sample in found:
            box = sample["bbox_xyxy"]
            assert box_in_original(sample, box) == expected[split][sample["category"]]
            assert find_paint(sample["image"], sample["category"]) == pytest.approx(box, abs=1)
