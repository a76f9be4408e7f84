"""Large label files, the search among many hashes, and reruns after a small change."""

import json
import random

import numpy as np
import pytest
from PIL import Image
from source_kit import (
    coco_name,
    contents,
    encode,
    make_index,
    official_files,
    photo,
    source_of,
    write_files,
)

from pipeline.common.errors import DataError
from pipeline.common.fingerprints import COARSE_BITS, TURNS, Fingerprint, HashIndex
from pipeline.common.workers import Workers
from pipeline.index import look_alikes, measures
from pipeline.index.build import build_index
from pipeline.index.table import read_table
from pipeline.photos.build import build_photos
from pipeline.photos.wanted import read_wanted
from pipeline.sources.common.source import build_refs
from pipeline.sources.formats import coco
from pipeline.sources.labels import documents, json_stream


def test_the_search_finds_what_comparing_every_pair_finds():
    rng = np.random.default_rng(0)
    originals = rng.random((3, 16, 16)) < 0.5
    hashes = [
        TURNS[n % 8].bits(originals[n % 3] ^ (rng.random((16, 16)) < 0.1)) for n in range(150)
    ]
    prints = [Fingerprint(b"", np.packbits(each).tobytes(), b"grey") for each in hashes]
    index, at_the_limit = HashIndex(prints), 0
    for new, bits in enumerate(hashes):
        expected = set()
        for turn in range(8):
            for old, differing in enumerate(np.array(hashes)[:new] ^ TURNS[turn].bits(bits)):
                if differing[:8, :8].sum() <= COARSE_BITS and differing.sum() <= 50:
                    expected.add((old, turn, differing.sum()))
                    at_the_limit += differing[:8, :8].sum() == COARSE_BITS
        assert set(zip(*index.near(prints[new], 50, before=new), strict=True)) == expected
    assert at_the_limit > 100


DOCUMENT = {
    "year": 2027.25,
    "annotations": [
        {"id": n, "image_id": n % 2, "category_id": 1, "bbox": [n, 2, 9, 9], "area": float("nan")}
        for n in range(5)
    ],
    "images": [{"id": n, "file_name": f'é "{n}" ],.jpg'} for n in range(2)],
    "categories": [{"id": 1, "name": "dog"}],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_coco_file_reads_alike_in_pieces_of_any_size(encoding, tmp_path, monkeypatch):
    path = tmp_path / "labels.json"
    path.write_text(json.dumps(DOCUMENT, indent=1, ensure_ascii=False), encoding)
    for size in range(1, 30):
        monkeypatch.setattr(json_stream, "CHUNK_CHARACTERS", size)
        monkeypatch.setattr(documents, "CHUNK_CHARACTERS", 20 + size)
        assert coco.recognises(path)
        rows = [(row.image, row.box[0]) for row in coco.rows(path)]
        assert rows == [(f'é "{n % 2}" ],.jpg', n) for n in (0, 2, 4, 1, 3)]


def test_a_coco_file_that_is_cut_anywhere_or_goes_on_is_refused(tmp_path):
    text = json.dumps(DOCUMENT)
    for damaged in (*(text[:end] for end in range(len(text))), text + text):
        (tmp_path / "labels.json").write_text(damaged)
        with pytest.raises(DataError, match="is not valid JSON"):
            list(coco.rows(tmp_path / "labels.json"))


@pytest.fixture
def decoded(monkeypatch):
    names = []
    for module, name in ((measures, "decode_picture"), (look_alikes, "decode_reduced")):
        decode = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=decode: names.append(a[1]) or f(*a))
    return names


def run_stages(work, source, reuse):
    source.workers = Workers(None, reuse, 1)
    build_refs(work / "refs", source)
    build_index(work / "index", source.labels(work / "refs"), source.describe())
    with source.origin(work / "refs") as origin:
        build_photos(work / "photos", work / "index", origin, source.workers)
    return read_table(work / "index").to_pylist()


def test_a_change_decodes_only_new_pictures_and_moves_no_other_row(decoded, tmp_path):
    def add(number, data, boxes=1):
        lines = "".join(f"{n} 0.5 0.5 0.{n + 2} 0.4\n" for n in range(boxes)).encode()
        write_files(tmp_path / "set", {f"images/{number}.jpg": data, f"labels/{number}.txt": lines})

    def brightened(number, gain):
        noise = Image.frombytes("RGB", (12, 9), random.Random(number).randbytes(324))
        return encode(noise.resize((96, 72)).point(lambda level: level * gain))

    write_files(tmp_path / "set", {"classes.txt": b"dog\ncat\n"})
    for number in range(2, 10):
        add(number, brightened(number % 7, 1 if number < 9 else 0.9), boxes=2)
    source = source_of("custom", tmp_path / "set")
    before = run_stages(tmp_path / "work", source, tmp_path / "reuse")
    assert decoded.count("images/9.jpg") == 2, "it is a copy, whose pixels were compared"
    add(3, brightened(3, 1), boxes=1)
    for number in range(10, 16):  # copies, whose names sort before their originals'
        add(number, brightened(number % 7, 0.8))
    decoded.clear()
    after = run_stages(tmp_path / "work", source, tmp_path / "reuse")
    assert "images/2.jpg" not in decoded and "images/9.jpg" not in decoded
    assert [(row["file_name"], row["text"]) for row in before if row not in after] == [
        ("images/3.jpg", "cat")
    ]
    run_stages(tmp_path / "scratch", source, None)
    assert contents(tmp_path / "work") == contents(tmp_path / "scratch")


def test_pictures_keep_the_order_of_their_labels_backgrounds_included(tmp_path):
    labels = {f"labels/{n}.txt": b"0 0.5 0.5 0.4 0.4" * (n % 2) for n in range(8, 12)}
    photos = {f"images/{n}.jpg": photo(n) for n in range(8, 12)}
    write_files(tmp_path / "set", labels | photos | {"classes.txt": b"dog"})
    make_index(tmp_path, "custom", tmp_path / "set")
    assert [each.file_name for each in read_wanted(tmp_path / "index")] == list(photos)


def test_a_benchmarks_photos_are_fingerprinted_once_and_still_checked(decoded, tmp_path):
    files = official_files("refcoco", [(n, "train", ["dog"]) for n in range(3)])
    write_files(tmp_path / "in", files | {coco_name(n): photo(n) for n in range(3)})
    source = source_of("refer", tmp_path / "in", datasets=["refcoco"])
    for _ in range(2):
        run_stages(tmp_path / "work", source, tmp_path / "reuse")
    assert len(decoded) == 3
    write_files(tmp_path / "in", {coco_name(1): photo(1, (50, 50))})
    for _ in range(2):
        with pytest.raises(DataError, match="is 50 x 50"):
            run_stages(tmp_path / "work", source, tmp_path / "reuse")
    (tmp_path / "reuse/measures.sqlite").write_text("damaged" * 99)
    with pytest.raises(DataError, match=r"measures\.sqlite cannot be used"):
        run_stages(tmp_path / "work", source, tmp_path / "reuse")
