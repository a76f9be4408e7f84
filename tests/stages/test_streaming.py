"""Training from shards that the workspace did not build."""

import re
import shutil
from pathlib import Path

import pytest
from outputs import forget_runs, same, weights
from servers import serving
from workspaces import call, commit, configure, read_json

from pipeline.augment.views import Recipe
from pipeline.common.errors import DataError
from pipeline.shards.build import build_shards
from stages import check_model
from stages.cli import main
from stages.common.errors import UsageError
from stages.training import loop

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1/shards"


@pytest.fixture
def server(trained, tmp_path):
    """The demo's pictures, in over a dozen shards a view."""
    inputs, out = [trained / ".derived" / name for name in ("index", "photos")], tmp_path / "served"
    recipe = Recipe(crop=0.5, flip=0.5, jitter=0, blur=0)
    build_shards(*inputs, out, recipe=recipe, views=1, seed=0, max_megapixels=0.2)
    with serving(out) as server:
        server.folder = out
        yield server


def on_step(monkeypatch, action):
    original = loop.train_step

    def step(stepper, batch, number, total):
        action(number)
        return original(stepper, batch, number, total)

    monkeypatch.setattr(loop, "train_step", step)


def test_a_url_streams_to_the_weights_of_a_folder_and_resumes(train, server, monkeypatch):
    small = ("train.shuffle_window=2", "train.batch_size=8")
    train("data.source=shards", f"data.shards={server.folder}", *small)
    local = weights()
    forget_runs()
    shards = sorted(server.folder.glob("train/*.tar"))
    seven = 7 * max(path.stat().st_size for path in shards) / 1e9
    remote = (f"data.shards={server.url.replace('//', '//me:secret@')}", f"run.cache_gb={seven:f}")
    fetched = []
    on_step(monkeypatch, lambda _: fetched.append(len(server.shards_fetched())))
    train(*remote)
    assert same(weights(), local) and fetched[0] <= 8 < len(shards) / 2
    # Each view was read in one epoch; view 0 then serves the predictions on training pictures.
    counts = server.shards_fetched()
    assert {counts[f"/train/{path.name}"] for path in shards if "view01" in path.name} == {1}
    assert max(counts.values()) <= 2
    assert "secret" not in Path("results/model/training.json").read_text()

    forget_runs()
    with monkeypatch.context() as patched:
        on_step(patched, lambda number: number == 3 and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train("run.checkpoint_minutes=0")
    train("run.checkpoint_minutes=10", "run.workers=2")
    assert same(weights(), local)


@pytest.mark.parametrize("place", ["url", "folder"])
def test_a_swapped_shard_is_named_and_never_trained_on(train, server, monkeypatch, place):
    first, second = sorted(server.folder.glob("train/view00*.tar"))[:2]
    size = first.stat().st_size
    first.write_bytes(second.read_bytes()[:size].ljust(size, b"\0"))
    on_step(monkeypatch, lambda _: pytest.fail("a step was taken"))
    shards = f"data.shards={getattr(server, place)}"
    with pytest.raises(DataError, match=f"{first.name} has been altered"):
        train("data.source=shards", shards, "train.batch_size=200")  # a step reads every shard


def test_a_filtered_mix_with_released_shards_trains_and_scores(train, server, capsys):
    shards = f"data.shards=[{{path: {FORMAT_1}, weight: 2}}, {server.url}]"
    train("data.source=shards", shards, "train.filter.max_words=4", "train.small_boxes=0.5")
    said, record = capsys.readouterr().out, read_json("results/model/training.json")
    assert re.search(r"Dropped \d+ training picture", said) and "train.filter keeps" in said
    drawn = re.findall(r"draws (\d+) expressions .* from (\w+)", said)
    assert sum(int(count) for count, _ in drawn) == record["expressions"]
    assert [name for _, name in drawn] == record["shards"]["source"]["datasets"]
    main(["evaluate", "--model", "results/model", "--out", "scores"])
    scores = read_json("scores/metrics.json")
    assert {"demo-val", "demo_2-val"} < set(scores)
    assert not any(each["excluded"] for name, each in scores.items() if name.startswith("demo_2"))
    main(["score", "scores/predictions/demo_2-val.jsonl", "--out", "again"])
    main(["evaluate", "--model", "results/model", "--shards", server.url, "--out", "alone"])
    again, alone = read_json("again/metrics.json"), read_json("alone/metrics.json")
    assert again["demo_2-val"]["miou"] == scores["demo_2-val"]["miou"] == alone["demo-val"]["miou"]


def test_what_cannot_work_is_refused_before_training(change, server):
    with pytest.raises(UsageError, match=r"data\.shards is read only if data\.source is shards"):
        change(f"data.shards={server.url}")
    change("data.source=shards", f"data.shards={server.url}", "run.cache_gb=0.00001")
    with pytest.raises(UsageError, match=r"run\.cache_gb .* lower train\.shuffle_window"):
        check_model.main()
    change(presets=["demo"])


def test_dvc_keeps_the_shards_and_follows_their_manifest(workspace, server):
    def repro():
        said = call(workspace, "dvc", "repro", "train").stdout
        return re.findall(r"Running stage '(\w+)'", said)

    before = {path: path.read_bytes() for path in Path("data/shards").rglob("*.*")}
    shutil.rmtree(".derived")
    configure(workspace, "data.source=shards", f"data.shards={server.url}", "train.epochs=1")
    assert "train" in repro() and repro() == ["check_data"]
    assert {path: path.read_bytes() for path in before} == before
    commit(workspace)
    with (server.folder / "manifest.json").open("a") as file:
        file.write("\n")
    assert sorted(repro()) == ["check_data", "check_model", "shard", "train"]

    configure(workspace, f"data.shards={server.folder}")
    call(workspace, "dvc", "repro", "check_data")
    assert call(workspace, "dvc", "status", "check_data", "--json").stdout.strip() == "{}"
    with (server.folder / "manifest.json").open("a") as file:
        file.write("\n")
    assert "modified" in call(workspace, "dvc", "status", "check_data", "--json").stdout


def test_an_experiment_keeps_shards_that_were_copied_into_the_workspace(workspace):
    shutil.rmtree("data/shards")
    shutil.copytree(FORMAT_1, "data/shards")
    configure(workspace, "data.source=shards")
    call(workspace, "dvc", "exp", "run", "shard")
    assert read_json("data/shards/manifest.json") == read_json(FORMAT_1 / "manifest.json")
    assert read_json(".derived/shard-counts.json")["data"]["train_pictures"] < 24
