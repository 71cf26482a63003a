import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from macbench_shared.contract.envelope import open_report


class Request(BaseHTTPRequestHandler):
    def do_POST(self):
        # The agent first asks whether the address is a static board.
        if self.path.endswith("/board.json"):
            return self.reply(404)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        with contextlib.suppress(OSError):
            self.server.handle(self)
        return None

    do_GET = do_POST

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def accept(self):
        if self.command == "GET":
            return self.reply(200, [])
        return self.reply(201, {"id": open_report(self.body).id, "url": "here"})


@pytest.fixture
def stand_in(monkeypatch):
    """Starts servers on loopback that answer by `handle(request)`, and keep what they saw."""
    started = []
    monkeypatch.setattr("time.sleep", lambda seconds: None)

    def start(handle=Request.accept, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle, server.seen = handle, []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()
