"""What the sources of RefCOCO, RefCOCO+ and RefCOCOg share: all but where the labels come from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...common.data_config import DataConfig
from ...common.disk import size_on_disk
from ...common.records import read_record, write_record
from ...index.table import Labels
from ...photos.origin import Origin
from ..common.descriptions import is_description
from ..common.footprint import Footprint
from ..common.source import Source
from .coco_photos import coco_footprint, coco_origin
from .counts import count_photos
from .reader import read_labels

RECORD = "official.json"
# One dataset's annotations, about: as published, and unpacked in .derived/refs.
PACKED_BYTES, UNPACKED_BYTES = 45_000_000, 140_000_000
_CREDITS = {
    "refcoco": "RefCOCO, unc partition (Kazemzadeh et al. 2014, Yu et al. 2016)",
    "refcoco+": "RefCOCO+, unc partition (Kazemzadeh et al. 2014, Yu et al. 2016)",
    "refcocog": "RefCOCOg (Mao et al. 2016), umd partition (Nagaraja et al. 2016)",
    "refcocog-google": "RefCOCOg, google partition (Mao et al. 2016)",
}


class RefCocoFamily(Source):
    id_space = "coco"
    crop_and_flip = True
    licence = (
        "Each photo keeps its own Flickr licence, and most are non-commercial. "
        "The boxes and expressions are under the terms of their datasets."
    )

    def __init__(self, data: DataConfig) -> None:
        super().__init__(data)
        names = "; ".join(_CREDITS[dataset] for dataset in self.datasets())
        self.credit = (
            "Photos and boxes: COCO (Lin et al. 2014). "
            f"Expressions: written by the players and workers of {names}."
        )

    def fetch_dataset(self, dataset: str, folder: Path, *, alone: bool) -> bool:
        """Put one dataset's files in `folder`; return whether they are known to be official."""
        raise NotImplementedError

    def annotation_bytes(self) -> tuple[int, int]:
        """The size of the annotations where they come from, and how much of it is to be fetched."""
        if is_description(self.data.annotations):
            return (PACKED_BYTES * len(self.datasets()),) * 2
        return size_on_disk(self.data.annotations), 0

    def footprint(self) -> Footprint:
        size, download = self.annotation_bytes()
        # Files smaller than any whole dataset's are a sample, with fewer photos in proportion.
        share = min(1, size / PACKED_BYTES)
        training, held_out = (round(share * count) for count in count_photos(self.datasets()))
        photos = coco_footprint(self.data.images, self.data.source, training, held_out)
        unpacked = round(share * UNPACKED_BYTES * len(self.datasets()))
        return photos._replace(download=photos.download + download, annotations=unpacked)

    def datasets(self) -> list[str]:
        return sorted(self.data.datasets)

    def fetch(self, folder: Path) -> None:
        alone = len(self.datasets()) == 1
        known = [name for name in self.datasets() if self.fetch_dataset(name, folder, alone=alone)]
        write_record(folder / RECORD, {"official": known})

    def labels(self, folder: Path) -> Labels:
        known = read_record(folder / RECORD, "download_refs")["official"]
        labels = read_labels(folder, self.datasets(), known)
        # The google partition separates objects, not photos; alone, that is its protocol.
        return labels._replace(splits_share_pictures=self.datasets() == ["refcocog-google"])

    @contextmanager
    def origin(self, folder: Path) -> Iterator[Origin]:
        with coco_origin(self.data.images, self.data.source) as origin:
            yield origin
