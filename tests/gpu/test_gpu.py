"""The CUDA path. It needs neither DVC nor a download: `make gpu-tests`."""

import shutil
import signal
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from models import PHRASES, make_batch, make_host, noise, settings_for, unsettle
from safetensors.torch import load_file
from workspaces import read_json, read_lines

from model.components import HOSTS
from model.prediction.grounder import Grounder
from stages import evaluate, train
from stages.training import loop
from stages.training.data.batches import Pass
from stages.training.stepper import Stepper

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", HOSTS.names())
def test_boxes_agree_with_the_cpus_in_fp32_and_roughly_in_bf16(name, cuda):
    # No merges and no attention peak: a near tie may fall either way.
    host, preprocessor = make_host(f"{name}-tiny", tob__r=0, box_prior="none")

    def corners(precision):
        found = Grounder(host, preprocessor.tokenizer, precision).predict(noise(48, 64), PHRASES)
        return torch.tensor([prediction.bbox_xyxy for prediction in found])

    unsettle(host)
    expected = corners("fp32")
    host.to(cuda)
    torch.testing.assert_close(corners("fp32"), expected, atol=0.05, rtol=0)
    torch.testing.assert_close(corners("bf16"), expected, atol=3, rtol=0)


@pytest.mark.parametrize("name", HOSTS.names())
def test_bf16_steps_lower_the_loss(name, cuda):
    host, preprocessor = make_host(f"{name}-tiny")
    target = torch.tensor([[0.1, 0.2, 0.5, 0.6]] * 4)
    passes = [Pass(make_batch(preprocessor), target, torch.full((4,), 0.16), [4])]
    settings = settings_for(f"{name}-tiny", train__warmup=0.0, train__lr=1e-4)
    stepper = Stepper(host.to(cuda).train(), settings, Accelerator(mixed_precision="bf16"))
    losses = [loop.train_step(stepper, passes, step, 100)["loss/total"] for step in range(3)]
    assert losses[0].is_cuda and losses[-1] < losses[0]


def test_compiled_steps_in_a_cuda_graph_follow_the_plain_ones(cuda, monkeypatch):
    if torch.cuda.get_device_name().startswith("simulated"):  # dynamo cannot trace it
        monkeypatch.setattr(torch, "compile", lambda function, options: function)
    accelerator, found = Accelerator(mixed_precision="fp16"), []
    target = torch.tensor([[0.1, 0.2, 0.5, 0.6], [0.3, 0.3, 0.9, 0.7]] * 2)
    # No merges and no rho: a near tie may fall either way.
    small = {"stages": 1, "tob__r": 0, "loss__attbalance__layers": 1, "train__batch_size": 4}
    for compiled in (False, True):
        host, prepare = make_host(**small)
        settings = settings_for(**small, train__compile=compiled)
        stepper = Stepper(unsettle(host).to(cuda).train(), settings, accelerator)
        stepper.save_memory(False, 1, cuda_graphs=True)
        batch = make_batch(prepare, [(48, 64)] * 4, [0, 1, 2, 3])
        passes = [Pass(batch, target, torch.full((4,), 0.2), [4])]
        stepper.scaler.load_state_dict(stepper.scaler.state_dict() | {"scale": 8.0})
        steps = [loop.train_step(stepper, passes, step, 100) for step in range(4)]
        found.append(stepper.read_back(steps, stop=False)[0])
    for plain, step in zip(*found, strict=True):
        for name in ("loss/total", "gradient_norm"):
            assert step[name] == pytest.approx(plain[name], rel=0.05), name


def pretrained_encoders(preset):
    """Settings that load the preset's encoders by `from_pretrained`, from tiny local folders."""
    host, preprocessor = make_host(preset)
    for role, encoder in host.encoders().items():
        encoder.save_pretrained(f"encoders/{role}")
    if "text_encoder" in host.encoders():
        preprocessor.tokenizer.save_pretrained("encoders/text_encoder")
    return {role: f"encoders/{role}" for role in host.encoders()}


def weights():
    files = sorted(Path("results/model").rglob("*.safetensors"))
    return [{key: value.clone() for key, value in load_file(file).items()} for file in files]


