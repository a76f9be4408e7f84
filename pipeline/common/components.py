"""Folders in which each file is one component, such as a host, with settings of its own.

A file's settings are its class `Settings`, which extends its section of params.yaml. That class
is read without running the rest of the file, so checking settings never waits for torch.
"""

import ast
import importlib
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import create_model

from .errors import DataError
from .schema import Section

Base = TypeVar("Base", bound=Section)


@dataclass(frozen=True)
class Components:
    package: str
    folder: Path

    def names(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("[a-zA-Z]*.py"))

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.py"

    def load(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self.package}.{name}")

    def settings(self, name: str) -> type[Section] | None:
        return _read_class(self.file(name), self.package, "Settings")


def with_component_settings(
    name: str, base: type[Base], *kinds: Components, module: str
) -> type[Base]:
    """`base` with every component's keys. Assign it to `name` in `module`, so that it pickles."""
    declared = {
        kind.file(each): settings
        for kind in kinds
        for each in kind.names()
        if (settings := kind.settings(each))
    }
    owners = {key: ("tobvg", repr(field)) for key, field in base.model_fields.items()}
    for file, settings in declared.items():
        where = f"{file.parent.name}/{file.name}"
        if not issubclass(settings, base):
            raise DataError(f"{where}: its class Settings must extend {base.__name__}")
        for key, field in settings.model_fields.items():
            if field.is_required() and key not in base.model_fields:
                raise DataError(f"{where}: give {key} a default, which older files will take")
            # Two files may declare a key alike, as a copy of a host does.
            owner, first = owners.setdefault(key, (where, repr(field)))
            if first != repr(field):
                raise DataError(f"{where} and {owner} both have a setting {key}; rename yours")
    # A class must come before any that it extends.
    bases: list[Any] = sorted(declared.values(), key=lambda settings: -len(settings.__mro__))
    return create_model(name, __base__=(*bases, base), __module__=module)


@cache
def _read_class(file: Path, package: str, name: str) -> type[Section] | None:
    """Run only the statements of `file` that define `name`, and those that they refer to."""
    statements: list[ast.stmt] = []
    wanted = {name}
    for statement in reversed(ast.parse(file.read_bytes(), str(file)).body):
        if wanted & _names_bound(statement):
            statements.insert(0, statement)
            wanted |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    # Registered, because pickle and pydantic find a class's module by its name.
    module = ModuleType(f"{package}.{file.stem}:{name}".replace(".", "/"))
    module.__package__ = package
    sys.modules[module.__name__] = module
    exec(compile(ast.Module(statements, []), str(file), "exec"), vars(module))
    return getattr(module, name, None)


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}
