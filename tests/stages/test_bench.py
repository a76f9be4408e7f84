"""The benchmark's plumbing and its counts. No test here depends on how long anything takes."""

import json

import pytest
import torch
from models import make_batch, make_host
from workspaces import call

from stages.tools.bench.meters import giga_macs, operations, peak_gigabytes, ratios


def test_every_part_runs_and_reports_its_spread(trained):
    tiny = ("--preset", "tob-tiny", "--baseline", "tob-tiny", "--shards", "data/shards")
    said = call(trained, "tobvg", "bench", *tiny, "--rounds", "2", "--json").stdout
    found = json.loads(said[said.index("{") : said.rindex("}") + 1])
    parts = ["evaluation", "trades", "latency", "training", "overhead", "loader", "table5", "cost"]
    assert list(found)[1:] == parts
    assert found["conditions"]["data"] == "demo-val"
    speed = found["evaluation"]["ours, x baseline"]
    assert 0 < speed["min"] <= speed["median"] <= speed["max"]
    assert found["training"]["one a picture, x the papers' way"]["min"] > 0
    assert 2000 < found["overhead"]["operations a step, uncompiled"] < 3000
    counts = [value for name, value in found["table5"].items() if "multiply" in name]
    assert len(counts) == 5 and counts[1:4] == sorted(counts[1:4], reverse=True)


def test_multiply_accumulates_by_hand():
    def count(**changes):
        full = {"vision_encoder": "scratch:dinov2-base", "image_size": 518, "tob__enabled": False}
        with torch.device("meta"):
            host, preprocessor = make_host(**full, **changes)
        return giga_macs(host, make_batch(preprocessor, [(48, 64)], [0], ["a"]))

    def dinov2(tokens):
        return (12 * (12 * 768**2 * tokens + 2 * tokens**2 * 768) + 588 * 768 * tokens) / 1e9

    assert count(padding="keep") == pytest.approx(dinov2(1370), rel=0.005)
    assert count() == pytest.approx(dinov2(1037), rel=0.005)


def test_peak_memory_is_what_is_held_at_once():
    def work():
        for _ in range(3):
            pair = torch.ones(250_000), torch.ones(500_000)
            del pair

    assert peak_gigabytes(work, torch.device("cpu")) == pytest.approx(0.003, rel=0.01)


def test_operations_are_counted_without_views():
    weight = torch.ones(3, 2, requires_grad=True)
    assert operations(lambda: weight[:2].T.exp().unsqueeze(0)) == 1
    # Forward: mm and sum. Backward: its seed of ones, and mm.
    assert operations(lambda: weight.T.mm(weight.detach()).sum().backward()) == 4


def test_ratios_pair_the_rounds():
    assert ratios([2, 9, 8], [1, 3, 2]) == {"median": 3, "min": 2, "max": 4}
