"""Take the official annotation files from a download, a folder or a zip archive."""

import hashlib
import shutil
from pathlib import Path, PurePosixPath

from ..errors import DataError
from ..files import FileSet
from .layout import INSTANCES, LAYOUTS, Layout

# Only files from these archives must have the official split counts.
OFFICIAL_SHA256 = {
    "refcoco": "7f924bb7ed8dc4568058e4ff626281918d56e5206f4c868c5a80f088f38c8bf0",
    "refcoco+": "5f1238112d63199e68da54a28f201471909b21ded7ed79a57d51b4c1443c6b45",
    "refcocog": "3d1f7e5b2ff2205940bf59de55f861f5f2cc1403fb980669933a7f9af1aa8211",
}


def copy_dataset(path: Path, dataset: str, folder: Path, *, alone: bool) -> bool:
    """Copy one dataset's two files into `folder`; return whether its archive is the official one.

    A dataset that is chosen `alone` may lie in a folder of any name but another dataset's.
    """
    layout = LAYOUTS[dataset]
    with FileSet(path) as files:
        inside = _find_folder(files, layout, alone)
        if inside is None:
            archive = path / f"{layout.folder}.zip"
            if archive.is_file():
                return copy_dataset(archive, dataset, folder, alone=True)
            raise DataError(
                f"data.annotations: {files.absent(f'{layout.folder}/{layout.refs}')}, "
                f"and {dataset} needs it"
            )
        target = folder / layout.folder
        target.mkdir(exist_ok=True)
        # The targets' names are our own, so no member can choose where it lands.
        for name in (layout.refs, INSTANCES):
            if str(inside / name) not in files.names:
                raise DataError(f"data.annotations: {files.absent(str(inside / name))}")
            with files.open(str(inside / name)) as source, (target / name).open("wb") as copy:
                shutil.copyfileobj(source, copy)
    return path.is_file() and _sha256(path) == OFFICIAL_SHA256[layout.folder]


def _find_folder(files: FileSet, layout: Layout, alone: bool) -> PurePosixPath | None:
    holders = [path.parent for path in map(PurePosixPath, files.names) if path.name == layout.refs]
    own_name = files.path.absolute().stem
    names = {holder: (holder.name or own_name).lower() for holder in holders}
    found = [holder for holder in holders if names[holder] == layout.folder]
    if not found and alone:
        # refcoco and refcoco+ name their files alike, so only the folder tells them apart.
        found = [holder for holder in holders if not names[holder].startswith("refcoco")]
    if len(found) > 1:
        raise DataError(
            f"data.annotations: {files.path} holds {layout.refs} in both {found[0]} and "
            f"{found[1]}; point it at one of them"
        )
    return found[0] if found else None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
