"""The code that a saved model carries in `code/`, if its host or encoder family is a user's own.

It is the user's files with all of `model/` that they and `storage.py` import, so later changes to
tobvg cannot break it. It runs only when the caller asks for that.
"""

import ast
import importlib
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from .components import FAMILIES, HOSTS
from .config import ModelConfig
from .errors import ModelError
from .shared import Section

CODE = "code"
# Every tobvg has these, so a model needs no copy of them.
BUILT_IN = (
    *(f"hosts/{name}.py" for name in ("clipvg", "qrnet", "simvg", "tob", "transvg", "vltvg")),
    *(
        f"encoders/{name}.py"
        for name in ("clip", "dinov2", "dinov3", "owlvit", "resnet", "siglip", "vit")
    ),
)
HOW_TO_RUN = "If you trust its code, pass trust_remote_code=True, or --trust-remote-code."
PACKAGE = Path(__file__).parent


def users_files(host: str, families: Iterable[str]) -> list[str]:
    """The host and family files that this model needs, and that are not built in."""
    needed = _import_closure([HOSTS.file(host), *map(FAMILIES.file, families)])
    return [name for name in _components() if name not in BUILT_IN and PACKAGE / name in needed]


def missing_files(files: Iterable[str]) -> list[str]:
    return [name for name in files if not (PACKAGE / name).is_file()]


def own_keys(files: Iterable[str]) -> set[str]:
    """The keys to save. Those of a user's other hosts would be unknown to a colleague."""
    components = _components()
    sections = (components.get(name) for name in (*BUILT_IN, *files))
    return {key for section in (ModelConfig, *sections) if section for key in section.model_fields}


def write_code(folder: Path, files: Iterable[str]) -> None:
    """The user's other hosts and their losses stay private."""
    roots = [PACKAGE / name for name in ("storage.py", *BUILT_IN, *files)]
    for source in (*_import_closure(roots), *PACKAGE.glob("scratch/*.json")):
        target = folder / CODE / source.relative_to(PACKAGE.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        if not (target.exists() and target.samefile(source)):  # saved over its own folder
            shutil.copyfile(source, target)


def check_same_code(folder: Path, files: Iterable[str]) -> None:
    """Another file of the same name might load the weights and still give other boxes."""
    for name in files:
        ours, theirs = PACKAGE / name, folder / CODE / "model" / name
        if ours.is_file() and theirs.is_file() and _syntax(ours) != _syntax(theirs):
            raise ModelError(f"{folder} was trained with another model/{name}. {HOW_TO_RUN}")


def import_storage(folder: Path, files: Iterable[str]) -> ModuleType:
    """Run the model's own code, and return its copy of `storage.py`."""
    root = ModuleType(f"tobvg_saved_{uuid.uuid4().hex}")
    code = (folder / CODE).resolve()
    root.__path__ = [str(code)]
    sys.modules[root.__name__] = root
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # DVC may track the folder
    try:
        for file in (
            Path(name) for name in (*BUILT_IN, *files) if (code / "model" / name).exists()
        ):
            importlib.import_module(f"{root.__name__}.model.{file.parent.name}.{file.stem}")
        return importlib.import_module(f"{root.__name__}.model.storage")
    except ImportError as error:
        raise ModelError(f"the code in {folder / CODE} cannot be run: {error}") from None
    finally:
        sys.dont_write_bytecode = before


def _components() -> dict[str, type[Section] | None]:
    """Each host and family file, with its settings."""
    return {
        f"{kind.folder.name}/{name}.py": kind.settings(name)
        for kind in (HOSTS, FAMILIES)
        for name in kind.names()
    }


def _syntax(file: Path) -> str:
    """What a file does, whatever its comments, layout and line ends."""
    return ast.dump(ast.parse(file.read_bytes(), str(file)))


def _import_closure(roots: Iterable[Path]) -> set[Path]:
    found: set[Path] = set()
    waiting = list(roots)
    while waiting:
        file = waiting.pop()
        if file not in found and file.is_file():
            found.add(file)
            waiting.append(file.with_name("__init__.py"))
            # The top-level packages export lazily, so what they name is not needed.
            is_lazy = file.name == "__init__.py" and file.parent.parent == PACKAGE.parent
            waiting += [] if is_lazy else _relative_imports(file)
    return found


def _relative_imports(file: Path) -> Iterator[Path]:
    """Each file that an import may mean: the module, or a member that is a module itself."""
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for path in (base, *(base / alias.name for alias in node.names)):
                yield from (path.with_suffix(".py"), path / "__init__.py")
