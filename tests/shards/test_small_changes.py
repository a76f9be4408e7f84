"""A rebuild does only the work that a change needs, and gives the bytes of a build from nothing."""

import shutil
import sys
from dataclasses import replace

import pytest
from painted import RECIPE, encode, write_inputs
from PIL import Image
from workspaces import ROOT, call

from pipeline.common import memo
from pipeline.common.errors import DataError
from pipeline.common.workers import Workers
from pipeline.shards.build import build_shards
from pipeline.shards.samples import SampleMaker


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def rebuild(painted_dataset, tmp_path, monkeypatch):
    """After a first build, builds again, and gives the pictures made anew and the new shards."""
    made, make = [], SampleMaker.make

    def noted(self, picture, views):
        made.append(picture.rows[0]["image_id"])
        return make(self, picture, views)

    monkeypatch.setattr(SampleMaker, "make", noted)

    def run(rows=painted_dataset[0], photos=painted_dataset[1], out="shards", **options):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        write_inputs(tmp_path / "in", rows, photos)
        inputs, before = (tmp_path / "in/index", tmp_path / "in/photos"), contents(tmp_path / out)
        options = {"recipe": RECIPE, "views": 1, "seed": 0, "max_megapixels": 0.6} | options
        made.clear()
        build_shards(
            *inputs, tmp_path / out, workers=Workers(None, tmp_path / "reuse", 1), **options
        )
        anew, after = sorted(made), contents(tmp_path / out)
        build_shards(*inputs, tmp_path / "scratch", workers=Workers(processes=1), **options)
        assert after == contents(tmp_path / "scratch")
        return anew, {name for name in after.keys() - before.keys() if name.endswith(".tar")}

    assert run()[0] == list(range(1, 29))
    return run


def test_a_correction_and_an_append_make_only_their_pictures(rebuild, painted_dataset, tmp_path):
    for shard in tmp_path.glob("shards/*/*.tar"):  # as DVC's cache may hold them
        shard.rename(tmp_path / shard.name).chmod(0o444)
        shard.symlink_to(tmp_path / shard.name)
    assert rebuild() == ([], set())
    rows, photos = painted_dataset
    rows = [row._replace(text="a brick") if row.image_id == 5 else row for row in rows]
    anew, shards = rebuild(rows)
    assert (anew, len(shards)) == ([5], 2)
    rows += [row._replace(image_id=40) for row in rows if row.image_id == 1]
    assert rebuild(rows, photos | {40: photos[1]})[0] == [40]
    black = encode(Image.new("RGB", (rows[0].width, rows[0].height)))
    assert rebuild(rows, photos | {40: black})[0] == [40]
    assert not (tmp_path / "reuse/shards").exists()


def test_settings_remake_what_they_change(rebuild):
    assert rebuild(max_megapixels=1.2)[0] == rebuild(views=0)[0] == []
    assert rebuild(views=2)[0] == list(range(1, 25))
    for change in ({"seed": 1}, {"recipe": replace(RECIPE, flip=1)}, {"max_side": 80}):
        assert len(rebuild(**change)[0]) == 28


def test_another_library_remakes_everything(rebuild, monkeypatch):
    monkeypatch.setattr(memo, "library_versions", lambda: {"pillow": "99"})
    assert len(rebuild()[0]) == 28


def test_a_memo_ends_with_any_code_that_its_module_imports(tmp_path):
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    code = """
from pathlib import Path
from pipeline.common.memo import open_memo
from pipeline.index import measures
with open_memo(Path("reuse"), measures.__name__) as memo:
    print(memo.get("key"))
    memo.put("key", "kept")
"""
    for added, found in (("", "None"), ("# a comment", "kept"), ("GRAIN = 7", "None")):
        with (tmp_path / "pipeline/common/landmarks.py").open("a") as file:
            print(added, file=file)
        assert call(tmp_path, sys.executable, "-c", code).stdout.strip() == found


def test_a_damaged_shard_is_not_reused(rebuild, tmp_path):
    shard = next(tmp_path.glob("shards/train/view01-*"))
    shard.write_bytes(shard.read_bytes().replace(b"block", b"black", 1))
    assert len(rebuild()[0]) == 1


def test_a_failed_rebuild_loses_neither_the_shards_nor_its_work(rebuild, painted_dataset, tmp_path):
    before = contents(tmp_path / "shards")
    with pytest.raises(DataError, match=r"28\.jpg"):
        rebuild(photos=painted_dataset[1] | {28: b"not a picture"}, seed=1)
    assert contents(tmp_path / "shards") == before
    assert rebuild(seed=1)[0] == [25, 26, 27, 28]


def test_experiments_in_other_folders_share_their_shards(rebuild):
    made = [rebuild(out=f"run-{n}", seed=1 + n % 2, shared=True)[0] for n in range(4)]
    assert list(map(len, made)) == [28, 28, 0, 0]
