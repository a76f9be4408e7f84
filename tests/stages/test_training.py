"""The train stage's regimes, on real shards."""

import shutil
from pathlib import Path

import pytest
import torch
from accelerate.state import AcceleratorState
from outputs import checkpoints, curve, forget_runs, same, weights
from workspaces import call, read_json, read_lines

from model.components import HOSTS
from model.errors import ModelError
from model.storage import read_config
from stages import evaluate as evaluate_stage
from stages.common.errors import UsageError
from stages.training import loop
from stages.training.validation.selection import selection_splits

ONE_STEP = ("train.epochs=1", "train.batch_size=200", "model.dropout=0.0")


def part(found, name):
    return {key: value for key, value in found.items() if key.startswith(name)}


def test_the_same_settings_give_the_same_bits_with_any_workers(train, trained):
    train("run.workers=2")
    assert same(weights(), weights(trained / "results/model"))
    train("train.seed=1", "run.workers=0")
    assert not same(weights(), weights(trained / "results/model"))


def test_the_run_is_visible_and_recorded(trained):
    for name in (
        *("loss/total", "loss/l1", "loss/giou", "loss/rac", "loss/mrc", "rho/layer1", "rho/layer3"),
        *("difficulty/actual", "difficulty/objective", "attention_in_box", "gate_mean/layer2"),
        *("gate_spread/layer3", "speed/expressions_per_second", "speed/data_wait_share", "lr"),
    ):
        assert list(curve(name, trained)) == list(range(1, 9)), name
    assert list(curve("val/demo-val", trained)) == [4, 8]
    record = read_json(trained / "results/model/training.json")
    assert record["settings"]["train"]["epochs"] == 2
    assert record["versions"]["torch"] == torch.__version__
    assert len(record["shards"]["sha256"]) == 64
    assert len(record["pictures"][0]["picture_hashes"]) == 24
    assert len(checkpoints(trained)) == 1, "older checkpoints are pruned"
    assert not call(trained, "git", "diff", "HEAD~1", "--", "dvc.yaml").stdout
    assert not call(trained, "git", "for-each-ref", "refs/exps").stdout


@pytest.mark.parametrize("setting", ["train.accumulation=3", "train.gradient_checkpointing=true"])
def test_saving_memory_changes_no_step(train, setting):
    train(*ONE_STEP, "loss.attbalance.rho=false")
    plain = curve("loss/total")[1], curve("gradient_norm")[1]
    train(setting)
    assert (curve("loss/total")[1], curve("gradient_norm")[1]) == pytest.approx(plain, rel=1e-4)


def test_bf16_stays_near_fp32(train):
    train(*ONE_STEP)
    plain = curve("loss/total")[1]
    train("train.precision=bf16")
    assert curve("loss/total")[1] != plain
    assert curve("loss/total")[1] == pytest.approx(plain, rel=0.03)
    assert {value.dtype for value in weights().values()} == {torch.float32}


def test_a_loss_that_is_not_finite_stops_the_run_and_names_the_batch(train):
    with pytest.raises(UsageError, match=r"not finite in epoch 1, step \d \(image ids \d+, "):
        train("train.lr=1.0e+30", "run.checkpoint_minutes=0")
    assert not Path("results/model").exists()
    assert all(value.isfinite().all() for value in weights(checkpoints()[-1] / "model").values())


def test_attbalance_can_end_early(train):
    train("loss.attbalance.until=0.5")
    assert list(curve("loss/rac")) == list(curve("difficulty/actual")) == [1, 2, 3, 4]
    box_loss = 5 * curve("loss/l1")[5] + 2 * curve("loss/giou")[5]
    assert curve("loss/total")[5] == pytest.approx(box_loss)


@pytest.mark.parametrize(
    "settings",
    [
        ("model.tob.enabled=false", "loss.attbalance.enabled=false"),
        ("model.tob.gate=none", "loss.attbalance.mrc=false", "train.min_scale=0.6"),
        ("model.tob.gate=supervised", "loss.relevance=1", "model.tob.rounds=2"),
        ("model.tob.pooling=attention", "loss.attbalance.rac=false", "train.clip=0"),
    ],
)
def test_other_switches_train(train, trained, settings):
    train(*settings)
    assert curve("loss/total") != curve("loss/total", trained)


@pytest.mark.parametrize("balanced", ["true", "false"])
@pytest.mark.parametrize("blurred", ["true", "false"])
@pytest.mark.parametrize("name", HOSTS.names())
def test_every_host_trains_with_either_method_or_both(train, name, blurred, balanced):
    switches = (f"model.tob.enabled={blurred}", f"loss.attbalance.enabled={balanced}")
    train(*switches, "train.epochs=1", "train.label_fraction=0.2", presets=[f"{name}-tiny"])
    assert read_config(Path("results/model")).network == name
    assert read_json("results/model/training.json")["calibration"]["answers"] > 0
    for line in read_lines("results/training-predictions.jsonl"):
        assert 0 <= line["score"] <= 1
    curves = {path.stem for path in Path("results/curves").rglob("*")}
    assert ("gate_mean" in curves, "rac" in curves) == (blurred == "true", balanced == "true")


def test_vltvgs_second_setting_ends_on_the_last_box_alone(train):
    train("train.epochs=3", "train.batch_size=200", presets=["vltvg-tiny", "vltvg-last-layer"])
    assert list(curve("rho/layer3")) == [1, 2]
    assert curve("loss/giou")[3] < 0.5 * curve("loss/giou")[2]


