"""`tobvg import-model`, on miniatures of the checkpoints that the authors' code writes."""

import json
import os
import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from models import make_batch, make_objective, settings_for
from PIL import Image
from released_kit import PHRASES, SIZES, VOCABULARY, picture, seeded
from transformers import (
    BertConfig,
    BertModel,
    BertTokenizer,
    CLIPConfig,
    CLIPModel,
    ResNetConfig,
    ResNetModel,
)
from workspaces import ROOT, read_json

from model import Grounder, boxes
from model.config import TobConfig
from model.errors import ModelError
from model.storage import read_config
from model.storage.warm_start import warm_start
from stages import cli
from stages.reporting.published import compare
from stages.scoring.seen import was_trained_on

SMALL = {"max_text_tokens": 12, "width": 32, "heads": 4, "feedforward": 48, "stages": 2}
DETR = SMALL | {"encoder_layers": 2, "vision_encoder": "resnet", "text_encoder": "bert"}
CLIP = SMALL | {"width": 64, "vision_encoder": "clip", "text_encoder": "clip"}
MINIATURES = {
    "transvg": ("transvg-r50", DETR | {"image_size": 192, "position_grid": 6}),
    "vltvg": ("vltvg-r50", DETR),
    "clipvg": ("clipvg", CLIP | {"image_size": 96, "position_grid": 6}),
}


def recorded(host):
    return read_json(ROOT / f"tests/fixtures/released/{host}.json")


def checkpoint(host):
    """A weight is its type and shape, or the name of the one that it repeats."""
    record, weights = recorded(host), {}
    for name, kind in record["weights"].items():
        repeated = isinstance(kind, str)
        weights[name] = weights[kind] if repeated else getattr(seeded(name, kind[1:]), kind[0])()
    optimiser = torch.optim.AdamW([torch.nn.Parameter(torch.ones(1))])
    return {
        "model": weights,
        "optimizer": optimiser.state_dict(),
        "lr_scheduler": torch.optim.lr_scheduler.StepLR(optimiser, 60).state_dict(),
        "epoch": 89,
        "args": Namespace(**record["args"]),
        "val_accu": np.float64(0.8),
    }


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    """Folders that give the miniatures' shapes. None of their weights may survive an import."""
    folder, words = tmp_path_factory.mktemp("encoders"), len(VOCABULARY)
    resnet = ResNetConfig(embedding_size=8, hidden_sizes=[16, 16, 32, 32], depths=[1, 2, 1, 1])
    ResNetModel(resnet).save_pretrained(folder / "resnet")

    def sizes(width, heads, inner):
        return {"hidden_size": width, "num_attention_heads": heads, "intermediate_size": inner}

    bert = {"vocab_size": words, "num_hidden_layers": 5, "max_position_embeddings": 64}
    BertModel(BertConfig(**bert, **sizes(16, 2, 32))).save_pretrained(folder / "bert")
    text = {"vocab_size": words, "max_position_embeddings": 12, "projection_dim": 64}
    clip = CLIPConfig(
        text_config=text | sizes(64, 1, 256),
        vision_config={"image_size": 96, "patch_size": 16} | sizes(128, 2, 512),
        projection_dim=64,
    )
    CLIPModel(clip).save_pretrained(folder / "clip")
    tokenizer = BertTokenizer(vocab={word: n for n, word in enumerate(VOCABULARY)})
    for name in ("bert", "clip"):
        tokenizer.save_pretrained(folder / name)
    return folder


@pytest.fixture
def run_import(encoders, tmp_path, monkeypatch):
    """Saves `content`, and imports it as this host's miniature into `imported`."""
    monkeypatch.chdir(tmp_path)

    def run(host, content, *options, **how_to_save):
        if content is not None:
            torch.save(content, "released.pth", **how_to_save)
        preset, changes = MINIATURES[host]
        located = {k: encoders / v if k.endswith("_encoder") else v for k, v in changes.items()}
        settings = [f"--set=model.{key}={value}" for key, value in located.items()]
        usual = ["--preset", preset, "--trained-on", "refcoco", "--out", "imported"]
        cli.main(["import-model", "released.pth", *usual, *settings, *options])
        return tmp_path / "imported"

    return run


