"""The cache of shards behind a URL, and the indexes that let a reader start without them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from painted import copy_shards, edit_manifest, key_of
from servers import serving
from torch.utils.data import DataLoader

from pipeline import open_shards
from pipeline.common.errors import DataError
from pipeline.shards.cache import ShardCache
from pipeline.shards.mix import Mix
from pipeline.shards.verify import verify_shards

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def server(painted_shards):
    with serving(painted_shards) as server:
        yield server


def cached():
    return [path for path in ShardCache().folder.glob("*") if path.is_file()]


def test_processes_share_one_download_and_a_second_epoch_needs_none(server, train_rows):
    shards = open_shards(server.url, "train", view=1)
    for epoch in (0, 1):
        shards.set_epoch(epoch)
        loader = DataLoader(shards, None, num_workers=4, collate_fn=key_of)
        assert sorted(loader) == sorted(train_rows)
    assert set(server.shards_fetched().values()) == {1}


def test_the_cache_keeps_to_its_size_and_can_be_off(server, painted_shards):
    limit = 2.5 * max(path.stat().st_size for path in painted_shards.glob("train/*.tar"))
    for view in range(3):
        for _ in open_shards(server.url, "train", view=view, cache_gb=limit / 1e9):
            pass
        assert 0 < sum(path.stat().st_size for path in cached()) <= limit
    shutil.rmtree(ShardCache().folder)
    assert len(list(open_shards(server.url, "train", cache_gb=0))) == 216 and not cached()


def test_a_damaged_copy_is_fetched_again(server, painted_shards):
    catalog, local = Mix(server.url, ShardCache()).catalog("train"), Mix(painted_shards)
    assert not server.shards_fetched()
    expected = local.catalog("train").load(0)
    assert catalog.load(0) == expected
    for path in cached():
        path.write_bytes(path.read_bytes().replace(b"left", b"back"))
    assert catalog.load(0) == expected and list(server.shards_fetched().values()) == [2]


def test_shards_without_an_index_give_the_same_catalog(matches_shards, tmp_path):
    root = copy_shards(matches_shards, tmp_path)
    edit_manifest(root, lambda m: [entry.pop("indexes") for entry in m["splits"].values()])
    shutil.rmtree(root / "indexes")
    old, new = (Mix(each).catalog("train", 1) for each in (root, matches_shards))
    assert old.queries.tobytes() == new.queries.tobytes() and old.labels == new.labels
    assert np.array_equal(old.samples, new.samples)


def test_a_damaged_index_is_named(painted_shards, tmp_path):
    root = copy_shards(painted_shards, tmp_path)
    (index,) = root.glob("indexes/train-view00-*")
    index.write_bytes(index.read_bytes()[::-1])
    for read in (lambda: Mix(root).catalog("train"), lambda: verify_shards(root)):
        with pytest.raises(DataError, match=f"{index.name} has been altered"):
            read()


def test_a_frozen_index_still_says_where_each_phrase_lies():
    with serving(Path(__file__).parents[1] / "fixtures/shards-indexed") as server:
        catalog = Mix(server.url, ShardCache()).catalog("train", 1)
        assert len(catalog.expressions) == 18 and not server.shards_fetched()
        texts = catalog.label("text", catalog.expressions).to_pylist()
        for row, text in zip(catalog.expressions, texts, strict=True):
            record = catalog.load(row["sample"])[1]
            ref, size = record["refs"][row["ref"]], [record["width"], record["height"]] * 2
            assert ref["sentences"][row["sentence"]]["text"] == text
            assert row["box"] * size == pytest.approx(ref["bbox_xyxy"], abs=1e-4)
