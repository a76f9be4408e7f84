"""What the data stages make of class names: absences that are true, and expressions."""

import json

import numpy as np
import pytest
from class_kit import COLOURS, SIDE, scenes, shards_of, write_set
from PIL import ImageColor

from model.prediction.calibration import ClassCalibration
from model.prediction.findings import Finding, Objects
from model.prediction.queries import QueryReader
from model.prediction.selecting import select
from pipeline import open_shards
from pipeline.common.errors import DataError
from pipeline.export.formats import export_shards
from pipeline.shards.geometry import box_in_original
from pipeline.shards.mix import Mix
from pipeline.shards.verify import verify_shards
from stages.scoring.absent_phrases import RARE_THINGS, AbsentPhrases

SCENES = list(scenes(60))


def absences(folder):
    """By picture's number, the classes that are said to be absent."""
    found = {number: set() for number in range(len(SCENES))}
    for each in open_shards(folder / "shards", "train", all_boxes=True, generated=True):
        if not each["boxes_xyxy"]:
            found[int(each["file_name"].removesuffix(".png"))].add(each["text"])
    return found


def as_coco(folder, images={}, annotation={}):  # noqa: B006
    things = [(number, *thing) for number, each in enumerate(SCENES) for thing in each]
    document = {
        "images": [
            {"id": n, "file_name": f"{n}.png", "split": "train", **images} for n in range(60)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(COLOURS)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": list(COLOURS).index(name)}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1], **annotation}
            for n, (image, name, (x1, y1, x2, y2)) in enumerate(things)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(document))
    return document


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = write_set(tmp_path_factory.mktemp("classes"), SCENES)
    return folder, shards_of(folder, views=2)


def test_a_table_of_every_object_implies_exactly_the_true_absences(built):
    folder, manifest = built
    assert manifest["source"]["exhaustive"] is True
    assert absences(folder) == {
        number: COLOURS.keys() - {name for name, _ in things}
        for number, things in enumerate(SCENES)
    }


def test_what_was_generated_is_given_only_on_request(built, tmp_path):
    folder, manifest = built
    counts, labelled = manifest["splits"]["train"], sum(len(dict(each)) for each in SCENES)
    assert counts["expressions"] == labelled and "absences" not in counts
    verify_shards(folder / "shards")
    plain = list(open_shards(folder / "shards", "train", all_boxes=True))
    assert {each["text"] for each in plain} == set(COLOURS) and len(plain) == labelled
    more = open_shards(folder / "shards", "train", generated=True)
    assert len(more) == len(list(more)) == labelled + counts["generated_expressions"]
    kinds = {"labelled", "rewording", "place", "order", "size", "relation"}
    assert {each["kind"] for each in more} == kinds
    assert len(Mix(folder / "shards").catalog("train", 0).queries) == labelled
    for generated, extra in (
        (False, 0),
        (True, counts["generated_expressions"] + counts["implied_absences"]),
    ):
        export_shards(folder / "shards", tmp_path / str(extra), "swift", generated=generated)
        assert len((tmp_path / f"{extra}/train.jsonl").read_text().splitlines()) == labelled + extra


@pytest.mark.parametrize("view", [0, 1, 2])
def test_each_expression_is_true_of_its_own_cropped_and_flipped_picture(built, view):
    reader, checked = QueryReader([[name] for name in COLOURS]), 0
    for each in open_shards(
        built[0] / "shards", "train", view=view, all_boxes=True, generated=True
    ):
        size = each["width"], each["height"]
        for x1, y1, x2, y2 in each["boxes_xyxy"] if each["kind"] != "labelled" else ():
            pixel = each["image"].getpixel(((x1 + x2) / 2, (y1 + y2) / 2))
            assert np.allclose(pixel, ImageColor.getrgb(COLOURS[each["category"]]), atol=40)
        if each["kind"] in ("labelled", "rewording", "absence"):
            continue
        assert size == (SIDE, SIDE)  # a crop would change who is leftmost
        things = SCENES[int(each["file_name"].removesuffix(".png"))]
        # A flip is its own inverse.
        xyxy = np.array([box_in_original(each, box) for _, box in things]) / SIDE
        classes = np.array([list(COLOURS).index(name) for name, _ in things])
        objects = Objects(xyxy, classes, 0 * classes, np.full((len(things), 3), 9.0), size)
        finding = Finding((0, 0, 1, 1), {}, [], None, objects)
        (match,) = select(reader(each["text"]), finding, ClassCalibration()).matches
        assert match.bbox_xyxy == pytest.approx(each["bbox_xyxy"]), each["text"]
        checked += 1
    assert checked > 100


def test_listed_synonyms_are_one_class(tmp_path, capsys):
    write_set(
        tmp_path,
        SCENES,
        rename=lambda n, name: ("sofa", "Couches")[n % 2] if name == "ship" else name,
    )
    assert len(shards_of(tmp_path)["source"]["classes"]) == 3
    assert "are taken for one class" in capsys.readouterr().out
    for number, absent in absences(tmp_path).items():
        assert bool(absent & {"sofa", "Couches"}) == ("ship" not in dict(SCENES[number]))


def test_names_that_never_meet_on_like_boxes_imply_no_absence_of_each_other(tmp_path):
    write_set(
        tmp_path,
        SCENES,
        rename=lambda n, name: ("skiff", "dinghy")[n % 2] if name == "ship" else name,
    )
    shards_of(tmp_path)
    for number, absent in absences(tmp_path).items():
        assert len(absent & {"skiff", "dinghy"}) == 2 * ("ship" not in dict(SCENES[number]))


def test_a_table_with_one_class_labelled_in_each_picture_teaches_no_absence(tmp_path):
    write_set(tmp_path, SCENES, rename=lambda n, name: name if name == SCENES[n][0][0] else None)
    manifest = shards_of(tmp_path)
    assert manifest["source"]["exhaustive"] is False and not any(absences(tmp_path).values())
    catalog = Mix(tmp_path / "shards").catalog("train", 0, generated=True)
    records = [catalog.load(n)[1] for n in range(len(catalog.samples))]
    assert {ref.get("kind") for each in records for ref in each["refs"]} == {None, "rewording"}
    phrases, rng = AbsentPhrases(records, manifest["source"]), np.random.default_rng(0)
    drawn = [phrases.for_training(each["image_id"], rng) for each in records * 5]
    assert {text.split()[-1] for text in drawn} <= set(RARE_THINGS)
    assert 0.1 < np.mean([" " in text for text in drawn]) < 0.5  # as the labels have articles


@pytest.mark.parametrize(
    ("how", "setting", "is_exhaustive"),
    [
        ({}, None, True),
        ({}, False, False),
        ({"images": {"not_exhaustive_category_ids": []}}, None, False),
        ({"annotation": {"score": 0.9}}, None, False),
        ({"annotation": {"score": 0.9}}, True, True),
    ],
)
def test_the_format_decides_and_the_setting_overrules(tmp_path, how, setting, is_exhaustive):
    as_coco(write_set(tmp_path, SCENES), **how)
    assert (
        shards_of(tmp_path, "labels.json", exhaustive=setting)["source"]["exhaustive"]
        == is_exhaustive
    )
    assert any(absences(tmp_path).values()) == is_exhaustive


def test_a_picture_with_a_crowd_implies_no_absence(tmp_path):
    document = as_coco(write_set(tmp_path, SCENES))
    document["annotations"].append(document["annotations"][0] | {"id": -5, "iscrowd": 1})
    (tmp_path / "labels.json").write_text(json.dumps(document))
    shards_of(tmp_path, "labels.json")
    assert [number for number, absent in absences(tmp_path).items() if not absent] == [0]


def test_sentences_are_no_classes(tmp_path):
    write_set(tmp_path, SCENES[:12], rename=lambda n, name: f"the {name} on the left")
    manifest = shards_of(tmp_path)
    assert "classes" not in manifest["source"] and "generated" not in str(manifest)
    for key in ("exhaustive", "generated"):
        with pytest.raises(DataError, match=f"data.{key} is true, but the phrases are not"):
            shards_of(tmp_path, **{key: True})


def test_an_exported_view_has_no_picture_without_labels(built, tmp_path):
    export_shards(built[0] / "shards", tmp_path, "coco", view=1)
    found = json.loads((tmp_path / "train.json").read_bytes())
    assert {each["id"] for each in found["images"]} == {
        each["image_id"] for each in found["annotations"]
    }


def test_datasets_gives_the_corrected_labels_and_not_those_in_its_cache(tmp_path):
    from datasets import load_dataset

    for name in ("ship", "boat"):
        folder = write_set(tmp_path / name, SCENES[:6], rename=lambda *_, name=name: name)
        shards_of(folder)
        rows = load_dataset(str(folder / "shards"), split="train", cache_dir=tmp_path / "cache")
        assert {each["refs"][0]["sentences"][0]["text"] for each in rows["json"]} == {name}
        assert all(each["generated"]["refs"] for each in rows["json"])