def largest_error(grounder, host, resize_as_they_do=True):
    """In pixels. Their resize is Pillow's, which rounds a few pixels otherwise than torch's."""
    found = []
    for size in SIZES:
        image = Image.fromarray(picture(*size))
        if resize_as_they_do:
            factor = grounder.host.config.image_size / max(size)
            image = image.resize([round(n * factor) for n in size], Image.Resampling.BILINEAR)
        scale = np.divide(size * 2, image.size * 2)
        found += [each.bbox_xyxy * scale for each in grounder.predict(image, PHRASES)]
    return np.abs(np.array(found) - recorded(host)["boxes"]).max()


@pytest.mark.parametrize("host", MINIATURES)
def test_the_boxes_are_those_of_the_authors_code(run_import, host):
    grounder = Grounder.from_pretrained(run_import(host, checkpoint(host)), device="cpu")
    assert largest_error(grounder, host) < 1e-3
    assert largest_error(grounder, host, resize_as_they_do=False) < 0.1
    theirs = grounder.preprocessor
    grounder.preprocessor = replace(theirs, config=theirs.config.replace(mask="any"))
    assert largest_error(grounder, host) > 1, "the pictures tell the masks apart"


@pytest.mark.parametrize(("host", "layers"), [("transvg", [1, 2]), ("vltvg", [1]), ("clipvg", [7])])
def test_both_methods_can_be_added_to_it(run_import, host, layers):
    folder = run_import(host, checkpoint(host))
    imported, saved = Grounder.from_pretrained(folder, device="cpu"), read_config(folder)
    tob = TobConfig(r=2, layers=layers, width=8)
    blurred, _ = warm_start(folder, saved.replace(tob=tob))
    before, after = imported.host.state_dict(), blurred.state_dict()
    torch.testing.assert_close({key: after[key] for key in before}, before, rtol=0, atol=0)
    assert {key.split(".")[2] for key in after.keys() - before.keys()} == set(map(str, layers))
    preprocessor = replace(imported.preprocessor, config=blurred.config)
    output = blurred(make_batch(preprocessor, [(60, 90)], [0], PHRASES[:1]))
    target = torch.tensor([[0.3, 0.3, 0.6, 0.7]])
    make_objective(layers=2)(blurred, output, target, boxes.area(target)).total.backward()
    assert all(weight.grad.any() for weight in blurred.trunk.blurring.parameters())


def test_its_record_feeds_the_guard_and_the_report(run_import, capsys):
    shutil.copyfile(ROOT / "params.yaml", "params.yaml")
    folder = run_import("transvg", checkpoint("transvg"))
    assert Path(".gitignore").read_text().split() == ["/released.pth", "/imported"]
    assert "photos are not listed" in capsys.readouterr().out
    record = read_json(folder / "training.json")
    source = {"datasets": ["refcocog"], "id_space": "coco"}
    photo = {"image_id": 9, "picture_hash": "a", "refs": [{"dataset": "refcocog"}]}
    assert was_trained_on(record["pictures"], source)(photo)

    published = settings_for("refcoco", "transvg-r50", "paper")
    record["settings"]["model"] = published.model_dump(mode="json")["model"]
    source = {"datasets": ["refcoco"], "official": True, "unusable_expressions": 0}
    split = Namespace(name="refcoco-val", scores={"excluded": 0})
    found = compare(record, published.evaluate, source, [split])
    assert (found.departures, found.notes, found.figures) == ([], [], {"refcoco-val": 80.49})
    with pytest.raises(ModelError, match=r"model\.max_text_tokens: 12, but the settings say 20"):
        warm_start(folder, read_config(folder).replace(max_text_tokens=20))


