"""Flickr30k Entities, ReferItGame and the TransVG family's index."""

import csv
import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from flaky_server import FlakyServer
from source_kit import (
    HEIGHT,
    WIDTH,
    coco_name,
    contents,
    make_index,
    make_photos,
    official_files,
    photo,
    source_of,
    write_description,
    write_files,
    write_zip,
    zipped,
)

from pipeline.augment.views import Recipe
from pipeline.common.errors import DataError
from pipeline.export.formats import export_shards
from pipeline.index.table import read_summary
from pipeline.photos.store import PhotoStore
from pipeline.shards.build import build_shards
from pipeline.shards.mix import Mix
from pipeline.sources.common.descriptions import read_description
from pipeline.sources.flickr30k import FlickrDescription
from pipeline.sources.official.counts import OFFICIAL_COUNTS, Counts
from pipeline.sources.official.pickles import load_torch_list
from stages.presets.library import expand
from stages.scoring.pretraining import overlapping_sets
from stages.scoring.seen import add_pictures, was_trained_on

ROOT = Path(__file__).resolve().parents[2]
CAPTIONS = (
    "[/EN#7/people Two men] walk [/EN#8/animals/other a dog] in [/EN#9/scene a park] .\n"
    "[/EN#0/notvisual They] and [/EN#5/people one man] pet [/EN#8/animals a dog]\n"
)
XML = f"""<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>
<object><name>7</name><name>5</name>
<bndbox><xmin>1</xmin><ymin>3</ymin><xmax>10</xmax><ymax>20</ymax></bndbox></object>
<object><name>7</name>
<bndbox><xmin>31</xmin><ymin>2</ymin><xmax>65</xmax><ymax>18</ymax></bndbox></object>
<object><name>8</name>
<bndbox><xmin>12</xmin><ymin>30</ymin><xmax>20</xmax><ymax>48</ymax></bndbox></object>
<object><name>9</name><nobndbox>0</nobndbox><scene>1</scene></object></annotation>"""
IDS = {"train": 1000268201, "val": 22, "test": 33}
LISTS = {f"{split}.txt": f"{number}\n".encode() for split, number in IDS.items()}
ENTITIES = {f"Sentences/{number}.txt": CAPTIONS.encode() for number in IDS.values()}
ENTITIES |= {f"Annotations/{number}.xml": XML.encode() for number in IDS.values()}
PHOTOS = {f"flickr30k-images/{number}.jpg": photo(number) for number in IDS.values()}


def flickr_index(work, changes=()):
    files = {name: data for name, data in (LISTS | ENTITIES | dict(changes)).items() if data}
    return make_index(work, "flickr30k", write_files(work / "given", files | PHOTOS))


def shards_of(work, images):
    recipe = Recipe(0, 0, 0, 0)
    photos = make_photos(work, images)
    build_shards(work / "index", photos, work / "shards", recipe=recipe, views=0, seed=0)
    return work / "shards"


