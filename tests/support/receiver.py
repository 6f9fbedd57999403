"""A webhook receiver on loopback. Until told otherwise it answers 204."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.waiting import eventually


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int
    """What it was answered."""

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Serves for the length of a `with` block. It answers nothing while `answering` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.status = 204
        self.answer_headers = {}
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def answer_body(self, request):
        return b""

    def received(self, count, where=lambda request: True):
        """The requests that fit, once there are that many."""

        def reached():
            found = list(filter(where, self.requests))
            return len(found) >= count and found

        return eventually(reached, f"{count} requests", 40)

    def delivered(self, count):
        return self.received(count, lambda request: request.status < 300)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        request = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body, server.status)
        answer = server.answer_body(request)
        server.requests.append(request)
        server.answering.wait()
        with suppress(ConnectionError):  # the sender has given up
            self.send_response(request.status)
            for name, value in {"Content-Length": len(answer), **server.answer_headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *_):
        pass
