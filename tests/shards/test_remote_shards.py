"""Shards behind URLs. Every server here is our own, on loopback."""

import functools
import shutil
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from painted import key_of
from torch.utils.data import DataLoader

from pipeline import open_shards
from pipeline.common.errors import DataError
from pipeline.shards import remote
from pipeline.shards.cache import ShardCache
from stages.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_PAUSE_SECONDS", 0.001)


@contextmanager
def running(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


class CuttingProxy(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, and drops the next `cuts` halfway through a shard."""

    cuts = 0

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server, suppress(OSError):
            threading.Thread(target=self._send_on, args=(client, server), daemon=True).start()
            while data := server.recv(4096):
                if self.cuts and b"ustar" in data:
                    self.cuts -= 1
                    client.sendall(data[: len(data) // 2])
                    return
                client.sendall(data)

    @staticmethod
    def _send_on(client, server):
        with suppress(OSError):
            while data := client.recv(65536):
                server.sendall(data)


@pytest.fixture
def s3(painted_shards, monkeypatch, tmp_path):
    """The shards at s3://bucket/my shards, behind a proxy."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    proxy = CuttingProxy(server.get_host_and_port()[1])
    with running(proxy) as endpoint:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "none"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        filesystem = fsspec.filesystem("s3")
        filesystem.makedirs("bucket", exist_ok=True)
        filesystem.put(f"{painted_shards}/", "bucket/my shards", recursive=True)
        yield proxy
        filesystem.clear_instance_cache()
    server.stop()


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.slow
def test_s3_with_dropped_connections(s3, painted_shards, train_rows, tmp_path, capsys):
    url = "s3://bucket/my shards/"
    s3.cuts = 2
    assert list(open_shards(url, "train")) == list(open_shards(painted_shards, "train"))
    assert s3.cuts == 0

    for start in ("fork", "spawn"):
        s3.cuts = 1
        shutil.rmtree(ShardCache().folder)
        shards = open_shards(url, "train", view=1)
        workers = {"num_workers": 2 if start == "fork" else 1, "multiprocessing_context": start}
        loader = DataLoader(shards, None, collate_fn=key_of, timeout=120, **workers)
        assert sorted(loader) == sorted(train_rows) and s3.cuts == 0

    main(["shards", "verify", url])
    assert "Every shard is sound." in capsys.readouterr().out
    for name, root in {"remote": url, "local": str(painted_shards)}.items():
        main(["shards", "export", root, "--out", str(tmp_path / name)])
        main(["shards", "show", root, "--count", "2", "--out", str(tmp_path / name / "sheet.png")])
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
    with pytest.raises(DataError, match=r"s3://bucket/other/manifest\.json is missing"):
        open_shards("s3://bucket/other", "train")


class Unreliable(SimpleHTTPRequestHandler):
    """Answers requests for shards with the server's `faults`, until they run out."""

    def do_GET(self):
        if not (self.path.endswith(".tar") and self.server.faults):
            return super().do_GET()
        fault = self.server.faults.pop(0)
        if isinstance(fault, int):
            return self.send_error(fault)
        self.send_response(200)
        if fault == "cut":
            self.send_header("Content-Length", "9999")
        self.end_headers()
        return self.wfile.write(b"the start of a shard")

    def log_message(self, *_):
        pass


@pytest.fixture
def http(painted_shards):
    handler = functools.partial(Unreliable, directory=painted_shards)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    with running(server) as server.url:
        yield server


def test_passing_faults_are_retried(http, painted_shards):
    http.faults = ["cut", 503, "cut, of no stated length", 429, "cut"]
    assert list(open_shards(http.url, "train")) == list(open_shards(painted_shards, "train"))
    assert not http.faults


@pytest.mark.parametrize(("fault", "requests"), [(403, 1), (503, 8), ("cut", 8)])
def test_a_lasting_fault_is_named_without_the_password(http, fault, requests):
    http.faults = [fault] * 20
    with pytest.raises(DataError, match=rf"Cannot read {http.url}/train/view00-.*tar: \w") as stop:
        list(open_shards(http.url.replace("//", "//me:secret@"), "train"))
    assert len(http.faults) == 20 - requests and "secret" not in str(stop.value)


def test_other_protocols_and_chains(painted_shards, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", painted_shards.parent, "shards")
    expected = list(open_shards(painted_shards, "refcoco+-val"))
    for url in (painted_shards.as_uri(), f"zip://shards::{archive}"):
        assert list(open_shards(url, "refcoco+-val")) == expected


def test_a_protocol_that_cannot_be_read_is_named(monkeypatch):
    with pytest.raises(DataError, match="Protocol not known: nonsense"):
        open_shards("nonsense://here", "train")
    monkeypatch.setitem(sys.modules, "s3fs", None)  # as if not installed
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with pytest.raises(DataError, match="run `pip install s3fs`"):
        open_shards("s3://bucket/shards", "train")
