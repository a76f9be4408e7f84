"""Find the file that a label means, whose name may come from another machine or tool."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote

from ..common.errors import DataError
from ..common.files import PICTURE_SUFFIX, FileSet

# What Label Studio puts before the name of a file that it exports, and of one that was uploaded.
STUDIO_PREFIX = re.compile(r"(?=[0-9a-f]{8}(?:__|-))((?:.{8}__)?)(?:[0-9a-f]{8}-)?")
FEW = 3


class PictureFinder:
    """Matches a path as Windows and macOS do, or else by its end, where that leaves no doubt."""

    def __init__(self, files: FileSet) -> None:
        self._files = files
        self._exact = set(files.names)
        roots = (files.path.absolute(), files.path.resolve())
        self._roots = [f"{root.as_posix()}/" for root in roots] + [f"{roots[0].name}/"]
        # Zipping a folder puts its name in front of every member's.
        tops = {name.split("/")[0] for name in files.names} - {"__MACOSX"}
        self._prefixes = ["", f"{tops.pop()}/"] if files.path.is_file() and len(tops) == 1 else [""]
        self._loose: dict[str, list[str]] = defaultdict(list)
        for name in files.names:
            self._loose[_loosely(name)].append(name)
        self._folders = {*map(posixpath.dirname, self._loose), *map(_loosely, files.linked_folders)}

    @cached_property
    def _namesakes(self) -> dict[str, list[str]]:
        return self._by_name(lambda base: base)

    @cached_property
    def _uploads(self) -> dict[str, list[str]]:
        return self._by_name(lambda base: _as_uploaded(re.sub(r"^[0-9a-f]{8}__", "", base)))

    def _by_name(self, spelt: Callable[[str], str]) -> dict[str, list[str]]:
        """The pictures by the last part of their path, with and without its suffix."""
        named = defaultdict(list)
        for name in self._files.pictures():
            base = spelt(_loosely(posixpath.basename(name)))
            named[base].append(name)
            named[PICTURE_SUFFIX.sub("", base)].append(name)
        return named

    def find_all(self, typed_names: Iterable[str]) -> dict[str, str | DataError]:
        """Map each name as typed to its file, or to why it has none."""
        found: dict[str, str | DataError] = {}
        paths: dict[str, dict[str, str]] = defaultdict(dict)  # of each file, the ways it was named
        by_end = []
        for typed in dict.fromkeys(typed_names):
            path = _as_path(typed)
            try:
                if not (name := self._by_path(typed, path)):
                    name = self._by_end(typed, path)
                    by_end.append((typed, name))
                found[typed] = name
                paths[name].setdefault(_loosely(path), typed)
            except DataError as error:
                found[typed] = error
        if len(found) > FEW and not paths:
            raise DataError(self._none_found(found))
        # cam1/001.jpg and cam2/001.jpg are two pictures, though only one 001.jpg is here.
        for typed, name in by_end:
            if len(paths[name]) > 1:
                other = next(each for each in paths[name].values() if each != typed)
                found[typed] = DataError(
                    f"{self._files.absent(typed)}, and {name} cannot be both it and {other}"
                )
        return found

    def _readings(self, path: str) -> Iterator[str]:
        """The path as typed, and less the folder's own path or name."""
        inner = [path[len(r) :] for r in self._roots if path.casefold().startswith(r.casefold())]
        return (prefix + each for each in (path, *inner) for prefix in self._prefixes)

    def _by_path(self, typed: str, path: str) -> str | None:
        for reading in self._readings(path):
            if reading in self._exact:
                return reading
            if matches := self._loose.get(_loosely(reading)):
                return _only(typed, matches)
        return None

    def _by_end(self, typed: str, path: str) -> str:
        base = _loosely(posixpath.basename(path))
        matches = self._namesakes.get(base, [])
        for name in _before_label_studio(base):
            matches = (
                matches or self._namesakes.get(name) or self._uploads.get(_as_uploaded(name), [])
            )
        # A file that is missing from a folder that is here is not its namesake in another.
        folders = {posixpath.dirname(_loosely(each)) for each in self._readings(path)}
        if posixpath.dirname(path) and (known := folders & self._folders - {""}):
            matches = [name for name in matches if posixpath.dirname(_loosely(name)) in known]
        if not matches:
            raise DataError(self._files.absent(typed))
        shared = {name: _shared_folders(path, name) for name in matches}
        most = max(shared.values())
        return _only(typed, [name for name in matches if shared[name] == most])

    def _none_found(self, found: dict[str, str | DataError]) -> str:
        pictures = self._files.pictures()
        holds = f"{len(pictures):,}, such as {pictures[0]}" if pictures else "no picture"
        return (
            f"none of the {len(found):,} pictures that the labels name was found: "
            f"{next(iter(found.values()))}. {self._files.path} holds {holds}"
        )


def _as_path(typed: str) -> str:
    """A URL is only read for its path; nothing is downloaded."""
    path = typed.replace("\\", "/")
    if served := re.search(r"/data/local-files/\?d=(.*)", path):  # by Label Studio
        path = unquote(served[1]).replace("\\", "/")
    elif re.match(r"\w{2,}://", path):
        path = unquote(re.sub(r"^\w+://[^/]*|[?#].*", "", path))
    elif path.startswith("/data/upload/"):
        path = unquote(path)
    return posixpath.normpath(path)


def _before_label_studio(name: str) -> list[str]:
    """What a file may have been called, where its name bears Label Studio's marks."""
    unquoted = re.split(r"[/\\]|^\?d=", unquote(name))[-1]
    if prefix := STUDIO_PREFIX.match(unquoted):
        return [unquoted[prefix.end(1) :], unquoted[prefix.end() :]]
    return [unquoted] if unquoted != name else []


def _only(typed: str, matches: list[str]) -> str:
    if len(matches) > 1:
        raise DataError(f"{typed} may mean {' or '.join(matches[:FEW])}")
    return matches[0]


def _shared_folders(first: str, second: str) -> int:
    """How many folders, from the innermost outwards, two paths have in common."""
    folders = (reversed(_loosely(path).split("/")[:-1]) for path in (first, second))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*folders, strict=False))))


def _as_uploaded(name: str) -> str:
    """As Django, and so Label Studio, stores a file's name."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
