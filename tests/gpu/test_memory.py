"""A small GPU changes how a step is computed, and not what it computes."""

import gc

import pytest
import torch
from accelerate import Accelerator
from models import PHRASES, make_batch, make_host, noise, settings_for, unsettle

from model.prediction.grounder import Grounder
from stages import evaluate, train
from stages.common.errors import UsageError
from stages.training import loop
from stages.training.data.batches import Pass
from stages.training.preflight.gpu_memory import HEADROOM, fit_to_device, worst_pass
from stages.training.stepper import Stepper

pytestmark = pytest.mark.slow
ROWS = 32


def make_stepper(device, **changes):
    host, preprocessor = make_host(**changes)
    settings = settings_for(train__batch_size=ROWS, **changes)
    accelerator = Accelerator(cpu=device == "cpu")
    return Stepper(unsettle(host).to(device).train(), settings, accelerator), preprocessor


def varied_pass(preprocessor):
    batch = make_batch(preprocessor, owners=[0, 0, 0, 1, 1, 2, 2], phrases=(PHRASES * 2)[:7])
    corners = torch.rand(7, 2, generator=torch.Generator().manual_seed(0)) / 2
    return Pass(batch, torch.cat([corners, corners + 0.4], 1), torch.full((7,), 0.16), [7])


def test_chunks_give_the_whole_passs_loss_gradient_and_rho():
    found = []
    for chunks in (1, 3, 16):
        stepper, preprocessor = make_stepper("cpu")
        stepper.save_memory(chunks > 1, chunks)
        found.append(loop.train_step(stepper, [varied_pass(preprocessor)], 0, 10))
    assert found[0]["rho/layer1"] != 1
    torch.testing.assert_close(found[1:], [found[0]] * 2, rtol=1e-4, atol=1e-5)


def test_rho_is_taken_under_the_dropout_that_the_chunks_train_with():
    stepper, preprocessor = make_stepper("cpu", dropout=0.5)
    stepper.save_memory(True, 2)
    boxes = []
    stepper.host.register_forward_hook(lambda _, __, output: boxes.append(output.boxes.detach()))
    loop.train_step(stepper, [varied_pass(preprocessor)], 0, 10)
    torch.testing.assert_close(boxes[:2], boxes[2:])


def test_the_trial_fits_the_gpu_and_leaves_no_trace(simulator):
    stepper, preprocessor = make_stepper("cuda", dropout=0.1)
    worst = [worst_pass(preprocessor, ROWS)]
    before = {key: value.cpu() for key, value in stepper.host.state_dict().items()}
    random_state, ways = torch.get_rng_state(), []
    for checkpointing in (False, True):  # each time, a GPU just too small for that way
        stepper.save_memory(checkpointing, 1)
        simulator.peak = 0
        stepper.rehearse(worst, headroom=0)
        simulator.capacity = int(0.99 * simulator.peak / (1 - HEADROOM))
        way = fit_to_device(stepper, preprocessor, ROWS)
        ways.append((stepper.host.trunk.gradient_checkpointing, stepper.chunks))
    assert ways == [(True, 1), (True, 2)]
    assert way == "gradient checkpointing and 2 chunks"
    after = {key: value.cpu() for key, value in stepper.host.state_dict().items()}
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not stepper.optimizer.state and all(weight.grad is None for weight in stepper.weights)
    for step in range(2):  # the second runs beside the optimiser's state
        assert loop.train_step(stepper, worst, step, 10)["loss/total"].isfinite()


def test_prediction_takes_fewer_phrases_at_a_time_on_a_small_gpu(simulator):
    host, preprocessor = make_host()
    grounder = Grounder(unsettle(host).to("cuda"), preprocessor.tokenizer, "fp32")

    def boxes():
        found = grounder.predict([noise(64, 64, seed) for seed in range(3)], [PHRASES[:3]] * 3)
        return torch.tensor([[each.bbox_xyxy for each in picture] for picture in found])

    weights, expected = simulator.allocated, boxes()
    simulator.capacity = weights + int(0.7 * (simulator.peak - weights))
    torch.testing.assert_close(boxes(), expected, rtol=0, atol=1e-3)
    # On CUDA, index_add_ sums in no fixed order.
    assert torch.ops.aten.index_add_ not in simulator.operators


def test_a_gpu_that_nothing_fits_says_what_to_set(simulator, configure):
    configure(train__epochs=1, train__batch_size=2, run__workers=0)
    host, preprocessor = make_host()
    Grounder(host, preprocessor.tokenizer).save_pretrained("results/model")
    gc.collect()
    simulator.capacity = sum(tensor.nbytes for tensor in host.state_dict().values()) + 20_000
    with pytest.raises(UsageError, match=r"out of memory.*evaluate\.image_size"):
        evaluate.main()
    gc.collect()
    simulator.capacity *= 3
    with pytest.raises(UsageError, match=r"out of memory.*model\.image_size"):
        train.main()


def test_a_whole_step_reads_no_number_back(simulator):
    stepper, preprocessor = make_stepper("cuda", dropout=0.1)
    for step in range(2):
        loop.train_step(stepper, [varied_pass(preprocessor)], step, 10)
    assert torch.ops.aten._fused_adamw_ in simulator.operators
    assert torch.ops.aten._local_scalar_dense not in simulator.operators


@pytest.mark.parametrize(
    ("steps", "accumulation", "expected"), [(2.5, 1, True), (1.8, 1, False), (2.5, 2, False)]
)
def test_cuda_graphs_need_room_for_two_steps_and_one_pass_a_step(
    simulator, monkeypatch, tmp_path, steps, accumulation, expected
):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    asked = []
    monkeypatch.setattr(torch, "compile", lambda _, options: asked.append(options))
    stepper, prepare = make_stepper("cuda", train__compile=True, train__accumulation=accumulation)
    stepper.rehearse([worst_pass(prepare, ROWS)], headroom=0)
    simulator.capacity = int(steps * simulator.peak)
    assert fit_to_device(stepper, prepare, ROWS) is None
    assert asked[-1]["triton.cudagraphs"] == expected
