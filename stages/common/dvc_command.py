"""Starts this environment's DVC."""

import os
import sys
from pathlib import Path

DVC = (sys.executable, "-m", "dvc")


def environment() -> dict[str, str]:
    """The stages name `python`, which must be this environment's."""
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return os.environ | {"PATH": path}
