"""Whose code the `tobvg` command runs, and how releases and settings files are compared."""

import os
import shutil

import pytest
from workspaces import call

from pipeline.common.version import VERSION
from stages.common.release import UNRECORDED, Release
from stages.tools.upgrading.new_keys import add_new_keys


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "stages").mkdir()
    (tmp_path / "stages/__init__.py").touch()
    (tmp_path / "stages/cli.py").write_text("def main(): print('the folder ran')")
    (tmp_path / "dvc.yaml").touch()
    return tmp_path


def test_the_version_is_given_outside_a_workspace_and_both_inside(folder):
    assert call(folder.parent, "tobvg", "--version").stdout.startswith(f"tobvg {VERSION} (build")
    said = call(folder, "tobvg", "--version").stdout
    assert f"tobvg {VERSION}" in said and "workspace 0.1.0" in said
    shutil.copy(UNRECORDED, record := folder / ".tobvg-release.json")
    record.write_text(record.read_text().replace("0.1.0", "99.0.0"))
    assert call(folder, "tobvg", "study").stdout == "the folder ran\n"
    record.write_text("<<<<<<<")
    assert "is damaged" in call(folder, "tobvg", "study", ok=False).stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
@pytest.mark.parametrize("name", [".", "stages"])
def test_another_users_code_does_not_run_even_in_the_current_folder(folder, name):
    assert "the folder ran" in call(folder / "stages", "tobvg", "--help").stdout
    os.chown(folder / name, 12345, -1)
    said = call(folder, "tobvg", "--help").stdout
    assert "belongs to another user" in said and "predict" in said and "folder ran" not in said
    assert "upgrade a clone" in call(folder, "tobvg", "upgrade", ok=False).stdout


def test_versions_are_ordered_as_numbers_and_builds_by_the_workspaces_past():
    held = Release("0.10.0", "b", earlier_builds=["a"])
    assert Release("0.9.3", "z").is_older_than(held) and Release("0.10.0", "a").is_older_than(held)
    assert not Release("0.10.0", "c").is_older_than(held)
    assert not Release("1.0.0", "a").is_older_than(held)


def test_new_keys_arrive_with_their_comments_in_any_layout(tmp_path):
    (own := tmp_path / "own.yaml").write_text(
        "# mine\nb:\n    list:\n    - 1  # one\n    - 2\n    empty:\n    mine: 3\n\nc: {x: 1}"
    )
    (released := tmp_path / "released.yaml").write_text(
        "presets: [demo]  # record\nb:\n  first: 1\n  list: []\n  # about d\n  d:\n"
        "    e: 5  # five\n  empty: 0\n  last: 6\n\nc:\n  x: 0\n  y: 2\n\n# about f\nf: 7\n"
    )
    assert add_new_keys(own, released) == (
        "# mine\npresets: []  # record\nb:\n    first: 1\n    list:\n    - 1  # one\n    - 2\n"
        "    # about d\n    d:\n      e: 5  # five\n    empty:\n    last: 6\n    mine: 3\n\n"
        "c: {x: 1}\n\n# about f\nf: 7"
    )
