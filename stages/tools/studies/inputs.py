"""Names a run after all that can change its scores, so that a table never mixes in a stale one."""

from pathlib import Path
from typing import Any

from pipeline.common.files import file_digest
from stages.common.errors import UsageError
from stages.common.params import read_yaml
from stages.tools.editing import ENCODER_KEYS, PATH_KEYS
from stages.tools.workspace import PACKAGES, git
from stages.training.identity import files_under, fingerprint

PIPELINE = Path("dvc.yaml")


class Inputs:
    """The workspace's code and the user's files, each read once."""

    def __init__(self) -> None:
        stages = read_yaml(PIPELINE)["stages"]
        paths = {path for name in stages.keys() - {"report"} for path in stages[name]["deps"]}
        self.code = sorted(path for path in paths if path.startswith(PACKAGES))
        self._states: dict[str, str] = {}

    def key(self, settings: dict[str, Any]) -> str:
        paths = [str(PIPELINE), *self.code, *(settings[key] for key in (*PATH_KEYS, *ENCODER_KEYS))]
        chosen = {key: value for key, value in settings.items() if not key.startswith("run.")}
        return fingerprint([chosen, list(map(self._state, paths))])

    def check_tracked(self) -> None:
        if names := git(Path(), "ls-files", "--others", "--exclude-standard", *self.code):
            listed = " ".join(names.splitlines())
            raise UsageError(f"an experiment sees only what git tracks; run: git add {listed}")

    def _state(self, path: str) -> str:
        if path not in self._states:
            self._states[path] = fingerprint(list(map(_file_state, files_under(Path(path)))))
        return self._states[path]


def _file_state(file: Path) -> object:
    # The user's data is too large to read. If only a date moved, DVC restores the old result.
    if file.is_absolute():
        status = file.stat()
        return str(file), status.st_size, status.st_mtime_ns
    return file_digest(file, "sha256")
