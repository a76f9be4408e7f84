import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from source_kit import (
    contents,
    make_index,
    make_photos,
    official_files,
    write_description,
    write_files,
)

from pipeline.common.errors import DataError

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "pipeline/sources"


def run_stage(name, work, **data):
    params = YAML().load(ROOT / "params.yaml")
    params["data"].update({"source": "demo", "datasets": [], "seed": 0} | data)
    YAML().dump(params, work / "params.yaml")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", f"stages.{name}"]
    return subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_stages_write_the_same_bytes_in_any_process(tmp_path):
    demo = write_description(tmp_path / "demo.yaml", kind="demo", scenes={"train": 5, "val": 2})
    for name in ("download_refs", "index", "download_coco"):
        done = run_stage(name, tmp_path, annotations="demo.yaml", images="demo.yaml")
        assert done.returncode == 0, done.stderr
    make_index(tmp_path / "here", "demo", demo)
    make_photos(tmp_path / "here", demo)
    shutil.rmtree(tmp_path / ".derived/reuse")
    assert contents(tmp_path / ".derived") == {
        name.replace("images", "photos", 1): data
        for name, data in contents(tmp_path / "here").items()
    }


@pytest.mark.slow
def test_a_mistake_is_a_short_message_and_leaves_nothing(tmp_path):
    (tmp_path / "t.csv").write_text("image,text,x,y,w,h\n")
    done = run_stage("download_refs", tmp_path, annotations="t.csv", images="t.csv")
    assert done.returncode == 1
    assert done.stderr.startswith("error: data.source is demo, but data.annotations (t.csv)")
    assert not list(tmp_path.glob(".derived/*"))


@pytest.mark.parametrize(
    ("source", "annotations", "images", "message"),
    [
        ("refer", SOURCES / "demo.yaml", "", r"refer, but data\.annotations .* kind refer"),
        ("hub", SOURCES / "refer.yaml", "", r"hub, but data\.annotations .* kind hub"),
        ("hub", "in", "", "Parquet files for refcoco is not in"),
        ("refer", "t.csv", "", r"refer, so data\.annotations must be a folder or zip"),
        ("refer", "gone", "", r"data\.annotations: .*gone does not exist"),
        ("custom", SOURCES / "demo.yaml", "", r"custom, so data\.annotations must be a file"),
        ("custom", "in", "", r"refs\(unc\)\.p .* data\.source=refer"),
        ("custom", "t.csv", SOURCES / "coco.yaml", r"custom, so data\.images must be the folder"),
        ("refer", "in", SOURCES / "demo.yaml", r"refer, but data\.images .* kind coco"),
        ("refer", "in", "gone", r"data\.images: .*gone does not exist"),
    ],
)
def test_a_source_and_a_path_that_do_not_fit(tmp_path, source, annotations, images, message):
    write_files(tmp_path / "in", official_files("refcoco", [(1, "train", ["dog"])]))
    (tmp_path / "t.csv").write_text("image,text,x,y,w,h\na.jpg,dog,2,2,9,9")
    with pytest.raises(DataError, match=message):
        make_index(tmp_path, source, tmp_path / annotations, tmp_path / images, ["refcoco"])
        make_photos(tmp_path, tmp_path / images)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 2\nkind: demo", "has format 2"),
        ("kind: demo\nscenes: {train: 1}\nsize: 3", "size: Extra inputs"),
        ("kind: demo\nscenes: {train: 0}", r"scenes\.train"),
        ("kind: [", "not valid YAML"),
    ],
)
def test_a_bad_description_names_its_fault(tmp_path, text, message):
    (tmp_path / "d.yaml").write_text(text)
    with pytest.raises(DataError, match=rf"d\.yaml.*{message}"):
        make_index(tmp_path, "demo", tmp_path / "d.yaml")
