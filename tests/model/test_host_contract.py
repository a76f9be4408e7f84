"""What every host must do. Adding a file to model/hosts/ and a NAME-tiny preset tests it."""

import pickle
from dataclasses import replace

import pytest
import torch
from models import (
    OWNERS,
    PHRASES,
    SHAPES,
    make_batch,
    make_host,
    make_objective,
    settings_for,
    unsettle,
)
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from model import MomentumModel, boxes
from model.components import HOSTS
from model.encoders import Encoders
from model.errors import ModelError
from model.host import build_host, merges_in_box
from model.hosts.settings import HOST_SETTINGS
from model.methods.attbalance import attention_log_probabilities
from model.preprocessing import Preprocessor
from model.schema import ModelSettings, keys_read_by
from model.storage import load_model, save_model

TARGETS = torch.tensor([[0.3, 0.3, 0.6, 0.7], [0.5, 0.4, 0.6, 0.5]]).repeat(2, 1)
TOME = {"rival__method": "tome", "rival__r": 6, "rival__layers": [1, 2, 3]}
TOE = {"rival__method": "toe", "rival__r": 20, "rival__layers": [1]}
CASES = [
    *(
        (name, changes)
        for name in HOSTS.names()
        for changes in ({}, {"tob__enabled": False}, {"padding": "keep"})
    ),
    ("tob", {"box_prior": "none"}),
    (
        "transvg",
        {"box_prior": "none", "vision_encoder": "scratch:dinov2-tiny", "tob__layers": [2, 3]},
    ),
    ("simvg", {"padding": "stretch", "tob__layers": [1, 2], "distillation": False}),
    ("tob", {"vision_encoder": "scratch:clip-vision-tiny", **TOME}),
    ("clipvg", {"tob__layers": [1, 2]}),
    ("vltvg", {"encoder_layers": 2, "tob__layers": [1, 2]}),
    ("voting", {**TOME, "padding": "keep", "fusion_layers": 3}),
    *(("tob", {**rival, "tob__enabled": on}) for rival in (TOME, TOE) for on in (True, False)),
]


@pytest.fixture(params=CASES, ids=str)
def case(request):
    name, changes = request.param
    host, preprocessor = make_host(f"{name}-tiny", **changes)
    return unsettle(host), preprocessor, make_batch(preprocessor)


def loss_of(host, output, momentum_logits=None):
    torch.manual_seed(0)
    objective = make_objective(layers=2, relevance=1.0)
    return objective(host, output, TARGETS, boxes.area(TARGETS), momentum_logits).total


def reads_heads(host):
    return "heads" in keys_read_by(host.config.network)


def test_shapes(case):
    host, _, batch = case
    output, config = host(batch), host.config
    assert output.boxes.shape[1:] == (4, 4) and 0 < output.boxes.min() <= output.boxes.max() < 1
    layers, heads = (config.stages, config.heads) if reads_heads(host) else (1, 1)
    assert output.attention_logits.shape == (layers, 4, heads, output.coverage.length)
    blurred = [merge.layer for merge in output.merges if merge.method == "tob"]
    assert blurred == (config.tob.layers if config.tob.enabled else [])
    assert all(merge.after.length < merge.before.length for merge in output.merges)


def test_every_trained_weight_gets_a_gradient_with_or_without_checkpointing(case):
    host, _, batch = case
    found = []
    for checkpointing in (False, True):
        host.train().checkpoint_gradients(checkpointing)
        trained = [weight for weight in host.parameters() if weight.requires_grad]
        found.append(torch.autograd.grad(loss_of(host, host(batch)), trained))
    assert all(gradient.isfinite().all() for gradient in found[0])
    torch.testing.assert_close(*found)


def test_picture_parameters_are_all_that_the_shared_work_reads(case):
    host, _, batch = case
    entry = host.requires_grad_(True).encode_pictures(batch.pictures)[0]
    sum(value.sum() for value in entry.values() if value.is_floating_point()).backward()
    read = {id(weight) for weight in host.parameters() if weight.grad is not None}
    assert read and read <= {id(weight) for weight in host.picture_parameters()}


