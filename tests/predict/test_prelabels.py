"""Pre-labels go out, are corrected, and come back through the index."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor
from pycocotools.coco import COCO

from model.prediction.calibration import Match, Prediction
from pipeline.sources.common.source import build_refs, load_source
from stages.common.data_settings import FullDataConfig
from stages.tools.predictions.pictures import COLOURS, draw_answers
from stages.tools.predictions.prelabels import write_coco, write_label_studio
from stages.tools.predictions.questions import checked, from_arguments

LEFT, RIGHT, WHOLE = (40, 80, 120, 160), (200, 320, 300, 400), (40, 80, 300, 400)
NAME = "day 1/a&b.jpg"
DOGS = Prediction("the dogs", WHOLE, False, 0.9, [Match(LEFT, 0.9), Match(RIGHT, 0.6)])
NO_CAT = Prediction("a café", WHOLE, False, 0.1, [])


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """Of two photos, the first of which is 320 x 480 after its EXIF rotation."""
    monkeypatch.chdir(tmp_path)
    Path("photos/day 1").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.effect_noise((480, 320), 60).save(f"photos/{NAME}", exif=exif)
    Image.linear_gradient("L").resize((320, 480)).save("photos/z.jpg")
    questions = checked(from_arguments([Path("photos")], [DOGS.text, NO_CAT.text]))
    return list(zip(questions, [DOGS, NO_CAT] * 2, strict=True))


def read_back(document):
    Path("corrected.json").write_text(json.dumps(document))
    paths = {"annotations": Path("corrected.json"), "images": Path("photos")}
    source = load_source(FullDataConfig(source="custom", datasets=[], seed=0, **paths))
    build_refs(Path("refs"), source)
    return {
        (row.file_name, row.text): np.round(row.boxes_xyxy or row.bbox_xyxy or (), 6).tolist()
        for row in source.labels(Path("refs")).expressions
    }


CORRECTED = {
    (NAME, "the dogs"): [list(LEFT), list(RIGHT)],
    (NAME, "a café"): [],
    ("z.jpg", "the dogs"): list(LEFT),
    ("z.jpg", "a café"): list(RIGHT),
}


def test_experiments_do_not_commit_them(answers, capsys):
    write_coco(Path("elsewhere.json"), answers)
    assert not Path(".gitignore").exists()
    Path("params.yaml").touch()
    write_coco(Path("pre.json"), answers)
    write_label_studio(Path("new/tasks.json"), answers, "model")
    assert Path(".gitignore").read_text().split() == [
        "/pre.json",
        "/new/tasks.json",
        "/new/tasks.xml",
    ]
    assert capsys.readouterr().out == ""  # which --json needs for itself


def test_coco_comes_back_with_its_corrections(answers):
    write_coco(Path("new/pre.json"), answers + answers[:1])
    document = COCO("new/pre.json").dataset
    assert [each["score"] for each in document["annotations"]] == [0.9, 0.6] * 2
    document["annotations"][-1]["category_id"] = 2
    assert read_back(document) == {key: boxes for key, boxes in CORRECTED.items() if boxes}
    document["images"][0]["neg_category_ids"] = [2]  # which someone has now checked
    assert read_back(document) == CORRECTED


@pytest.mark.parametrize("kept", ["info", "score", None])
def test_the_misses_in_an_earlier_releases_file_are_no_absences(answers, capsys, kept):
    image = {"id": 1, "file_name": "z.jpg", "width": 320, "height": 480, "neg_category_ids": [2]}
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [40, 80, 80, 80]}
    document = {
        "info": {"description": "Model-labelled by tobvg predict" if kept == "info" else "LVIS"},
        "images": [image],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
        "annotations": [box | ({"score": 0.9} if kept == "score" else {})],
    }
    assert (("z.jpg", "cat") in read_back(document)) == (kept is None)
    assert ("left out 1 phrases that a model did not" in capsys.readouterr().err) == bool(kept)


def test_every_round_has_the_one_version_that_label_studio_shows(answers):
    rounds = {"1.json": "untrained", "2.json": "results/model", "3.json": "models/best"}
    for name, model in rounds.items():
        write_label_studio(Path(name), answers, model)
    tasks = [json.loads(Path(name).read_text())[0] for name in rounds]
    assert {task["predictions"][0]["model_version"] for task in tasks} == {"model"}
    assert [task["meta"]["model"] for task in tasks] == ["untrained", "model", "best"]


def test_label_studios_tasks_come_back_once_they_are_submitted(answers):
    write_label_studio(Path("pre.json"), answers, "results/model")
    tasks = json.loads(Path("pre.json").read_text())
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=photos/day%201/a%26b.jpg"
    assert 'name="box" toName="image"' in Path("pre.xml").read_text()
    with pytest.raises(ValueError, match="none of its 4 tasks has been submitted"):
        read_back(tasks)
    results = [task["predictions"][0]["result"] for task in tasks]
    results[3].append(results[2].pop())
    submitted = [t | {"annotations": [{"result": r}]} for t, r in zip(tasks, results, strict=True)]
    assert read_back(submitted) == CORRECTED


def test_every_match_is_drawn_and_a_box_that_is_none_only_thinly(tmp_path):
    Image.new("RGB", (640, 480), "navy").save(tmp_path / "in.png")
    drawn = draw_answers(tmp_path / "in.png", [DOGS], None)
    colour, navy = ImageColor.getrgb(COLOURS[0]), ImageColor.getrgb("navy")
    assert [drawn.getpixel(at) for at in ((119, 159), (299, 399), (40, 400))] == [colour] * 2 + [
        navy
    ]
    drawn = draw_answers(tmp_path / "in.png", [NO_CAT], None)
    assert drawn.getpixel((300, 400)) == colour != drawn.getpixel((299, 399))
