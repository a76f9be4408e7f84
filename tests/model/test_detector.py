"""`model.decoder: detector`, the network of the preset `small`."""

import numpy as np
import pytest
import test_host_contract as contract
import torch
from models import (
    PHRASES,
    make_batch,
    make_host,
    make_objective,
    noise,
    real_host,
    settings_for,
    unsettle,
)
from PIL import Image, ImageDraw
from torch.nn import functional

from model import Grounder, boxes
from model.errors import ModelError
from model.frames import cut_patches, filled_frame
from model.hosts.small import choices, layout, refiner, spans
from model.hosts.small.detector import class_logits
from model.hosts.small.pool import pool_places
from model.hosts.small.ranker import Words, untrained_logits
from model.inputs import normalised_canvases
from model.objective import TrueBoxes
from model.prediction.untrained import build_untrained, untrained_config
from stages.common.errors import UsageError


@pytest.fixture
def small(tiny_detector):
    return lambda **changes: make_host("small", **tiny_detector[1] | changes)


@pytest.mark.parametrize("changes", [{}, {"tob__enabled": False, "padding": "keep"}], ids=str)
def test_it_keeps_the_contract_of_a_host(small, changes, tmp_path):
    def case():
        host, preprocessor = small(**changes, dropout=0.0)
        return unsettle(host), preprocessor, make_batch(preprocessor)

    contract.test_a_prediction_is_the_same_alone_and_in_a_batch_that_shares_pictures(case())
    contract.test_a_saved_model_loads_whole(case(), tmp_path)
    contract.test_box_masks_follow_the_merges(case())
    contract.test_the_momentum_model_replays_the_merges_and_bf16_runs(case())
    contract.test_a_step_reads_nothing_back_and_leaves_nothing_on_the_cpu(case())
    host, _, batch = case()
    objective, targets = make_objective(relevance=1.0, layers=1), contract.TARGETS
    loss = objective(host.train(), host(batch), targets, boxes.area(targets)).total
    trained = [weight for weight in host.parameters() if weight.requires_grad]
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, trained))
    assert not any(weight.requires_grad for weight in host.picture_parameters())


@torch.no_grad()
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_boxes_and_every_spans_logits_are_the_librarys(tiny_detector, small, real):
    from transformers import OwlViTForObjectDetection

    host, preprocessor = real_host("small", image_size=160) if real else small()
    model = tiny_detector[0]
    if real:
        model = OwlViTForObjectDetection.from_pretrained(host.config.vision_encoder).eval()
    batch = make_batch(preprocessor, [(100, 40)], [0, 0], ["blue", "the small green triangle"])
    (encoded,) = host.encode_pictures(batch.pictures)
    read, words = host.spans(host.text_encoder, batch.token_ids, batch.token_valid)
    assert words.tolist() == [[True, False, False, False], [True] * 4]
    batched = spans._read(host.text_encoder, batch.token_ids, batch.token_valid.sum(dim=1))
    torch.testing.assert_close(batched[words], read[words], atol=1e-4, rtol=1e-4)

    texts = ["the small green", "green", "small green"]
    ours = class_logits(
        encoded["classes"] @ host.heads.queries(read[1, 2]).T, encoded["shift_scale"]
    )
    (canvas,) = normalised_canvases(batch.pictures, host.trunk.normalisation)
    features = model.image_embedder(canvas[None], interpolate_pos_encoding=True)[0]
    flat = features.flatten(1, 2)
    theirs = model.box_predictor(flat, features, interpolate_pos_encoding=True)[0]
    expected = boxes.cxcywh_to_xyxy(theirs).clamp(0, 1)
    torch.testing.assert_close(encoded["boxes"], expected, atol=1e-4, rtol=0)
    for column, text in enumerate(texts):
        tokens = model.owlvit.text_model(torch.tensor([preprocessor.tokenizer(text).input_ids]))[0]
        query = model.owlvit.text_projection(tokens[:, -1:])
        theirs = model.class_predictor(flat, query)[0][0, :, 0]
        torch.testing.assert_close(ours[:, column], theirs, atol=2e-3, rtol=0)


