"""Other projects' weights: loaded strictly, and run as their own code runs them."""

import io
import re
from argparse import Namespace

import pytest
import torch
from huggingface_hub import hf_hub_download
from models import make_batch, make_host, real_host, unsettle
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from torch import nn
from torch.nn import functional
from transformers import AutoModel, CLIPConfig, CLIPModel

from model.errors import ModelError
from model.inputs import normalised_canvases
from model.parts.positions import sine_positions
from model.storage import load_model, save_model

LIGHT = {"text_encoder": "scratch:bert-tiny", "image_size": 96, "tob__enabled": False}
DETR = "facebook/detr-resnet-50"


def canvas(batch):
    return normalised_canvases(batch.pictures)[0][None]


def is_loaded(host, module):
    return {id(w) for w in module.parameters()} <= {id(w) for w in host.pretrained_parameters()}


@pytest.mark.slow
@torch.no_grad()
def test_resnet_is_the_librarys_and_random_detr_layers_train_as_new_parts():
    host, preprocessor = real_host("transvg-r50", **LIGHT)
    batch, trunk = make_batch(preprocessor), host.train().trunk
    theirs = AutoModel.from_pretrained("microsoft/resnet-50")(canvas(batch)).last_hidden_state
    expected = trunk.projection(theirs.flatten(2).mT)[0]
    tokens = trunk.embed(preprocessor.cut(batch).pictures)
    torch.testing.assert_close(tokens[0, : len(expected)], expected)
    assert is_loaded(host, trunk.vision_encoder) and not is_loaded(host, trunk.layers)
    assert "started random" in host.departures()[0] and not host.pretraining_sets()
    trained = [name for name, w in trunk.vision_encoder.named_parameters() if w.requires_grad]
    assert not [name for name in trained if re.search(r"normalization|embedder|stages\.0", name)]
    assert len(trained) == 42


def original_layout(hub):
    """The hub's tensors under the names of DETR's own checkpoints."""
    names = {
        "model.backbone.conv_encoder.model": "backbone.0.body",
        "model.input_projection": "input_proj",
        "model.encoder": "transformer.encoder",
        "model.decoder": "transformer.decoder",
        "model.query_position_embeddings": "query_embed",
        "class_labels_classifier": "class_embed",
        "bbox_predictor": "bbox_embed",
        "self_attn_layer_norm": "norm1",
        "final_layer_norm": "norm2",
        ".fc": ".linear",
    }
    weights = {}
    for key, value in hub.items():
        if ".q_proj." in key:
            value = torch.cat([hub[key.replace("q_proj", f"{part}_proj")] for part in "qkv"])
        if not re.search(r"\.[kv]_proj\.", key):
            for old, new in {**names, "q_proj.": "in_proj_"}.items():
                key = key.replace(old, new)
            weights[key] = value
    return weights


