"""The whole loss on a real host: its value, and where each term's gradient goes."""

import pytest
import torch
from models import make_batch, make_host, make_objective, unsettle

from model import MomentumModel, attbalance_loss, boxes
from stages.training.metrics import pass_metrics

TARGETS = torch.tensor(
    [[0.1, 0.2, 0.5, 0.9], [0.5, 0.1, 0.6, 0.3], [0, 0, 1, 1], [0.3, 0.3, 0.8, 0.7]]
)
RATIOS = torch.tensor([0.28, 0.02, 1.0, 0.2])


@pytest.fixture
def host_and_batch():
    host, preprocessor = make_host(box_prior="none")
    return unsettle(host), make_batch(preprocessor)


def reached(host, loss):
    host.zero_grad()
    loss.backward(retain_graph=True)
    return {name for name, w in host.named_parameters() if w.grad is not None and w.grad.any()}


@pytest.mark.parametrize("beta", [0, 0.1])
def test_the_box_loss_sums_every_stage(host_and_batch, beta):
    host, batch = host_and_batch
    output, expected = host(batch), 0
    for stage in output.boxes.detach():
        for box, target in zip(stage, TARGETS, strict=True):
            for gap in (box - boxes.xyxy_to_cxcywh(target)).abs():
                expected += 5 * (gap - beta / 2 if gap >= beta else gap**2 / (2 * beta))
            expected += 2 * (1 - boxes.generalised_iou(boxes.cxcywh_to_xyxy(box), target))
    loss = make_objective(beta=beta)(host, output, TARGETS, RATIOS).total
    assert loss.item() == pytest.approx(expected.item() / 4, rel=1e-5)


def test_the_difficulty_weight_comes_from_the_given_box_ratio(host_and_batch):
    host, batch = host_and_batch
    objective = make_objective(layers=2)
    output = host(batch)
    loss = objective(host, output, TARGETS, torch.ones(4))
    figures = dict(zip(*pass_metrics(loss, output, TARGETS), strict=True))
    assert figures["difficulty/objective"] == 1
    assert [name for name in figures if name.startswith("rho")] == ["rho/layer2", "rho/layer3"]


def test_each_term_reaches_what_it_should_and_no_further(host_and_batch):
    host, batch = host_and_batch
    momentum = MomentumModel(host)
    unsettle(host)
    output = host(batch)
    trained = {name for name, weight in host.named_parameters() if weight.requires_grad}
    assert reached(host, make_objective()(host, output, TARGETS, RATIOS).total) == trained

    loss = attbalance_loss(
        output.attention_logits,
        momentum(batch, None, output.merges).attention_logits,
        *(output.coverage.box_mask(TARGETS), RATIOS, RATIOS, RATIOS, output.coverage.valid),
    )
    last = "decoder.stages.2."
    after_attention = ("picture_attention.value", "picture_attention.output", "picture_norm")
    later = ("decoder.box_head", "decoder.norm", f"{last}feedforward", f"{last}final_norm")
    later += tuple(last + part for part in after_attention)
    for term in (loss.rac, loss.mrc):
        assert reached(host, term) == {name for name in trained if not name.startswith(later)}
    assert all(weight.grad is None for weight in momentum.weights)


@torch.no_grad()
def test_the_momentum_model_replays_the_students_merges(host_and_batch):
    host, batch = host_and_batch
    other = make_host(seed=1)[0]
    ours = host(batch)
    assert not torch.equal(other(batch).coverage.patch_tokens, ours.coverage.patch_tokens)
    replayed = other(batch, None, ours.merges)
    assert torch.equal(replayed.coverage.patch_tokens, ours.coverage.patch_tokens)


def test_the_other_map_is_the_mean_of_the_heads_softmaxes(host_and_batch):
    host, batch = host_and_batch
    output = host(batch)
    logits = output.attention_logits[-1].masked_fill(~output.coverage.valid[:, None], -torch.inf)
    mass = (logits.softmax(-1).mean(1) * output.coverage.box_mask(TARGETS)).sum(-1)
    loss = make_objective(layers=1, map="probabilities")(host, output, TARGETS, RATIOS)
    assert loss.attbalance.rac.item() == pytest.approx(-2 * mass.log().mean().item(), rel=1e-5)
