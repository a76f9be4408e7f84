"""A Dask cluster as an executor that runs this workspace's own code.

A worker outlives edits and serves several workspaces, so it imports each version of `pipeline`
under a name of its own, from the workspace's folder.
"""

import hashlib
import io
import pickle
import re
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2

from .errors import DataError
from .libraries import library_versions

PACKAGE, FOLDER = __name__.rsplit(".", 2)[0], Path(__file__).absolute().parents[1]


@contextmanager
def open_cluster(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """The executor, and a function that counts its threads."""
    try:
        import dask
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise DataError("run.cluster needs Dask; run: pip install distributed") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(f"run.cluster: no Dask scheduler answers at {address}: {error}") from error

    def count_threads() -> int:
        return sum(client.nthreads().values())

    # A call holds its pictures, and one alone may pass the size at which Dask warns.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        threads = count_threads()
        print(f"The cluster has {threads} threads{'' if threads else '; waiting'}.", flush=True)
        try:
            yield _WithOurCode(client.get_executor(pure=False)), lambda: max(1, count_threads())
        except KilledWorker as error:
            message = "run.cluster: one task ended several workers, perhaps for memory"
            raise DataError(message) from error
        except Exception as error:
            if not isinstance(error, CancelledError) and client.status == "running":
                raise
            raise DataError(f"run.cluster: the scheduler at {address} was lost") from error


class _WithOurCode(Executor):
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        # The folder counts too, because that of an earlier experiment is gone.
        code = bytes(FOLDER) + b"".join(file.read_bytes() for file in sorted(FOLDER.rglob("*.py")))
        name, start = f"pipeline_{hashlib.sha256(code).hexdigest()[:16]}", FOLDER / "__init__.py"

        # Nested, so that Dask sends its code and not its name.
        def run(call: bytes, versions: dict[str, str]) -> bytes | str:
            import sys
            from importlib import import_module, util

            if not start.is_file():
                return f"a worker cannot see {start.parent}; it needs the workspace at that path"
            if name not in sys.modules:
                spec = util.spec_from_file_location(name, start)
                assert spec
                sys.modules.setdefault(name, util.module_from_spec(spec))
            try:
                return import_module(f"{name}.common.cluster").answer(call, versions)
            except ImportError as error:
                return f"a worker lacks tobvg's libraries ({error}); start it in this environment"

        self._run = run

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def settle(answered: Future[bytes | str]) -> None:
            try:
                if isinstance(reply := answered.result(), str):
                    raise DataError(f"run.cluster: {reply}")
                result, fault = _Unpickler(io.BytesIO(reply)).load()
                future.set_exception(fault) if fault else future.set_result(result)
            except Exception as error:
                future.set_exception(error)

        call = pickle.dumps((function, args, kwargs))
        self._executor.submit(self._run, call, library_versions()).add_done_callback(settle)
        return future


def answer(call: bytes, versions: dict[str, str]) -> bytes | str:
    """On a worker: the pickled result and fault, or why it may not work for this client."""
    for library, own in library_versions().items():
        if own != versions[library]:
            return f"a worker has {library} {own}, not {versions[library]}, so its bytes may differ"
    cv2.setNumThreads(0)
    function, args, kwargs = _Unpickler(io.BytesIO(call)).load()
    try:
        return pickle.dumps((function(*args, **kwargs), None))
    except DataError as error:
        return pickle.dumps((None, error))


class _Unpickler(pickle.Unpickler):
    """Finds our classes under this side's name for the package."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(re.sub(r"^(tobvg\.)?pipeline\w*", PACKAGE, module), name)