def save_index(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(rows, path, **options)


def test_flickr_keeps_each_mention_of_a_chain_that_has_a_box(tmp_path, capsys):
    rows = flickr_index(tmp_path)
    found = [
        (row["text"], row["category"], row["ann_id"], row["bbox_xyxy"], row["boxes_xyxy"])
        for row in rows
        if row["split"] == "flickr30k-val"
    ]
    assert found == [
        ("Two men", "people", 7, [0, 1, 64, 20], [[0, 2, 10, 20], [30, 1, 64, 18]]),
        ("a dog", "animals", 8, [11, 29, 20, 48], None),
        ("a dog", "animals", 8, [11, 29, 20, 48], None),
        ("one man", "people", 5, [0, 2, 10, 20], None),
    ]
    assert {row["split"]: row["image_id"] for row in rows}["train"] == IDS["train"]
    assert len({row["sentence_id"] for row in rows}) == 12
    summary = read_summary(tmp_path / "index")
    assert (summary["official"], summary["clipped_boxes"]) == (False, 3)
    assert "officially 427,226 expressions" in capsys.readouterr().out
    assert PhotoStore(make_photos(tmp_path, tmp_path / "given")).read(22) == photo(22)


def test_flickr_with_the_published_counts_is_official(tmp_path, monkeypatch):
    counts = dict.fromkeys(OFFICIAL_COUNTS["flickr30k"], Counts(None, 4, None))
    monkeypatch.setitem(OFFICIAL_COUNTS, "flickr30k", counts)
    flickr_index(tmp_path)
    assert read_summary(tmp_path / "index")["official"]


def test_flickr_reads_alike_from_a_folder_a_clone_its_zip_and_a_download(tmp_path, monkeypatch):
    expected = flickr_index(tmp_path / "plain")
    clone = LISTS | {"annotations.zip": zipped(ENTITIES)}
    monkeypatch.setenv("TOBVG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = FlakyServer()
    server.files = {f"/{name}": data for name, data in clone.items()}
    server.script["/annotations.zip"] = ["wrong"]
    blob = ["git", "hash-object", "--stdin"]
    remote = {
        Path(name).stem: {
            "urls": [server.url(f"/{name}")],
            "git_blob": subprocess.check_output(blob, input=data, cwd=tmp_path).decode().strip(),
        }
        for name, data in clone.items()
    }
    typed = {"val.txt": b"\xef\xbb\xbf22.jpg\r\n\r\n22\r\n"}
    try:
        for given in (
            write_files(tmp_path / "clone", clone | typed),
            write_zip(tmp_path / "clone.zip", {f"master/{k}": v for k, v in clone.items()}),
            write_description(
                tmp_path / "f.yaml", kind="flickr30k", transfer={"wait_seconds": 0}, **remote
            ),
        ):
            assert make_index(tmp_path / "out", "flickr30k", given) == expected
            assert contents(tmp_path / "out/refs") == contents(tmp_path / "plain/refs")
    finally:
        server.stop()
    assert server.offsets("/annotations.zip") == [0, 0]
    shipped = ROOT / "pipeline/sources/flickr30k.yaml"
    assert read_description(shipped, FlickrDescription, setting="", source="").test.git_blob


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"val.txt": None}, "val.txt is not in .*BryanPlummer"),
        ({"val.txt": b"../x"}, "val.txt lists '../x', which is no photo's id"),
        ({"Annotations/22.xml": None}, "Annotations/22.xml is not in"),
        ({"Annotations/22.xml": b"<annotation>"}, "22.xml is not an annotation"),
        ({"Annotations/22.xml": XML.replace(">65<", ">650<").encode()}, "22.xml, chain 7: .*outs"),
        ({"Sentences/22.txt": b"[/EN#7/people Two men walk"}, "22.txt has a phrase that is not"),
    ],
)
def test_a_fault_in_flickr_is_named(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        flickr_index(tmp_path, changes)


def test_the_flickr_sample_gives_its_table(shared_data, tmp_path):
    folder = shared_data / "flickr30k"
    rows = make_index(tmp_path, "flickr30k", folder)
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        _, *table = csv.reader(file)
    expected = [(name, text, [*map(float, box)], split) for name, text, *box, split in table]
    ours = [(r["file_name"], r["text"], r["bbox_xyxy"], r["split"].split("-")[-1]) for r in rows]
    assert sorted(ours) == sorted(expected)
    assert sum(bool(row["boxes_xyxy"]) for row in rows) == 737 + 219 + 247


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("flickr30k", {}, "photos of flickr30k: .*form at .*DenotationGraph.*data.images="),
        ("flickr30k", {"images": "stages/presets"}, "a picture is not in .*DenotationGraph"),
        ("referit", {}, "refclef.zip.*saiapr_tc-12.zip"),
        ("referit", {"annotations": "docs"}, "photos of referit: .*saiapr_tc-12.zip"),
        ("referit", {"source": "transvg"}, "GETTING_STARTED"),
        ("referit", {"source": "hub"}, "hub has no referit; use data.source refer"),
        ("refcoco", {"datasets": ["flickr30k"]}, "use data.source flickr30k"),
        ("refcoco", {"datasets": ["refcoco", "referit"]}, "do not share their photos"),
        ("demo", {"source": "transvg"}, "data.datasets is empty"),
    ],
)
def test_the_first_check_says_what_to_get_and_where(preset, changes, message):
    data = {key.removeprefix("data."): value for key, value in expand(preset, {}).items()} | changes
    paths = ROOT / data["annotations"], ROOT / data["images"]
    with pytest.raises(DataError, match=message):
        source_of(data["source"], *paths, data["datasets"]).footprint()


def refclef(objects, boxes=None):
    """As refer's own files are reported to be: annotations named PHOTO_REGION, nested photos."""
    files = official_files("referit", objects, boxes)
    instances = json.loads(files["refclef/instances.json"])
    refs = pickle.loads(files["refclef/refs(berkeley).p"])
    for number, (ref, annotation) in enumerate(zip(refs, instances["annotations"], strict=True)):
        ref["ann_id"] = annotation["id"] = f"{ref['image_id']}_{number}"
    for image in instances["images"]:
        image["file_name"] = f"19/images/{image['id']}.jpg"
    return {
        "refclef/instances.json": json.dumps(instances).encode(),
        "refclef/refs(berkeley).p": pickle.dumps(refs, protocol=0),
        "refclef/refs(unc).p": b"",
    }


