import pytest
from workspaces import ROOT, read_lines

from model.prediction.grounder import Grounder
from pipeline.shards.mix import Mix
from stages.cli import main


@pytest.fixture(scope="session")
def saved_model(trained):
    return trained / "results/model"


@pytest.fixture(scope="session")
def grounder(saved_model):
    return Grounder.from_pretrained(saved_model, device="cpu")


@pytest.fixture(scope="session")
def class_model():
    """A tiny `small` that knows ships, storage tanks and bridges."""
    return ROOT / "tests/fixtures/classes-1/model"


@pytest.fixture(scope="session")
def evaluated(trained, tmp_path_factory):
    """Each picture of demo-test as a file, with the lines that `evaluate` wrote for it."""
    folder = tmp_path_factory.mktemp("pictures")
    lines = read_lines(trained / "results/predictions/demo-test.jsonl")
    catalog, found = Mix(trained / "data/shards").catalog("demo-test", 0), {}
    for jpeg, sample in map(catalog.load, range(len(catalog.samples))):
        path = folder / f"{sample['image_id']}.jpg"
        path.write_bytes(jpeg)
        found[path] = [line for line in lines if line["image_id"] == sample["image_id"]]
    return found


@pytest.fixture
def tobvg(capsys, tmp_path, monkeypatch):
    """The command line, in this process and in tmp_path. Gives its output, or its refusal."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, refused=False):
        if not refused:
            main([str(argument) for argument in arguments])
            return capsys.readouterr()
        with pytest.raises(SystemExit, match=r"^error: ") as refusal:
            main([str(argument) for argument in arguments])
        assert capsys.readouterr().out == ""
        return str(refusal.value)

    return run
