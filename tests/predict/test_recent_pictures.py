import sys

import numpy as np
import pytest
from models import noise
from PIL import Image
from workspaces import call

from model import Grounder
from model.explain import explain


@pytest.fixture
def counted(class_model, monkeypatch):
    """A model, and the pictures that it has encoded."""
    grounder, encoded = Grounder.from_pretrained(class_model, device="cpu"), []
    encode = grounder.host.encode_pictures
    monkeypatch.setattr(grounder.host, "encode_pictures", lambda p: encoded.extend(p) or encode(p))
    return grounder, encoded


def test_a_further_phrase_encodes_nothing_and_gets_the_same_answer(counted, class_model, tmp_path):
    grounder, encoded = counted
    Image.fromarray(noise(60, 90)).save(path := tmp_path / "a.png")
    grounder.predict(path, "bridge")
    further = grounder.predict(path.read_bytes(), ["ship", "a red thing"])
    explain(grounder, path, "ship")
    assert len(encoded) == 1
    fresh = Grounder.from_pretrained(class_model, device="cpu")
    assert further == fresh.predict(path, ["ship", "a red thing"])


def test_a_picture_is_known_by_its_content_alone(counted, tmp_path):
    grounder, encoded = counted
    path, pixels = tmp_path / "a.png", noise(60, 90)
    for seed in (1, 2):
        Image.fromarray(noise(60, 90, seed)).save(path)
        grounder.predict(path, "ship")
    for source in (pixels, Image.fromarray(pixels), pixels.reshape(90, 60, 3)):
        grounder.predict(source, "ship")
    pixels[0, 0] = ~pixels[0, 0]
    grounder.predict(pixels, "ship")
    assert len(encoded) == 5


def test_only_the_last_four_used_are_kept(counted):
    grounder, encoded = counted
    pictures = [np.full((40, 40, 3), n, np.uint8) for n in range(5)]
    grounder.predict(pictures[:4], "ship")
    for n, count in ((0, 4), (4, 5), (0, 5), (3, 5), (1, 6)):
        grounder.predict(pictures[n], "ship")
        assert len(encoded) == count


def test_predict_names_a_mistake_without_importing_the_model_or_the_data_readers(tmp_path):
    code = (
        "import sys, contextlib; from tobvg.launcher import main\n"
        "with contextlib.suppress(SystemExit): main()\n"
        "print(*sys.modules)"
    )
    loaded = set(call(tmp_path, sys.executable, "-c", code, "predict", "a.jpg", "b").stdout.split())
    assert "stages.tools.predictions.running" in loaded
    assert not loaded & {"torch", "cv2", "pyarrow", "scipy", "stages.tools.commands.score"}