@pytest.mark.parametrize("name", HOSTS.names())
def test_train_stop_resume_evaluate_and_predict(name, cuda, configure, monkeypatch, capsys):
    def run(stage, **changes):
        configure(f"{name}-tiny", train__epochs=1, train__batch_size=20, **encoders, **changes)
        stage.main()

    # A detector's folder holds its heads too, which the saved towers lack.
    encoders = {} if name == "small" else pretrained_encoders(f"{name}-tiny")
    step = loop.train_step
    with monkeypatch.context() as patched, pytest.raises(SystemExit, match="143"):
        patched.setattr(
            loop, "train_step", lambda *a: signal.raise_signal(signal.SIGTERM) or step(*a)
        )
        run(train, run__workers=1)
    run(train, run__workers=0)
    said = capsys.readouterr().out
    assert "GiB), bf16" in said or "GiB), fp32" in said
    assert "To fit the GPU" not in said
    assert "Stopped after step 1, saved" in said and "Resuming" in said

    run(evaluate, run__workers=0)
    lines = read_lines("results/predictions/demo-test.jsonl")
    assert (
        len(lines) == read_json("data/shards/manifest.json")["splits"]["demo-test"]["expressions"]
    )
    assert 0 <= read_json("results/metrics.json")["demo-test"]["miou"] <= 100

    grounder = Grounder.from_pretrained("results/model")
    assert next(grounder.host.parameters()).is_cuda
    (found,) = grounder.predict(noise(48, 64), "the red circle")
    x1, y1, x2, y2 = found.bbox_xyxy
    assert 0 <= x1 <= x2 <= 64 and 0 <= y1 <= y2 <= 48
    assert grounder.predict(noise(48, 64), "the red circle") == [found]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_run_resumes_to_the_weights_of_an_unbroken_one(cuda, configure, monkeypatch, precision):
    def run():
        short = {"train__epochs": 1, "train__batch_size": 20, "run__workers": 0}
        configure(train__precision=precision, dropout=0.1, **short)
        train.main()
        (state,) = Path(".checkpoints").glob("*/*/state.pt")
        return weights(), torch.load(state, map_location="cpu")["scaler"]

    (unbroken, scaler), step = run(), loop.train_step
    shutil.rmtree(".checkpoints")
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(
            loop, "train_step", lambda *a: signal.raise_signal(signal.SIGTERM) or step(*a)
        )
        run()
    resumed, resumed_scaler = run()
    assert resumed_scaler == scaler and (scaler is None) == (precision == "bf16")
    # CUDA's backward kernels add in no fixed order, and each step of Adam moves by up to the rate.
    exact = torch.cuda.get_device_name().startswith("simulated")
    torch.testing.assert_close(resumed, unbroken, atol=0 if exact else 5e-3, rtol=0)


def test_no_kernels_are_fetched_and_cudnn_attention_is_off(cuda, configure, monkeypatch):
    from transformers import PreTrainedModel

    def attention(*args, **kwargs):
        with_cudnn.add(torch.backends.cuda.cudnn_sdp_enabled())
        return fused(*args, **kwargs)

    fused, with_cudnn = torch.nn.functional.scaled_dot_product_attention, set()
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    encoders = pretrained_encoders("tob-tiny")
    configure(train__epochs=1, train__gradient_checkpointing=True, run__workers=0, **encoders)
    train.main()
    grounder = Grounder.from_pretrained("results/model")
    grounder.predict(noise(48, 64), "blue")
    assert with_cudnn == {False} and torch.backends.cuda.cudnn_sdp_enabled()
    loaded = [m for m in grounder.host.modules() if isinstance(m, PreTrainedModel)]
    assert loaded and not any(encoder.use_kernels for encoder in loaded)


def test_the_methods_compile_without_graph_breaks():
    from model import attbalance_loss, blur_tokens

    device = "cuda" if torch.cuda.is_available() else "cpu"  # dynamo cannot trace the simulator
    tokens, weights = torch.randn(2, 9, 64, device=device), torch.rand(2, 9, device=device)
    logits, rows = torch.randn(3, 2, 4, 9, device=device), torch.rand(2, device=device)

    def both():
        blurred = blur_tokens(tokens, weights, 2)[0]
        return blurred, attbalance_loss(logits, logits / 2, weights, rows, rows, rows).total

    torch.testing.assert_close(torch.compile(both, fullgraph=True, backend="eager")(), both())


def test_small_trains_on_cached_features_and_agrees_with_the_cpu(cuda, configure, tiny_detector):
    short = {"train__max_steps": 1, "train__batch_size": 20, "run__workers": 0}
    configure("small", **tiny_detector[1], **short, shards__views=2)
    train.main()
    evaluate.main()
    assert read_json("results/model/training.json")["epochs"] == 1
    assert 0 <= read_json("results/metrics.json")["demo-test"]["untrained_acc50"] <= 100
    scores = []
    for device in ("cpu", cuda):
        grounder = Grounder.from_pretrained("results/model", device=device, precision="fp32", r=0)
        found = grounder.predict(noise(48, 64), PHRASES)
        scores.append(torch.tensor([[*each.bbox_xyxy, each.score] for each in found]))
    torch.testing.assert_close(*scores, atol=0.05, rtol=0)
