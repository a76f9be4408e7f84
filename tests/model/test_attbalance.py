"""AttBalance against the paper's equations, written out as loops."""

import math

import pytest
import torch
from scipy.stats import spearmanr

from model import MomentumModel, attbalance_loss, relative_rho

LAYERS, BATCH, HEADS, TOKENS = 3, 6, 2, 7


def draw():
    torch.manual_seed(0)
    logits, momentum = torch.randn(2, LAYERS, BATCH, HEADS, TOKENS).double()
    box_loss, iou, ratio = torch.rand(3, BATCH).double()
    iou[:2] = 0  # ties, as early in training
    return [logits, momentum, torch.rand(BATCH, TOKENS).double(), box_loss, iou, ratio]


def by_loop(logits, momentum, mask, box_loss, iou, ratio, counts, weight, rac, mrc, rho, dat):
    def attention(values, layer, row):
        raised = [math.exp(values[layer, row, :, n].mean()) for n in range(counts[row])]
        return [value / sum(raised) for value in raised]

    inside, rac_terms, mrc_terms = torch.zeros(3, LAYERS, BATCH).double()
    for layer in range(LAYERS):
        for row in range(BATCH):
            ours, theirs = attention(logits, layer, row), attention(momentum, layer, row)
            inside[layer, row] = sum(p * mask[row, n] for n, p in enumerate(ours))
            outside = sum(p * (1 - mask[row, n]) for n, p in enumerate(ours))
            rac_terms[layer, row] = rac * (-math.log(inside[layer, row]) - math.log(1 - outside))
            mrc_terms[layer, row] = mrc * sum(
                q * math.log(q / p) for p, q in zip(ours, theirs, strict=True)
            )
    raw = [spearmanr(inside[layer], iou).statistic * rho for layer in range(LAYERS)]
    relative = [value - sum(raw) / LAYERS + 1 for value in raw]
    total = 0
    for row in range(BATCH):
        actual = 0.5 + 1 / (1 + math.exp(-(rac_terms + mrc_terms)[:, row].sum()))
        objective = 0.5 + 1 / (1 + math.exp(ratio[row] - 1))
        total += weight * sum(
            relative[n] * rac_terms[n, row] + mrc_terms[n, row] for n in range(LAYERS)
        )
        total += (actual * objective if dat else 1) * box_loss[row]
    return float(total / BATCH), relative, float(mrc_terms.sum() / BATCH)


@pytest.mark.parametrize("off", [None, "rac", "mrc", "rho", "dat"])
@pytest.mark.parametrize("counts", [[7] * 6, [7, 3, 5, 7, 2, 6]])
def test_matches_the_loop_with_each_switch(counts, off):
    inputs = draw()
    on = {name: name != off for name in ("rac", "mrc", "rho", "dat")}
    total, rho, mrc = by_loop(*inputs, counts, 0.7, **on)
    inputs[1] = inputs[1] if on["mrc"] else None
    loss = attbalance_loss(
        *inputs,
        valid=torch.arange(TOKENS) < torch.tensor(counts)[:, None],
        rho=None if on["rho"] else torch.ones(LAYERS),
        weight=0.7,
        rac=on["rac"],
        dat=on["dat"],
    )
    assert (loss.total.item(), loss.mrc.item()) == pytest.approx((total, mrc))
    assert loss.rho.tolist() == pytest.approx(rho)


def test_a_case_worked_by_hand():
    logits, one = torch.zeros(1, 1, 1, 4), torch.ones(1)
    loss = attbalance_loss(logits, logits, torch.tensor([[1.0, 0, 0, 0]]), one, one, one)
    # A quarter is inside, so RAC is 2 ln 4, W_adw is 0.5 + 16/17 and W_odw is 1.
    assert loss.rac.item() == pytest.approx(2 * math.log(4))
    assert loss.total.item() == pytest.approx(2 * math.log(4) + 0.5 + 16 / 17)


def test_rho_is_one_where_the_correlation_is_undefined():
    assert relative_rho(torch.rand(3, 1), torch.rand(1)).tolist() == [1, 1, 1]
    assert relative_rho(torch.rand(3, 5), torch.zeros(5)).tolist() == [1, 1, 1]


def test_only_the_logits_and_the_box_loss_get_a_gradient():
    inputs = [tensor.requires_grad_() for tensor in draw()]
    loss = attbalance_loss(*inputs)
    regulariser = torch.autograd.grad(loss.rac + loss.mrc, inputs[0], retain_graph=True)[0]
    loss.total.backward()
    assert [tensor.grad is not None for tensor in inputs] == [1, 0, 0, 1, 0, 0]
    # So the difficulty weights are not optimised.
    torch.testing.assert_close(inputs[0].grad, regulariser)


def test_masked_logits_and_an_empty_box_stay_finite():
    inputs = draw()
    valid = (torch.arange(TOKENS) < 4).expand(BATCH, TOKENS)
    inputs[0][..., 4:] = inputs[1][..., 4:] = -torch.inf
    inputs[2][0] = 0
    inputs[0].requires_grad_()
    loss = attbalance_loss(*inputs, valid=valid)
    loss.total.backward()
    assert loss.total.isfinite() and inputs[0].grad.isfinite().all()


def test_the_momentum_model_trails_its_student_without_dropout():
    student = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout(0.99))
    torch.nn.init.ones_(student[0].weight)
    torch.nn.init.zeros_(student[0].bias).requires_grad_(False)
    momentum = MomentumModel(student, 0.9)
    torch.nn.init.constant_(student[0].weight, 2)
    momentum.update()
    assert momentum(torch.ones(1)).item() == pytest.approx(1.1)
    assert momentum.module[0].bias is student[0].bias and student[0].weight.requires_grad
