"""check_data's estimate of downloads and storage, and its stop at a disk that is too small."""

import hashlib
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML
from source_kit import make_index, photo, source_of, write_description, write_files, write_zip

from pipeline.common.errors import DataError
from pipeline.sources.common.footprint import Footprint
from stages import check_data

ROOT = Path(__file__).resolve().parents[2]
# No stage that downloads is run, and nothing listens at this address.
URL = "http://127.0.0.1:9/{id}.jpg"
SHA = "ab" * 32


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    work = write_files(tmp_path / "work", {})
    monkeypatch.chdir(work)
    monkeypatch.setenv("TOBVG_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("DVC_ROOT", raising=False)

    def run(free, **data):
        params = YAML().load(ROOT / "params.yaml")
        params["data"].update(data)
        params["shards"]["views"] = 8
        YAML().dump(params, work / "params.yaml")
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
        check_data.main()
        return capsys.readouterr().out

    return run


def refcoco(folder, **coco):
    archive = {"urls": [URL], "bytes": 54_000_000, "sha256": SHA}
    write_description(folder / "refer.yaml", kind="refer", archives={"refcoco": archive})
    write_description(folder / "coco.yaml", kind="coco", photo_urls=[URL], **coco)
    paths = {"annotations": str(folder / "refer.yaml"), "images": str(folder / "coco.yaml")}
    return {"source": "refer", "datasets": ["refcoco"], **paths}


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def test_shards_grow_with_the_views_and_are_bounded_by_max_side():
    footprint = Footprint(0, 0, 100, 20, 8_000_000, [(6000, 4000)])
    assert footprint.photo_store() == 960_000_000
    assert footprint.shards(0, 3000) == 120 * (3000 * 2000 * 0.4 + 3000)
    assert footprint.shards(5, None) == (120 + 600) * (6000 * 4000 * 0.4 + 3000)


def test_the_demo_is_not_mentioned(check):
    demo = str(ROOT / "pipeline/sources/demo.yaml")
    assert check(0, source="demo", annotations=demo, images=demo) == ""


def test_refcoco_is_estimated_before_any_download_and_refused_on_a_small_disk(check, tmp_path):
    data = refcoco(tmp_path)
    # 19,994 photos of 163 kB, and the 54 MB archive.
    assert "fetches 3.31GB" in (said := check(10**11, **data)) and "photos 3.26GB" in said
    with pytest.raises(DataError, match=r"has 20\.0GB free.*downloads 3\.31GB.*shards\.views"):
        check(2 * 10**10, **data)
    assert not (tmp_path / "cache").exists()


def test_what_is_cached_is_not_counted(check, tmp_path):
    whole = {"urls": [URL], "bytes": 10**7, "md5": "c" * 32}
    data = refcoco(tmp_path, zip=whole)
    sparse(tmp_path / f"cache/archives/sha256-{SHA}.0123.part", 50_000_000)
    mirror = hashlib.sha256(URL.encode()).hexdigest()[:16]
    write_files(tmp_path / "cache/photos" / mirror, {f"{i}.jpg": b"" for i in range(94)})
    assert source_of(**data).footprint().download == 4_000_000 + 19_900 * 163_000
    sparse(tmp_path / f"cache/archives/md5-{'c' * 32}.zip", 10**7)
    assert source_of(**data).footprint().download == 4_000_000


def test_own_data_counts_the_named_pictures_and_a_rerun_passes_on_a_full_disk(check, tmp_path):
    photos = {f"{i}.jpg": photo(i) for i in range(40)}
    table = "image,text,x,y,w,h,split" + "".join(
        f"\n{i}.jpg,a,2,2,9,9,{'test' if i < 2 else 'train'}" for i in range(10)
    )
    write_files(tmp_path, {"t.csv": table.encode()})
    images = write_files(tmp_path / "photos", photos)
    footprint = source_of("custom", tmp_path / "t.csv", images).footprint()
    assert (footprint.training_pictures, footprint.held_out_pictures) == (8, 2)
    assert footprint.photo_store() == sum(len(photos[f"{i}.jpg"]) for i in range(10))
    data = {"source": "custom", "annotations": str(tmp_path / "t.csv"), "images": str(images)}
    with pytest.raises(DataError, match="free"):
        check(1000, **data)
    for output, size in (
        (".derived/refs", 300),
        (".derived/photos", 25_000),
        ("data/shards", 300_000),
    ):
        sparse(Path(output, "file"), size)
    assert "fetches nothing" in check(0, **data)


def test_a_zip_with_backslashes_in_its_names_is_read(tmp_path):
    table = b"image,text,x,y,w,h\ntrip/a.jpg,dog,2,2,9,9"
    archive = write_zip(tmp_path / "set.zip", {"trip\\a.jpg": photo(1), "t.csv": table})
    assert make_index(tmp_path, "custom", archive, archive)[0]["file_name"] == "trip/a.jpg"
