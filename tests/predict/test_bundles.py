"""`tobvg export-model`, and the bundle on its own."""

import json
import logging
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from importlib.metadata import packages_distributions

import numpy as np
import pytest
from models import noise
from PIL import Image
from workspaces import ROOT

from model import Grounder, Match, Prediction
from model.bundle.grounder import OnnxGrounder
from model.bundle.resizing import resize
from model.errors import ModelError
from model.frames import filled_frame
from model.preprocessing import resized
from stages.cli import main
from stages.common.errors import UsageError
from stages.tools.bundling import checking, exporting, quantising

MODELS = ROOT / "tests/fixtures/format-1/models"


def numbers(prediction):
    return [
        n
        for each in (prediction, *prediction["matches"])
        for n in (*each["bbox_xyxy"], each["score"])
    ]


def assert_same(found, wanted):
    for ours, theirs in zip(found, map(asdict, wanted), strict=True):
        assert list(ours) == list(theirs) and ours["truncated"] == theirs["truncated"]
        assert numbers(ours) == pytest.approx(numbers(theirs), abs=0.01)


@pytest.fixture(scope="module")
def bundle(build_once):
    def build(folder):
        main(["export-model", "--model", str(MODELS / "tob"), "--out", str(folder)])

    return build_once("bundle", build)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_the_bundles_resize_is_torchs_to_the_last_bit(mode):
    sizes = np.random.default_rng(0).integers(1, 150, (30, 4)).tolist()
    for height, width, *new in [*sizes, (1, 1, 8, 8), (9, 5000, 64, 8), (64, 30, 64, 64)]:
        rgb, frame = noise(height, width), replace(filled_frame(*new), resample=mode)
        assert np.array_equal(resize(rgb, frame), resized(rgb, frame).pixels.permute(1, 2, 0))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*truncated")
def test_its_script_needs_no_torch_and_prints_what_predict_does(bundle, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise(50, 120)).save(photo := tmp_path / "a.jpg", exif=exif)
    for name in ("torch", "transformers", "tobvg", "model", "pipeline"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    phrases = ["red", "the blue circle [SEP]", "left " * 99]

    def run(*arguments):
        command = [sys.executable, bundle / "predict.py", *arguments]
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    done = run(photo, "--json", *phrases)
    wanted = Grounder.from_pretrained(MODELS / "tob", device="cpu").predict(photo, phrases)
    assert_same(json.loads(done.stdout), wanted)
    assert done.stderr.startswith("warning: 1 phrase(s) truncated")
    assert run("gone.jpg", "red").stderr == "error: gone.jpg does not exist\n"


@pytest.mark.slow
def test_it_lists_the_packages_that_it_imports_and_names_no_path(bundle):
    code = "\n".join(file.read_text("utf-8") for file in bundle.rglob("*.py"))
    imported = set(
        re.findall(r"(?m)^ *(?:import (\w+)(?:[\w.]*$| as|  #)|from (\w+)[\w.]* import)", code)
    )
    outside = set(map("".join, imported)) - {*sys.stdlib_module_names, "pipeline", "tobvg_onnx"}
    needed = {packages_distributions()[name][0].lower().replace("_", "-") for name in outside}
    assert needed == set(re.findall(r"(?m)^(.*)==", (bundle / "requirements.txt").read_text()))
    files = [each for each in bundle.iterdir() if each.is_file()]
    assert not [each for each in files if bytes(ROOT) in each.read_bytes()]


@pytest.mark.slow
def test_eight_bits_keep_the_boxes_and_a_damaged_bundle_is_named(bundle, tmp_path, monkeypatch):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    monkeypatch.setattr(quantising, "FEWEST_WEIGHTS", 64)
    quantising.quantise(copy / "phrase.onnx")
    assert all(op in (copy / "phrase.onnx").read_bytes() for op in (b"MatMulNBits", b"Dequantize"))
    cases = checking.expected_answers(OnnxGrounder(bundle), [])
    assert "16 of those 16" in checking.check_close(OnnxGrounder(copy), cases)
    (copy / "picture.onnx").write_bytes(b"half a download")
    with pytest.raises(ModelError, match="cannot load the bundle"):
        OnnxGrounder(copy)


@pytest.mark.slow
def test_an_export_that_differs_from_the_model_leaves_nothing(bundle, tobvg, tmp_path, monkeypatch):
    def write_another(folder, *_):
        shutil.copytree(bundle, folder, dirs_exist_ok=True)

    monkeypatch.setattr(exporting, "write_bundle", write_another)
    with pytest.raises(SystemExit, match="differs from the model"):
        main(["export-model", "--model", str(MODELS / "tob-tome-paper"), "--out", "out"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("second", "passes"),
    [
        ([Match((20.9, 0, 29, 9), 0.609)], True),
        ([Match((21.1, 0, 29, 9), 0.6)], False),
        ([Match((20, 0, 29, 9), 0.611)], False),
        ([Match((20, 0, math.nan, 9), 0.6)], False),
        ([], False),
    ],
)
def test_the_check_allows_a_pixel_and_a_hundredth_in_every_match(second, passes):
    first = Match((0, 0, 9, 9), 0.9)
    wanted = Prediction("a", first.bbox_xyxy, False, 0.9, [first, Match((20, 0, 29, 9), 0.6)])

    class Bundle:
        def predict(self, picture, phrases):
            return [replace(wanted, matches=[first, *second])]

    cases = [(Image.new("RGB", (30, 10)), [wanted])]
    if passes:
        assert "within 0.900 pixels" in checking.check_exact(Bundle(), cases)
    else:
        with pytest.raises(UsageError, match="'a' on a picture of 30 x 10"):
            checking.check_exact(Bundle(), cases)


@pytest.mark.slow
def test_small_exports_with_its_classes_for_any_shape(tobvg, class_model, monkeypatch):
    # With pytest's handlers, torch would write out every step of the tracing.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
    tobvg("export-model", "--model", class_model, "--out", "out")
    grounder = Grounder.from_pretrained(class_model, device="cpu")
    exported, phrases = OnnxGrounder("out"), ["ship", "the leftmost bridge", "a red thing", "?"]
    for picture in (noise(60, 90), noise(200, 45), noise(3, 700)):
        wanted = grounder.predict(picture, phrases)
        assert_same(map(asdict, exported.predict(picture, phrases)), wanted)
        assert any(each.matches for each in wanted)


def test_another_host_or_a_used_folder_is_refused(tobvg, tmp_path):
    command = ("export-model", "--model", MODELS / "vltvg", "--out")
    assert "the host vltvg cannot be exported" in tobvg(*command, "out", refused=True)
    (tmp_path / "notes.txt").touch()
    assert "not an empty folder" in tobvg(*command, ".", refused=True)
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]
