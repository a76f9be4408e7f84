"""The per-user download cache. A file is locked while it is fetched, and checked at each use."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.errors import DataError
from ..common.files import file_digest
from ..common.user_cache import cache_folder
from .config import RemoteFile, RetryPolicy
from .mirrors import Downloader

UNSTATED_ARCHIVE_LIMIT = 64 * 2**30
PHOTO_LIMIT = 256 * 2**20


def cached_archive(remote: RemoteFile) -> Path | None:
    """The archive, if the cache holds it whole."""
    path = _archive_path(remote)
    with suppress(DataError, FileNotFoundError):
        _check_archive(path, remote)
        return path
    return None


def missing_bytes(remote: RemoteFile) -> int:
    """How much of an archive of stated size is not cached. It checks no checksum, to be quick."""
    path = _archive_path(remote)
    held = max((file.stat().st_size for file in path.parent.glob(f"{path.stem}.*")), default=0)
    return max(0, (remote.bytes or 0) - held)


def count_cached_photos(templates: Sequence[str]) -> int:
    return len({file.name for each in templates for file in _photo_folder(each).glob("*.jpg")})


def fetch_archive(name: str, remote: RemoteFile, retries: RetryPolicy) -> Path:
    """Archives are filed by checksum, so any workspace and any list of mirrors finds them."""
    path = _archive_path(remote)
    with _locked(path, waiting=f"{name}: waiting for another run that is fetching it"):
        if cached_archive(remote):
            return path
        path.unlink(missing_ok=True)
        partials = {url: path.with_suffix(f".{_short_hash(url)}.part") for url in remote.urls}
        with Downloader(retries) as downloader:
            url = downloader.download(
                name,
                partials,
                lambda file: _check_archive(file, remote),
                limit=remote.bytes or UNSTATED_ARCHIVE_LIMIT,
                show_progress=True,
            )
        partials[url].replace(path)
        for leftover in path.parent.glob(f"{path.stem}.*.part"):
            leftover.unlink()
    return path


def fetch_photo(
    downloader: Downloader,
    templates: Sequence[str],
    image_id: int,
    check: Callable[[bytes, str], object],
) -> bytes:
    """No checksums of single photos are published, so each is filed under the mirror it came from.

    Its checksum is noted on arrival, since a JPEG can be damaged and still decode.
    """
    padded = f"{image_id:012d}"
    paths = {
        template.replace("{id}", padded): _photo_folder(template) / f"{padded}.jpg"
        for template in templates
    }
    # The lock is shared by a few ids, so that there is no lock file for every photo.
    with _locked(cache_folder() / "photos/locks" / padded[-3:]):
        for path in paths.values():
            with suppress(FileNotFoundError):
                data = path.read_bytes()
                if hashlib.sha256(data).digest() == path.with_suffix(".sha256").read_bytes():
                    return data
            path.parent.mkdir(exist_ok=True)
        partials = {url: path.with_suffix(".part") for url, path in paths.items()}
        url = downloader.download(
            f"photo {padded}",
            partials,
            lambda file: check(file.read_bytes(), "the file"),
            limit=PHOTO_LIMIT,
        )
        data = partials[url].read_bytes()
        paths[url].with_suffix(".sha256").write_bytes(hashlib.sha256(data).digest())
        partials[url].replace(paths[url])
        for leftover in partials.values():
            leftover.unlink(missing_ok=True)
        return data


@contextmanager
def _locked(path: Path, waiting: str | None = None) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            print(waiting, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _checksum(remote: RemoteFile) -> tuple[str, str]:
    if remote.sha256:
        return "sha256", remote.sha256.lower()
    if remote.git_blob:
        return "git_blob", remote.git_blob.lower()
    return "md5", str(remote.md5).lower()


def _digest(path: Path, algorithm: str) -> str:
    if algorithm != "git_blob":
        return file_digest(path, algorithm)
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest()


def _photo_folder(template: str) -> Path:
    return cache_folder() / "photos" / _short_hash(template)


def _archive_path(remote: RemoteFile) -> Path:
    return cache_folder() / "archives" / "{}-{}.zip".format(*_checksum(remote))


def _check_archive(path: Path, remote: RemoteFile) -> None:
    size = path.stat().st_size
    if remote.bytes not in (None, size):
        raise DataError(f"the file has {size:,} bytes, not {remote.bytes:,}")
    algorithm, expected = _checksum(remote)
    if (found := _digest(path, algorithm)) != expected:
        raise DataError(f"the file's {algorithm} checksum is {found}, not {expected}")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
