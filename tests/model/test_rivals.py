"""ToMe and ToE against loops over their published descriptions."""

import pytest
import torch
from models import make_batch, make_host, unsettle
from torch.nn import functional

from model.inputs import normalised_canvases
from model.methods.rivals import plan_toe, plan_tome


def cosine(first, second):
    return functional.cosine_similarity(first, second, dim=0).item()


def tome_groups(keys, r):
    """The patches of each output token, with [CLS] at 0."""
    sources, targets = range(2, len(keys), 2), range(1, len(keys), 2)
    best = {a: max(targets, key=lambda b: cosine(keys[a], keys[b])) for a in sources}
    merged = sorted(sources, key=lambda a: -cosine(keys[a], keys[best[a]]))[:r]
    survivors = [[a] for a in sources if a not in merged]
    return survivors + [[b, *(a for a in merged if best[a] == b)] for b in targets]


def toe_groups(features, keep):
    kept = list(range(0, len(features), 4))
    for rounds_left in (2, 1):
        rest = [n for n in range(len(features)) if n not in kept]
        rest.sort(key=lambda n: max(cosine(features[n], features[k]) for k in kept))
        kept = sorted(kept + rest[: (keep - len(kept)) // rounds_left])
    nearest = [max(kept, key=lambda k: cosine(row, features[k])) for row in features]
    return [[n for n, target in enumerate(nearest) if target == k] for k in kept]


def groups_of(assignment, first=0):
    return [
        (first + (assignment == n).nonzero()[:, 0]).tolist() for n in range(assignment.max() + 1)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_plans_match_the_loops_on_padded_rows(seed):
    torch.manual_seed(seed)
    features, counts = torch.randn(3, 14, 6), [13, 8, 11]
    valid = torch.arange(13) < torch.tensor(counts)[:, None]
    tome = plan_tome(features, (torch.tensor([4, 4, 1]), 10), valid)
    toe = plan_toe(features[:, 1:], torch.tensor([9, 2, 8]), valid)
    for row, (count, r, keep) in enumerate(zip(counts, [4, 4, 1], [9, 2, 8], strict=True)):
        expected = tome_groups(features[row, : 1 + count], r)
        assert groups_of(tome[row, :count], first=1) == [sorted(group) for group in expected]
        assert groups_of(toe[row, :count]) == toe_groups(features[row, 1 : 1 + count], keep)


@torch.no_grad()
def test_tome_merges_by_size_inside_the_block_with_proportional_attention():
    rival = {"rival__method": "tome", "rival__r": 12, "rival__layers": [1, 2]}
    host, preprocessor = make_host(tob__enabled=False, **rival)
    batch = make_batch(preprocessor, [(50, 50)], [0], ["a"])
    vision = unsettle(host).trunk.vision_encoder
    tokens, sizes = (
        vision.embeddings(normalised_canvases(batch.pictures)[0][None])[0],
        torch.ones(65),
    )
    for number, layer in enumerate(vision.encoder.layer, 1):
        *linears, output = (m for m in layer.attention.modules() if isinstance(m, torch.nn.Linear))
        query, key, value = (
            f(layer.norm1(tokens)).view(-1, 4, 16).transpose(0, 1) for f in linears
        )
        mixed = (query @ key.mT / 4 + sizes.log()).softmax(-1) @ value
        tokens = tokens + layer.layer_scale1(output(mixed.transpose(0, 1).flatten(1)))
        if number < 3:
            groups = [[0], *tome_groups(key.mean(0), 12)]
            tokens = torch.stack(
                [sizes[group] @ tokens[group] / sizes[group].sum() for group in groups]
            )
            sizes = torch.stack([sizes[group].sum() for group in groups])
        tokens = tokens + layer.layer_scale2(layer.mlp(layer.norm2(tokens)))
    ours = host.encode_pictures(batch.pictures)[0]["layer3"]
    torch.testing.assert_close(ours, tokens, atol=1e-4, rtol=1e-4)
