"""Where the samples lie in a shard. webdataset's own reader would import torch."""

import io
import tarfile

Span = tuple[int, int]  # offset and size


def sample_spans(shard: bytes) -> list[tuple[Span, Span]]:
    """Of each sample's JPEG and JSON, in stored order."""
    with tarfile.open(fileobj=io.BytesIO(shard), mode="r:") as tar:
        spans = {member.name: (member.offset_data, member.size) for member in tar}
    keys = dict.fromkeys(name.rpartition(".")[0] for name in spans)
    return [(spans[f"{key}.jpg"], spans[f"{key}.json"]) for key in keys]


def read_spans(shard: bytes, *spans: Span) -> list[bytes]:
    return [shard[offset : offset + size] for offset, size in spans]
