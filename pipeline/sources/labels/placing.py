"""Where a label file's pictures lie: it names them from its own place, and names may repeat."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from ...common.files import PICTURE_SUFFIX, FileSet
from ...index.rows import BadRow, Row
from ...index.splits import split_in_path
from ..formats import labelme
from .choosing import Chosen, is_per_picture, path_splits
from .lists import path_key, shared_end

PICTURE_FOLDERS = {"labels": "images", "Annotations": "JPEGImages"}  # YOLO's and VOC's


def with_picture_folders(
    rows: list[Row | BadRow], chosen: Chosen, pictures: list[str]
) -> Iterator[Row | BadRow]:
    names, splits = set(pictures), path_splits(chosen)
    homes: dict[str, set[str]] = defaultdict(set)  # by stem, the folders that hold such a picture
    for name in pictures:
        homes[_stem(name)].add(posixpath.dirname(name))
    folders = set().union(*homes.values())

    @cache
    def picture_folder(label_folder: str, split: str | None) -> str:
        twin = "/".join(PICTURE_FOLDERS.get(part, part) for part in label_folder.split("/"))
        beside = [each for each in (label_folder, twin) if each and each in folders]
        of_split = [each for each in folders if split and split_in_path(each) == split]
        return (beside or (of_split if len(of_split) == 1 else [""]))[0]

    @cache
    def place(file: str, image: str) -> str:
        label_folder, stem = posixpath.dirname(file), Path(file).stem
        is_own = is_per_picture(chosen[file]) and stem in homes
        near = posixpath.normpath(posixpath.join(label_folder, image.replace("\\", "/")))
        if near in names and (_stem(near) == stem if is_own else image not in names):
            return near
        # Pictures are often renamed together with their files, which still hold the old name.
        if is_own:
            suffix = PICTURE_SUFFIX.search(image)
            image = stem + (suffix[0] if suffix else "")
        if not image or re.search(r"[/\\]", image):
            return image
        home = picture_folder(label_folder, splits.get(file)) if len(chosen) > 1 else ""
        if is_own and not home and len(homes[stem]) > 1:  # as beside previews or masks
            home = _likeliest_folder(label_folder, homes[stem])
        return posixpath.join(home, image)

    for row in rows:
        if (
            isinstance(row, Row)
            and row.file in chosen
            and (image := place(row.file, row.image)) != row.image
        ):
            row = row._replace(image=image)
        yield row


def add_embedded_pictures(files: FileSet, folder: Path) -> None:
    """A LabelMe file in `folder` stands in for its picture where it holds one that `files` lack."""
    paths = sorted(folder.rglob("*.[jJ][sS][oO][nN]"))
    lacking = Counter(path.stem for path in paths) - Counter(map(_stem, files.pictures()))
    embedded = {
        path.relative_to(folder).with_suffix(suffix).as_posix(): partial(
            labelme.embedded_picture, path
        )
        for path in paths
        if path.stem in lacking and (suffix := labelme.embedded_suffix(path))
    }
    files.add(embedded)


def _likeliest_folder(label_folder: str, folders: set[str]) -> str:
    """The one whose path ends most like that of the labels; "" if that does not settle it."""
    key = path_key(label_folder or "labels")
    shared = {each: shared_end(key, path_key(each)) for each in folders}
    best = [each for each in folders if shared[each] == max(shared.values())]
    return best[0] if len(best) == 1 and "" not in folders else ""


def _stem(name: str) -> str:
    return PICTURE_SUFFIX.sub("", posixpath.basename(name))
