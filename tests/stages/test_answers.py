"""Scores, matches and absences, from shards through training to the metrics."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from models import PHRASES, SHAPES, make_batch, make_host, make_objective, settings_for, unsettle
from outputs import checkpoints, curve, forget_runs, same, weights
from PIL import Image
from torch.nn import functional
from workspaces import ROOT, read_json, read_lines

from model import Grounder, boxes
from model.host import Matches
from model.hosts.settings import TobSettings
from model.hosts.tob import Tob
from model.objective import TrueBoxes
from pipeline.augment.views import Recipe
from pipeline.index.table import Expression, enclosing_box, write_index
from pipeline.photos.store import write_photos
from pipeline.shards.build import build_shards
from pipeline.shards.manifest import read_manifest
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples
from stages import evaluate
from stages.scoring.metrics import split_metrics
from stages.tools.predictions.submitted import read_submitted
from stages.training import loop
from stages.training.data.absences import plan_absences, prepare_absences
from stages.training.data.batches import EpochReader
from stages.training.data.plan import plan_epoch
from stages.training.stepper import Stepper

SPLITS = ["train"] * 12 + ["custom-val"] * 12 + ["custom-test"] * 2
SOURCE = {
    **{"source": "custom", "datasets": [], "id_space": "demo", "official": False},
    **{"credit": "", "licence": "", "dropped": {"photos": 0, "expressions": 0}, "clipped_boxes": 0},
}


def build(folder):
    """Each picture has a block and two spots, and every third lacks a star. The first is bare."""
    rows, photos, rng = [], {}, np.random.default_rng(0)
    for image_id, split in enumerate(SPLITS, 1):
        pixels = np.full((48, 64, 3), 128, np.uint8)
        tops = rng.integers(28, size=3).tolist()
        drawn = [(22 * n, top, 22 * n + 14, top + 20) for n, top in enumerate(tops)]
        phrases = {"block": drawn[:1], "spots": drawn[1:]} if image_id > 1 else {}
        for channel, own in enumerate(phrases.values()):
            for x1, y1, x2, y2 in own:
                pixels[y1:y2, x1:x2, channel] = 255
        if image_id % 3 == 1:
            phrases["star"] = []
        for number, (text, own) in enumerate(phrases.items(), 3 * image_id):
            picture = ("custom", split, image_id, f"{image_id}.jpg", 64, 48)
            box, several = enclosing_box(own) if own else None, tuple(own) if own[1:] else None
            rows.append(Expression(*picture, number, number, text, number, text, box, several))
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
        photos[image_id] = file.getvalue()
    for name in ("index", "photos"):
        (folder / name).mkdir(parents=True)
    write_index(folder / "index", rows, SOURCE)
    write_photos(folder / "photos", photos.items())
    options = {"recipe": Recipe(0.5, 0.5, 0, 0), "views": 1, "seed": 0, "max_side": None}
    build_shards(folder / "index", folder / "photos", folder / "shards", **options)
    return folder / "shards"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return build(tmp_path_factory.mktemp("matches"))


@pytest.fixture
def workspace(shards, tmp_path, monkeypatch):
    shutil.copytree(shards, tmp_path / "data/shards")
    shutil.copy(ROOT / "params.yaml", tmp_path)
    (tmp_path / ".derived").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    return tmp_path


@pytest.fixture
def matching(monkeypatch):
    """Host tob offers each stage's box as a match, and learns how many boxes a phrase has."""
    ground = Tob.ground

    def with_matches(*arguments):
        output = ground(*arguments)
        logits = 8 * output.boxes[..., 2].T - 4
        matches = Matches(boxes.cxcywh_to_xyxy(output.boxes).transpose(0, 1), logits)
        untrained = output.boxes.new_tensor([0.5, 0.5, 1, 1]).expand(len(logits), 4)
        return replace(output, confidence=logits[:, 0], matches=matches, untrained_box=untrained)

    def match_loss(self, output, boxes_xyxy, valid, loss):
        wanted = functional.pad(valid, (0, 3 - valid.shape[1])).float()
        logits = output.matches.logits
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(1)

    monkeypatch.setattr(Tob, "ground", with_matches)
    monkeypatch.setattr(Tob, "match_loss", match_loss, raising=False)


def read_epoch(shards, rank=0, processes=1, **changes):
    settings = settings_for("small-tiny", train__batch_size=8, **changes)
    host, preprocessor = make_host()
    catalog, manifest = Mix(shards).catalog("train", 0), read_manifest(shards)
    phrases = prepare_absences(catalog, settings.train, {"shards": manifest, "pictures": []})
    plan = plan_epoch(catalog, settings, 0, host.patch)
    absences = plan_absences(catalog, plan, settings.train, 0, phrases)
    place = (0, 0, rank, processes, True, absences)
    reader = EpochReader(catalog, plan, settings, manifest["recipe"], preprocessor, *place)
    return [each for (each,) in reader(0, 1)]