def test_duplicates_are_those_of_greedy_suppression():
    corners = torch.rand(20, 12, 2, generator=torch.Generator().manual_seed(0)) * 0.6
    xyxy = torch.cat([corners, corners + 0.1 + corners.flip(0) / 2], dim=-1)
    logits = torch.randn(20, 12, generator=torch.Generator().manual_seed(1))
    order, is_distinct = choices.nms(xyxy, logits)
    assert not is_distinct.all()
    for row, own in enumerate(xyxy):
        kept = []
        for n in logits[row].argsort(descending=True).tolist():
            smaller = boxes.area(own[kept]).minimum(boxes.area(own[n]))
            covered = boxes.intersection(own[kept], own[n]) >= 0.85 * smaller
            if not (covered | (boxes.iou(own[kept], own[n]) > 0.5)).any():
                kept.append(n)
        assert order[row][is_distinct[row]].tolist() == kept


def test_two_boxes_that_agree_beat_one_that_is_likelier():
    xyxy = torch.tensor([[[0.0, 0, 0.2, 0.2], [0.5, 0.5, 0.9, 0.9], [0.5, 0.5, 0.9, 0.92]]])
    box, chance = choices.box_voting(xyxy, torch.tensor([[0.4, 0.3, 0.3]]).log())
    assert box[0].tolist() == pytest.approx([0.5, 0.5, 0.9, 0.91], abs=1e-3)
    assert chance.item() == pytest.approx(0.6)


def test_a_merged_token_offers_only_its_best_box():
    places, prior = pool_places(torch.tensor([[1.0, 4, 3, 2]]), torch.tensor([[0, 1, 1, 2]]))
    assert places[prior > choices.UNUSED].tolist() == [1, 3, 0]


@pytest.mark.parametrize(
    ("word", "expected"), [("left", 0), ("right", 2), ("middle", 1), ("top", 2), ("large", 0)]
)
def test_words_of_place_choose_among_equal_rivals_before_any_training(word, expected):
    xyxy = torch.tensor([[[0.0, 0.5, 0.3, 0.9], [0.4, 0.4, 0.6, 0.7], [0.7, 0.1, 0.9, 0.3]]])
    classes = torch.tensor([[[float(name == word) for name in layout.WORD_CLASSES]]])
    words = Words(classes, torch.empty(0))
    logits = untrained_logits(xyxy, torch.zeros(1, 3), words, layout.first_preferences())
    assert logits.argmax() == expected


def test_the_refiners_crops_are_torchs_for_pictures_of_unequal_shape():
    pictures = [torch.from_numpy(noise(*shape)) for shape in ((20, 30), (40, 10))]
    table = cut_patches(pictures, [filled_frame(30, 20), filled_frame(10, 40)], 5)
    table, rows = torch.from_numpy(table), [[0, 6, 4], [1, 2, 8]]
    xyxy = torch.tensor([[0.2, 0.1, 0.7, 0.5], [-0.1, 0.6, 0.8, 1.2]])
    crops = refiner.sample(table, torch.tensor(rows), xyxy)
    for crop, picture, (x1, y1, x2, y2) in zip(crops, pictures, 2 * xyxy - 1, strict=True):
        axes = torch.linspace(x1, x2, refiner.CROP[1]), torch.linspace(y1, y2, refiner.CROP[0])
        grid = torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1)[None]
        pixels = picture.permute(2, 0, 1)[None].float()
        expected = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        torch.testing.assert_close(crop, expected[0], atol=0.01, rtol=0)


