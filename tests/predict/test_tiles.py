import json

import numpy as np
import pytest
from models import noise
from PIL import Image
from scipy import ndimage
from workspaces import read_json

from model import Grounder, Match, Prediction, to_supervision
from model.errors import ModelError
from model.prediction.queries import QueryReader
from model.prediction.tiles import in_tiles, names_a_kind


def test_predictions_become_detections_that_can_be_drawn():
    import supervision as sv

    two = [Match((1, 2, 13, 14), 0.9), Match((5, 6, 17, 18), 0.6)]
    dogs, cat = (
        Prediction(t, (0, 0, 9, 9), False, 0.2, m) for t, m in (("dogs", two), ("cat", []))
    )
    found = to_supervision([cat, dogs])
    assert found.xyxy.tolist() == [[1, 2, 13, 14], [5, 6, 17, 18]]
    assert (found.confidence.tolist(), found.class_id.tolist()) == ([0.9, 0.6], [1, 1])
    assert found["class_name"].tolist() == ["dogs", "dogs"] and not len(to_supervision(cat))
    assert sv.BoxAnnotator().annotate(np.zeros((20, 20, 3), np.uint8), found)[2, 1].any()


def test_each_object_is_found_once_in_the_pictures_pixels():
    # The second lies in two tiles, and the third is cut by the first tile's edge.
    squares = [(5, 5, 20, 20), (80, 40, 95, 55), (90, 70, 110, 90), (280, 170, 300, 190)]
    picture = np.zeros((190, 300, 3), np.uint8)
    for x1, y1, x2, y2 in squares:
        picture[y1:y2, x1:x2, 0] = 255

    def find_red(tile, phrases):
        regions = ndimage.find_objects(ndimage.label(tile[..., 0])[0])
        boxes = [(xs.start, ys.start, xs.stop, ys.stop) for ys, xs in regions]
        matches = [Match(b, (b[2] - b[0]) * (b[3] - b[1]) / 500) for b in boxes]
        miss = Prediction(
            "blue", (1, 2, 3, 4), False, 0.3 if tile[-20, -1, 0] and tile[-1, -1, 0] else 0.1, []
        )
        return [Prediction("red", (0, 0, 1, 1), False, 0.1, matches), miss]

    red, blue = in_tiles(find_red, Image.fromarray(picture), ["red", "blue"], 100)
    assert sorted(match.bbox_xyxy for match in red.matches) == squares
    assert (red.bbox_xyxy, red.score, red.matches[-1].score) == ((5, 5, 300, 190), 0.8, 0.45)
    assert blue == Prediction("blue", (201, 92, 203, 94), False, 0.3, [])


def test_only_a_kind_of_thing_is_asked_of_tiles():
    reader = QueryReader([["ship"], ["small vehicle"]])
    kinds = ["ship", "all the boats", "small vehicle", "ships and small vehicles", "red car"]
    choices = ["the leftmost ship", "two ships", "ship near the small vehicle", "left bus"]
    assert [text for text in kinds + choices if names_a_kind(text, reader)] == kinds


def test_tiles_are_suggested_once_and_then_answer(tobvg, class_model):
    Image.fromarray(noise(30, 40)).resize((3000, 2000)).save("big.jpg")
    Image.fromarray(noise(30, 40)).resize((2000, 1500)).save("usual.jpg")
    model = ("--model", class_model)  # which records no size of its pictures
    assert tobvg("predict", "big.jpg", "./big.jpg", "ship", *model).err.count("pass --tiles") == 1
    assert not tobvg("predict", "usual.jpg", "ship", *model).err
    tiles = ("--tiles", "--tile-size", 1500)
    out, err = tobvg("predict", "big.jpg", "ship", *model, *tiles, "--json", "--out", "a.jpg")
    [wanted] = Grounder.from_pretrained(class_model).predict("big.jpg", "ship", tiles=1500)
    assert json.loads(out)[0]["bbox_xyxy"] == list(wanted.bbox_xyxy) and not err
    assert "name alone" in tobvg("predict", "big.jpg", "top ship", *model, *tiles, refused=True)
    assert "needs --tiles" in tobvg("predict", "big.jpg", "ship", *tiles[1:], refused=True)


def test_training_records_its_pictures_size_and_a_one_box_model_refuses_tiles(
    grounder, evaluated, trained
):
    sides = [np.prod(lines[0]["image_size"]) ** 0.5 for lines in evaluated.values()]
    recorded = read_json(trained / "results/model/training.json")["picture_side"]
    assert grounder.picture_side == recorded == pytest.approx(np.median(sides), rel=0.3)
    with pytest.raises(ModelError, match="that a thing is absent"):
        grounder.predict(noise(9, 9), "circle", tiles=True)
