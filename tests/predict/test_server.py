"""`tobvg serve`, on a port of loopback."""

import io
import json
import re
import shutil
import socket
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
import requests
import tifffile
import uvicorn
from browser import needs_browser, visit
from fastapi.staticfiles import StaticFiles
from models import noise
from PIL import Image
from workspaces import ROOT

from model import Grounder
from stages.tools.serving import gate
from stages.tools.serving.app import build_app


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


PHOTO = encoded(noise(60, 90), "TIFF")


def png_claiming(width, height):
    data = encoded(noise(8, 8))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def tiff_claiming_bands():
    tifffile.imwrite(file := io.BytesIO(), np.zeros((9, 9, 3), np.uint8), compression="zlib")
    file.seek(0)
    with tifffile.TiffFile(file, mode="r+") as tiff:
        for tag, value in (("ImageWidth", 5000), ("ImageLength", 5000), ("SamplesPerPixel", 900)):
            tiff.pages.first.tags[tag].overwrite(value)
    return file.getvalue()


@pytest.fixture(scope="module")
def grounder():
    """Frozen and uncalibrated, so that every phrase has a match to draw."""
    return Grounder.from_pretrained(ROOT / "tests/fixtures/format-1/models/tob", device="cpu")


@pytest.fixture(scope="module")
def url(grounder, tmp_path_factory):
    visitor = tmp_path_factory.mktemp("visit")
    shutil.copytree(Path(__file__).with_name("visit"), visitor, dirs_exist_ok=True)
    (visitor / "photo.tiff").write_bytes(PHOTO)
    app = build_app(grounder, ["Lab.example"])
    app.mount("/visit", StaticFiles(directory=visitor, html=True))
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def post(url, image=PHOTO, phrases=("red",), **options):
    form = {"files": {"image": image}, "data": {"phrase": phrases}}
    return requests.post(f"{url}/predict", **form, timeout=60, **options)


def start_upload(url, length):
    """A request of which only the headers are sent."""
    client = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)
    headers = f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {length}"
    client.sendall(f"POST /predict HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode())
    return client


def test_twenty_clients_at_once_get_the_models_own_answers(url, grounder):
    asked = [(encoded(noise(40 + n % 7, 60)), [f"red {n}", "<b>café, 🐶"]) for n in range(20)]
    wanted = [json.loads(json.dumps(list(map(asdict, grounder.predict(*each))))) for each in asked]
    with ThreadPoolExecutor(20) as clients:
        assert list(clients.map(lambda each: post(url, *each).json(), asked)) == wanted


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"image": b"no picture"}, "cannot be read as a picture"),
        ({"image": encoded(noise(60, 90))[:300]}, "corrupt"),
        ({"image": png_claiming(9000, 9000)}, "64 megapixels (9000 x 9000)"),
        ({"image": png_claiming(10**6, 10**6)}, "64 megapixels"),
        ({"image": tiff_claiming_bands()}, "counting its bands"),
        ({"image": (None, __file__)}, "image: "),
        ({"phrases": []}, "phrase: Field required"),
        ({"phrases": ["red", " "]}, "a phrase is empty"),
        ({"phrases": ["a"] * 33}, "at most 32"),
        ({"phrases": ["a" * 2001]}, "2,000 characters"),
    ],
)
def test_a_bad_request_is_told_its_cause(url, request_, cause):
    response = post(url, **request_)
    assert response.status_code == 422 and cause in response.json()["detail"]


def test_a_large_upload_is_refused_unread(url):
    with start_upload(url, 32_000_001) as client:
        assert b" 413 " in client.recv(999)
    start = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    unstated = iter([start, *[b"a" * 10**6] * 33])
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    chunked = requests.post(f"{url}/predict", unstated, headers=kind)
    for response in (chunked, post(url, b"a" * 32_000_001)):
        assert response.status_code == 413 and "limit of 32 MB" in response.json()["detail"]


def test_the_queue_is_bounded_and_a_stalled_upload_loses_its_place(url, monkeypatch):
    monkeypatch.setattr(gate, "MOST_WAITING", 1)
    monkeypatch.setattr(gate, "UPLOAD_SECONDS", 2)
    with start_upload(url, 99) as client:
        assert requests.get(f"{url}/health").json()["status"] == "ok"
        busy = post(url)
        assert (busy.status_code, busy.headers["Retry-After"]) == (503, "5")
        assert b" 408 " in client.recv(999)
    assert post(url).ok


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example:80", "Origin": "http://rebound.example:80"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "lab.example", "Origin": "https://lab.example"}, 200),
    ],
)
def test_only_its_own_names_and_page_may_use_it(url, headers, status):
    assert post(url, headers=headers).status_code == status


def test_the_interface_is_described_from_its_own_files(url):
    schemas = requests.get(f"{url}/openapi.json").json()["components"]["schemas"]
    assert list(schemas["Prediction"]["properties"]) == list(post(url).json()[0])
    page = requests.get(f"{url}/docs")
    files = re.findall(r'(?:src|href)="(.*?)"', page.text)
    assert files and all(file.startswith("/") and requests.get(url + file).ok for file in files)
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")


def test_a_taken_port_is_named_before_the_model_loads(url, tobvg):
    assert "--port" in tobvg("serve", "--port", urlsplit(url).port, refused=True)
    assert "--model untrained" in tobvg("serve", "--port", 0, refused=True)


@needs_browser
@pytest.mark.filterwarnings("ignore:.*truncated")
def test_the_page_shows_matches_and_maps_on_a_phone(url, grounder, tmp_path):
    phrases = ["the red circle", '<img class="injected" src=x> &amp; ' + "w" * 60]
    seen = visit(f"{url}/visit/#{quote(json.dumps(phrases))}", tmp_path)
    matches = [match for each in grounder.predict(PHOTO, phrases) for match in each.matches]
    assert "cannot be read as a picture" in seen["fault"]
    assert seen["phrases"] == phrases * 2 and not seen["injected"]
    assert matches and seen["scores"] == [f"{match.score:.2f}" for match in matches]
    wanted = np.array([match.bbox_xyxy for match in matches])
    assert np.multiply(seen["boxes"], (90, 60) * 2) == pytest.approx(wanted, abs=1)
    assert all(any(word in each for each in seen["maps"]) for word in ("weights", "tokens"))
    assert seen["width"] <= 390 and set(seen["origins"]) == {url}
