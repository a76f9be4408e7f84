import gzip
import hashlib
import json
import pickle
import random
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from PIL import Image
from source_kit import (
    coco_name,
    contents,
    encode,
    make_index,
    make_photos,
    official_files,
    photo,
    write_files,
    write_zip,
)

from pipeline.common.errors import DataError
from pipeline.index.checks import check_phrase, fit_box
from pipeline.index.table import read_index, read_summary
from pipeline.photos import store
from pipeline.photos.store import PhotoStore
from pipeline.sources.common.descriptions import read_description
from pipeline.sources.hub import OFFICIAL_REPOSITORIES, HubDescription
from pipeline.sources.official.coco_photos import CocoDescription
from pipeline.sources.official.counts import OFFICIAL_COUNTS, Counts
from pipeline.sources.official.pickles import load_plain_pickle
from pipeline.sources.refer import OFFICIAL_SHA256, ReferDescription

SOURCES = Path(__file__).resolve().parents[2] / "pipeline/sources"
OBJECTS = [(1, "train", ["left dog", "a pup"]), (2, "val", ["big dog"]), (3, "testA", ["dog"])]
FILES = official_files("refcoco", OBJECTS)


def index_of(work, files=FILES, datasets=("refcoco",)):
    return make_index(work, "refer", write_files(work / "in", files), datasets=datasets)


def test_a_row_joins_on_image_id_and_takes_sent(tmp_path):
    rows = index_of(tmp_path)
    assert [row["split"] for row in rows] == ["refcoco-testA", "refcoco-val", "train", "train"]
    assert rows[3] == {
        "dataset": "refcoco",
        "split": "train",
        "image_id": 1,
        "file_name": "COCO_train2014_000000000001.jpg",
        "width": 64,
        "height": 48,
        "ref_id": 0,
        "ann_id": 1000,
        "category": "dog",
        "sentence_id": 1,
        "text": "a pup",
        "bbox_xyxy": [4.5, 6.25, 34.5, 26.25],
    }
    assert read_index(tmp_path / "index").to_list() == rows


@pytest.mark.slow
def test_the_real_sample_mixed(tmp_path, shared_data, capsys):
    datasets = ["refcoco", "refcoco+", "refcocog"]
    rows = make_index(tmp_path, "refer", shared_data / "refer", datasets=datasets)
    train = [row for row in rows if row["split"] == "train"]
    assert (len({row["image_id"] for row in train}), len(train)) == (427, 666)
    assert len(rows) - len(train) == 1233
    assert len({(row["dataset"], row["sentence_id"]) for row in rows}) == len(rows)
    assert "Dropped 37 photos" in capsys.readouterr().out
    summary = read_summary(tmp_path / "index")
    assert (summary["dropped"], summary["official"]) == ({"photos": 37, "expressions": 64}, False)
    photos = PhotoStore(make_photos(tmp_path, shared_data / "train2014"))
    assert photos.read(9) == (shared_data / "train2014" / coco_name(9)).read_bytes()


def test_google_keeps_its_protocol_alone_and_loses_its_leaks_when_mixed(tmp_path):
    objects = [
        (2, "train", ["a", "b"]),
        (4, "train", ["c"]),
        (4, "val", ["d"]),
        (5, "train", ["e"]),
    ]
    files = FILES | official_files("refcocog-google", objects)
    alone = index_of(tmp_path, files, ["refcocog-google"])
    assert Counter(row["split"] for row in alone) == {"train": 4, "refcocog-google-val": 1}
    assert "google partition" in read_summary(tmp_path / "index")["credit"]
    mixed = index_of(tmp_path, files, ["refcocog-google", "refcoco"])
    assert {row["image_id"] for row in mixed if row["split"] == "train"} == {1, 5}
    assert read_summary(tmp_path / "index")["dropped"] == {"photos": 2, "expressions": 3}


def test_every_local_layout_gives_the_same_bytes(tmp_path):
    bare = {Path(name).name: data for name, data in FILES.items()}
    plus = official_files("refcoco+", OBJECTS[:1])
    places = [
        write_files(tmp_path / "a", FILES | plus),
        tmp_path / "a/refcoco",
        write_files(tmp_path / "my labels", bare),
        write_files(tmp_path / "refer", {f"data/{name}": data for name, data in FILES.items()}),
        write_zip(tmp_path / "zips/refcoco.zip", FILES),
        tmp_path / "zips",
        write_zip(tmp_path / "all.zip", FILES | plus | {"../../outside": b"x"}),
    ]
    outputs = []
    for number, place in enumerate(places):
        make_index(tmp_path / f"out/{number}", "refer", place, datasets=["refcoco"])
        outputs.append(contents(tmp_path / f"out/{number}"))
    assert all(output == outputs[0] for output in outputs)
    assert not list(tmp_path.rglob("outside"))