@torch.no_grad()
def test_a_prediction_is_the_same_alone_and_in_a_batch_that_shares_pictures(case):
    host, preprocessor, batch = case
    together = host(batch).boxes
    for row, (owner, phrase) in enumerate(zip(OWNERS, PHRASES, strict=True)):
        alone = host(make_batch(preprocessor, [SHAPES[owner]], [0], [phrase])).boxes
        torch.testing.assert_close(together[:, row], alone[:, 0], atol=2e-5, rtol=0)
    assert not torch.allclose(together[-1, 0], together[-1, 1], atol=1e-6), "the phrase matters"


@torch.no_grad()
def test_a_saved_model_loads_whole(case, tmp_path):
    host, preprocessor, batch = case
    assert torch.equal(pickle.loads(pickle.dumps(host))(batch).boxes, host(batch).boxes)
    save_model(tmp_path, host, preprocessor.tokenizer, {})
    loaded, tokenizer = load_model(tmp_path)
    assert torch.equal(loaded.eval()(batch).boxes, host(batch).boxes)
    assert tokenizer(PHRASES).input_ids == preprocessor.tokenizer(PHRASES).input_ids


class AttentionSpy(TorchFunctionMode):
    """Collects the first query's probabilities [B, heads, keys] of every attention that runs."""

    def __init__(self):
        super().__init__()
        self.rows = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function is functional.scaled_dot_product_attention:
            query, key, _, *rest = args
            identity = torch.eye(key.shape[2]).expand(*key.shape[:2], -1, -1)
            self.rows.append(function(query, key, identity, *rest, **kwargs or {})[:, :, 0])
        elif function is torch.Tensor.softmax and result.ndim == 3:
            self.rows.append(result)
        return result


@torch.no_grad()
def test_the_logits_reproduce_the_real_attention(case):
    host, _, batch = case
    if not reads_heads(host):
        pytest.skip("its scores are no attention layer; its own tests hold them to the box")
    with AttentionSpy() as spy:
        output = host(batch)
    visual = [row[..., -output.coverage.length :] for row in spy.rows]
    real = [row / row.sum(-1, keepdim=True) for row in visual]
    for logits in output.attention_logits:
        ours = attention_log_probabilities(
            logits.transpose(0, 1)[:, :, None], output.coverage.valid
        )
        ours = ours.exp().transpose(0, 1)
        assert any(row.shape == ours.shape and torch.allclose(row, ours, atol=1e-5) for row in real)


@torch.no_grad()
def test_box_masks_follow_the_merges(case):
    host, _, batch = case
    output = host(batch)
    for merge in output.merges:
        inside = (merge.before.box_mask(TARGETS) * merge.before.token_area).tolist()
        expected = torch.zeros(4, merge.after.length)
        for row, token in merge.before.valid.nonzero().tolist():
            expected[row, merge.assignment[row, token]] += inside[row][token]
        torch.testing.assert_close(merge.after.box_mask(TARGETS) * merge.after.token_area, expected)
    # Each level that the query reads holds the whole box once.
    coverage = output.coverage
    levels = (coverage.box_mask(TARGETS) * coverage.token_area).sum(1) / boxes.area(TARGETS)
    assert levels.tolist() == pytest.approx([round(levels[0].item())] * 4, abs=1e-4)


@torch.no_grad()
def test_the_share_of_merges_in_the_box_against_a_loop(case):
    host, _, batch = case
    merges = host(batch).merges
    for row, found in enumerate(merges_in_box(merges, TARGETS).tolist()):
        places = []
        for merge in merges:
            groups = merge.assignment[row][merge.before.valid[row]].tolist()
            for token in set(groups):
                own = merge.after.patch_boxes[row][merge.after.patch_tokens[row] == token]
                inside = boxes.intersection(own, TARGETS[row]).sum() / boxes.area(own).sum()
                places += [inside.item()] * (groups.count(token) - 1)
        expected = sum(places) / len(places) if places else float("nan")
        assert found == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_the_momentum_model_replays_the_merges_and_bf16_runs(case):
    host, _, batch = case
    momentum = MomentumModel(host)
    unsettle(host)
    with torch.autocast("cpu", torch.bfloat16):
        output = host(batch)
        replayed = momentum(batch, None, output.merges)
        attention = momentum.module.replayed_attention(batch, None, output.merges)
    assert torch.equal(attention, replayed.attention_logits)
    assert torch.equal(replayed.coverage.patch_tokens, output.coverage.patch_tokens)
    assert output.boxes.dtype == torch.float32
    loss = loss_of(host, output, replayed.attention_logits)
    loss.backward()
    assert loss.isfinite()


