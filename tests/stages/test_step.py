"""What makes a step quick: few shapes, flat weights, one graph, and few reads from the device."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from models import PHRASES, make_batch, make_host, noise, settings_for, unsettle
from outputs import checkpoints, curve, forget_runs, weights
from torch._dynamo.testing import CompileCounterWithBackend

from model.hosts.tob import Tob
from model.ops import tensors
from stages.common.errors import UsageError
from stages.training import compiling, loop, schedule
from stages.training.data.batches import Pass
from stages.training.data.step_size import StepSize
from stages.training.losses import Losses
from stages.training.stepper import Stepper

BOXES = torch.tensor([[0.1, 0.2, 0.5, 0.6], [0.3, 0.3, 0.9, 0.7]]).repeat(2, 1)


@pytest.fixture(autouse=True)
def _fresh_accelerator(monkeypatch, tmp_path):
    monkeypatch.setenv(compiling.CACHE_VARIABLE, str(tmp_path / "compiled"))
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def make_stepper(preset="tob-tiny", **changes):
    changes |= {"train__batch_size": 4, "train__warmup": 0.0}
    host, preprocessor = make_host(preset, **changes)
    stepper = Stepper(
        unsettle(host).train(), settings_for(preset, **changes), Accelerator(cpu=True)
    )
    return stepper, preprocessor


def one_pass(batch):
    rows = len(batch.owners)
    return [Pass(batch, BOXES[:rows], torch.full((rows,), 0.2), [rows])]


def count_graphs(monkeypatch, backend, **fixed):
    counter, compile_ = CompileCounterWithBackend(backend), torch.compile

    def counted(function, options=None, **others):
        guards = options and {"guard_filter_fn": options["guard_filter_fn"]}
        return compile_(function, backend=counter, options=guards, **others | fixed)

    monkeypatch.setattr(torch, "compile", counted)
    return counter


@pytest.mark.slow
def test_one_graph_takes_the_plain_steps_for_every_shape(monkeypatch):
    counter, found = count_graphs(monkeypatch, "eager", fullgraph=True), []
    changes = {"stages": 1, "loss__attbalance__layers": 1, "loss__relevance": 1.0, "tob__r": 5}
    for compiled in (False, True):
        stepper, prepare = make_stepper(train__compile=compiled, **changes)
        found.append([])
        for step, (shapes, scale, phrases) in enumerate(
            [
                ([(48, 64), (64, 48)] * 2, 1, PHRASES),
                ([(40, 64)] * 4, 0.9, ["blue"] * 4),
                ([(64, 64)] * 4, 0.63, ["a " * 50] * 4),
                ([(48, 64), (64, 64)] * 2, 1, PHRASES),  # this needs a mask,
                ([(48, 64)], 1, PHRASES[:1]),  # and this ends an epoch
            ]
        ):
            pictures = [prepare.picture(noise(*each, n), scale) for n, each in enumerate(shapes)]
            batch = prepare.batch(pictures, list(range(len(shapes))), phrases)
            found[-1].append(dict(loop.train_step(stepper, one_pass(batch), step, 10)))
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)
    assert counter.frame_count == 1
    with (
        torch.compiler.set_stance("fail_on_recompile"),
        pytest.raises(RuntimeError, match="balanc"),
    ):
        loop.train_step(
            stepper, one_pass(make_batch(prepare, [(48, 64)] * 4, [0, 1, 2, 3])), 10, 10
        )


@pytest.mark.slow
def test_any_other_host_has_its_long_layers_compiled(monkeypatch):
    counter, found = count_graphs(monkeypatch, "eager"), []
    monkeypatch.setattr(Tob, "compiles_whole", False)
    monkeypatch.setattr(tensors, "_compiled_call", cache(tensors._compiled_call.__wrapped__))
    for compiled in (False, True):
        stepper, prepare = make_stepper(train__gradient_checkpointing=True, train__compile=compiled)
        found.append(dict(loop.train_step(stepper, one_pass(make_batch(prepare)), 0, 10)))
    torch.testing.assert_close(*found)
    assert 0 < counter.frame_count <= 4, "the layers share their graphs"


def test_compiled_code_is_kept_in_torchs_home_unless_a_place_is_chosen(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    compiling.keep_compiled_code()
    assert compiling.os.environ[compiling.CACHE_VARIABLE] == str(tmp_path / "compiled")
    monkeypatch.setenv(compiling.CACHE_VARIABLE, compiling.default_cache_dir())
    compiling.keep_compiled_code()
    assert compiling.os.environ[compiling.CACHE_VARIABLE] == str(tmp_path / "inductor")


def test_flat_weights_move_and_are_stored_as_torch_does_for_each_weight():
    stepper, prepare = make_stepper(
        train__amsgrad=True, train__schedule="step", train__epsilon=1e-4
    )
    torch.manual_seed(0)
    host, train = unsettle(make_host()[0]).train(), stepper.settings.train
    host.load_state_dict(stepper.host.state_dict())
    losses, passes = Losses(host, stepper.settings.loss), one_pass(make_batch(prepare))
    trained = [weight for weight in host.parameters() if weight.requires_grad]
    options = {"weight_decay": train.weight_decay, "eps": train.epsilon, "amsgrad": True}
    optimizer = torch.optim.AdamW(trained, train.lr, **options)
    for step in range(2):
        losses(stepper._part(passes[0], None)).loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(trained, train.clip)
        optimizer.step(), optimizer.zero_grad(), losses.momentum.update()
        found = loop.train_step(stepper, passes, step, 100)
        torch.testing.assert_close(found["gradient_norm"], norm, rtol=1e-4, atol=0)
    stored = stepper.state_dict()
    torch.testing.assert_close(stepper.weights, trained)
    torch.testing.assert_close(stored["momentum"], losses.momentum.weights)
    torch.testing.assert_close(stored["optimizer"]["state"], optimizer.state_dict()["state"])


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(640, 480), (427, 640), (640, 440)], [(37, 26), (26, 37), (37, 26)]),  # 28, 25 and 25
        ([(640, 480), (640, 200), (640, 310)], [(37, 28), (37, 12), (37, 18)]),  # too far apart
    ],
)
def test_a_steps_pictures_are_stretched_to_one_size_by_a_tenth_at_most(sizes, expected):
    prepare = make_host("tob-narrow", image_size=518)[1]
    size = StepSize.between(prepare, *np.transpose(sizes), scale=1.0)
    frames = [size.frame(prepare, *each) for each in sizes]
    assert [(frame.width / 14, frame.height / 14) for frame in frames] == expected
    assert [frame.grid(14)[::-1] for frame in frames] == expected


def test_only_logged_steps_read_the_device_and_they_log_the_means(train, monkeypatch):
    train()
    every, reads, read_back = curve("loss/total"), [], Stepper.read_back
    forget_runs()
    monkeypatch.setattr(schedule, "LOGGED_STEPS", 3)
    monkeypatch.setattr(Stepper, "read_back", lambda *a: reads.append(len(a[1])) or read_back(*a))
    train()
    windows = {3: [1, 2, 3], 4: [4], 6: [5, 6], 8: [7, 8]}  # an epoch has four steps
    assert reads == list(map(len, windows.values()))
    means = {step: np.mean([every[n] for n in window]) for step, window in windows.items()}
    assert curve("loss/total") == pytest.approx(means)


@pytest.mark.parametrize("minutes", [0, 60])
def test_a_bad_step_between_two_logged_ones_is_named_and_never_saved(train, monkeypatch, minutes):
    def spoil_the_sixth(stepper, passes, number, total):
        if number == 5:
            passes[0].target_xyxy.fill_(torch.nan)
        return step(stepper, passes, number, total)

    step = loop.train_step
    monkeypatch.setattr(loop, "train_step", spoil_the_sixth)
    monkeypatch.setattr(schedule, "LOGGED_STEPS", 1)
    with pytest.raises(UsageError, match="not finite in epoch 2, step 2 "):
        train(f"run.checkpoint_minutes={minutes}")
    assert not Path("results/model").exists()
    assert all(value.isfinite().all() for value in weights(checkpoints()[-1] / "model").values())