def test_a_member_cannot_choose_where_it_lands(tmp_path):
    archive = write_zip(tmp_path / "x.zip", {f"../../{name}": data for name, data in FILES.items()})
    make_index(tmp_path / "a/b", "refer", archive, datasets=["refcoco"])
    assert [path.parent for path in tmp_path.rglob("*.p")] == [tmp_path / "a/b/refs/refcoco"]


def test_refcoco_is_never_taken_for_refcoco_plus(tmp_path):
    folder = write_files(tmp_path / "in", FILES)
    for place in (folder, folder / "refcoco", write_zip(tmp_path / "x.zip", FILES)):
        with pytest.raises(DataError, match=r"refcoco\+/refs\(unc\)\.p is not in"):
            make_index(tmp_path, "refer", place, datasets=["refcoco+"])
    assert not (tmp_path / "refs").exists()


def test_official_files_must_have_the_official_counts(tmp_path, monkeypatch, capsys):
    files = official_files("refcoco", [(1, "train", ["left dog", ""]), *OBJECTS[1:]])
    archive = write_zip(tmp_path / "refcoco.zip", files)
    monkeypatch.setitem(
        OFFICIAL_SHA256, "refcoco", hashlib.sha256(archive.read_bytes()).hexdigest()
    )
    with pytest.raises(DataError, match=r"train has 1 objects, 2 expressions.* 120,624"):
        make_index(tmp_path, "refer", archive, datasets=["refcoco"])
    one = Counts(1, 1, 1)
    counts = {"train": Counts(1, 2, 1), "refcoco-val": one, "refcoco-testA": one}
    monkeypatch.setitem(OFFICIAL_COUNTS, "refcoco", counts)
    assert len(make_index(tmp_path, "refer", archive, datasets=["refcoco"])) == 3
    summary = read_summary(tmp_path / "index")
    assert (summary["official"], summary["unusable_expressions"]) == (True, 1)
    assert "Left out 1 expressions" in capsys.readouterr().out


def test_the_built_in_descriptions_are_valid_and_count_as_official():
    def read(name, model):
        return read_description(SOURCES / name, model, setting="s", source="s")

    archives = read("refer.yaml", ReferDescription).archives
    assert {name: file.sha256 for name, file in archives.items()} == OFFICIAL_SHA256
    hub = read("hub.yaml", HubDescription).datasets
    assert {name: entry.repository for name, entry in hub.items()} == OFFICIAL_REPOSITORIES
    assert read("coco.yaml", CocoDescription).fetch == "photos"


def test_a_python_2_pickle_loads():
    assert load_plain_pickle(b"(lp0\n(dp1\nS'sent'\np2\nVcaf\xe9\np3\nsa.", "p") == [
        {"sent": "café"}
    ]


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_that_names_a_global_is_refused(tmp_path, protocol):
    files = FILES | {"refcoco/refs(unc).p": pickle.dumps([Counter()], protocol)}
    with pytest.raises(DataError, match=r"refs\(unc\)\.p.*global collections\.Counter"):
        index_of(tmp_path, files)


@pytest.mark.slow
def test_damaged_files_give_a_message_and_never_a_crash(tmp_path):
    rng = random.Random(0)
    outcomes = Counter()
    for _ in range(200):
        name = rng.choice(sorted(FILES))
        data = bytearray(FILES[name])
        start = rng.randrange(len(data))
        data[start : start + rng.choice([1, 1, 5, 999])] = rng.choice([b"", b"9", b"-", b"[", b"x"])
        try:
            index_of(tmp_path, FILES | {name: bytes(data)})
            outcomes["read"] += 1
        except DataError as error:
            assert "refcoco/" in str(error)
            outcomes["refused"] += 1
    assert outcomes["read"] > 5 and outcomes["refused"] > 100


def test_bad_boxes_and_phrases_are_reported_together(tmp_path):
    objects = [(1, "train", ["dog"])] * 3 + [(1, "train", [" "]), (1, "train", ["x" * 2001])]
    boxes = {0: [5, 5, 0, 9], 1: [70, 5, 9, 9], 2: [0.1, 0.2, 0.5, 0.5]}
    with pytest.raises(DataError) as caught:
        index_of(tmp_path, official_files("refcoco", objects, boxes))
    lines = str(caught.value).splitlines()[1:]
    causes = ["is empty", "outside", "normalised", "phrase is empty", "limit of 2,000"]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True)):
        assert f"refcoco/refs(unc).p, ref_id {number}," in line and cause in line
    assert not (tmp_path / "index").exists()


