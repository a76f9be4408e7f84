"""The metrics, and the guard against scoring on pictures that a model has trained on."""

import json
import shutil

import numpy as np
import pytest
from accelerate.state import AcceleratorState
from pycocotools import mask
from workspaces import call, read_json, read_lines

from model.parts.trunk import Trunk
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples
from stages.scoring.evaluation import evaluate
from stages.scoring.lines import answered
from stages.scoring.metrics import accuracy, split_metrics
from stages.scoring.overlap import box_iou
from stages.scoring.seen import was_trained_on
from stages.scoring.text_blind import best_single_box
from stages.scoring.writing import write_results
from stages.settings.full import load_settings


def test_metrics_by_hand():
    def line(side, width):
        truth = {"true_xyxy": [0, 0, side, side], "image_size": [400, 400]}
        truth |= {"box_ratio": side / 1000, "merges_in_box": None if side > 200 else width / 1000}
        return answered(truth, [0, 0, width, side])

    # IoU 0.5 exactly, 0.75, 1 and 0.55; small, medium at either bound, and large.
    lines = [line(100, 50), line(128, 96), line(256, 256), line(400, 220)]
    assert split_metrics(lines, np.array([0, 0, 0.3, 0.3]), excluded=2) == {
        **{"expressions": 4, "excluded": 2, "miou": 70, "acc50_text_blind": 50},
        **{"acc50": 75, "acc60": 50, "acc70": 50, "acc80": 25, "acc90": 25},
        **{"acc_small": 0, "acc_medium": 100, "acc_large": 100},
        **{"box_share": 22.1, "merges_in_box": 7.3, "weights_auc": None},
    }
    assert split_metrics([], np.zeros(4), excluded=3)["acc50"] is None


def test_the_text_blind_box_can_beat_every_training_box():
    # No one of these has IoU above 0.5 with the other, but a box between them has.
    truths = np.array([[0.1, 0.2, 0.5, 0.8], [0.26, 0.2, 0.66, 0.8]] * 5 + [[0.9, 0.9, 1, 1]] * 2)
    assert accuracy(box_iou(best_single_box(truths), truths)) == pytest.approx(100 * 10 / 12)


def test_scores_follow_from_the_saved_predictions(trained):
    manifest, metrics = (
        read_json(trained / p) for p in ("data/shards/manifest.json", "results/metrics.json")
    )
    assert set(metrics) == {"demo-val", "demo-test"}
    for split, scores in metrics.items():
        truths = {
            sentence["id"]: ref["bbox_xyxy"]
            for _, sample in open_samples(trained / "data/shards", split)
            for ref in sample["refs"]
            for sentence in ref["sentences"]
        }
        lines = read_lines(trained / f"results/predictions/{split}.jsonl")
        assert sorted(line["sentence_id"] for line in lines) == sorted(truths)
        ious = []
        for line in lines:
            pair = (line["bbox_xyxy"], truths[line["sentence_id"]])
            first, second = ([[x1, y1, x2 - x1, y2 - y1]] for x1, y1, x2, y2 in pair)
            ious.append(mask.iou(first, second, [0])[0, 0])
        assert [line["iou"] for line in lines] == pytest.approx(ious)
        assert scores["miou"] == pytest.approx(100 * np.mean(ious), abs=1e-3)
        assert scores["expressions"] == manifest["splits"][split]["expressions"]


def test_a_picture_that_was_trained_on_is_left_out_and_counted(workspace, trained):
    shutil.copytree(trained / "results/model", "kept", copy_function=shutil.copyfile)
    _, sample = next(open_samples("data/shards", "demo-test"))
    record = read_json("kept/training.json")
    record["pictures"][0]["picture_hashes"].append(sample["picture_hash"])
    (workspace / "kept/training.json").write_text(json.dumps(record))
    call(workspace, "tobvg", "evaluate", "--model", "kept", "--out", "scores")
    before, after = read_json(trained / "results/metrics.json"), read_json("scores/metrics.json")
    count = sum(len(ref["sentences"]) for ref in sample["refs"])
    assert after["demo-val"] == before["demo-val"]
    assert after["demo-test"]["excluded"] == count
    assert after["demo-test"]["expressions"] == before["demo-test"]["expressions"] - count
    assert not (workspace / "results").exists()


@pytest.mark.parametrize(
    ("trained_on", "scored_on", "id_space", "excluded"),
    [
        (["refcoco"], ["refcocog"], "coco", True),
        (["refcoco"], ["refcocog-google"], "coco", True),
        (["refcocog-google"], ["refcocog"], "coco", True),
        (["refcocog-google"], ["refcocog-google"], "coco", False),
        ([], [], "demo", False),
    ],
)
def test_a_coco_id_counts_except_within_the_google_protocol(
    trained_on, scored_on, id_space, excluded
):
    entry = {
        "datasets": trained_on,
        "id_space": id_space,
        "image_ids": [9],
        "picture_hashes": ["a"],
    }
    test = was_trained_on([entry], {"datasets": scored_on, "id_space": id_space})
    assert test({"image_id": 9, "picture_hash": "recompressed"}) == excluded
    assert not test({"image_id": 10, "picture_hash": "other"})


@pytest.fixture
def score(workspace, trained, capsys):
    """Evaluate the trained model in this process, on the shards under a changed manifest."""

    def run(change):
        path = workspace / "data/shards/manifest.json"
        manifest = read_json(path)
        change(manifest)
        path.write_text(json.dumps(manifest))
        try:
            scored = evaluate(trained / "results/model", Mix(path.parent), load_settings())
            write_results(workspace / "scores", scored.metrics, scored.predictions)
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)
        return read_json("scores/metrics.json"), capsys.readouterr().out

    return run


def test_shards_without_a_training_split_are_scored(score, trained):
    metrics, _ = score(lambda manifest: manifest["splits"].pop("train"))
    expected = read_json(trained / "results/metrics.json")["demo-test"]
    assert metrics["demo-test"] == expected | {"acc50_text_blind": None}


@pytest.mark.parametrize("id_space", ["coco", "demo"])
def test_photos_that_the_encoder_may_have_seen_are_marked(score, monkeypatch, id_space):
    monkeypatch.setattr(Trunk, "pretraining_sets", lambda self: ["Visual Genome", "ImageNet"])
    metrics, said = score(lambda manifest: manifest["source"].update(id_space=id_space))
    is_marked = id_space == "coco"
    assert metrics["demo-test"].get("encoder_saw") == ("Visual Genome" if is_marked else None)
    assert ("demo-test*" in said) == ("trained on Visual Genome, so" in said) == is_marked
