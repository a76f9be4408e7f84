"""Where each dataset's files lie, in an official archive and in data/refs alike."""

from typing import NamedTuple

RECORD = "source.json"
INSTANCES = "instances.json"


class Layout(NamedTuple):
    folder: str
    partition: str

    @property
    def refs(self) -> str:
        return f"refs({self.partition}).p"


LAYOUTS = {
    "refcoco": Layout("refcoco", "unc"),
    "refcoco+": Layout("refcoco+", "unc"),
    "refcocog": Layout("refcocog", "umd"),
    "refcocog-google": Layout("refcocog", "google"),
    "demo": Layout("demo", "demo"),
}