def test_referit_and_refcoco_are_read_from_one_root_that_is_named_refcoco(tmp_path):
    files = refclef([(19135, "train", ["sky"]), (19136, "val", ["left guy"]), (7, "test", ["a"])])
    files |= official_files("refcoco", [(7, "train", ["dog"])])
    files |= {"grefcoco/refs(unc).p": b"", "old copy/refs(unc).p": b""}
    files |= {f"images/saiapr_tc-12/19/images/{n}.jpg": photo(n) for n in (19135, 19136, 7)}
    root = write_files(tmp_path / "RefCOCO", files | {f"images/mscoco/{coco_name(7)}": photo(0)})
    rows = make_index(tmp_path, "refer", root, datasets=["referit"])
    found = [(row["split"], row["ann_id"]) for row in rows]
    assert found == [("referit-test", 7002), ("referit-val", 19136001), ("train", 19135000)]
    assert PhotoStore(make_photos(tmp_path, root)).read(7) == photo(7)
    summary = read_summary(tmp_path / "index")
    assert "Berkeley" in summary["credit"] and overlapping_sets(["COCO"], summary) == ""
    assert [r["text"] for r in make_index(tmp_path, "refer", root, datasets=["refcoco"])] == ["dog"]
    assert PhotoStore(make_photos(tmp_path, root)).read(7) == photo(0)


def test_referit_leaves_out_a_few_unusable_expressions_but_not_many(tmp_path):
    def index(empty):
        texts = [""] * empty + ["sky"] * (100 - empty)
        given = write_files(tmp_path / "given", refclef([(1, "train", texts)]))
        return make_index(tmp_path, "refer", given, datasets=["referit"])

    assert len(index(1)) == 99 and read_summary(tmp_path / "index")["unusable_expressions"] == 1
    with pytest.raises(DataError, match="the phrase is empty"):
        index(2)


@pytest.mark.parametrize("as_zip", [False, True], ids=["torch 1.5", "torch 2"])
@pytest.mark.parametrize(
    ("dataset", "name", "row", "ann_id", "box"),
    [
        ("refcoco", "unc", (coco_name(9), "41.pth", [4.5, 6, 30, 20]), 41, [4.5, 6, 34.5, 26]),
        ("refcoco+", "unc+", (coco_name(9), "41.pth", [4, 6, 30, 20]), 41, [4, 6, 34, 26]),
        ("refcocog", "gref_umd", (coco_name(9), "41.pth", [4, 6, 30, 20]), 41, [4, 6, 34, 26]),
        ("refcocog-google", "gref", (coco_name(9), "1.pth", [4, 6, 30, 20]), 1, [4, 6, 34, 26]),
        ("referit", "referit", ("9.jpg", "9_7.pth", list(np.arange(4, 8))), 9007, [4, 5, 6, 7]),
        ("flickr30k", "flickr", ("9.jpg", np.array([4, 6, 30, 20], ">f4")), 0, [4, 6, 30, 20]),
    ],
)
def test_each_index_has_its_own_rows_and_boxes(tmp_path, as_zip, dataset, name, row, ann_id, box):
    attributes = () if name == "flickr" else ([("r1", ["none"])],)
    rows = [(*row, text, *attributes) for text in ("a dog", "pup")]
    options = {"_use_new_zipfile_serialization": as_zip}
    for split in ("val", "trainval"):
        save_index(tmp_path / f"data/{name}/{name}_{split}.pth", rows, **options)
    images = write_files(tmp_path / "photos", {f"deep/{row[0]}": photo(9)})
    first, second = make_index(tmp_path, "transvg", tmp_path / "data", images, [dataset])
    assert first == second | {"sentence_id": 0, "text": "a dog"}
    found = [first[key] for key in ("split", "image_id", "width", "height", "ann_id", "bbox_xyxy")]
    assert found == [f"{dataset}-val", 9, WIDTH, HEIGHT, ann_id, box]
    marked = overlapping_sets(["COCO"], read_summary(tmp_path / "index"))
    assert marked == ("COCO" if dataset.startswith("refcoco") else "")


