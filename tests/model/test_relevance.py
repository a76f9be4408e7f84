"""The loss that teaches ToB's weights the box, their AUC, and merging in rounds."""

import math

import pytest
import torch
from models import make_batch, make_host, make_objective, settings_for, unsettle

from model import TokenBlurring, boxes
from model.components import HOSTS
from model.coverage import Coverage
from model.host import Merge
from model.layout import MAX_MERGES
from model.methods.blurring import plan_merges
from model.methods.relevance import relevance_auc, relevance_loss
from model.prediction.weight_scores import own_phrase_margins, weights_auc
from stages.common.errors import UsageError
from stages.training.metrics import pass_metrics

TARGETS = torch.tensor([[0.3, 0.3, 0.6, 0.7], [0.5, 0.4, 0.6, 0.5]]).repeat(2, 1)
SUPERVISED = {"tob__gate": "supervised", "loss__relevance": 1.0}


def test_the_box_and_the_rest_count_half_each():
    weights = torch.tensor([[0.8, 0.5, 0.1, 0.99]] * 3)
    box_mask = torch.tensor([[1, 0.5, 0, 0], [0, 0, 0, 0], [1, 1, 1 - 1e-7, 0]])
    valid = torch.tensor([[True, True, True, False]] * 3)
    inside = -(math.log(0.8) + math.log(0.5) / 2) / 1.5
    outside = -(math.log(0.5) / 2 + math.log(0.9)) / 1.5
    expected = [(inside + outside) / 2, -math.log(0.2 * 0.5 * 0.9) / 6, -math.log(0.04) / 6]
    found = relevance_loss(weights.logit(), box_mask, valid)
    assert found.tolist() == pytest.approx(expected, rel=1e-5)


def test_the_auc_against_every_pair():
    torch.manual_seed(0)
    weights, box_mask = torch.randint(4, (5, 9)) / 4, torch.rand(5, 9).round(decimals=1)
    area = torch.randint(3, (5, 9)).float()
    box_mask[3], box_mask[4] = 0, 1
    wins = (weights[:, :, None] - weights[:, None]).sign() / 2 + 0.5
    pairs = (box_mask * area)[:, :, None] * ((1 - box_mask) * area)[:, None]
    expected = (wins * pairs).sum((1, 2)) / pairs.sum((1, 2))
    assert expected.isnan().tolist() == [False, False, False, True, True]
    torch.testing.assert_close(relevance_auc(weights, box_mask, area), expected, equal_nan=True)


def test_own_phrase_margins_by_hand():
    patches = torch.tensor([[n / 4, 0, (n + 1) / 4, 1] for n in range(4)]).expand(4, -1, -1)
    before = Coverage.unmerged(patches).merged(torch.tensor([[0, 1, 2, 2]] * 4), 3)
    weights = torch.tensor([[0.9, 0.7, 0.1], [0.6, 0.2, 0.3], [0.1, 0.3, 0.5], [0.9, 0.7, 0.1]])
    merge = Merge("tob", 2, torch.zeros(4, 3).long(), before, before, weights)
    xyxy = torch.tensor([[0, 0, 0.5, 1], [0, 0, 0.2, 1], [0.5, 0, 0.75, 1], [0.75, 0, 1, 1]])
    found = own_phrase_margins([merge], xyxy, ["man", "his hat", "dog", "man"])
    # The first man's box holds the hat, and the two men share a phrase: those are no pairs.
    assert found.tolist() == pytest.approx([0.4, 0.6, 0.5, -0.3, 0.4, 0.2, 0.4, -0.2, -0.4])


def test_the_modules_own_loss_is_the_terms():
    host, preprocessor = make_host(tob__layers=[3], **SUPERVISED)
    module, inputs = host.trunk.blurring["3"], []
    for norm in (module.text_norm, module.visual_norm):
        norm.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    batch = make_batch(preprocessor)
    output = host(batch)
    term = make_objective(relevance=1.0)(host, output, TARGETS, boxes.area(TARGETS)).terms
    (text, tokens), words, before = inputs, batch.token_valid, output.merges[0].before
    own = module.loss(tokens, text, before.box_mask(TARGETS), words, before.valid)
    torch.testing.assert_close(own, term["relevance"])


def test_the_stacked_layers_give_each_layers_own_loss_and_gate():
    host, preprocessor = make_host(tob__layers=[1, 2, 3], **SUPERVISED)
    output = unsettle(host)(make_batch(preprocessor))
    loss = make_objective(relevance=1.0)(host, output, TARGETS, boxes.area(TARGETS))
    figures, layers = dict(zip(*pass_metrics(loss, output, TARGETS), strict=True)), []
    for merge in output.merges:
        real = merge.before.valid
        layers.append(relevance_loss(merge.logits, merge.before.box_mask(TARGETS), real))
        rows = [weights[own] for weights, own in zip(merge.weights, real, strict=True)]
        expected = torch.tensor([[row.mean(), row.std(correction=0)] for row in rows]).mean(dim=0)
        found = [figures[f"gate_{name}/layer{merge.layer}"] for name in ("mean", "spread")]
        torch.testing.assert_close(torch.stack(found), expected)
    torch.testing.assert_close(loss.terms["relevance"], torch.stack(layers).mean(dim=0))


