"""Maps from outputs made by hand, as any host might give them."""

import numpy as np
import pytest
import torch

from model.coverage import Coverage
from model.explain import attention_maps, explain, merge_maps
from model.host import HostOutput, Merge
from model.inputs import Frame, patch_boxes

FULL = Frame(8, 4, 0, 0, 8, 4)


def level(frame, patch, rows=1):
    return Coverage.unmerged(patch_boxes(frame, patch).expand(rows, -1, -1))


def output(shares, coverage):
    """`shares` is [layers, B, N]."""
    logits = torch.tensor(shares).log().unsqueeze(2).expand(-1, -1, 2, -1)
    return HostOutput(torch.zeros(1, logits.shape[1], 4), logits, coverage, [])


def blocks(values, side):
    return np.kron(values, np.ones((side, side)))


def test_levels_of_different_patch_sizes_add_up():
    coverage = Coverage.concatenate([level(FULL, 4), level(FULL, 2)])
    shares = [0.32, 0.16, 0, 0, 0, 0.4, 0.12, 0, 0, 0]
    [found] = attention_maps(output([[shares]], coverage), 0, FULL)
    wanted = blocks([[0.02, 0.01]], 4) + blocks([[0, 0, 0, 0.1], [0.03, 0, 0, 0]], 2)
    assert found == pytest.approx(wanted)


def test_padding_gets_no_pixel_and_no_attention():
    # Rows 3 and 4 of the canvas hold the picture: half of each of the two middle rows of patches.
    frame = Frame(4, 8, 0, 3, 4, 2)
    shares = [9.0, 9, 1, 2, 3, 4, 9, 9]
    [found] = attention_maps(output([[shares]], level(frame, 2)), 0, frame)
    assert found == pytest.approx(np.repeat([[1, 2], [3, 4]], 2, axis=1) / 20)


def test_a_merged_token_spreads_its_attention_over_its_patches_in_its_own_row():
    assignment = torch.tensor([[0, 0, 0, 0, 1, 1, 1, 1], [1, 0, 0, 0, 0, 0, 0, 1]])
    coverage = level(FULL, 2, rows=2).merged(assignment, 2)
    shares = [[[0.5, 0.5], [0.6, 0.4]], [[0.5, 0.5], [0.0, 1.0]]]
    first, second = attention_maps(output(shares, coverage), 1, FULL)
    corners = blocks([[1, 0, 0, 0], [0, 0, 0, 1]], 2)
    assert first == pytest.approx(np.where(corners, 0.4 / 8, 0.6 / 24))
    assert second == pytest.approx(corners / 8)


@pytest.mark.parametrize("weighted", [True, False])
def test_a_second_merge_is_traced_back_to_the_patches(weighted):
    before = level(FULL, 2).merged(torch.tensor([[0, 0, 1, 2, 3, 3, 3, 4]]), 5)
    assignment = torch.tensor([[2, 0, 1, 2, 3]])
    weights = torch.tensor([[0.0, 0.25, 0.5, 0.75, 1.0]], dtype=torch.bfloat16)
    merge = Merge(
        "tob", 8, assignment, before, before.merged(assignment, 4), weights if weighted else None
    )
    found = merge_maps(merge, 0, FULL)
    assert (found.layer, found.tokens_before, found.tokens_after) == (8, 5, 4)
    assert np.array_equal(found.tokens, blocks([[2, 2, 0, 1], [2, 2, 2, 3]], 2))
    assert np.array_equal(found.patches, blocks([[5, 5, 1, 1], [5, 5, 5, 1]], 2))
    if weighted:
        assert np.array_equal(found.weights, blocks([[0, 0, 1, 2], [3, 3, 3, 4]], 2) / 4)
    else:
        assert found.weights is None


def test_a_real_models_maps_hold_the_in_box_attention_that_evaluate_wrote(grounder, evaluated):
    path, lines = next(iter(evaluated.items()))
    for found, line in zip(explain(grounder, path, [n["text"] for n in lines]), lines, strict=True):
        _, height, width = found.attention.shape
        x1, y1, x2, y2 = (
            np.array(line["true_xyxy"]) / (line["image_size"] * 2) * ((width, height) * 2)
        )
        across, down = (
            np.diff(np.arange(n + 1).clip(low, high))
            for n, low, high in ((width, x1, x2), (height, y1, y2))
        )
        assert down @ found.attention @ across == pytest.approx(line["attention_in_box"], abs=1e-4)
        assert found.attention.sum(axis=(1, 2)) == pytest.approx(1, abs=1e-4)
        assert found.bbox_xyxy == pytest.approx(line["bbox_xyxy"], abs=0.01)
        assert [merge.layer for merge in found.merges] == grounder.host.config.tob.layers
        assert all(len(np.unique(m.tokens)) == m.tokens_after for m in found.merges)