def test_a_box_just_over_the_edge_is_clipped_and_counted_once(tmp_path):
    rows = index_of(tmp_path, official_files("refcoco", OBJECTS, {0: [-1, 10.5, 66, 38]}))
    assert rows[-1]["bbox_xyxy"] == [0, 10.5, 64, 48]
    assert read_summary(tmp_path / "index")["clipped_boxes"] == 1


def test_a_member_over_the_limit_is_refused_before_it_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for name, data in FILES.items():
            archive.writestr(name, data)
        archive.getinfo("refcoco/instances.json").file_size = 8 * 2**30 + 1
    with pytest.raises(DataError, match=r"instances\.json in .*x\.zip .* limit of 8 GiB"):
        make_index(tmp_path, "refer", tmp_path / "x.zip", datasets=["refcoco"])


def test_a_damaged_archive_is_named(tmp_path):
    archive = write_zip(tmp_path / "x.zip", FILES)
    whole = archive.read_bytes()
    for data, cause in ((whole[:-40], "not a whole zip"), (whole.replace(b"dog", b"cat"), "CRC")):
        archive.write_bytes(data)
        with pytest.raises(DataError, match=rf"x\.zip .*{cause}"):
            make_index(tmp_path, "refer", archive, datasets=["refcoco"])


def test_photos_come_from_2014_and_2017_folders_and_zips_alike(tmp_path):
    index_of(tmp_path)
    data = {1: photo(1), 2: photo(2), 3: encode(Image.new("L", (64, 48), 90)), 4: photo(4)}
    old = {f"train2014/{coco_name(i)}": picture for i, picture in data.items()}
    new = {f"{'val' if i == 2 else 'train'}2017/{i:012d}.jpg": data[i] for i in data}
    places = [
        write_files(tmp_path / "old", old) / "train2014",
        write_files(tmp_path / "new", new),
        write_zip(tmp_path / "train2014.zip", old),
    ]
    outputs = [contents(make_photos(tmp_path, place)) for place in places]
    assert outputs[0] == outputs[1] == outputs[2]
    photos = PhotoStore(tmp_path / "images")
    assert [photos.read(i) for i in (1, 2, 3)] == [data[1], data[2], data[3]]
    with pytest.raises(DataError, match="picture 4 is not in"):
        photos.read(4)


def test_missing_corrupt_and_resized_photos_are_reported_together(tmp_path):
    index_of(tmp_path)
    files = {coco_name(2): photo(2)[:-400], coco_name(3): photo(3, (32, 24))}
    pattern = r"(?s)3 problems.*001\.jpg.* not in .*002\.jpg is a corrupt.*003\.jpg is 32 x 24"
    with pytest.raises(DataError, match=pattern):
        make_photos(tmp_path, write_files(tmp_path / "photos", files))
    assert not (tmp_path / "images").exists()


def test_a_changed_photo_changes_only_its_packs_and_damage_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MEAN_PACK_BYTES", 50)
    photos = {i: bytes([65 + i]) * 10 for i in range(60)}
    for name, given in (("old", photos), ("new", photos | {30: b"other", 60: b"added"})):
        (tmp_path / name).mkdir()
        store.write_photos(tmp_path / name, given.items())
        assert {i: PhotoStore(tmp_path / name).read(i) for i in given} == given
    old, new = ({p.read_bytes() for p in tmp_path.glob(f"{n}/*.pack")} for n in ("old", "new"))
    assert len(old) > 8 and len(new - old) == 2
    pack = Path(PhotoStore(tmp_path / "old").locate([4])[0].pack)
    pack.write_bytes(pack.read_bytes().replace(b"EEE", b"EXE"))
    with pytest.raises(DataError, match="damaged"):
        PhotoStore(tmp_path / "old").read(4)


def test_a_newer_format_is_refused_by_name(tmp_path):
    index_of(tmp_path)
    summary = tmp_path / "index/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format": 2}))
    with pytest.raises(DataError, match=r"summary\.json has format 2"):
        read_index(tmp_path / "index")


@pytest.mark.slow
def test_real_held_out_splits_have_the_counts_and_pass_the_checks(shared_data):
    photos = defaultdict(list)
    with gzip.open(shared_data / "expressions.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            x, y, w, h = row["bbox"]
            fit_box((x, y, x + w, y + h), row["width"], row["height"])
            check_phrase(row["sentence"])
            photos[f"{row['dataset']}-{row['split']}"].append(row["image_id"])
    for dataset in ("refcoco", "refcoco+", "refcocog"):
        for split, counts in OFFICIAL_COUNTS[dataset].items():
            if split != "train":
                assert (len(photos[split]), len(set(photos[split]))) == counts[1:]
