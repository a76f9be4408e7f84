"""What earlier releases stored opens whole, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from models import noise
from workspaces import ROOT, read_json

from model import Match
from model.errors import ModelError
from model.prediction.grounder import Grounder
from pipeline import open_shards
from pipeline.shards.verify import verify_shards
from stages.common.params import PARAMS, flatten, read_yaml
from stages.settings.full import load_settings
from stages.tools.editing import FIELDS, edit_params, resolve

FROZEN = ROOT / "tests/fixtures/format-1"
EXPECTED = read_json(FROZEN / "expected.json")


def boxes_of(folder):
    grounder = Grounder.from_pretrained(folder, device="cpu")
    samples = open_shards(FROZEN / "shards", "demo-test")
    return [grounder.predict(each["image"], each["text"])[0].bbox_xyxy for each in samples]


@pytest.mark.parametrize("split", EXPECTED["samples"])
def test_shards(split):
    verify_shards(FROZEN / "shards")
    found = [
        [each["image_id"], each["text"], each["bbox_xyxy"]]
        for view in range(2 if split == "train" else 1)
        for each in open_shards(FROZEN / "shards", split, view=view, shuffle=False)
    ]
    assert found == EXPECTED["samples"][split]


@pytest.mark.parametrize("kind", EXPECTED["boxes"])
def test_a_saved_model_gives_the_same_boxes_also_when_saved_again(kind, tmp_path):
    Grounder.from_pretrained(FROZEN / "models" / kind).save_pretrained(tmp_path)
    for folder in (FROZEN / "models" / kind, tmp_path):
        # In one sample two merges tie to the last bit, which processors break differently.
        *others, tied = np.sort(abs(np.subtract(boxes_of(folder), EXPECTED["boxes"][kind])).max(1))
        assert max(others) < 0.01 and tied < (0.3 if kind in ("qrnet", "clipvg") else 0.01)


def test_a_stored_calibration_gives_the_same_scores(tmp_path):
    expected = read_json(FROZEN.parent / "calibration-1/expected.json")

    def predictions(grounder):
        samples = open_shards(FROZEN / "shards", "demo-test")
        return [grounder.predict(each["image"], each["text"])[0] for each in samples]

    old = Grounder.from_pretrained(FROZEN / "models/tob", device="cpu")
    for found, score in zip(predictions(old), expected["uncalibrated_scores"], strict=True):
        assert found.score == pytest.approx(score, abs=1e-3)
        assert found.matches == [Match(found.bbox_xyxy, found.score)]
    old.training["calibration"] = expected["calibration"]
    old.save_pretrained(tmp_path)
    found = predictions(Grounder.from_pretrained(tmp_path, device="cpu"))
    assert [each.score for each in found] == pytest.approx(expected["scores"], abs=1e-3)
    assert [len(each.matches) for each in found] == expected["matches"]


def test_settings_keep_their_values_and_gain_the_new_keys(tmp_path):
    path = Path(shutil.copy(FROZEN / "params.yaml", tmp_path))
    stored = flatten(read_yaml(path))
    assert stored.items() <= flatten(load_settings(path).model_dump(mode="json")).items()
    edit_params(path, resolve(stored, []))
    completed = flatten(read_yaml(path))
    assert stored.items() <= completed.items() and set(completed) == set(FIELDS)


def test_a_checkpoint_resumes_to_the_same_boxes(workspace, train):
    shutil.rmtree("data/shards")
    shutil.copytree(FROZEN / "shards", "data/shards")
    shutil.copytree(FROZEN / "checkpoint", ".checkpoints/old")
    shutil.copyfile(FROZEN / "checkpoint-params.yaml", PARAMS)
    train("train.resume_from=.checkpoints/old", "train.epochs=2", "train.keep=last")
    expected = EXPECTED["boxes_after_a_second_epoch"]
    assert np.abs(np.subtract(expected, EXPECTED["boxes"]["tob"])).max() > 1
    np.testing.assert_allclose(boxes_of(Path("results/model")), expected, atol=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"temperature": 2}, "saved by tobvg 9.1.* model.temperature is not a setting"),
        ({"tob": {"schedule": []}}, "saved by tobvg 9.1.* model.tob.schedule is not a setting"),
        ({"host": "future"}, "saved by tobvg 9.1.* there is no host 'future'"),
        ({"padding": "mirror"}, "saved by tobvg 9.1.* model.padding: 'mirror' is not one of"),
    ],
)
def test_what_a_later_version_wrote_is_named(tmp_path, change, message):
    saved = read_json(FROZEN / "models/tob/config.json")
    later = saved | {"tobvg": "9.1", "model": saved["model"] | change}
    (tmp_path / "config.json").write_text(json.dumps(later))
    with pytest.raises(ModelError, match=message):
        Grounder.from_pretrained(tmp_path)


def test_a_key_that_a_saved_model_lacks_takes_its_default(tmp_path):
    folder = shutil.copytree(FROZEN / "models/tob", tmp_path / "model")
    saved = read_json(folder / "config.json")
    del saved["model"]["decoder"], saved["model"]["rival"], saved["model"]["tob"]["pooling"]
    (folder / "config.json").write_text(json.dumps(saved))
    np.testing.assert_allclose(boxes_of(folder), EXPECTED["boxes"]["tob"], atol=0.01)


def detector_answers(folder, expert):
    grounder = Grounder.from_pretrained(folder, device="cpu")
    # The ranker is made to give several matches, and the regressor one refined box.
    for layer in (grounder.host.router.detectable, grounder.host.router.several):
        layer.bias.data.fill_({"ranker": 50, "regressor": -50}[expert])
    phrases = ["the square left of the small green triangle", "right top", "blue"]
    found = (
        each for shape in [(60, 90), (100, 40)] for each in grounder.predict(noise(*shape), phrases)
    )
    return [[*each.bbox_xyxy, 10 * each.score, len(each.matches)] for each in found]


@pytest.mark.parametrize("expert", ["ranker", "regressor"])
def test_a_saved_detector_gives_the_same_answers(expert):
    folder = FROZEN.parent / "detector-1"
    expected = read_json(folder / "expected.json")[expert]
    np.testing.assert_allclose(detector_answers(folder / "model", expert), expected, atol=0.02)


def class_answers(folder):
    phrases = ["ships", "the leftmost ship", "the couch", "a giraffe"]
    found = Grounder.from_pretrained(folder, device="cpu").predict(noise(60, 90), phrases)
    return [[*each.bbox_xyxy, 10 * each.score, len(each.matches)] for each in found]


def generated_samples(folder):
    samples = open_shards(folder, "train", view=1, shuffle=False, all_boxes=True, generated=True)
    return [[each[key] for key in ("kind", "text", "boxes_xyxy")] for each in samples]


def test_a_model_and_shards_of_class_names_give_what_they_gave():
    folder = FROZEN.parent / "classes-1"
    expected = read_json(folder / "expected.json")
    np.testing.assert_allclose(class_answers(folder / "model"), expected["answers"], atol=0.02)
    verify_shards(folder / "shards")
    assert generated_samples(folder / "shards") == expected["samples"]


def test_a_model_that_carries_an_earlier_releases_code_gives_the_same_answers(tmp_path):
    folder = FROZEN.parent / "own-code-1"
    shutil.unpack_archive(folder / "model.zip", tmp_path)
    grounder = Grounder.from_pretrained(tmp_path, device="cpu", trust_remote_code=True)
    phrases = ["the red circle", "the square left of the small green triangle"]
    found = [
        [*each.bbox_xyxy, 10 * each.score]
        for shape in [(60, 90), (100, 40)]
        for each in grounder.predict(noise(*shape), phrases)
    ]
    np.testing.assert_allclose(found, read_json(folder / "expected.json"), atol=0.01)
