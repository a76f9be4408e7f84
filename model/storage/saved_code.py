"""The code that a saved model carries in `code/`, if it rests on any that a user wrote or edited.

That is all of `model/` which it needs to load and to read a picture, so later changes to tobvg
cannot break it. It runs only when the caller asks for that.
"""

import hashlib
import importlib
import json
import shutil
import sys
import uuid
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ..components import FAMILIES, HOSTS
from ..encoders import find_family
from ..errors import ModelError
from ..host import Host
from ..hosts.settings import HOST_SETTINGS
from ..schema import ModelSettings, own_keys
from ..shared import ROOT, code_digest, import_closure

CODE = "code"
RECORD = ".tobvg-release.json"  # a workspace's list of our files, with their ids as released
BUILT_IN_FAMILIES = ("clip", "dinov2", "dinov3", "owlvit", "resnet", "siglip", "vit")
HOW_TO_RUN = "If you trust its code, pass trust_remote_code=True, or --trust-remote-code."
PACKAGE = ROOT / "model"


def network_files(network: str, families: Iterable[str | None]) -> set[Path]:
    """The code between a picture with its phrase and a host's output."""
    roots = [HOSTS.file(network), *map(FAMILIES.file, filter(None, families))]
    return import_closure([*roots, PACKAGE / "preprocessing.py"])


def users_files(host: Host) -> list[str]:
    """Those of the host's files in `model/` that are not as tobvg released them."""
    if (ROOT / RECORD).is_file():
        released = json.loads((ROOT / RECORD).read_bytes())["files"]
        files = PACKAGE.rglob("*.py")
        own = {f for f in files if _blob_id(f) != released.get(f.relative_to(ROOT).as_posix())}
    else:
        own = set(_users_components())
    if own:  # Following the imports is slow.
        encoders = host.encoders().items()
        families = (find_family(each.config.model_type, role) for role, each in encoders)
        own &= network_files(host.config.network, families)
    return sorted(file.relative_to(PACKAGE).as_posix() for file in own)


def saved_keys(files: Iterable[str]) -> set[str]:
    """Those of a user's other hosts would be unknown to a colleague."""
    used = {PACKAGE / name for name in files}
    sections = (k.settings(n) for k in (HOSTS, FAMILIES) for n in k.names() if k.file(n) in used)
    return set(ModelSettings.model_fields).union(*map(own_keys, sections))


def write_code(folder: Path, files: Iterable[str]) -> None:
    """The user's other hosts and their losses stay private."""
    roots = [PACKAGE / name for name in ("storage/__init__.py", "preprocessing.py", *files)]
    roots += [*map(HOSTS.file, HOST_SETTINGS), *map(FAMILIES.file, BUILT_IN_FAMILIES)]
    for source in (*import_closure(roots), *PACKAGE.glob("scratch/*.json"), *ROOT.glob(RECORD)):
        target = folder / CODE / source.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        if not (target.exists() and target.samefile(source)):  # saved over its own folder
            shutil.copyfile(source, target)


def check_same_code(folder: Path, files: Iterable[str]) -> None:
    """Another file of the same name might load the weights and still give other boxes."""
    for name in files:
        pair = (PACKAGE / name, folder / CODE / "model" / name)
        if len({code_digest(file.read_bytes()) for file in pair if file.is_file()}) > 1:
            raise ModelError(f"{folder} was trained with another model/{name}. {HOW_TO_RUN}")


def warn_of_edits(folder: Path, host: Host, files: Iterable[str]) -> None:
    """Trying an edit on trained weights is fair, but it must not pass for the saved model."""
    if (ROOT / RECORD).is_file() and (edited := sorted(set(users_files(host)) - set(files))):
        message = f"{folder} runs with this workspace's edits to model/{edited[0]}"
        warnings.warn(f"{message}, which it was not trained with", stacklevel=3)


def import_storage(folder: Path) -> ModuleType:
    """Run the model's own code, and return its copy of `storage`."""
    root = ModuleType(f"tobvg_saved_{uuid.uuid4().hex}")
    code = (folder / CODE).resolve()
    root.__path__ = [str(code)]
    sys.modules[root.__name__] = root
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # DVC may track the folder
    try:
        storage = importlib.import_module(f"{root.__name__}.model.storage")
        for file in sorted((code / "model").rglob("[a-z]*.py")):
            importlib.import_module(".".join([root.__name__, *file.relative_to(code).parts])[:-3])
        return storage
    except ImportError as error:
        raise ModelError(f"the code in {folder / CODE} cannot be run: {error}") from None
    finally:
        sys.dont_write_bytecode = before


def hosts_own(host: Host, module: str) -> ModuleType | None:
    """A module of the `model` package that the host came from, if that has it."""
    return sys.modules.get(f"{type(host.config).__module__.rpartition('.')[0]}.{module}")


def _users_components() -> list[Path]:
    hosts = (HOSTS.file(name) for name in HOSTS.names() if name not in HOST_SETTINGS)
    return [*hosts, *(FAMILIES.file(n) for n in FAMILIES.names() if n not in BUILT_IN_FAMILIES)]


def _blob_id(file: Path) -> str:
    content = file.read_bytes().replace(b"\r\n", b"\n")
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
