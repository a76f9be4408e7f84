"""The cache of frozen layers' output."""

import io
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from models import make_host, settings_for
from PIL import Image
from workspaces import read_json

from model.inputs import Frame
from pipeline.shards.manifest import read_manifest
from pipeline.shards.mix import Mix
from stages import evaluate
from stages.cli import main
from stages.runtime import undecoded
from stages.runtime.frozen_cache import FrozenCache
from stages.runtime.undecoded import UndecodedPicture
from stages.training.data.batches import EpochReader
from stages.training.data.plan import plan_epoch

SHARDS = Path(__file__).parents[1] / "fixtures/format-1/shards"


@pytest.fixture(scope="module")
def model():
    return make_host()


def read_batch(model, decode):
    (host, preprocessor), settings = model, settings_for()
    catalog, recipe = Mix(SHARDS).catalog("train", 1), read_manifest(SHARDS)["recipe"]
    plan = plan_epoch(catalog, settings, 0, host.patch)
    reader = EpochReader(catalog, plan, settings, recipe, preprocessor, 0, 0, 0, 1, decode)
    return pickle.loads(pickle.dumps(next(reader(0, 1))[0])).batch


def same(first, second):
    pairs = zip(first, second, strict=True)
    return all(torch.equal(one[name], other[name]) for one, other in pairs for name in one)


def test_a_hit_decodes_nothing_and_gives_the_pixels_features(model, tmp_path, monkeypatch):
    expected = FrozenCache(model[0], tmp_path / "other", "fp32")(read_batch(model, True).pictures)
    cache = FrozenCache(model[0], tmp_path, "fp32")
    assert same(cache(read_batch(model, False).pictures), expected)
    monkeypatch.setattr(undecoded, "decode_sample", None)
    assert same(cache(read_batch(model, False).pictures), expected)


def test_other_bytes_frames_or_decoding_are_never_a_hit(model, tmp_path, monkeypatch):
    def picture(colour, side):
        file = io.BytesIO()
        Image.new("RGB", (40, 40), colour).save(file, "JPEG")
        return UndecodedPicture.of(file.getvalue(), Frame(side, side, 0, 0, side, side))

    cache = FrozenCache(model[0], tmp_path, "fp32")
    cache([picture("red", 32), picture("blue", 32), picture("red", 48), picture("red", 32)])
    assert len(list(cache.folder.iterdir())) == 3
    assert FrozenCache(model[0], tmp_path, "fp32").folder == cache.folder
    resized = undecoded.resized
    monkeypatch.setattr(undecoded, "resized", lambda rgb, frame: resized(rgb[::-1], frame))
    assert FrozenCache(model[0], tmp_path, "fp32").folder != cache.folder


def test_use_marks_the_folder_and_survives_damage_and_freeing(model, tmp_path):
    cache, pictures = FrozenCache(model[0], tmp_path, "fp32"), read_batch(model, False).pictures[:1]
    expected = cache(pictures)
    os.utime(cache.folder, (0, 0))
    cache(pictures)
    assert cache.folder.stat().st_mtime > 0
    next(cache.folder.iterdir()).write_bytes(b"cut")
    assert same(cache(pictures), expected)
    shutil.rmtree(cache.folder)
    assert same(cache(pictures), expected)


def test_evaluating_encodes_no_picture_twice(train, monkeypatch):
    train("train.cache_frozen=true", "train.min_scale=1.0", "model.frozen_vision_layers=2")
    encoded, original = [], FrozenCache._encode
    monkeypatch.setattr(
        FrozenCache, "_encode", lambda self, each: encoded.append(1) or original(self, each)
    )
    before, probe, test_pictures = sorted(Path(".features").rglob("*")), 1, 8
    main(["evaluate", "--model", "results/model", "--out", "scores"])
    assert len(encoded) == probe + test_pictures and sorted(Path(".features").rglob("*")) == before
    for count in (probe + test_pictures, probe):
        encoded.clear()
        evaluate.main()
        assert len(encoded) == count
    assert read_json("scores/metrics.json") == read_json("results/metrics.json")
