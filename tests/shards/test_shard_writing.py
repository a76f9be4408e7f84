import hashlib
import io
import json
import pickle
import random
import tarfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from painted import SUMMARY, build, encode, find_paint, paint, write_inputs
from PIL import Image

from pipeline.augment.views import Recipe
from pipeline.common.errors import DataError
from pipeline.export.formats import export_shards
from pipeline.index.table import Expression
from pipeline.shards.manifest import read_manifest
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples
from pipeline.shards.verify import verify_shards
from stages import shard as stage


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_same_bytes_for_any_number_of_workers(painted_shards, tmp_path, monkeypatch):
    build(painted_shards.parent, tmp_path / "three", monkeypatch, workers=3)
    assert contents(tmp_path / "three") == contents(painted_shards)
    build(painted_shards.parent, tmp_path / "other", monkeypatch, seed=1)
    other = contents(tmp_path / "other")
    same = {name for name, data in contents(painted_shards).items() if other.get(name) == data}
    assert [name[:28] for name in same if name.endswith(".tar")] == ["refcocoplus-val/view00-00000"]
    # Stock readers cache by a shard's file name, and by the card's configurations.
    names = [Path(name).name for name in {*other, *contents(painted_shards)} if ".tar" in name]
    assert len(set(names)) == len(names)
    cards = (each["README.md"].split(b"---")[1] for each in (other, contents(painted_shards)))
    assert len(set(cards)) == 2


@pytest.mark.parametrize("view", [0, 1, 2])
def test_a_view_holds_each_expression_once_on_its_pixels(painted_shards, train_rows, view):
    keys = []
    for jpeg, record in open_samples(painted_shards, "train", view=view):
        picture = Image.open(io.BytesIO(jpeg))
        assert (record["view"], picture.size) == (view, (record["width"], record["height"]))
        for ref in record["refs"]:
            assert find_paint(picture, ref["category"]) == pytest.approx(ref["bbox_xyxy"], abs=1.5)
            for sentence in ref["sentences"]:
                keys.append((ref["dataset"], sentence["id"]))
                assert ref["ann_id"] == train_rows[keys[-1]].ann_id
                on_left = ref["bbox_xyxy"][2] < record["width"] / 2
                assert not sentence["text"].endswith("right" if on_left else "left")
    assert sorted(keys) == sorted(train_rows)


def test_view_0_keeps_the_bytes_and_is_all_that_is_held_out(painted_shards, painted_dataset):
    photos = painted_dataset[1]
    fingerprints = {
        r["image_id"]: r["fingerprint"] for _, r in open_samples(painted_shards, "train")
    }
    for jpeg, record in open_samples(painted_shards, "refcoco+-val"):
        assert jpeg == photos[record["image_id"]]
    for _, record in open_samples(painted_shards, "train", view=2):
        assert record["picture_hash"] == hashlib.sha256(photos[record["image_id"]]).hexdigest()[:16]
        assert record["fingerprint"] == fingerprints[record["image_id"]]
    held_out = read_manifest(painted_shards)["splits"]["refcoco+-val"]
    assert (held_out["images"], held_out["expressions"]) == (4, 36)
    assert [shard["view"] for shard in held_out["shards"]] == [0]


def shape_of(value):
    if isinstance(value, dict):
        return tuple((key, shape_of(item)) for key, item in value.items())
    return frozenset(map(shape_of, value)) if isinstance(value, list) else type(value)


def test_keys_are_unique_and_dot_free_and_types_uniform(painted_shards):
    names, shapes = [], set()
    for path in painted_shards.glob("*/*.tar"):
        with tarfile.open(path) as tar:
            for member in tar:
                assert (member.mtime, member.name.count(".")) == (0, 1)
                names.append(member.name)
                if member.name.endswith(".json"):
                    shapes.add(shape_of(json.load(tar.extractfile(member))))
    assert len(names) == len(set(names)) > 100
    assert len(shapes) == 1


def test_pictures_are_shuffled_and_their_samples_apart(painted_shards):
    orders = [
        [record["image_id"] for _, record in open_samples(painted_shards, "train", view=view)]
        for view in range(3)
    ]
    assert orders[0] != sorted(orders[0]) and orders[1][:8] != orders[2][:8]
    assert len(orders[1]) > 40
    assert all(a != b for order in orders for a, b in pairwise(order))


def one_picture(folder, data, size, box):
    row = Expression("custom", "train", 1, "odd one.png", *size, 1, 1, "red", 1, "Röd ▲", box)
    write_inputs(folder, [row], {1: data})


