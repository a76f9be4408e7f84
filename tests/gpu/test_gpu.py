"""The CUDA path. It needs neither DVC nor a download: `make gpu`."""

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from models import PHRASES, make_batch, make_host, noise, settings_for, unsettle

from model.grounder import Grounder
from model.host import host_names
from stages.training.batches import Pass
from stages.training.stepper import Stepper

# The CPU cases keep these tests themselves in working order.
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", host_names())
def test_boxes_agree_with_the_cpus_in_fp32_and_roughly_in_bf16(name, device):
    # No merges and no attention peak: a near tie may fall either way.
    host, preprocessor = make_host(f"{name}-tiny", tob__r=0, box_prior="none")

    def corners(precision):
        found = Grounder(host, preprocessor.tokenizer, precision).predict(noise(48, 64), PHRASES)
        return torch.tensor([prediction.bbox_xyxy for prediction in found])

    unsettle(host)
    expected = corners("fp32")
    host.to(device)
    torch.testing.assert_close(corners("fp32"), expected, atol=0.05, rtol=0)
    torch.testing.assert_close(corners("bf16"), expected, atol=3, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", host_names())
def test_bf16_steps_lower_the_loss(name, device):
    host, preprocessor = make_host(f"{name}-tiny")
    target = torch.tensor([[0.1, 0.2, 0.5, 0.6]] * 4)
    passes = [Pass(make_batch(preprocessor), target, torch.full((4,), 0.16), [4])]
    try:
        accelerator = Accelerator(cpu=device == "cpu", mixed_precision="bf16")
        settings = settings_for(f"{name}-tiny", train__warmup=0.0)
        stepper = Stepper(host.to(accelerator.device).train(), settings, accelerator)
        losses = [stepper.step(passes, step, 100)["loss/total"].item() for step in range(8)]
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("device", DEVICES)
def test_the_hot_paths_compile_without_graph_breaks(device):
    from model import attbalance_loss, blur_tokens

    trunk = make_host()[0].trunk.to(device)
    tokens, weights = torch.randn(2, 9, 64, device=device), torch.rand(2, 9, device=device)
    logits, rows = torch.randn(3, 2, 4, 9, device=device), torch.rand(2, device=device)

    def hot():
        blurred = blur_tokens(trunk._block(trunk.layers[0], tokens, None), weights, 2)[0]
        return blurred, attbalance_loss(logits, logits / 2, weights, rows, rows, rows).total

    torch.testing.assert_close(torch.compile(hot, fullgraph=True, backend="eager")(), hot())