def test_the_official_shards_list_its_photos(run_import, tmp_path):
    shards = shutil.copytree(ROOT / "tests/fixtures/format-1/shards", tmp_path / "data/shards")
    with pytest.raises(SystemExit, match="does not hold the whole official refcoco"):
        run_import("transvg", checkpoint("transvg"), "--shards", str(shards))
    manifest = read_json(shards / "manifest.json")
    manifest["source"] |= {"official": True, "datasets": ["refcoco"], "id_space": "coco"}
    (shards / "manifest.json").write_text(json.dumps(manifest))
    history = read_json(run_import("transvg", None) / "training.json")["pictures"]
    guard = was_trained_on(history, {"datasets": ["refcocog"], "id_space": "coco"})
    assert [n for n in range(1, 11) if guard({"image_id": n, "picture_hash": ""})] == [*range(1, 7)]


def test_other_ways_of_saving_the_same_weights(run_import):
    weights = {f"module.{key}": value for key, value in checkpoint("transvg")["model"].items()}
    folder = run_import("transvg", weights, _use_new_zipfile_serialization=False)
    assert largest_error(Grounder.from_pretrained(folder, device="cpu"), "transvg") < 1e-3


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def changed(part, **changes):
    """Sets these entries of a checkpoint's weights or command line; None deletes one."""

    def change(content):
        entries = content["model"] if part == "model" else vars(content["args"])
        entries.update(changes)
        for key in [key for key, value in changes.items() if value is None]:
            del entries[key]

    return change


def two_heads_in_the_decoder(content):
    content["args"].model_config["decoder"]["layer"]["word_attn_args"]["num_heads"] = 2


@pytest.mark.parametrize(
    ("host", "change", "options", "message"),
    [
        ("transvg", changed("args", hook=MakesAFolder()), (), r"code \w+\.mkdir, which is never"),
        ("transvg", changed("model", extra=torch.ones(1)), (), "unused weights: extra"),
        ("transvg", changed("model", **{"visu_proj.bias": None}), (), "lacks weights: visual_pro"),
        ("transvg", changed("model", **{"reg_token.weight": None}), (), "lacks weights: fusion"),
        ("transvg", changed("model", **{"visu_proj.bias": torch.ones(3)}), (), "misshapen"),
        ("transvg", changed("model", **{"vl_pos_embed.weight": torch.ones(())}), (), "not shaped"),
        ("transvg", changed("model", extra=torch.tensor(torch.nan)), (), "non-finite"),
        ("transvg", lambda content: content.update(model={"a": torch.ones(1)}), (), "is no checkp"),
        ("transvg", changed("args", vl_nheads=2), (), "vl_nheads 2, .* --set model.heads=2"),
        ("transvg", changed("args", bert_enc_num=3), (), "bert_enc_num 3"),
        ("transvg", changed("args", dataset="gref"), (), "which is refcocog-google"),
        ("transvg", changed("args"), ("--preset", "vltvg-r50"), "transvg-r50 or transvg-r101$"),
        ("transvg", changed("args"), ("--preset", "paper"), "no model preset"),
        ("transvg", changed("args"), ("--trained-on", "coco"), "--trained-on"),
        ("transvg", changed("args"), ("--out", "."), "not an empty folder"),
        ("transvg", changed("args"), ("--tokenizer", "./none"), "holds no vocabulary"),
        ("vltvg", changed("args", box_xyxy=True), (), "box_xyxy True"),
        ("vltvg", two_heads_in_the_decoder, (), "num_heads 2"),
        ("clipvg", changed("model", **{"clip.ln_final.bias": torch.ones(64)}), (), "two copies"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(run_import, host, change, options, message):
    content = checkpoint(host)
    change(content)
    with pytest.raises(SystemExit, match=message):
        run_import(host, content, *options)
    assert [path.name for path in Path().iterdir()] == ["released.pth"]


@pytest.mark.parametrize("keep", [0, 1000])
def test_a_download_that_was_cut_short_is_refused(run_import, tmp_path, keep):
    torch.save(checkpoint("transvg"), tmp_path / "released.pth")
    os.truncate(tmp_path / "released.pth", keep)
    with pytest.raises(SystemExit, match="it is damaged"):
        run_import("transvg", None)