@pytest.mark.parametrize("kind", ["png", "rotated", "cmyk"])
def test_any_picture_becomes_an_upright_rgb_jpeg(kind, tmp_path, monkeypatch):
    image, boxes = paint(random.Random(1), 120, 80)
    exif = Image.Exif()
    exif[0x0112] = 6
    data = {
        "png": encode(Image.fromarray(image).convert("RGBA"), "PNG"),
        "rotated": encode(np.rot90(image), exif=exif, subsampling=0),
        "cmyk": encode(Image.fromarray(image).convert("CMYK")),
    }[kind]
    one_picture(tmp_path, data, (120, 80), boxes["red"])
    build(tmp_path, tmp_path / "shards", monkeypatch, recipe=Recipe(0, 0, 0, 0), views=1)
    for view in (0, 1):
        [(jpeg, record)] = open_samples(tmp_path / "shards", "train", view=view)
        picture = Image.open(io.BytesIO(jpeg))
        assert (picture.format, picture.mode, dict(picture.getexif())) == ("JPEG", "RGB", {})
        assert find_paint(picture, "red") == boxes["red"]
        assert record["refs"][0]["sentences"] == [{"id": 1, "text": "Röd ▲"}]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_bad_picture_is_named_and_leaves_nothing(workers, tmp_path, monkeypatch):
    one_picture(tmp_path, b"not a picture", (9, 9), (0.0, 0.0, 5.0, 5.0))
    with pytest.raises(DataError, match=r"odd one\.png"):
        build(tmp_path, tmp_path / "shards", monkeypatch, workers=workers)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index", "photos"]


@pytest.mark.parametrize(("source", "views", "unset"), [("demo", 0, 0.5), ("custom", 1, 0.0)])
def test_the_stage_follows_its_settings(
    source, views, unset, painted_dataset, tmp_path, monkeypatch
):
    write_inputs(tmp_path / ".derived", *painted_dataset, crop_and_flip=source != "custom")
    data = {"source": source, "datasets": [], "annotations": ".", "images": ".", "seed": 0}
    shards = {"views": views, "seed": 3, "crop": None, "flip": None, "jitter": 0.8, "blur": 0.1}
    shards["max_side"] = 2048
    (tmp_path / "params.yaml").write_text(json.dumps({"data": data, "shards": shards}))
    monkeypatch.chdir(tmp_path)
    stage.main()
    manifest = verify_shards("data/shards")
    assert manifest["recipe"] == shards | {"crop": unset, "flip": unset}
    assert manifest["source"].items() >= SUMMARY.items()
    counts = json.loads(Path(".derived/shard-counts.json").read_text())["data"]
    assert list(counts.values()) == [24, 216, 4, 36, 0, 3]
    train = manifest["splits"]["train"]
    assert [shard["samples"] for shard in train["shards"]] == [24] * (views + 1)
    assert train["cropped_expressions"] == train["flipped_expressions"] == 0


def test_the_card(painted_shards, train_rows):
    card = (painted_shards / "README.md").read_text(encoding="utf-8")
    assert r"Painted \<b\>here\</b\>" in card and "CC0" in card
    assert "3 photos, 11 expressions" in card
    assert "| train | 24 | 216 | 3 |" in card
    assert "| 2 | 0 | 0.7 | 0.5 | 0.8 | 0.3 | None |" in card
    ratios = [
        (r.bbox_xyxy[2] - r.bbox_xyxy[0]) * (r.bbox_xyxy[3] - r.bbox_xyxy[1]) / (r.width * r.height)
        for r in train_rows.values()
    ]
    assert f"| 0.1 to 0.2 | {sum(0.1 <= ratio < 0.2 for ratio in ratios)} |" in card


def test_the_catalog_agrees_with_the_stream(painted_shards):
    objects = {}
    for view in (0, 1):
        catalog = pickle.loads(pickle.dumps(Mix(painted_shards).catalog("train", view)))
        streamed = list(open_samples(painted_shards, "train", view=view))
        assert [catalog.load(row) for row in range(len(catalog.samples))] == streamed
        assert len({tuple(row)[:3] for row in catalog.expressions}) == 216
        for row in catalog.expressions:
            sample, record = catalog.samples[row["sample"]], streamed[row["sample"]][1]
            ref = record["refs"][row["ref"]]
            size = [sample["width"], sample["height"]] * 2
            assert row["box"] * size == pytest.approx(ref["bbox_xyxy"], abs=1e-4)
            assert sample["picture_hash"].decode() == record["picture_hash"]
            assert objects.setdefault(row["object"], ref["ann_id"]) == ref["ann_id"]
    assert len(objects) == 72


def test_shards_and_exports_hold_no_metadata(tmp_path, monkeypatch):
    image, boxes = paint(random.Random(1), 120, 80)
    exif = Image.Exif()
    exif[0x013B] = "secret owner"
    exif.get_ifd(0x8825)[2] = (51.0, 30.0, 0.0)
    data = encode(image, exif=exif, xmp=b"<secret/>", comment="secret") + b"secret"
    one_picture(tmp_path, data, (120, 80), boxes["red"])
    for max_side in (60, None):
        shards, export = tmp_path / f"shards-{max_side}", tmp_path / f"export-{max_side}"
        build(tmp_path, shards, monkeypatch, recipe=Recipe(0, 0.5, 0, 0), max_side=max_side)
        export_shards(shards, export, "coco")
        for content in (contents(shards) | contents(export)).values():
            assert b"secret" not in content and b"Exif" not in content
    [(jpeg, record)] = open_samples(shards, "train")
    assert jpeg == encode(image)
    assert record["picture_hash"] == hashlib.sha256(data).hexdigest()[:16]
