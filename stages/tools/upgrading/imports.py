"""Finds imports of our modules that no longer resolve, without running any file."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from stages.common.paths import CODE_ROOT
from stages.common.release import PACKAGES, Release
from stages.tools.git import git_names


def broken_imports(root: Path, release: Release) -> Iterator[str]:
    """A line for each, in the Python files that the user has added or edited."""
    listed = git_names(root, "ls-files", "--cached", "--others", "--exclude-standard")
    for name in sorted(name for name in listed if name.endswith(".py")):
        file = root / name
        if not file.is_file() or "site-packages" in file.parts:
            continue
        if name in release.files and file.read_bytes() == (CODE_ROOT / name).read_bytes():
            continue
        for line, module, member in _imports(file, Path(name).parent.parts):
            if not _resolves(root, module, member):
                wanted = ".".join([*module, member] if member else module)
                yield f"{name}:{line}: {wanted}{_new_home(root, release, member or module[-1])}"


def _imports(file: Path, package: tuple[str, ...]) -> Iterator[tuple[int, list[str], str | None]]:
    for node in ast.walk(_parse(file)):
        found: list[tuple[list[str], str | None]] = []
        if isinstance(node, ast.Import):
            found = [(alias.name.split("."), None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            module = [*start, *(node.module.split(".") if node.module else ())]
            found = [(module, None if alias.name == "*" else alias.name) for alias in node.names]
        for module, member in found:
            module = module[1:] if module[:1] == ["tobvg"] else module
            if module and module[0] in PACKAGES:
                yield getattr(node, "lineno", 0), module, member


def _resolves(root: Path, module: list[str], member: str | None) -> bool:
    path = root.joinpath(*module)
    if _is_module(path / member if member else path):
        return True
    files = (path.with_suffix(".py"), path / "__init__.py")
    return any(member in _names(file) for file in files if file.is_file())


def _is_module(path: Path) -> bool:
    # A folder that has moved leaves its __pycache__ behind.
    return path.with_suffix(".py").is_file() or any(path.glob("*.py"))


@cache
def _names(file: Path, *, imported: bool = True) -> set[str]:
    """What a module binds at its top level, under `if` and `try` too."""
    names, nodes = set(), list[ast.AST](_parse(file).body)
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias) and imported:
            names.add(node.asname or node.name)
        else:
            nodes += ast.iter_child_nodes(node)
    return names


def _new_home(root: Path, release: Release, name: str) -> str:
    files = [Path(each) for each in release.files if each.endswith(".py")]
    homes = [
        ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        for file in files
        if file.stem == name or name in _names(root / file, imported=False)
    ]
    return f" (see {' or '.join(homes)})" if homes else ""


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # the user's own affair, and no upgrade's doing
        return ast.Module([], [])
