"""Names a run after all that can change its scores, so that a table never mixes in a stale one."""

import shlex
from pathlib import Path
from typing import Any

from pipeline.common.data_config import READY_SHARDS
from pipeline.common.files import file_digest
from stages.common.errors import UsageError
from stages.common.inputs import user_path
from stages.common.params import read_yaml, validate
from stages.common.release import PACKAGES
from stages.settings.full import ENCODER_KEYS, Settings
from stages.tools.editing import PATH_KEYS, nest
from stages.tools.git import git_names
from stages.training.checkpoints.identity import files_under, fingerprint

PIPELINE = Path("dvc.yaml")
UNSCORED_STAGES = {"check_data", "check_model", "report"}
LARGEST_READ_BYTES = 32 * 2**20  # more data than this is known by its sizes and dates


class Inputs:
    """The workspace's code and the user's files, each read once."""

    def __init__(self) -> None:
        stages = read_yaml(PIPELINE)["stages"]
        paths = {path for name in stages.keys() - UNSCORED_STAGES for path in stages[name]["deps"]}
        self.code = sorted(path for path in paths if path.startswith(PACKAGES))
        self._states: dict[str, str] = {}

    def key(self, settings: dict[str, Any]) -> str:
        chosen = {k: v for k, v in settings.items() if not k.startswith(("run.", "presets"))}
        code = [self._state(path, is_data=False) for path in (str(PIPELINE), *self.code)]
        files = [
            self._state(settings[key], is_data=key.startswith("data."))
            for key in (*PATH_KEYS, *ENCODER_KEYS)
        ]
        if settings["data.source"] == READY_SHARDS:
            files.append(validate(Settings, nest(settings)).mix().sha256)
        return fingerprint([chosen, code, files])

    def check_tracked(self) -> None:
        if names := git_names(Path(), "ls-files", "--others", "--exclude-standard", *self.code):
            raise UsageError(
                f"an experiment sees only what git tracks; run: git add {shlex.join(names)}"
            )

    def _state(self, name: str, *, is_data: bool) -> str:
        """Files are named from `name` down, so moving the workspace changes nothing."""
        if name not in self._states:
            root = user_path(name)
            files = {file: file.stat() for file in files_under(root)}
            # If only a date has moved, the run starts and DVC restores the old result.
            by_date = is_data and sum(each.st_size for each in files.values()) > LARGEST_READ_BYTES
            self._states[name] = fingerprint(
                {
                    file.relative_to(root).as_posix(): (
                        (status.st_size, status.st_mtime_ns)
                        if by_date
                        else file_digest(file, "sha256")
                    )
                    for file, status in files.items()
                }
            )
        return self._states[name]
