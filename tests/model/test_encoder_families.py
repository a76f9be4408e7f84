"""Each family of encoders, against transformers' own output and under both methods."""

import json

import pytest
import torch
import transformers
from models import PHRASES, make_batch, make_host, make_objective, real_host, unsettle
from transformers import AutoConfig, AutoModel, AutoTokenizer

from model import MomentumModel
from model.inputs import IMAGENET, normalised_canvases
from model.parts.stream import TokenStream
from model.parts.text import read_text
from model.pretrained.vocabularies import word_tokenizer
from model.storage import load_model, save_model
from stages.runtime.frozen_cache import FrozenCache

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
VISION = {**SIZES, "num_hidden_layers": 3, "image_size": 48, "patch_size": 8}
TEXT = {**SIZES, "num_hidden_layers": 1, "vocab_size": 120, "max_position_embeddings": 128}
TEXT |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
PAIRED = ("clip", "siglip", "siglip2", "owlvit")
TYPES = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit", *PAIRED)
TARGETS = torch.tensor([[0.3, 0.3, 0.6, 0.7]] * 4)


@pytest.fixture(scope="module", params=TYPES)
def checkpoint(request, tmp_path_factory):
    """A small random model as its publisher would save it, and the settings that name it."""
    model_type, folder = request.param, tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    if model_type in PAIRED:
        vision = VISION | ({"num_patches": 36} if model_type == "siglip2" else {})
        config = AutoConfig.for_model(model_type, vision_config=vision, text_config=TEXT)
        word_tokenizer(PHRASES).save_pretrained(folder)
    else:
        registers = {"num_register_tokens": 2} if "3" in model_type else {}
        config = AutoConfig.for_model(model_type, **VISION, **registers)
    kind = (
        transformers.OwlViTForObjectDetection if model_type == "owlvit" else AutoModel.from_config
    )
    model = unsettle(kind(config)).eval()
    model.save_pretrained(folder)
    roles = ("vision_encoder", "text_encoder") if model_type in PAIRED else ("vision_encoder",)
    return getattr(model, "owlvit", model), dict.fromkeys(roles, str(folder))


def their_tokens(model, pixels):
    """The last layer's tokens after the final norm, from the library's own forward pass."""
    tower, model_type = getattr(model, "vision_model", model), model.config.model_type
    if model_type == "siglip2":
        patch = tower.config.patch_size
        cells = pixels.unfold(2, patch, patch).unfold(3, patch, patch).permute(0, 2, 3, 4, 5, 1)
        flat = cells.flatten(3).flatten(1, 2)
        return tower(flat, torch.ones(flat.shape[:2]), torch.tensor([cells.shape[1:3]]))[0]
    resize = {} if model_type.startswith("dino") else {"interpolate_pos_encoding": True}
    tokens = tower(pixels, **resize)[0]
    return tower.post_layernorm(tokens) if model_type in ("clip", "owlvit") else tokens


def assert_same_as_the_library(host, preprocessor, model, tolerance):
    batch, trunk = make_batch(preprocessor), host.trunk
    canvases = normalised_canvases(batch.pictures, trunk.normalisation)
    for encoded, canvas in zip(host.encode_pictures(batch.pictures), canvases, strict=True):
        ours = trunk.normalise(encoded[f"layer{trunk.depth}"])
        theirs = their_tokens(model, canvas[None])[0]
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=tolerance)
    if not hasattr(model, "text_model"):
        return
    words = read_text(host.text_encoder, batch)[0]
    for row, phrase in enumerate(PHRASES):
        length = model.text_model.config.max_position_embeddings
        padding = "max_length" if "siglip" in model.config.model_type else False
        ids = preprocessor.tokenizer([phrase], padding=padding, max_length=length).input_ids
        theirs, real = model.text_model(torch.tensor(ids))[0][0], batch.token_valid[row]
        torch.testing.assert_close(
            words[row, real], theirs[: real.sum()], atol=tolerance, rtol=1e-3
        )


@torch.no_grad()
@pytest.mark.parametrize("padding", ["drop", "keep"])
def test_unequal_pictures_in_one_batch_give_the_librarys_tokens(checkpoint, padding):
    model, names = checkpoint
    host, preprocessor = make_host(
        **names, padding=padding, max_text_tokens=100, tob__enabled=False
    )
    assert_same_as_the_library(host, preprocessor, model, 1e-4)