def test_a_step_reads_nothing_back_and_leaves_nothing_on_the_cpu(case):
    """A meta tensor has no values, so a read fails; so does mixing it with a CPU tensor."""
    host, _, batch = case
    meta = torch.device("meta")
    host.to(meta)
    output = host(batch.to(meta))
    objective = make_objective(layers=2)
    targets = TARGETS.to(meta)
    loss = objective(host, output, targets, boxes.area(targets), output.attention_logits).total
    assert loss.device == meta


COMPILED_WHOLE = {"tob", "voting", "clipvg", "simvg", "transvg"}  # the last with a ViT


@pytest.mark.slow
@pytest.mark.parametrize("name", HOSTS.names())
def test_a_host_that_says_so_is_one_graph_with_its_losses_and_reads_no_list(name):
    vit = {"vision_encoder": "scratch:dinov2-tiny", "tob__layers": [3]} if name == "transvg" else {}
    host, preprocessor = make_host(f"{name}-tiny", **vit)
    assert host.compiles_whole == (name in COMPILED_WHOLE) or name not in HOST_SETTINGS
    if host.compiles_whole:
        batch, objective = preprocessor.cut(make_batch(preprocessor)), make_objective(layers=1)

        def loss(batch):
            return objective(host, host(batch), TARGETS, boxes.area(TARGETS)).total

        bare = replace(batch, pictures=replace(batch.pictures, frames=None), owners=None)
        compiled = torch.compile(loss, fullgraph=True, dynamic=False, backend="eager")
        torch.testing.assert_close(compiled(bare), loss(batch))


OTHER_VALUES = {
    **{"image_size": 96, "max_text_tokens": 4, "padding": "stretch", "resample": "bicubic"},
    **{"frozen_vision_layers": 1, "frozen_text": True, "width": 48, "heads": 2, "feedforward": 32},
    **{"stages": 4, "dropout": 0.3, "box_prior": "none", "position_grid": 5, "fusion_layers": 1},
    **{"encoder_layers": 2, "distillation": False, "mask": "none", "tob": {"r": 2}},
    "rival": {"method": "toe", "r": 9, "layers": [1]},
}
# These name files, and have tests of their own.
NAMES = {"host", "decoder", "vision_encoder", "text_encoder", "vision_weights"}


def behaviour(config):
    """A seeded training pass's loss, and how many numbers it trains."""
    torch.manual_seed(0)
    encoders = Encoders(config, phrases=PHRASES)
    host = unsettle(build_host(config, encoders)).train()
    batch = make_batch(Preprocessor(config, host.patch, encoders.tokenizer))
    trained = sum(weight.numel() for weight in host.parameters() if weight.requires_grad)
    return loss_of(host, host(batch)).item(), trained


@pytest.mark.parametrize("name", HOSTS.names())
def test_a_key_moves_the_loss_if_the_host_says_that_it_reads_it_and_else_not(name):
    config = settings_for(f"{name}-tiny", padding="keep").architecture()
    assert set(OTHER_VALUES) | NAMES == set(ModelSettings.model_fields)
    before = behaviour(config)
    for key, value in OTHER_VALUES.items():
        start, unchanged = config, before
        if isinstance(value, dict):
            value = getattr(config, key).model_copy(update=value)
        elif value == getattr(config, key) and isinstance(value, bool):
            value = not value
        if (name, key) == ("transvg", "rival"):
            start = config.replace(vision_encoder="scratch:dinov2-tiny")
            unchanged = behaviour(start)
        try:
            acts = behaviour(start.replace(**{key: value})) != unchanged
        except ModelError as error:  # a value that the host cannot take is refused by name
            assert f"model.{key}" in str(error)
            continue
        assert acts == (key in keys_read_by(name)), key
