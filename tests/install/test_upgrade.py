"""`tobvg upgrade`, from the first release and between later ones, through real git."""

import shutil
import sys
from difflib import SequenceMatcher

import pytest
from filelock import FileLock
from installations import append, contents, edit, install_first_release, install_this_tree
from workspaces import ROOT, call, commit

from stages.common.params import flatten, read_yaml
from stages.common.release import code_files
from stages.tools.editing import FIELDS

pytestmark = pytest.mark.slow
BOXES, MINE = "model/boxes.py", "# an edit of mine\n"


@pytest.fixture(scope="module")
def tobvg(tmp_path_factory):
    return install_this_tree(tmp_path_factory.mktemp("present"))


@pytest.fixture(scope="module")
def first_tobvg(tmp_path_factory):
    return install_first_release(tmp_path_factory.mktemp("first"))


@pytest.fixture(scope="module")
def next_tobvg(tmp_path_factory):
    """The same version with newer code: a fix at the top of a file, and a setting."""
    newer = install_this_tree(tmp_path_factory.mktemp("next"))
    edit(newer.root / BOXES, '"""', '# a fix\n"""')
    edit(newer.root / "stages/settings/train.py", "    epochs:", "    extra: int = 0\n    epochs:")
    edit(newer.root / "params.yaml", "  epochs:", "  extra: 7  # a new one\n  epochs:")
    return newer


@pytest.fixture
def old(first_tobvg, tmp_path):
    first_tobvg(tmp_path, "init", "old")
    return tmp_path / "old"


@pytest.fixture
def new(tobvg, tmp_path):
    tobvg(tmp_path, "init", "new")
    return tmp_path / "new"