@pytest.mark.parametrize("rival", ["none", "tome", "toe"])
def test_it_trains_with_both_methods_and_no_row_depends_on_another(checkpoint, rival):
    merging = {"rival__method": rival, "rival__r": 4, "rival__layers": [1]}
    host, preprocessor = make_host(**checkpoint[1], **merging)
    batch = make_batch(preprocessor)
    host.checkpoint_gradients(True)
    output = host(batch)
    targets = MomentumModel(unsettle(make_host(**checkpoint[1], **merging)[0]))(
        batch, None, output.merges
    )
    loss = make_objective(layers=2)(host, output, TARGETS, torch.ones(4), targets.attention_logits)
    loss.total.backward()
    assert [n for n, w in host.named_parameters() if w.requires_grad and w.grad is None] == []
    assert [merge.layer for merge in output.merges if merge.method == "tob"] == [2, 3]
    alone = host(preprocessor.batch(batch.pictures[1:2], [0], PHRASES[2:3]))
    torch.testing.assert_close(alone.boxes[:, 0], output.boxes[:, 2], atol=1e-4, rtol=0)


@torch.no_grad()
def test_it_is_saved_whole_and_its_frozen_layers_are_cached(checkpoint, tmp_path):
    host, preprocessor = make_host(**checkpoint[1], frozen_vision_layers=2)
    batch = make_batch(preprocessor)
    expected = host(batch).boxes
    save_model(tmp_path / "saved", host, preprocessor.tokenizer, {})
    assert not (tmp_path / "saved/code").exists()
    loaded = load_model(tmp_path / "saved")[0].eval()
    torch.testing.assert_close(loaded(batch).boxes, expected)
    assert loaded.pretraining_sets() == host.pretraining_sets()
    assert not any(weight.requires_grad for weight in host.picture_parameters())
    cached = FrozenCache(host, tmp_path / "features", "fp32")(batch.pictures)
    torch.testing.assert_close(host.eval()(batch, cached).boxes, expected, atol=0.02, rtol=0)


def test_a_merged_token_is_rotated_from_the_mean_of_its_patches():
    _, preprocessor = make_host()
    layout = make_batch(preprocessor, [(16, 64)], [0], ["a"]).layout  # 2 x 8 patches
    stream = TokenStream(layout, None, 0, None)
    stream.record("tob", 1, lambda _: torch.tensor([[8, *range(15)]]))  # joins 0 to 9
    assert stream.centres()[0, [0, 8]].tolist() == [[0.25, 3 / 16], [0.5, 2 / 16]]


def test_a_vit_takes_its_checkpoints_normalisation_and_keeps_it(tmp_path):
    AutoModel.from_config(AutoConfig.for_model("vit", **VISION)).save_pretrained(tmp_path / "vit")
    stated = {"image_mean": IMAGENET.mean, "image_std": IMAGENET.std}
    (tmp_path / "vit/preprocessor_config.json").write_text(json.dumps(stated))
    host, preprocessor = make_host(vision_encoder=str(tmp_path / "vit"))
    save_model(tmp_path / "saved", host, preprocessor.tokenizer, {})
    assert load_model(tmp_path / "saved")[0].trunk.normalisation == IMAGENET


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "paired", "saw"),
    [
        ("facebook/dinov2-with-registers-small", False, False),
        ("google/vit-base-patch16-224", False, False),
        ("google/siglip2-base-patch16-224", True, False),
        ("google/owlvit-base-patch32", True, True),
    ],
)
def test_real_weights_give_the_librarys_tokens(name, paired, saw):
    text = {"text_encoder": name, "max_text_tokens": 16} if paired else {}
    host, preprocessor = real_host(vision_encoder=name, **text, image_size=224, tob__enabled=False)
    assert_same_as_the_library(host, preprocessor, AutoModel.from_pretrained(name), 2e-3)
    stated = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
    expected = torch.tensor([stated["image_mean"], stated["image_std"]])
    torch.testing.assert_close(torch.tensor(host.trunk.normalisation), expected)
    assert ("Visual Genome" in host.pretraining_sets()) == saw
    if paired:
        ids = make_batch(preprocessor, [(8, 8)], [0], ["The Red bus"]).token_ids.tolist()
        assert ids == AutoTokenizer.from_pretrained(name)(["the red bus"]).input_ids


@pytest.mark.parametrize("training", [False, True])
def test_bert_is_read_as_transformers_does_with_the_same_dropout(training):
    host, preprocessor = make_host("tob-narrow")
    encoder, batch = unsettle(host).train(training).text_encoder, make_batch(preprocessor)
    found = []
    for read in (read_text, lambda *_: encoder(batch.token_ids, attention_mask=batch.token_valid)):
        torch.manual_seed(0)
        output = read(encoder, batch)
        first = encoder.encoder.layer[0].attention.self.value.weight
        gradient = torch.autograd.grad(output[0][..., 0].sum(), first)
        found.append((output.last_hidden_state, output.pooler_output, gradient))
    torch.testing.assert_close(*found)
