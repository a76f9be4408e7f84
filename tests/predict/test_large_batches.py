"""`tobvg predict --jsonl`."""

import json
import shutil
from pathlib import Path

import pytest
from models import noise
from PIL import Image
from workspaces import read_lines

from model.prediction.grounder import Grounder
from stages.cli import main
from stages.tools.predictions.answer_file import open_answer_file

OUT = Path("out.jsonl")
PHRASES = ("ship", "a café")


@pytest.fixture
def batch(tobvg, class_model):
    """The command, on nine pictures unless it is given other questions."""
    Path("set").mkdir()
    for n in range(9):
        Image.fromarray(noise(40 + n, 60)).save(f"set/{n}.png")

    def run(*questions, model=class_model, **how):
        questions = questions or ("set", *PHRASES)
        return tobvg("predict", *questions, "--model", model, "--jsonl", OUT, **how)

    return run


def asked():
    return [(line["image"], line["text"]) for line in read_lines(OUT)]


def everything(numbers=range(9)):
    return [(f"set/{n}.png", text) for n in numbers for text in PHRASES]


def test_its_lines_have_the_fields_of_json(batch, tobvg, class_model):
    assert "All 18 answers" in batch().err
    printed = json.loads(tobvg("predict", "set", *PHRASES, "--model", class_model, "--json").out)
    for line, entry in zip(read_lines(OUT), printed, strict=True):
        assert list(line) == ["model_id", "picture_id", *entry] and line["image"] == entry["image"]
        assert line["bbox_xyxy"] == pytest.approx(entry["bbox_xyxy"], abs=0.01)


def test_an_interrupted_run_has_written_and_is_continued(batch, class_model, monkeypatch):
    see, seen = Grounder.see, []

    def until_the_sixth(self, source):
        seen.append(source)
        if len(seen) == 6:
            raise KeyboardInterrupt
        return see(self, source)

    monkeypatch.setattr(Grounder, "see", until_the_sixth)
    with pytest.raises(SystemExit, match="130"):
        main(["predict", "set", *PHRASES, "--model", str(class_model), "--jsonl", str(OUT)])
    assert asked() == everything(range(4))
    assert "which has 8 answers" in batch().err
    assert asked() == everything() and len(seen) == 6 + 5


def test_a_file_that_is_torn_anywhere_is_completed(batch):
    batch()
    whole = OUT.read_bytes()
    first = whole.index(b"\n")
    for kept in (whole[:3], whole[:first], whole[: first + 40] + b"\0" * 9, whole[:-1], whole):
        OUT.write_bytes(kept)
        batch()
        assert asked() == everything()


def test_bad_pictures_and_rows_are_reported_and_tried_again(batch, capsys, class_model):
    good = Path("set/2.png").read_bytes()
    Path("set/2.png").write_bytes(good[:200])
    rows = [f"{image},{text}" for image, text in everything()]
    Path("rows.csv").write_text("\n".join(["image,text", *rows, rows[0], "gone.png,a"]), "utf-8")
    with pytest.raises(SystemExit, match=r"3 question\(s\) were skipped.*other 17 answers"):
        main(["predict", "--table", "rows.csv", "--model", str(class_model), "--jsonl", str(OUT)])
    reported = capsys.readouterr().err
    assert "row 6: set/2.png is a corrupt" in reported and "row 21: gone.png is not" in reported
    Path("set/2.png").write_bytes(good)
    assert "1 question(s)" in batch("--table", "rows.csv", refused=True)
    assert sorted(asked()) == sorted([*everything(), everything()[0]])


def test_answers_to_anything_else_are_never_mixed_in(batch, class_model):
    batch()
    OUT.write_bytes(before := OUT.read_bytes()[:-9])
    other = Path(shutil.copytree(class_model, "other"))
    training = json.loads((other / "training.json").read_text())
    training["calibration"]["classes"]["first_match"] += 1
    (other / "training.json").write_text(json.dumps(training))
    assert "another model" in batch(model=other, refused=True)
    assert "other settings" in batch("set", *PHRASES, "--tiles", refused=True)
    assert "'a café' on 'set/0.png', which is not asked" in batch("set", "ship", "b", refused=True)
    shutil.copy("set/4.png", "set/3.png")
    assert "set/3.png has changed" in batch(refused=True)
    assert OUT.read_bytes() == before


def test_a_moved_model_and_further_questions_continue(batch, class_model):
    batch("set/0.png", "ship")
    batch(model=shutil.copytree(class_model, "moved"))
    assert asked() == everything()


@pytest.mark.parametrize(
    "content", [b'{"image": "set/0.png", "text": "ship"}', b"notes\n", b"\xff"]
)
def test_a_users_file_is_left_alone(batch, content):
    OUT.write_bytes(content)
    assert "left as it is" in batch(refused=True) and OUT.read_bytes() == content


def test_one_file_has_one_writer(batch):
    with open_answer_file(OUT):
        assert "another tobvg predict is writing" in batch(refused=True)
    assert "cannot be combined" in batch("set", "ship", "--json", refused=True)
