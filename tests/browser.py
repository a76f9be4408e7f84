"""Opens a page in headless Chromium, which can reach no other machine."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--allow-file-access-from-files",  # so that visit.html can reach into its frame
    "--log-level=3",
    "--virtual-time-budget=20000",  # or the page is dumped before the visit is over
    "--dump-dom",
]

needs_browser = pytest.mark.skipif(not BROWSER, reason="chromium is not on PATH")


def visit(url, profile):
    """The JSON that the page wrote into its <pre id="seen">."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *FLAGS, *as_root, f"--user-data-dir={profile}", url]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    written = re.search(r'<pre id="seen">(.+?)</pre>', done.stdout, re.S)
    assert written, done.stderr
    found = json.loads(html.unescape(written[1]))
    assert "error" not in found, found["error"]
    return found
