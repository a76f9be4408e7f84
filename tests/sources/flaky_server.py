"""A file server on loopback that misbehaves as it is told to."""

import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FlakyServer(ThreadingHTTPServer):
    """`script[path]` lists what to do on each request; once it runs out, `always[path]` holds."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}
        self.script = defaultdict(list)
        self.always = {}
        self.retry_after = {429: 0}
        self.requests = []  # (path, first byte asked for)
        self.before_answer = lambda: None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, path):
        return f"http://127.0.0.1:{self.server_port}{path}"

    def offsets(self, path):
        return [offset for asked, offset in self.requests if asked == path]

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that hangs up is part of the play."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server = self.server
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((self.path, offset))
        server.before_answer()
        script = server.script[self.path]
        action = script.pop(0) if script else server.always.get(self.path, "serve")
        if self.path not in server.files:
            action = 404
        if isinstance(action, int):
            self._start(
                action, {"Content-Length": 0, "Retry-After": server.retry_after.get(action, "x")}
            )
        else:
            self._send(server.files[self.path], offset, action.split("+"))

    def _send(self, data, offset, faults):
        if "wrong" in faults:
            data = bytes(255 - byte for byte in data)
        if "ignore-range" in faults:
            offset = 0
        if "other-range" in faults:
            offset += 1
        if offset >= len(data):
            self._start(416, {"Content-Length": 0})
            return
        body = data[offset:] * (3 if "endless" in faults else 1)
        headers = {} if "endless" in faults else {"Content-Length": len(body)}
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{len(data) - 1}/{len(data)}"
        self._start(206 if offset else 200, headers)
        self.wfile.write(body[:100] if {"drop", "stall"} & set(faults) else body)
        if "stall" in faults:
            self.server.closing.wait()

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