def test_simvg_is_pretrained_then_finetuned_at_another_size(train):
    train(*ONE_STEP, "model.image_size=48", presets=["simvg-tiny", "simvg-pretrain"])
    shutil.copytree("results/model", "kept")
    train(*ONE_STEP, "model.image_size=64", "train.init_from=kept", presets=["simvg-finetune"])
    assert not same(part(weights(), "./token_branch"), part(weights("kept"), "./token_branch"))


def test_the_papers_way_trains_and_repeats(train):
    train("train.epochs=1", "train.min_scale=0.7", presets=["paper"])
    first = weights()
    forget_runs()
    train("run.workers=1")
    assert same(first, weights())
    assert read_json("results/model/config.json")["model"]["padding"] == "keep"


def test_pretrained_parts_have_their_own_rate_and_can_wait(train, trained):
    saved = shutil.copytree(trained / "results/model", "encoders")
    vision = part(weights(saved), "vision_encoder")
    train(f"model.vision_encoder={saved}/vision_encoder", "train.freeze_until=1", *ONE_STEP)
    assert same(part(weights(), "vision_encoder"), vision)
    train("train.freeze_until=0", "train.lr_pretrained=1.0e-5")
    moved = max((value - weights()[key]).abs().max() for key, value in vision.items())
    assert moved.item() == pytest.approx(1e-5, rel=0.05), "Adam's first step is the rate"


def test_cached_frozen_layers_run_once_and_change_nothing(train, capsys):
    train("train.cache_frozen=true")
    assert "frozen_vision_layers" in capsys.readouterr().out and not Path(".features").exists()
    train("model.frozen_vision_layers=2", "train.cache_frozen=false")
    plain = curve("loss/total")[1]
    train("train.cache_frozen=true")
    assert curve("loss/total")[1] == pytest.approx(plain, rel=5e-3)
    first, entries = weights(), sorted(Path(".features").glob("*/*"))
    written = [entry.stat().st_mtime_ns for entry in entries]
    entries[0].write_bytes(entries[0].read_bytes()[:200])
    forget_runs()
    train()
    assert same(weights(), first)
    assert [entry.stat().st_mtime_ns for entry in entries[1:]] == written[1:]
    train("train.seed=1")
    assert len(list(Path(".features").iterdir())) == 2, "other weights get other entries"


def test_a_label_fraction_trains_on_fewer_pictures(train):
    train("train.label_fraction=0.1")
    record = read_json("results/model/training.json")
    assert record["expressions"] < 30 and len(record["pictures"][0]["image_ids"]) < 12


def test_init_from_starts_at_the_saved_weights(train, trained, workspace):
    shutil.copytree(trained / "results", "results", copy_function=shutil.copyfile)
    call(workspace, "tobvg", "keep", "kept")
    assert "already exists" in call(workspace, "tobvg", "keep", "kept", ok=False).stdout
    assert "kept" not in call(workspace, "git", "status", "--short").stdout
    with pytest.raises(UsageError, match="tobvg keep"):
        train("train.init_from=results/model")
    train("train.init_from=kept", "train.lr=1.0e-9", "train.label_fraction=0.1", *ONE_STEP)
    torch.testing.assert_close(weights(), weights("kept"), atol=1e-6, rtol=0)
    seen = read_json("results/model/training.json")["pictures"]
    assert len(seen) == 2 and len(seen[0]["image_ids"]) == 24
    with pytest.raises(ModelError, match="do not fit the model settings"):
        train("model.feedforward=32")


def test_the_best_epoch_is_kept_unless_the_last_is_asked_for(train, monkeypatch):
    step = loop.train_step

    def ruin_the_last_epoch(self, passes, number, total):
        figures = step(self, passes, number, total)
        if number == total - 1:
            self.host.decoder.box_head.output.bias.data.fill_(-50)
        return figures

    monkeypatch.setattr(loop, "train_step", ruin_the_last_epoch)
    monkeypatch.setattr("stages.training.validation.validator.accuracy", lambda ious: sum(ious))
    train()
    assert read_json("results/model/training.json")["epochs"] == 1
    train("train.keep=last")
    assert read_json("results/model/training.json")["epochs"] == 2


def test_weights_are_never_chosen_on_a_reported_split():
    from models import settings_for

    best = settings_for().train
    assert selection_splits({"splits": ["train", "refcocog-google-val"]}, best) == []
    manifest = {"splits": ["train", "refcoco-val", "refcoco-testA", "refcocog-val"]}
    assert selection_splits(manifest, best) == ["refcoco-val", "refcocog-val"]
    with pytest.raises(UsageError, match="did you mean refcoco-val"):
        selection_splits(manifest, settings_for(train__select_on="refcoco-testA").train)


def test_running_out_of_memory_on_a_cpu_says_what_to_set(train, monkeypatch):
    monkeypatch.setattr(loop, "train_step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UsageError, match=r"out of memory.*train\.gradient_checkpointing=true"):
        train()


def test_truncated_phrases_are_counted_in_training_and_in_the_scores(train, capsys):
    train("model.max_text_tokens=6", "train.epochs=1")
    assert "training phrase(s) were truncated to 6 tokens" in capsys.readouterr().out
    evaluate_stage.main()
    AcceleratorState._reset_state(reset_partial_state=True)
    lines = read_lines("results/predictions/demo-test.jsonl")
    long = [len(line["text"].split()) > 4 for line in lines]
    assert ["truncated" in line for line in lines] == long
    assert read_json("results/metrics.json")["demo-test"]["truncated"] == sum(long) > 0
