"""The error that a bad model, setting or input raises."""

import importlib
import re
from types import ModuleType

# Only CUDA's allocator has an exception class. The CPU's, MPS, cuBLAS and the loader have words.
OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|killed by signal: Killed"
)


class ModelError(ValueError):
    """A fault in what the user gave the model, with a message that names it."""

    user_facing = True


def import_extra(module: str, extra: str) -> ModuleType:
    """Import what needs the packages of an optional extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModelError(
            f"this needs the package {error.name}. In tobvg's source folder, run "
            f"`pip install '.[{extra}]'`"
        ) from None


def first_line(error: BaseException) -> str:
    """A library's reason, without the pages of advice that follow it."""
    return str(error).strip().partition("\n")[0]


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, RuntimeError) and OUT_OF_MEMORY.search(str(error)):
        return True
    cause = error.__cause__
    return isinstance(error, MemoryError) or (cause is not None and is_out_of_memory(cause))
