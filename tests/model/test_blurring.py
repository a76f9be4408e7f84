"""Token Blurring against the paper's equations, written out as loops."""

import math

import pytest
import torch

from model import TokenBlurring, blur_tokens
from model.errors import ModelError


def blur_by_loop(features, weights, r, alpha):
    count = len(features)
    pairs = []
    for a in range(0, count, 2):
        scores = {}
        for b in range(1, count, 2):
            cosine = features[a] @ features[b] / (features[a].norm() * features[b].norm())
            scores[b] = (1 - alpha) * cosine + alpha * (1 - math.sqrt(weights[a] * weights[b]))
        if scores:
            partner = max(scores, key=scores.get)
            pairs.append((scores[partner], a, partner))
    merged_into = {a: b for _, a, b in sorted(pairs, reverse=True)[:r]}
    survivors = [n for n in range(count) if n not in merged_into]
    groups = [[n, *(a for a, b in merged_into.items() if b == n)] for n in survivors]
    new_weights = torch.stack([weights[group].mean() for group in groups])
    new_features = torch.stack([features[group].mean(dim=0) for group in groups])
    assignment = [survivors.index(merged_into.get(n, n)) for n in range(count)]
    return new_features * new_weights[:, None], new_weights, assignment


def draw(batch, count, seed=0):
    torch.manual_seed(seed)
    return torch.randn(batch, count, 5).double(), torch.rand(batch, count).double()


def test_a_case_worked_by_hand():
    features = torch.tensor([[[1.0, 0], [3, 0], [0, 1], [1, 1]]])
    weights = torch.tensor([[0.2, 0.4, 0.9, 0.8]])
    out, out_weights, assignment = blur_tokens(features, weights, r=1)
    assert assignment.tolist() == [[0, 0, 1, 2]]
    torch.testing.assert_close(out_weights, torch.tensor([[0.3, 0.9, 0.8]]))
    torch.testing.assert_close(out, torch.tensor([[[0.6, 0], [0, 0.9], [0.8, 0.8]]]))


@pytest.mark.parametrize("alpha", [0, 0.3, 0.9])
@pytest.mark.parametrize(("count", "r"), [(12, 3), (13, 7), (13, 0), (9, 100), (2, 1), (1, 1)])
def test_matches_the_loop(count, r, alpha):
    features, weights = draw(3, count)
    out, out_weights, assignment = blur_tokens(features, weights, r, alpha)
    for row in range(3):
        expected = blur_by_loop(features[row], weights[row], r, alpha)
        torch.testing.assert_close(out[row], expected[0])
        torch.testing.assert_close(out_weights[row], expected[1])
        assert assignment[row].tolist() == expected[2]


@pytest.mark.parametrize("seed", range(20))
def test_each_padded_row_matches_the_loop_on_its_real_tokens(seed):
    features, weights = draw(4, 15, seed)
    counts, r = torch.randint(1, 16, (4,)), torch.randint(0, 10, (4,))
    valid = torch.arange(15) < counts[:, None]
    features[~valid] = torch.nan
    out, out_weights, assignment = blur_tokens(features, weights, r, 0.3, valid)
    assert 0 <= assignment.min() <= assignment.max() < out.shape[1]
    for row, count in enumerate(counts):
        expected = blur_by_loop(features[row, :count], weights[row, :count], r[row], 0.3)
        real = len(expected[0])
        torch.testing.assert_close(out[row, :real], expected[0])
        assert assignment[row, :count].tolist() == expected[2]
        assert not out[row, real:].any() and not out_weights[row, real:].any()


def test_gradients_reach_features_and_weights():
    features, weights = (t.requires_grad_() for t in draw(2, 7))
    assert torch.autograd.gradcheck(lambda f, w: blur_tokens(f, w, 2)[:2], (features, weights))


def test_a_wrong_shape_is_named():
    with pytest.raises(ModelError, match=r"\[2, 7, 5\], \[2, 6\]"):
        blur_tokens(torch.ones(2, 7, 5), torch.ones(2, 6))


@pytest.mark.parametrize("gate", ["literal", "normalised", "none"])
@pytest.mark.parametrize("pooling", ["average", "max", "attention"])
def test_the_module_follows_equation_3_and_ignores_text_padding(pooling, gate):
    torch.manual_seed(0)
    module = TokenBlurring(5, 6, width=4, r=2, pooling=pooling, gate=gate).double()
    features, text = draw(2, 9)[0], torch.randn(2, 4, 6).double()
    lengths = [4, 2]
    out, _, _ = module(features, text, torch.arange(4) < torch.tensor(lengths)[:, None])

    def norm(rows):
        centred = rows - rows.mean(-1, keepdim=True)
        return rows if gate == "literal" else centred / (rows.var(-1, False, True) + 1e-5).sqrt()

    for row, length in enumerate(lengths):
        words = norm(text[row, :length])
        table = module.visual_projection(norm(features[row])) @ module.text_projection(words).T
        if pooling == "attention":
            pooled = table @ module.word_score(words)[:, 0].softmax(0)
        else:
            pooled = table.mean(1) if pooling == "average" else table.amax(1)
        weights = (pooled if gate == "literal" else pooled / 2 + 4).sigmoid().detach()
        gated, merged_weights, _ = blur_by_loop(features[row], weights, 2, 0.3)
        expected = gated / merged_weights[:, None] if gate == "none" else gated
        torch.testing.assert_close(out[row], expected)
