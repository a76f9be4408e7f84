"""The pictures behind a split's predictions."""

from typing import Any

from pipeline.shards.catalog import make_catalog
from pipeline.shards.mix import Mix
from stages.common.errors import UsageError


class Photos:
    """The view-0 sample of any picture in these splits, read when it is asked for."""

    def __init__(self, shards: Mix, splits: list[str]) -> None:
        catalogs = (make_catalog(shards.sets, split) for split in splits)
        self._places = {
            image_id: (catalog, row)
            for catalog in catalogs
            for row, image_id in enumerate(catalog.samples["image_id"].tolist())
        }

    def ids(self) -> list[int]:
        """In stored order, in which each shard is fetched once."""
        return list(self._places)

    def load(self, image_id: int) -> tuple[bytes, dict[str, Any]]:
        if image_id not in self._places:
            raise UsageError(f"picture {image_id} is not in the shards; run `dvc repro evaluate`")
        catalog, row = self._places[image_id]
        return catalog.load(row)
