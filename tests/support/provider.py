"""A stand-in model provider that sends exactly the bytes a test asks for, well formed or not."""

import re
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import NamedTuple

from holdgate.infra.demo.responses import ROUTES, build_request, build_response, content_type

_TOKEN = re.compile(rb"script-[0-9a-f]{16}")


@dataclass
class Reply:
    body: bytes = b'{"choices": []}'
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    stream: bool = False
    """Sets the default content type."""
    cuts: Sequence[int] | None = None
    """Offsets at which the body is cut into HTTP chunks. None sends it whole, with a length."""
    between_chunks: Callable[[], object] = lambda: None
    """Called before each chunk but the first: sleep here, or wait for an event."""
    break_at: int | None = None
    """Closes the connection after this many bytes of the body, with the framing unfinished."""


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Script:
    """A planned reply. Any request with `token` in its path or body gets it, and is recorded."""

    reply: Reply
    token: str = field(default_factory=lambda: f"script-{secrets.token_hex(8)}")
    requests: list[Request] = field(default_factory=list)

    def answer(self, request):
        return self.reply


class Shape(NamedTuple):
    """A wire format, as JSON or as a stream."""

    wire: str
    stream: bool

    def __str__(self):
        return f"{self.wire}-{'sse' if self.stream else 'json'}"

    @property
    def path(self):
        return ROUTES[self.wire]

    def request(self, prompt):
        return build_request(self.wire, prompt, self.stream)

    def reply(self, *calls, text="On it.", **options):
        return Reply(build_response(self.wire, calls, self.stream, text), stream=self.stream, **options)


SHAPES = [Shape(wire, stream) for wire in ("anthropic", "chat", "responses") for stream in (False, True)]
CHAT = Shape("chat", False)


class Provider(ThreadingHTTPServer):
    """Serves on loopback for the length of a `with` block. A request with no script gets an empty answer."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, reply):
        script = Script(reply)
        self.scripts[script.token] = script
        return script


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError):  # the proxy hangs up on replies that it refuses
            super().handle()

    def do_POST(self):
        body = self._read_body()
        token = _TOKEN.search(self.path.encode() + body)
        script = self.server.scripts[token[0].decode()] if token else Script(Reply())
        request = Request(self.command, self.path, self.headers, body)
        script.requests.append(request)
        self._send(script.answer(request))

    do_GET = do_PUT = do_DELETE = do_POST

    def _read_body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, reply):
        chunked = reply.cuts is not None
        framing = {"transfer-encoding": "chunked"} if chunked else {"content-length": str(len(reply.body))}
        self.send_response_only(reply.status)
        for name, value in {"content-type": content_type(reply.stream), **framing, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        body = reply.body[: reply.break_at]
        edges = sorted({0, len(body), *(cut for cut in reply.cuts or () if cut < len(body))})
        for start, end in pairwise(edges):
            if start:
                reply.between_chunks()
            self.wfile.write(b"%x\r\n%s\r\n" % (end - start, body[start:end]) if chunked else body[start:end])
        if reply.break_at is not None:
            self.close_connection = True
        elif chunked:
            self.wfile.write(b"0\r\n\r\n")