def test_an_index_keeps_one_phrase_of_two_objects_apart_and_held_out_photos_out(tmp_path):
    def rows(*numbers):
        return [
            (coco_name(n), f"{x}.pth", [x, 2, 9, 9], "guy", []) for n in numbers for x in (2, 20)
        ]

    save_index(tmp_path / "data/unc_train.pth", rows(1, 2))
    save_index(tmp_path / "data/gref_umd_test.pth", rows(2))
    images = write_files(tmp_path / "photos", {coco_name(n): photo(n) for n in (1, 2)})
    found = make_index(tmp_path, "transvg", tmp_path / "data", images, ["refcoco", "refcocog"])
    pairs = [(row["split"], row["image_id"]) for row in found]
    assert pairs == [("refcocog-test", 2)] * 2 + [("train", 1)] * 2


def test_an_index_of_coco_downloads_each_photo_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TOBVG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(OFFICIAL_COUNTS["refcoco"], "refcoco-testA", Counts(1, 1, 1))
    save_index(tmp_path / "data/unc_testA.pth", [(coco_name(9), "1.pth", [2, 2, 9, 9], "a", [])])
    server = FlakyServer()
    server.files = {f"/{9:012d}": photo(9)}
    coco = write_description(tmp_path / "c.yaml", kind="coco", photo_urls=[server.url("/{id}")])
    try:
        [row] = make_index(tmp_path, "transvg", tmp_path / "data", coco, ["refcoco"])
        assert PhotoStore(make_photos(tmp_path, coco)).read(9) == photo(9)
    finally:
        server.stop()
    assert row["width"] == WIDTH and len(server.requests) == 1
    assert read_summary(tmp_path / "index")["official"]  # Its one split is whole.


class Mkdir:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("as_zip", [False, True])
def test_an_index_runs_no_code(tmp_path, as_zip):
    for content, message in (
        (Mkdir(tmp_path / "ran"), "names the global .*mkdir"),
        (np.array([None]), "not of numbers"),
    ):
        torch.save([content], tmp_path / "x.pth", _use_new_zipfile_serialization=as_zip)
        with pytest.raises(DataError, match=message):
            load_torch_list((tmp_path / "x.pth").read_bytes(), "x.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"unc_val.pth": [("9.jpg", [1, 2, 3, 4], "dog")]}, r"row 1 is not \(file, mask, box"),
        ({"unc_val.pth": [("a.png", "", [1, 2, 3, 4], "dog", [])]}, "a.png is no photo of refcoco"),
        ({"unc_val.pth": [("8.jpg", "", [2, 2, 9, 9], "dog", [])]}, "8.jpg .*is not in"),
        ({"unc_val.pth": [("9.jpg", "", [2, 2, 99, 9], "dog", [])]}, "unc_val.pth, 9.jpg.*outside"),
        ({"unc_val.pth": {"model": 1}}, "does not hold a list of rows"),
        ({"unc_val.pth": b"version https://git-lfs"}, "not written by torch.save"),
        ({"unc+_val.pth": []}, "unc_SPLIT.pth, the index of refcoco, is not in"),
        ({"a/unc_val.pth": [], "b/unc_val.pth": []}, "holds both"),
    ],
)
def test_a_fault_in_an_index_is_named(tmp_path, files, message):
    for name, content in files.items():
        if isinstance(content, bytes):
            write_files(tmp_path / "data", {name: content})
        else:
            save_index(tmp_path / "data" / name, content)
    images = write_files(tmp_path / "photos", {"9.jpg": photo(9)})
    with pytest.raises(DataError, match=message):
        make_index(tmp_path, "transvg", tmp_path / "data", images, ["refcoco"])


def test_an_export_of_flickr_is_read_back_as_an_index(tmp_path):
    rows = flickr_index(tmp_path)
    export_shards(shards_of(tmp_path, tmp_path / "given"), tmp_path / "export", "transvg")
    assert (tmp_path / "export/Flickr30k/flickr30k_images/22.jpg").is_file()
    again = make_index(tmp_path / "again", "transvg", tmp_path / "export", None, ["flickr30k"])
    keys = ("split", "image_id", "text", "bbox_xyxy")
    assert [[row[key] for key in keys] for row in again] == [[r[key] for key in keys] for r in rows]


def test_the_guard_knows_a_recompressed_flickr_photo_by_its_id(tmp_path):
    flickr_index(tmp_path)
    catalog = Mix(shards_of(tmp_path, tmp_path / "given")).catalog("train", 0)
    source = read_summary(tmp_path / "index")
    history = add_pictures([], catalog, np.arange(1))
    sample = {"image_id": IDS["train"], "picture_hash": "other bytes"}
    assert was_trained_on(history, source)(sample)
    assert not was_trained_on(history, source | {"id_space": "referit"})(sample)


def test_a_real_index_loads_as_torch_loads_it(shared_data):
    path = shared_data / "transvg_unc_testA.pth"
    assert load_torch_list(path.read_bytes(), path.name) == torch.load(path, weights_only=True)
