"""The `tobvg` console script."""

import os
import sys
from pathlib import Path


def main() -> None:
    """Run the command line from the workspace's own code when inside one, else the package's."""
    here = Path.cwd()
    workspaces = (
        folder
        for folder in (here, *here.parents)
        # Like git, trust only a folder that the user owns: anyone may write to /tmp.
        if (folder / "dvc.yaml").is_file()
        and (folder / "stages" / "cli.py").is_file()
        and (folder == here or os.name == "nt" or folder.stat().st_uid == os.getuid())
    )
    sys.path.insert(0, str(next(workspaces, Path(__file__).resolve().parent)))
    from stages.cli import main as run_command

    run_command()
