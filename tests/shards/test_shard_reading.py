import json
import pickle
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from itertools import islice

import pytest
from painted import copy_shards, edit_manifest, find_paint, key_of
from painted import shard as shard_path
from servers import serving
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from pipeline import open_shards
from pipeline.common.errors import DataError
from pipeline.shards.mix import Mix
from pipeline.shards.stream import open_samples

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
LAST = "train/view00-00002"


def keys(samples):
    return [key_of(sample) for sample in samples]


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(serving(folder)).url


def test_a_plain_loop_yields_each_expression_once(painted_shards, train_rows):
    shards = open_shards(str(painted_shards), "train")
    samples = list(shards)
    assert sorted(keys(samples)) == sorted(train_rows) and len(shards) == len(samples)
    for sample in samples:
        row = train_rows[key_of(sample)]
        assert (sample["text"], tuple(sample["bbox_xyxy"])) == (row.text, row.bbox_xyxy)
        assert find_paint(sample["image"], row.category) == pytest.approx(row.bbox_xyxy, abs=1)


def test_editing_a_sample_does_not_spoil_the_next(painted_shards):
    for sample in open_shards(painted_shards, "refcoco+-val"):
        assert sample["image"].size == (sample["width"], sample["height"])
        assert len(sample["bbox_xyxy"]) == 4
        sample["image"].thumbnail((5, 5))
        sample["bbox_xyxy"].clear()


def test_seed_and_epoch_choose_the_order_and_the_view(painted_shards):
    def order(split="train", **options):
        return keys(open_shards(painted_shards, split, view=0, **options))

    assert order(seed=1, epoch=2) == order(seed=1, epoch=2)
    assert len({tuple(order(seed=s, epoch=e)) for s in (0, 1) for e in (0, 1)}) == 4
    assert order(shuffle=False, epoch=1) == order(shuffle=False)
    assert order("refcoco+-val", epoch=1) == order("refcoco+-val", shuffle=False)
    shards = open_shards(painted_shards, "train")
    for epoch, view in enumerate([0, 1, 2, 0]):
        shards.set_epoch(epoch)
        assert {sample["view"] for sample in pickle.loads(pickle.dumps(shards))} == {view}