def edit_apart(file, successor):
    """Add a line to `file`, in the middle of the longest stretch that has not changed since."""
    lines, later = (path.read_text().splitlines(keepends=True) for path in (file, successor))
    same = SequenceMatcher(None, lines, later, autojunk=False).find_longest_match()
    lines.insert(same.a + same.size // 2, MINE)
    file.write_text("".join(lines))


def git(folder, *arguments):
    return call(folder, "git", *arguments).stdout.strip()


def test_a_first_release_workspace_gets_the_code_and_keeps_all_that_is_the_users(
    old, first_tobvg, tobvg, next_tobvg, tmp_path
):
    (old / "labels.csv").write_text("image,text\n")
    first_tobvg(old, "preset", "custom", "vltvg-r50", "paper", "--set=data.annotations=labels.csv")
    edit_apart(old / "model/momentum.py", tobvg.root / "model/methods/momentum.py")
    commit(old)
    edit_apart(old / "pipeline/atomic.py", tobvg.root / "pipeline/common/atomic.py")
    edit(old / "params.yaml", "  epochs: 90", "  # my reason\n  epochs: 7  # is enough")
    append(old / ".dvc/config", "['remote \"mine\"']\n    url = ../remote\n")
    append(old / ".gitignore", "/my-notes/\n")
    (old / "stages/presets/modifiers/mine.yaml").write_text("about: mine\ntrain: {lr: 0.5}\n")
    (old / "stages/commands/mine.py").write_text("HELP = 'mine'\nadd_arguments = run = id\n")
    (old / "private.txt").write_text("not for git")
    before, settings = contents(old), flatten(read_yaml(old / "params.yaml"))
    assert "has tobvg 0.1.0" in tobvg(old, "--help").splitlines()[0]

    said = tobvg(old / "model", "upgrade")
    after, installed = contents(old), contents(tobvg.root)
    edited = {"model/methods/momentum.py", "pipeline/common/atomic.py"}
    added = {"stages/presets/modifiers/mine.yaml", "stages/tools/commands/mine.py"}
    assert set(code_files(old)) == {*code_files(tobvg.root), *added}
    for name in code_files(tobvg.root):
        assert after[name].replace(MINE.encode(), b"") == installed[name]
        assert (MINE.encode() in after[name]) == (name in edited)
    assert all(after[name] == before[name] for name in (".dvc/config", "private.txt"))
    assert {"/my-notes/", "/labels.csv", "/.derived/"} <= set(after[".gitignore"].decode().split())
    assert git(old, "status", "--short").split() == ["M", ".dvc/config", "??", "private.txt"]
    assert "  # my reason\n  epochs: 7  # is enough\n" in after["params.yaml"].decode()
    now = flatten(read_yaml(old / "params.yaml"))
    assert now.keys() == set(FIELDS) and now["loss.relevance"] == 0
    assert {key: now[key] for key in settings} == settings | {"data.annotations": "labels.csv"}
    assert now["presets"] == ["custom", "vltvg-r50", "paper"] and "custom vltvg-r50 paper" in said
    assert "note:" not in (usage := tobvg(old, "--help")) and "mine" in usage
    assert "has the installed" in tobvg(old, "upgrade") and contents(old) == after

    git(tmp_path, "clone", "--quiet", "--no-local", "--depth=2", old, clone := tmp_path / "clone")
    next_tobvg(clone, "upgrade")
    assert "# a fix" in (clone / BOXES).read_text()
    assert all(MINE in (clone / name).read_text() for name in edited)
    assert "  extra: 7  # a new one\n  # my reason\n" in (clone / "params.yaml").read_text()


def test_it_says_what_reruns_what_can_be_freed_and_which_imports_broke(old, tobvg):
    shutil.copy(old / "model/hosts/transvg.py", old / "model/hosts/mine.py")
    edit(old / "params.yaml", "host: tob ", "host: mine ")
    (old / "use.py").write_text("from tobvg.model import Grounder\nimport model.blurring\n")
    shutil.copytree(ROOT / "tests/fixtures/format-1/checkpoint", run := old / ".checkpoints/a-1")
    (run / "finished").unlink()
    for name in ("data/refs/a", "data/images/a", "data/images/my.jpg"):
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text("12345")
    outs = "[{path: data/refs, size: 5, nfiles: 1}, {path: data/images, size: 5, nfiles: 1}]"
    (old / "dvc.lock").write_text(f"stages: {{index: {{outs: {outs}}}}}\n")
    with FileLock(run / "lock"):
        assert "upgrade when it is done" in tobvg(old, "upgrade", ok=False)

    said = tobvg(old, "upgrade", ok=False)
    assert "reruns" in said and "train.resume_from=.checkpoints/a-1" in said
    assert "No stage uses data/refs" in said and "data/images" not in said
    assert len(contents(old / "data")) == 3
    assert (
        "use.py:2: model.blurring (see model.methods.blurring)" in said and "use.py:1" not in said
    )
    assert "mine.py:15: model.parts.vit.Dinov2Trunk (see model.encoders.dinov2)" in said
    (old / "use.py").unlink()
    shutil.copy(old / "model/hosts/transvg.py", old / "model/hosts/mine.py")
    tobvg(old, "upgrade")
    assert read_yaml(old / "params.yaml")["model"]["host"] == "mine"


def test_a_conflict_stops_and_there_is_a_way_back_and_a_way_on(new, next_tobvg):
    edit(new / BOXES, '"""', f'{MINE}"""')
    append(new / ".dvc/config", "# not committed\n")
    before = contents(new)
    said = next_tobvg(new, "upgrade", ok=False)
    assert f"\n  {BOXES}\n" in said and "git merge --abort" in said
    assert "an upgrade is unfinished" in next_tobvg(new, "--version")
    git(new, "merge", "--abort")
    assert contents(new) == before

    next_tobvg(new, "upgrade", ok=False)
    git(new, "add", BOXES)
    assert BOXES in next_tobvg(new, "upgrade", ok=False), "its markers are still there"
    (new / BOXES).write_text(MINE + (next_tobvg.root / BOXES).read_text())
    git(new, "add", BOXES)
    said = next_tobvg(new, "upgrade")
    assert (new / BOXES).read_text().startswith(f"{MINE}# a fix")
    assert read_yaml(new / "params.yaml")["train"]["extra"] == 7
    call(new, *said.partition("To go back: ")[2].splitlines()[0].split())
    assert contents(new) == before


def test_newer_code_of_one_version_is_noticed_and_older_code_is_refused(new, tobvg, next_tobvg):
    installed, held = tobvg(new, "--version").splitlines()
    assert installed.removeprefix("tobvg") == held.removeprefix("workspace")
    assert "`tobvg upgrade` merges" in next_tobvg(new, "study")
    next_tobvg(new, "upgrade")
    assert "note:" not in tobvg(new, "--version")
    assert "is older than this workspace's" in tobvg(new, "upgrade", ok=False)
    edit(new / "params.yaml", "  extra: 7  # a new one\n", "")
    tobvg(new, "upgrade", "--allow-downgrade")
    assert "# a fix" not in (new / BOXES).read_text()


def test_edits_in_a_first_commit_are_not_taken_for_ours(old, first_tobvg, tobvg):
    (old / "model/parts/mine.py").write_text(MINE)
    append(old / "stages/paths.py", MINE)
    first_tobvg(old, "init", copy := old.with_name("copy"))  # which copied the edits too
    assert "stages/paths.py (the new code has no such file)" in tobvg(copy, "upgrade", ok=False)
    assert MINE in (copy / "stages/paths.py").read_text()
    assert (copy / "model/parts/mine.py").read_text() == MINE


def test_init_inside_a_workspace_gives_the_installed_code_which_can_upgrade(old, tobvg, next_tobvg):
    append(old / BOXES, MINE)
    tobvg(old, "init", other := old.with_name("other"))
    next_tobvg(other, "upgrade")
    assert (other / BOXES).read_bytes() == (next_tobvg.root / BOXES).read_bytes()


def test_it_refuses_all_but_a_workspace_with_new_code_to_hand(new, tobvg, first_tobvg, tmp_path):
    for checkout in (tobvg.root, first_tobvg.root):
        assert "is tobvg itself" in tobvg(checkout, "upgrade", ok=False)
    assert "run this in a workspace" in tobvg(tmp_path, "upgrade", ok=False)
    assert "Install the newer tobvg" in first_tobvg(new, "upgrade", ok=False)
    shutil.rmtree(new / ".git")
    assert "git init" in tobvg(new, "upgrade", ok=False)


STOP = """
import errno, os, pathlib, subprocess, sys
from tobvg.launcher import main
how, left = sys.argv.pop(), [int(sys.argv.pop())]
def counted(function):
    def call(*arguments, **options):
        left[0] -= 1
        if left[0] <= 0:
            os._exit(9) if how == "killed" else open("/dev/full", "wb", buffering=0).write(b".")
        return function(*arguments, **options)
    return call
subprocess.run, pathlib.Path.replace = counted(subprocess.run), counted(pathlib.Path.replace)
main()
"""


def test_an_upgrade_that_is_stopped_at_any_moment_is_finished_by_the_next(old, tobvg, tmp_path):
    edit(old / BOXES, '"""', f'{MINE}"""')
    unbroken = shutil.copytree(old, tmp_path / "unbroken")
    tobvg(unbroken, "upgrade")
    command, site = (sys.executable, "-P", "-c", STOP, "upgrade"), str(tobvg.site)
    # While committing edits, while merging, and at three places among the files that it writes.
    for moment, how in [(12, "killed"), (30, "full"), (90, "killed"), (60, "full"), (80, "killed")]:
        call(old, *command, moment, how, ok=False, PYTHONPATH=site)
    (old / ".git/index.lock").touch()
    (old / "stages/train.py").write_text("typed meanwhile")
    assert "kept as" in tobvg(old, "upgrade")
    assert (old / "stages/train.py.1.bak").read_text() == "typed meanwhile"
    (old / "stages/train.py.1.bak").unlink()
    assert contents(old) == contents(unbroken) and not git(old, "status", "--porcelain")


def test_a_clone_that_converts_line_ends_has_the_same_bytes(new, tmp_path):
    (new / "labels.csv").write_bytes(b"image,text\r\n")
    commit(new)
    git(tmp_path, "clone", "--config", "core.autocrlf=true", new, "clone")
    assert contents(tmp_path / "clone") == contents(new)