@pytest.mark.slow
def test_it_learns_lines_thinner_than_a_patch_several_of_them_and_their_absence(small):
    host, preprocessor = small(dropout=0.0)
    lines = torch.tensor([[8, 11, 40, 14], [20, 34, 60, 37], [4, 50, 30, 53]])
    page = np.full((64, 64, 3), 255, "u1")
    for x1, y1, x2, y2 in lines.tolist():
        page[y1:y2, x1:x2] = 0
    phrases = ["blue", "right top", "the red circle"]
    batch = preprocessor.batch([preprocessor.picture(page)], [0, 0, 0], phrases)
    valid = torch.tensor([[1, 0], [1, 1], [0, 0]]).bool()
    truth = TrueBoxes(lines[torch.tensor([[0, 0], [1, 2], [0, 0]])] / 64, valid)
    targets = torch.tensor([lines[0].tolist(), [4, 34, 60, 53]]) / 64
    optimizer = torch.optim.Adam([w for w in host.parameters() if w.requires_grad], 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)
    objective, encoded = make_objective(relevance=1.0), host.encode_pictures(batch.pictures)
    for _ in range(200):
        output = host.train()(batch, encoded)
        objective(host, output, targets, boxes.area(targets), true_boxes=truth).total.backward()
        optimizer.step(), optimizer.zero_grad(), schedule.step()
    one, two, none = Grounder(host, preprocessor.tokenizer).predict(page, phrases)
    assert [len(each.matches) for each in (one, two, none)] == [1, 2, 0]
    answers = torch.tensor([one.bbox_xyxy, two.bbox_xyxy])
    assert boxes.iou(answers, targets * 64).min() > 0.6
    found = torch.tensor([match.bbox_xyxy for match in two.matches])
    assert boxes.iou(found[:, None], lines[1:].float()).amax(dim=0).min() > 0.5


@torch.no_grad()
def test_the_score_before_training_is_that_of_the_untrained_model(small):
    host, preprocessor = small()
    batch = make_batch(preprocessor)
    untrained = build_untrained(host.config.replace(tob=untrained_config().tob))[0].eval()
    for weight in host.parameters():
        weight += 0.1 * weight.requires_grad
    output = host(batch)
    torch.testing.assert_close(output.untrained_box, untrained(batch).boxes[-1])
    assert not torch.allclose(output.untrained_box, output.boxes[-1], atol=1e-3)


def test_the_untrained_model_is_the_presets_start():
    preset, start = settings_for("small").architecture(), untrained_config()
    assert all(
        getattr(preset, key) == getattr(start, key) for key in start.model_fields_set - {"tob"}
    )


@pytest.mark.slow
def test_the_untrained_model_finds_a_phrase_with_no_labels():
    try:
        grounder = Grounder.from_pretrained("untrained", device="cpu")
    except ModelError as error:
        assert "cannot load" in str(error)
        pytest.skip(f"the pretrained weights cannot be had: {error}")
    picture, left, right = (
        Image.new("RGB", (640, 480), "white"),
        (60, 90, 200, 230),
        (420, 60, 560, 200),
    )
    square = (250, 300, 390, 440)
    draw = ImageDraw.Draw(picture)
    draw.ellipse(left, "red"), draw.ellipse(right, "red"), draw.rectangle(square, "blue")
    phrases = ["the left red circle", "red circle on the right", "a blue square", "a giraffe"]
    *found, absent = grounder.predict(picture, phrases)
    answers = torch.tensor([each.bbox_xyxy for each in found])
    assert boxes.iou(answers, torch.tensor([left, right, square]).float()).min() > 0.8
    assert [len(each.matches) for each in (*found, absent)] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("size", "grid"),
    [((640, 427), (8, 8)), ((100, 400), (16, 4)), ((900, 400), (5, 12)), ((1, 9000), (64, 1))],
)
def test_a_long_picture_keeps_its_shape_and_the_squares_number_of_tokens(small, size, grid):
    assert small()[1].frame(*size).grid(8) == grid


def test_an_odd_phrase_and_a_one_token_picture_get_a_box(small):
    host, preprocessor = small(image_size=16)
    grounder = Grounder(unsettle(host), preprocessor.tokenizer)
    for found in grounder.predict(noise(1, 1), ["\u200b", "[SEP]", PHRASES[0]]):
        assert np.isfinite([*found.bbox_xyxy, found.score]).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"vision_encoder": "scratch:dinov2-tiny"},
        {"text_encoder": "scratch:bert-tiny"},
        {"frozen_vision_layers": 1},
        {"frozen_text": False},
        {"tob__layers": [1, 2]},
    ],
    ids=str,
)
def test_what_would_change_the_detector_is_refused_with_a_way_on(small, changes):
    key = next(iter(changes)).replace("__", ".")
    with pytest.raises(ModelError, match=f"model.{key}: .*tob-voting"):
        small(**changes)


def test_paper_turns_it_off_and_other_hosts_refuse_it():
    assert settings_for("small", "paper").model.decoder == "paper"
    with pytest.raises(UsageError, match="host transvg does not read it"):
        settings_for("transvg-tiny", decoder="detector")