@pytest.mark.parametrize("views", ["stored", "online"])
def test_a_pass_holds_each_box_on_its_paint_and_then_its_absences(shards, views):
    counts = []
    for each in read_epoch(shards, train__views=views):
        xyxy, valid = each.true_boxes
        assert valid.any(1).tolist() == [n < len(each.box_ratio) for n in range(len(valid))]
        counts += valid.sum(1).tolist()
        for row, target in enumerate(each.target_xyxy):
            pixels, own = each.batch.pictures[each.batch.owners[row]].pixels, xyxy[row, valid[row]]
            assert target.tolist() == list(enclosing_box(own.tolist()))
            for x, y, _, _ in boxes.xyxy_to_cxcywh(own):
                centre = pixels[:, int(y * pixels.shape[1]), int(x * pixels.shape[2])]
                assert centre[len(own) - 1] > 230
    assert np.bincount(counts).tolist() == [4, 11, 11]


def test_derived_absences_make_up_the_share_and_cost_no_picture(shards):
    def sizes(**how):
        passes = read_epoch(shards, **how)
        return [sum(len(getattr(p.batch, name)) for p in passes) for name in ("owners", "pictures")]

    def phrases(*passes):
        pairs = (zip(p.batch.token_ids, p.true_boxes.valid.sum(1), strict=True) for p in passes)
        return sorted((ids[ids > 0].tolist(), int(n)) for pair in pairs for ids, n in pair)

    rows, pictures = sizes()
    assert rows == 22 + 4
    assert sizes(train__absences=0.125) == [rows, pictures], "the labelled ones are enough"
    assert sizes(train__absences=0.5) == [2 * 22, pictures]
    steps = [read_epoch(shards, *place, train__absences=0.5) for place in ((0, 1), (0, 2), (1, 2))]
    for whole, *halves in zip(*steps, strict=True):
        assert phrases(whole) == phrases(*halves)


def test_derived_absences_know_only_the_labels_that_are_trained_on(shards, monkeypatch):
    monkeypatch.setattr(
        "stages.training.data.absences.AbsentPhrases", lambda records, _: list(records)
    )
    catalog, record = Mix(shards).catalog("train", 0), {"shards": read_manifest(shards)}
    for fraction, expected in ((1.0, 22), (0.5, 11)):
        train = settings_for(
            "small-tiny", train__absences=0.5, train__label_fraction=fraction
        ).train
        studied = prepare_absences(catalog, train, record | {"pictures": []})
        assert sum(len(ref["sentences"]) for each in studied for ref in each["refs"]) == expected


def test_only_the_match_loss_acts_on_an_absence(matching):
    host, preprocessor = make_host()
    objective, targets = make_objective(layers=2), torch.tensor([[0.1, 0.2, 0.5, 0.9]] * 3)
    truth = TrueBoxes(targets[:1].expand(4, 1, 4), torch.tensor([[True]] * 3 + [[False]]))
    output = unsettle(host)(make_batch(preprocessor))
    loss = objective(host, output, targets, torch.full((3,), 0.3), true_boxes=truth)
    boxed = host(make_batch(preprocessor, SHAPES[:2], [0, 0, 1], PHRASES[:3]))
    without = objective(host, boxed, targets, torch.full((3,), 0.3))
    on_absence = functional.softplus(output.matches.logits[3]).sum()
    assert loss.total.item() == pytest.approx((without.total + on_absence / 3).item(), rel=1e-4)

    objective.other_terms["giou"] = lambda output, target, config: 1 + boxes.area(target)
    for on_absences, mean in ((set(), 1.28), ({"giou"}, (3 * 1.28 + 1) / 3)):
        objective.on_absences = on_absences
        total = objective(host, output, targets, torch.full((3,), 0.3), true_boxes=truth).total
        assert (total - loss.total).item() == pytest.approx(2 * mean, abs=1e-4)


def test_chunks_give_the_whole_passs_step(shards, matching):
    found, each = [], read_epoch(shards, train__absences=0.3)[0]
    for chunks in (1, 3):
        stepper = Stepper(unsettle(make_host()[0]).train(), settings_for(), Accelerator(cpu=True))
        stepper.save_memory(False, chunks)
        metrics = loop.train_step(stepper, [each], 0, 10)
        found.append([metrics[name] for name in ("loss/total", "loss/matches", "gradient_norm")])
    AcceleratorState._reset_state(reset_partial_state=True)
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_a_host_with_one_box_leaves_absences_out(train, capsys):
    train("train.epochs=1")
    assert "does not train on absences" in capsys.readouterr().out
    (trained_on,) = read_json("results/model/training.json")["pictures"]
    assert trained_on["image_ids"] == list(range(2, 13))


