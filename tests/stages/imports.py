"""Follows the project's imports without running them, function-level ones included."""

import ast
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def source_of(module):
    path = ROOT.joinpath(*module.split("."))
    return next((f for f in (path.with_suffix(".py"), path / "__init__.py") if f.is_file()), None)


def imported_by(file):
    package = ".".join(file.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        # `model` reaches `pipeline` both as its neighbour and, when installed, through `tobvg`.
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + 1:
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def closure(module):
    """Every project file that `module` can load. The top packages export lazily."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        file = source_of(name)
        if file and file not in found:
            found.add(file)
            waiting += [name.rpartition(".")[0]] if "." in name else []
            waiting += [] if name in ("model", "pipeline") else imported_by(file)
    return {file.relative_to(ROOT).as_posix() for file in found}