def detr_by_hand(weights, pixels):
    """ResNet-50 and the first encoder layer, straight from the original layout."""

    def convolve(x, name, norm, stride=1):
        kernel = weights[f"backbone.0.body.{name}.weight"]
        parts = ("running_mean", "running_var", "weight", "bias")
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(x, *(weights[f"backbone.0.body.{norm}.{p}"] for p in parts))

    x = functional.max_pool2d(convolve(pixels, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, depth in enumerate((3, 4, 6, 3), 1):
        for block in range(depth):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = convolve(x, f"{at}.conv1", f"{at}.bn1").relu()
            y = convolve(y, f"{at}.conv2", f"{at}.bn2", stride).relu()
            x = x if block else convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = (x + convolve(y, f"{at}.conv3", f"{at}.bn3")).relu()
    x = functional.conv2d(x, weights["input_proj.weight"], weights["input_proj.bias"])
    rows, columns = x.shape[2:]
    corners = [
        [0, 0, (c + 1) / columns, (r + 1) / rows] for r in range(rows) for c in range(columns)
    ]
    tokens, positions = x[0].flatten(1).T, sine_positions(torch.tensor(corners), 256)
    for number in range(6):
        layer, prefix = (
            nn.TransformerEncoderLayer(256, 8).eval(),
            f"transformer.encoder.layers.{number}.",
        )
        layer.load_state_dict(
            {k.removeprefix(prefix): v for k, v in weights.items() if prefix in k}
        )
        tokens = layer.norm1(
            tokens + layer.self_attn(tokens + positions, tokens + positions, tokens)[0]
        )
        tokens = layer.norm2(tokens + layer.linear2(layer.linear1(tokens).relu()))
    return tokens


@pytest.mark.slow
@torch.no_grad()
def test_detr_loads_from_the_hub_and_from_an_original_file_and_strictly(tmp_path):
    host, preprocessor = real_host("vltvg-r50", vision_encoder=DETR, **LIGHT)
    batch = make_batch(preprocessor)
    weights = original_layout(load_file(hf_hub_download(DETR, "model.safetensors")))
    expected = detr_by_hand(weights, canvas(batch))

    def from_file(content):
        torch.save({"model": content, "args": Namespace(lr=1)}, tmp_path / "detr.pth")
        files = {
            "vision_encoder": "scratch:resnet-50",
            "vision_weights": str(tmp_path / "detr.pth"),
        }
        return make_host("vltvg-r50", **files, **LIGHT)[0]

    save_model(tmp_path / "saved", host, preprocessor.tokenizer, {})
    for each in (host, from_file(weights), load_model(tmp_path / "saved")[0].eval()):
        ours = each.encode_pictures(batch.pictures)[0]["layer6"]
        torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-3)
        assert is_loaded(each, each.trunk) and not each.departures()
        assert each.pretraining_sets() == ["COCO"]
    with pytest.raises(ModelError, match="unused weights: extra"):
        from_file(weights | {"extra": torch.ones(1)})
    with pytest.raises(ModelError, match=r"lacks weights: projection\.bias"):
        from_file({key: value for key, value in weights.items() if key != "input_proj.bias"})


def test_a_checkpoint_that_names_code_or_has_no_place_is_refused(tmp_path):
    torch.save({"model": {}, "code": io.StringIO}, tmp_path / "bad.pth")
    with pytest.raises(ModelError, match="cannot be read as plain weights"):
        make_host("transvg-tiny", vision_weights=str(tmp_path / "bad.pth"))
    with pytest.raises(ModelError, match="has neither"):
        make_host("transvg-tiny", vision_encoder="scratch:dinov2-tiny", vision_weights="bad.pth")
    with pytest.raises(ModelError, match="needs a vision transformer"):
        make_host("transvg-tiny", rival__method="tome")


@pytest.mark.slow
@torch.no_grad()
def test_swin_with_open_gates_is_the_librarys():
    name = "microsoft/swin-tiny-patch4-window7-224"
    host, preprocessor = real_host("qrnet", vision_encoder=name, **LIGHT | {"image_size": 256})
    for gate in host.stage_gates:
        gate.forward = lambda cells, query: cells
    batch = make_batch(preprocessor, [(50, 50)], [0], ["a"])
    cells = host.encode_pictures(batch.pictures)[0]["stage1"][None]
    theirs = AutoModel.from_pretrained(name)(canvas(batch)).last_hidden_state
    ours = host.stage_maps(cells, (64, 64), None)[-1].flatten(1, 2)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_whole_clip_checkpoint_loads_and_runs_as_the_librarys(tmp_path):
    tiny, preprocessor = make_host("clipvg-tiny")
    towers = {
        f"{role[:-8]}_config": part.config.to_dict() for role, part in tiny.encoders().items()
    }
    clip = unsettle(CLIPModel(CLIPConfig(**towers, projection_dim=64))).eval()
    clip.save_pretrained(tmp_path)
    preprocessor.tokenizer.save_pretrained(tmp_path)
    names = {"vision_encoder": str(tmp_path), "text_encoder": str(tmp_path)}
    frozen = {"frozen_vision_layers": 3, "frozen_text": True, "tob__enabled": False}
    host, preprocessor = make_host("clipvg-tiny", **names, **frozen)
    batch = make_batch(preprocessor)
    theirs = clip.vision_model(canvas(batch), interpolate_pos_encoding=True).last_hidden_state
    ours = host.encode_pictures(batch.pictures)[0]["layer3"]
    torch.testing.assert_close(ours, theirs[0], atol=1e-4, rtol=1e-4)
    assert torch.equal(host.text_encoder.text_projection.weight, clip.text_projection.weight)
    trained = [
        n
        for part in host.encoders().values()
        for n, w in part.named_parameters()
        if w.requires_grad
    ]
    assert trained == ["embeddings.position_embedding.weight"]
    assert not [weight for weight in host.pretrained_parameters() if weight.requires_grad]


@torch.no_grad()
def test_a_beit3_checkpoint_is_resized_and_its_vocabulary_numbered_as_published(tmp_path):
    words = iter(["the red circle", "a blue square left of it"] * 9)
    prefix = str(tmp_path / "beit3")
    SentencePieceTrainer.train(
        sentence_iterator=words, model_prefix=prefix, vocab_size=22, minloglevel=2
    )
    vocabulary = (tmp_path / "beit3.model").rename(tmp_path / "beit3.spm")
    source = unsettle(
        make_host("simvg-tiny", text_encoder=str(vocabulary), position_grid=3)[0].beit3
    )
    weights = {f"beit3.{key}": value for key, value in source.state_dict().items()}
    assert "beit3.encoder.layers.1.ffn.B.ffn_layernorm.weight" in weights
    weights["beit3.vision_embed.proj.weight"] = torch.full((64, 3, 4, 4), 0.01)
    weights |= {"beit3.vision_embed.mask_token": torch.ones(1), "mlm_head.bias": torch.ones(1)}
    torch.save({"model": weights}, tmp_path / "beit3.pth")

    files = {"text_encoder": str(vocabulary), "vision_weights": str(tmp_path / "beit3.pth")}
    host, preprocessor = make_host("simvg-tiny", **files)
    torch.testing.assert_close(host.beit3.vision_embed.proj.weight, torch.full((64, 3, 8, 8), 0.01))
    old, new = (part.encoder.embed_positions.A.weight for part in (source, host.beit3))
    grid = functional.interpolate(old[3:].T.reshape(1, 64, 3, 3), (8, 8), mode="bicubic")
    torch.testing.assert_close(new, torch.cat([old[:3], grid[0].flatten(1).T]))
    assert is_loaded(host, host.beit3)

    pieces = SentencePieceProcessor(model_file=str(vocabulary)).encode("the red square")
    save_model(tmp_path / "saved", host, preprocessor.tokenizer, {})
    for tokenizer in (preprocessor.tokenizer, load_model(tmp_path / "saved")[1]):
        assert tokenizer("The RED, square!").input_ids == [0, *(n + 1 for n in pieces), 2]