@pytest.mark.slow
def test_a_run_is_calibrated_scored_and_resumed(train, matching, monkeypatch, capsys):
    settings = ("train.batch_size=11", "train.absences=0.3", "train.validate_every=2")
    monkeypatch.setattr(TobSettings, "FIXED", {})
    train(*settings, "model.frozen_vision_layers=2", "train.cache_frozen=true")
    assert list(curve("loss/matches")) == [1, 2, 3, 4, 5, 6]
    assert checkpoints()[-1].name == "checkpoint-000002", "a short epoch is saved if validated"
    expected, record = weights(), read_json("results/model/training.json")
    assert record["calibration"]["answers"] == 24 + 4
    assert record["calibration"]["first_match"] is not None
    trained = read_lines("results/training-predictions.jsonl")
    assert {line["image_id"] for line in trained} == set(range(1, 13)) and len(trained) == 22 + 4

    evaluate.main()
    AcceleratorState._reset_state(reset_partial_state=True)
    assert "untrained_acc50" in (said := capsys.readouterr().out) and "no_target_acc" in said
    metrics = read_json("results/metrics.json")["custom-val"]
    assert (metrics["expressions"], metrics["absences"], metrics["several_boxes"]) == (24, 4, 12)
    assert metrics["target_acc"] >= 90 and metrics["pooled_val_acc50"] == metrics["acc50"]
    path = Path("results/predictions/custom-val.jsonl")
    lines, grounder = read_lines(path), Grounder.from_pretrained("results/model")
    assert metrics["score_mean"] == pytest.approx(metrics["acc50"] * 24 / 28, abs=5)
    jpeg, _ = next(s for s in open_samples("data/shards", "custom-val") if s[1]["image_id"] == 13)
    assert [line["true_boxes"] for line in lines[2:3]] == [[]] and lines[2]["iou"] is None
    for line, found in zip(lines, grounder.predict(jpeg, ["block", "spots", "star"]), strict=False):
        assert found.score == pytest.approx(line["score"], abs=1e-4)
        assert [m.score for m in found.matches] == pytest.approx(
            [m["score"] for m in line["matches"]], abs=1e-4
        )
    [submitted] = read_submitted([path], Mix("data/shards"), ["custom-val"]).values()
    rescored = split_metrics(submitted, None)
    assert rescored.items() - metrics.items() == {("acc50_text_blind", None)}

    forget_runs()
    step = loop.train_step
    monkeypatch.setattr(loop, "train_step", lambda *given: step(*given) if given[2] < 5 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train("run.checkpoint_minutes=0")
    monkeypatch.setattr(loop, "train_step", step)
    monkeypatch.setattr(Tob, "encode_pictures", encode_only_the_probe(Tob.encode_pictures))
    train()
    assert "Resuming" in capsys.readouterr().out
    assert same(weights(), expected) and read_json("results/model/training.json") == record
    assert read_lines("results/training-predictions.jsonl") == trained


def encode_only_the_probe(encode):
    def checked(host, pictures, plans=None):
        assert pictures[0].frame.width < 64, "validation reads the frozen cache too"
        return encode(host, pictures, plans)

    return checked


def test_submitted_matches_alone_are_scored(shards, tmp_path):
    answers = []
    for _, sample in open_samples(shards, "custom-test"):
        block, spots = sample["refs"]
        twice = [{"bbox_xyxy": spots["boxes_xyxy"][0], "score": score} for score in (0.6, 0.9)]
        both = [{"bbox_xyxy": box} for box in spots["boxes_xyxy"]]
        answers += [
            {"sentence_id": block["ref_id"], "bbox_xyxy": block["bbox_xyxy"]},
            {"sentence_id": spots["ref_id"], "matches": twice if "absent" in sample else both},
            *({"sentence_id": each["id"], "matches": []} for each in sample.get("absent", ())),
        ]
    (tmp_path / "theirs.jsonl").write_text("\n".join(map(json.dumps, answers)))
    [lines] = read_submitted([tmp_path / "theirs.jsonl"], Mix(shards), ["custom-test"]).values()
    metrics = split_metrics(lines, None)
    wanted = {"precision_at_f1": 80, "no_target_acc": 100, "several_found": 50, "acc50": 50}
    assert wanted.items() <= metrics.items() and "score_auc" not in metrics
