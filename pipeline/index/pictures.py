"""Find the pictures that a source's rows name, and open each once to check and measure it."""

import posixpath
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from ..common.errors import DataError
from ..common.files import FileSet
from ..common.fingerprints import Fingerprint, take_fingerprint
from ..common.parallel import DECODING_THREADS, map_in_threads
from ..common.pictures import content_id, decode_picture, exif_orientation
from ..common.progress import progress

LOSSLESS = (b"\x89PNG", b"BM", b"P5", b"P6")  # how PNG, BMP, PGM and PPM files start


class Picture(NamedTuple):
    image_id: int  # from its bytes, so a copy under another name is the same picture
    file_name: str
    width: int
    height: int
    orientation: int  # EXIF's, 1 to 8. The width and height are the upright picture's.
    fingerprint: Fingerprint
    lossless: bool


def measure_pictures(files: FileSet, typed_names: Iterable[str]) -> dict[str, Picture | str]:
    """Map each name as typed to its picture, or to what is wrong with it."""
    finder = PictureFinder(files)

    def measure(typed: str) -> Picture | str:
        try:
            name = finder.find(typed)
            data = files.read(name)
            picture = decode_picture(data, name)
            fingerprint = take_fingerprint(data, picture)
            return Picture(
                content_id(data),
                name,
                *picture.size,
                exif_orientation(data),
                fingerprint,
                data.startswith(LOSSLESS),
            )
        except DataError as error:
            return str(error)

    names = list(dict.fromkeys(typed_names))
    results = map_in_threads(measure, names, DECODING_THREADS)
    shown = progress(results, total=len(names), label="checking pictures", unit="files")
    return dict(zip(names, shown, strict=True))


class PictureFinder:
    """Matches names as Windows and macOS do, where that leaves no doubt."""

    def __init__(self, files: FileSet) -> None:
        self._files = files
        self._exact = set(files.names)
        self._roots = {
            f"{root.as_posix()}/" for root in (files.path.absolute(), files.path.resolve())
        }
        self._loose: dict[str, list[str]] = {}
        for name in files.names:
            self._loose.setdefault(_loosely(name), []).append(name)
        # Zipping a folder puts its name in front of every member's.
        tops = {name.split("/")[0] for name in files.names} - {"__MACOSX"}
        self._prefixes = ["", f"{tops.pop()}/"] if files.path.is_file() and len(tops) == 1 else [""]

    def find(self, typed: str) -> str:
        name = posixpath.normpath(typed.replace("\\", "/"))
        for root in self._roots:
            if name.casefold().startswith(root.casefold()):
                name = name[len(root) :]
        if name.startswith(("/", "../")) or name[1:3] == ":/":
            raise DataError(f"{typed} is outside data.images; give a path relative to it")
        for candidate in (prefix + name for prefix in self._prefixes):
            if candidate in self._exact:
                return candidate
            matches = self._loose.get(_loosely(candidate), [])
            if len(matches) > 1:
                raise DataError(f"{typed} may mean {' or '.join(matches)}")
            if matches:
                return matches[0]
        raise DataError(self._files.absent(typed))


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
