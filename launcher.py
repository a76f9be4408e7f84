"""The `tobvg` console script."""

import sys
from pathlib import Path

# By its full name, because `stages` is about to mean the workspace's own package.
from tobvg.stages.common.release import (
    find_workspace,
    is_owned,
    is_source_tree,
    note_if_behind,
    read_release,
)

INSTALLED = Path(__file__).resolve().parent
# They hand out the installed code, and an old workspace's command line lacks `upgrade`.
INSTALLED_COMMANDS = ("init", "upgrade")


def main() -> None:
    """Run the command line from the workspace's own code when inside one, else the package's."""
    command = "".join(sys.argv[1:2])
    try:
        workspace = _trusted_workspace()
        if command == "--version":
            _print_versions(workspace)
            return
        if command in INSTALLED_COMMANDS:
            workspace = None
        elif workspace:
            note_if_behind(workspace)
    except OSError as error:
        sys.exit(f"error: {error}")
    sys.path.insert(0, str(workspace or INSTALLED))
    from stages.cli import main as run_command

    run_command()


def _trusted_workspace() -> Path | None:
    workspace = find_workspace()
    if workspace and workspace != INSTALLED and not is_owned(workspace):
        print(
            f"note: {workspace} belongs to another user, so the installed tobvg runs in place of "
            "its code. If you trust that code, run `python -m stages.cli` there.",
            file=sys.stderr,
        )
        return None
    return workspace


def _print_versions(workspace: Path | None) -> None:
    print(f"tobvg {read_release(INSTALLED)}")
    if workspace and not is_source_tree(workspace):
        print(f"workspace {read_release(workspace)}")
        note_if_behind(workspace)
