"""Reading shards from S3, beside stock webdataset. The server is on loopback, and slowed down.

python -m benchmarks.streaming SHARDS [--preset tob-attbalance]

Every side reads one epoch of the training split on one thread, shuffles its expressions, and
gives each its picture at the model's size. The last two keep a picture's expressions together.
It needs the extra `test`.
"""

import argparse
import json
import logging
import multiprocessing
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import torch
import webdataset
from accelerate import Accelerator
from PIL import Image
from tabulate import tabulate

from pipeline import open_shards
from pipeline.shards.cache import ShardCache
from pipeline.shards.manifest import TRAIN, list_shards, read_manifest
from pipeline.shards.mix import Mix
from stages.tools.bench.workload import Subject
from stages.training.data.training_set import TrainingSet

DELAY_SECONDS = 0.05
URL = "s3://bucket/shards"
STOCK = "webdataset"


def serve(ports: Any) -> None:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    application = DomainDispatcherApplication(create_backend_app)

    def delayed(environment: Any, respond: Any) -> Any:
        time.sleep(DELAY_SECONDS)
        return application(environment, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, delayed, threaded=True)
    ports.put(server.server_port)
    server.serve_forever()


@contextmanager
def uploaded(shards: Path) -> Iterator[None]:
    ports: Any = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(ports,), daemon=True)
    server.start()
    endpoint = f"http://127.0.0.1:{ports.get()}"
    fsspec.config.conf["s3"] = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"TOBVG_CACHE": cache, "AWS_EC2_METADATA_DISABLED": "true"}
        os.environ |= {"AWS_DEFAULT_REGION": "us-east-1", "NO_PROXY": "127.0.0.1"}
        fsspec.filesystem("s3").makedirs("bucket")
        fsspec.filesystem("s3").put(f"{shards}/", URL, recursive=True)
        yield
    server.terminate()


def one_for_each_expression(samples: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for sample in samples:
        for ref in json.loads(sample["json"])["refs"]:
            for sentence in ref["sentences"]:
                yield {"jpg": sample["jpg"], "txt": sentence["text"].encode()}


def make_sides(shards: Path, subject: Subject) -> dict[str, Callable[[], object]]:
    grounder, accelerator = subject.grounder(), Accelerator(cpu=True)
    paths = [shard["path"] for shard in list_shards(read_manifest(shards), TRAIN, 0)]

    def resized(image: Image.Image) -> np.ndarray:
        frame = grounder.preprocessor.frame(*image.size)
        return np.asarray(image.resize((frame.width, frame.height), Image.Resampling.BILINEAR))

    def stock(together: bool) -> None:
        urls = [fsspec.filesystem("s3").sign(f"{URL}/{path}") for path in paths]
        samples = webdataset.WebDataset(urls, shardshuffle=len(urls))
        samples = samples if together else samples.compose(one_for_each_expression)
        for sample in samples.shuffle(1000).decode("pil"):
            resized(sample["jpg"])

    def train(root: Path | str, together: bool = False, cached: bool = False) -> None:
        if not cached:
            shutil.rmtree(ShardCache().folder, ignore_errors=True)
        # At one scale, so that all sides make pictures of the same size.
        changes = {"train.min_scale": 1.0, "train.expressions_per_image": 999 if together else 1}
        data = TrainingSet(subject.settings(changes), Mix(root, ShardCache()), accelerator)
        data.prepare(grounder, decode=True, phrases=None)
        for _ in data.batches(0, 0):
            pass

    def stream() -> None:
        shutil.rmtree(ShardCache().folder, ignore_errors=True)
        for sample in open_shards(URL, TRAIN):
            resized(sample["image"])

    return {
        STOCK: lambda: stock(together=False),
        "training": lambda: train(URL),
        "training, second epoch": lambda: train(URL, cached=True),
        "training, from a folder": lambda: train(shards),
        "open_shards": stream,
        "webdataset, once a picture": lambda: stock(together=True),
        "training, once a picture": lambda: train(URL, together=True),
    }


def measure(work: Callable[[], object]) -> np.ndarray:
    """CPU seconds, with those of webdataset's curl, and seconds on the clock."""

    def now() -> np.ndarray:
        children = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return np.array([time.process_time() + children, time.perf_counter()])

    began = now()
    work()
    return now() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--preset", default="tob-attbalance")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    subject = Subject.of([arguments.preset], torch.device("cpu"), "fp32", random_weights=True)
    with uploaded(arguments.shards):
        sides = make_sides(arguments.shards, subject)
        rounds = [
            {name: measure(work) for name, work in sides.items()} for _ in range(arguments.rounds)
        ]
    count = read_manifest(arguments.shards)["splits"][TRAIN]["expressions"]
    rows = []
    for name in sides:
        cpu, clock = np.median([each[name] for each in rounds], axis=0)
        gain = statistics.median(each[STOCK][0] / each[name][0] for each in rounds)
        rows.append((name, count / cpu, gain, clock))
    print(
        tabulate(rows, ("", "expressions a CPU second", "x first row", "seconds"), floatfmt=".2f")
    )


if __name__ == "__main__":
    main()