@pytest.mark.parametrize("world_size", [2, 5, 7])
def test_ranks_cover_a_split_even_with_fewer_shards(painted_shards, train_rows, world_size):
    places = [{"rank": rank, "world_size": world_size} for rank in range(world_size)]
    parts = [keys(open_shards(painted_shards, "train", epoch=1, **place)) for place in places]
    assert sorted(key for part in parts for key in part) == sorted(train_rows)
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    equal = [keys(open_shards(painted_shards, "train", equal_ranks=True, **p)) for p in places]
    assert {len(part) for part in equal} == {216 // world_size}
    for split in ("train", "refcoco+-val"):
        divided = [s for place in places for s in open_samples(painted_shards, split, **place)]
        assert divided == list(open_samples(painted_shards, split))


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_divide_each_epoch_anew(painted_shards, train_rows, persistent):
    shards = open_shards(painted_shards, "train", view=1)
    loader = DataLoader(shards, 8, num_workers=4, collate_fn=keys, persistent_workers=persistent)
    orders = []
    for epoch in (0, 1, 0):
        shards.set_epoch(epoch)
        orders.append([key for batch in loader for key in batch])
        assert sorted(orders[-1]) == sorted(train_rows)
    assert orders[0] == orders[2] != orders[1]


RANK_SCRIPT = """
import json, sys, torch
from tobvg.pipeline import open_shards

if __name__ == "__main__":
    root, meeting, rank = sys.argv[1:]
    shards = open_shards(root, "train")
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=2)
    shards.set_epoch(1)
    start = ["fork", "spawn"][int(rank)]
    loader = torch.utils.data.DataLoader(
        shards, 10, num_workers=1, collate_fn=list, multiprocessing_context=start
    )
    seen = []
    for batch in loader:
        torch.distributed.all_reduce(torch.ones(1))
        seen += [[s["dataset"], s["sentence_id"], s["view"]] for s in batch]
    print(json.dumps(seen))
    torch.distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_two_real_ranks_with_forked_and_spawned_workers(
    painted_shards, train_rows, user_environment, tmp_path
):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    command = [sys.executable, tmp_path / "rank.py", painted_shards, tmp_path / "meeting"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [
        subprocess.Popen([*command, rank], env=user_environment | loopback, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        parts = [json.loads(rank.communicate(timeout=180)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [len(part) for part in parts] == [108, 108]
    assert sorted(parts[0] + parts[1]) == [[*key, 1] for key in sorted(train_rows)]


def test_a_url_reads_like_a_folder(painted_shards, serve):
    url = serve(painted_shards)
    for split in ("train", "refcoco+-val"):
        assert list(open_shards(url, split)) == list(open_shards(painted_shards, split))


def cut_at_a_header(path):
    """Stock webdataset takes this for the end of the shard."""
    with tarfile.open(path) as tar:
        offset = tar.getmembers()[4].offset
    path.write_bytes(path.read_bytes()[:offset])


DAMAGE = {
    "missing|404": lambda path: path.unlink(),
    "truncated": cut_at_a_header,
    "longer": lambda path: path.write_bytes(path.read_bytes() + b"\0"),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"left", b"back", 1)),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_shard_is_an_error_never_a_short_epoch(fault, painted_shards, tmp_path, serve):
    root = copy_shards(painted_shards, tmp_path)
    DAMAGE[fault](root / shard_path(root, LAST))
    for read in (
        lambda: list(open_shards(root, "train")),
        lambda: list(open_shards(serve(root), "train")),
        lambda: list(DataLoader(open_shards(root, "train"), num_workers=1, collate_fn=keys)),
        lambda: list(open_samples(root, "train")),
        lambda: list(map(Mix(root).catalog("train").load, range(24))),
    ):
        with pytest.raises(DataError, match=f"{LAST}.*({fault})"):
            read()


def train_shards(manifest):
    return manifest["splits"]["train"]["shards"]


MANIFEST_FAULTS = {
    "format 3": lambda m: m.update(format=3),
    "splits: Field required": lambda m: m.pop("splits"),
    "144 of the 216": lambda m: train_shards(m).pop(0),
    "twice": lambda m: train_shards(m).__setitem__(0, train_shards(m)[1]),
    "leaves the manifest's folder": lambda m: train_shards(m)[0].update(path="../x.tar"),
    "manifest says 9": lambda m: train_shards(m)[0].update(samples=9),
}


@pytest.mark.parametrize("message", MANIFEST_FAULTS)
def test_a_wrong_manifest_is_refused(message, painted_shards, tmp_path):
    root = copy_shards(painted_shards, tmp_path)
    edit_manifest(root, MANIFEST_FAULTS[message])
    with pytest.raises(DataError, match=message):
        list(open_shards(root, "train"))


def test_a_wrong_argument_is_named_at_once(painted_shards, tmp_path):
    for message, root, split, options in [
        (r"^Cannot read .*manifest\.json: No such file", tmp_path, "train", {}),
        (r"no split 'val', only train, refcoco\+-val", painted_shards, "val", {}),
        ("no view 3, only views 0 to 2", painted_shards, "train", {"view": 3}),
        ("rank is 2", painted_shards, "train", {"rank": 2, "world_size": 2}),
        ("both rank and world_size", painted_shards, "train", {"rank": 0}),
    ]:
        with pytest.raises(DataError, match=message):
            open_shards(root, split, **options)


def test_only_train_is_evened_out_by_default_and_only_in_a_process_group(
    painted_shards, monkeypatch
):
    def lengths(split, **options):
        return [
            len(open_shards(painted_shards, split, rank=n, world_size=5, **options))
            for n in range(5)
        ]

    assert sum(lengths("train")) == 216
    held_out = lengths("refcoco+-val")
    monkeypatch.setattr("pipeline.shards.expressions._process_group", lambda: (0, 5))
    assert lengths("train") == [43] * 5 and sum(lengths("train", equal_ranks=False)) == 216
    assert lengths("refcoco+-val") == held_out and len(set(held_out)) > 1


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_within_an_epoch(painted_shards, workers):
    def loader(epoch):
        shards = open_shards(painted_shards, "train", epoch=epoch, small_boxes=0.5)
        return StatefulDataLoader(shards, 8, num_workers=workers, collate_fn=keys)

    whole, first = list(loader(1)), loader(1)
    assert list(islice(first, 11)) == whole[:11]
    second = loader(0)
    second.load_state_dict(first.state_dict())
    assert list(second) == whole[11:]
    second.dataset.set_epoch(2)
    assert list(second) == list(loader(2))


def test_a_state_skips_finished_shards_and_fits_no_other_stream(painted_shards):
    with serving(painted_shards) as server:
        shards = open_shards(painted_shards, "train")
        list(islice(shards, 200))
        state = json.loads(json.dumps(shards.state_dict()))
        resumed = open_shards(server.url, "train")
        resumed.load_state_dict(state)
        assert list(resumed) == list(shards)[200:] and len(server.shards_fetched()) == 1
        assert len(list(resumed)) == 216
    with pytest.raises(DataError, match="other shards or arguments"):
        open_shards(painted_shards, "train", seed=1).load_state_dict(state)
    resumed.load_state_dict(state)
    with pytest.raises(DataError, match="StatefulDataLoader"):
        list(DataLoader(resumed, num_workers=2, collate_fn=keys))