@pytest.mark.parametrize("name", HOSTS.names())
def test_every_hosts_weights_learn_the_box_from_the_term_alone(name):
    host, preprocessor = make_host(f"{name}-tiny", **SUPERVISED)
    batch, objective = make_batch(preprocessor), make_objective(relevance=1.0)
    own = [w for m in host.modules() if isinstance(m, TokenBlurring) for w in m.parameters()]
    host.requires_grad_(False)
    optimiser = torch.optim.Adam([weight.requires_grad_() for weight in own], lr=0.01)
    found = []
    for _ in range(4):
        output = host(batch)
        found.append(weights_auc(output.merges, TARGETS).mean())
        assert not output.boxes.requires_grad, "no token is scaled"
        optimiser.zero_grad()
        objective(host, output, TARGETS, boxes.area(TARGETS)).total.backward()
        optimiser.step()
    assert all(weight.grad.any() for weight in own) and found[-1] > found[0]


def test_without_tob_the_term_is_nothing_and_there_is_no_auc():
    host, preprocessor = make_host(tob__enabled=False)
    output = host(make_batch(preprocessor))
    loss = make_objective(relevance=1.0)(host, output, TARGETS, boxes.area(TARGETS))
    assert not loss.terms["relevance"].any() and weights_auc(output.merges, TARGETS).isnan().all()


def test_a_supervised_gate_that_nothing_would_train_is_refused():
    with pytest.raises(UsageError, match=r"learns from loss\.relevance, which is 0"):
        settings_for(tob__gate="supervised", loss__relevance=0.0)


@pytest.mark.parametrize("rounds", [1, 2, 3, 6])
def test_rounds_are_matchings_of_the_groups_means_whatever_the_padding(rounds):
    torch.manual_seed(rounds)
    counts = [1, 2, 7, 16, 23]
    features, weights = torch.randn(5, 23, 4).double(), torch.rand(5, 23).double()
    valid = torch.arange(23) < torch.tensor(counts)[:, None]
    r = [MAX_MERGES["tob"](count, rounds) for count in counts]
    together = plan_merges(features, weights, r, 0.4, valid, rounds=rounds)[0]
    for row, count in enumerate(counts):
        groups, left = [[n] for n in range(count)], r[row]
        for rounds_left in range(rounds, 0, -1):
            now = math.ceil(left / rounds_left)
            means = (torch.stack([x[row, g].mean(0) for g in groups]) for x in (features, weights))
            step, length = plan_merges(*(each[None] for each in means), now, 0.4)
            joined = [[] for _ in range(length)]
            for group, place in zip(groups, step[0].tolist(), strict=True):
                joined[place] += group
            groups, left = joined, left - now
        assert len(groups) == count - r[row]
        assert all((together[row, group] == place).all() for place, group in enumerate(groups))


def test_rounds_spare_the_relevant_tokens_where_one_matching_cannot():
    torch.manual_seed(0)
    features, weights = torch.randn(1, 64, 8), (torch.arange(64)[None] < 8).float()

    def untouched(r, rounds):
        assignment = plan_merges(features, weights, r, 0.8, None, "max", rounds)[0][0]
        return int((assignment.bincount()[assignment[:8]] == 1).sum())

    assert untouched(32, rounds=1) <= 4 and untouched(44, rounds=8) == 8


@pytest.mark.parametrize(("pair_weight", "partner"), [("geometric", 1), ("max", 0)])
def test_only_the_geometric_mean_sends_a_relevant_token_into_the_background(pair_weight, partner):
    # Token 0's twin is token 1. Geometric: 0.5 * 1 - 0.5 * 0.9 loses to 0.5 * 0.6 - 0.5 * 0.09.
    features = torch.tensor([[[1, 0], [1, 0], [0.6, 0.8], [0.6, 0.8]]])
    weights = torch.tensor([[0.9, 0.9, 0.009, 0.009]])
    assignment = plan_merges(features, weights, 2, 0.5, pair_weight=pair_weight)[0]
    assert assignment.tolist() == [[partner, 0, 1, 1]]


@pytest.mark.parametrize("preset", ["tob-attbalance", "tob-fast", "tob-plus", "tob-demo"])
def test_our_presets_teach_the_weights_and_paper_undoes_it(preset):
    ours, literal = settings_for(preset), settings_for(preset, "paper")
    assert ours.loss.relevance and ours.model.tob.gate == "supervised"
    tob, papers = literal.model.tob, settings_for("tob", "paper").model.tob
    assert not literal.loss.relevance
    for key in ("gate", "alpha", "pair_weight", "rounds"):
        assert getattr(tob, key) == getattr(papers, key)
