"""Scores and the report's maps, on shards whose pictures are stored reduced."""

import json
from pathlib import Path

import numpy as np
import pytest
from accelerate import Accelerator

from model.prediction.grounder import Grounder
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples
from stages.scoring.examples import read_examples
from stages.scoring.explaining import explain_examples
from stages.scoring.predicting import Predictor, predict_split

FIXTURES = Path(__file__).parents[1] / "fixtures"
SHARDS = FIXTURES / "shards-format-2"


@pytest.mark.slow
def test_lines_are_in_the_originals_pixels_and_maps_in_the_stored(tmp_path):
    grounder = Grounder.from_pretrained(FIXTURES / "format-1/models/tob", device="cpu")
    found = predict_split(Predictor(grounder), Mix(SHARDS), "custom-val", Accelerator(cpu=True))
    lines, left_out = found.lines, found.excluded
    [(jpeg, sample)] = open_samples(SHARDS, "custom-val")
    assert (sample["width"], sample["height"], len(lines), left_out) == (39, 64, 3, 0)
    truths = json.loads((SHARDS / "expected.json").read_text())["custom-val"]
    for line in lines:
        [stored] = grounder.predict(jpeg, line["text"])
        enlarged = np.multiply(stored.bbox_xyxy, [97 / 39, 160 / 64] * 2)
        assert line["bbox_xyxy"] == pytest.approx(enlarged, abs=1e-3)
        assert line["true_xyxy"] == truths[line["text"].split()[0]]
        assert line["image_size"] == [97, 160]

    explain_examples(grounder, Mix(SHARDS), {"custom-val": lines}).write(tmp_path / "kept.npz")
    drawn = read_examples(tmp_path / "kept.npz").singles
    boxes = {ref["sentences"][0]["text"]: ref["bbox_xyxy"] for ref in sample["refs"]}
    assert drawn and drawn[0].jpeg == jpeg
    for case in drawn:
        assert case.true_xyxy == pytest.approx(boxes[case.explanation.text])
