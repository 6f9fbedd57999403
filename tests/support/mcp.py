"""An MCP server that counts what reaches it and can misbehave, and clients that send exactly what a test says."""

import itertools
import json
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from holdgate.infra.demo.server import HOLDGATE
from tests.support.gate import clean_environment
from tests.support.org import bearer, policy_of
from tests.support.waiting import eventually, in_background

CREDENTIAL = "the-servers-own-token"
MODERN = "2026-07-28"
POLICY = policy_of(
    {"tool": "shop.purge", "verdict": "reject", "summary": "nothing is purged"},
    {"tool": "pay", "verdict": "escalate"},
    {"tool": "mail", "verdict": "redact", "redact": ["to"]},
)
BRIDGE = [sys.executable, "-S", str(Path(__file__).with_name("mcp_bridge.py"))]


def tool(name, description="", **properties):
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties},
    }


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def status_of(answer):
    """Of a call that Holdgate answered by itself, else `ran`."""
    status = answer["result"].get("_meta", {}).get("holdgate/status", "ran")
    assert status == "ran" or answer["result"]["isError"] is True
    return status


def names_in(answer):
    return [each["name"] for each in answer["result"]["tools"]]


class Raw(NamedTuple):
    body: bytes
    status: int = 200
    headers: dict = {"content-type": "application/json"}


def stream_of(*events):
    return Raw(b"".join(events), headers={"content-type": "text/event-stream"})


def event_of(**fields):
    return b"event: message\r\ndata: %s\r\n\r\n" % json.dumps({"jsonrpc": "2.0", **fields}).encode()


class Seen(NamedTuple):
    method: str
    headers: dict
    body: bytes

    @property
    def message(self):
        return json.loads(self.body or "{}")


class Server:
    """`answers` maps a method to a function of the message, which gives a result or a `Raw` answer."""

    def __init__(self):
        self.seen = []
        self.tools = [tool(name) for name in ("look", "purge", "pay", "mail")]
        self.instructions = "Be brief."
        self.session = None
        self.released = threading.Event()
        self.answers = {
            "initialize": lambda _: {"protocolVersion": "2025-11-25", "instructions": self.instructions},
            "tools/list": lambda _: {"tools": self.tools, "cacheScope": "public"},
            "tools/call": lambda call: {
                "content": [{"type": "text", "text": f"did {call['params']['name']}"}]
            },
        }
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.mcp = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/mcp"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def calls(self):
        return [seen.message["params"] for seen in self.seen if b"tools/call" in seen.body]

    def hang(self, _):
        self.released.wait()
        return {}

    def add_to(self, org, name="shop", **fields):
        body = {"name": name, "url": self.url, "org": org.name, "credential": CREDENTIAL, **fields}
        org.gate.api("POST", "/mcp", json=body, expect=201)
        org.gate.settle()


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server.mcp
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.seen.append(seen := Seen(self.command, {k.lower(): v for k, v in self.headers.items()}, body))
        message = seen.message
        answer = server.answers.get(message.get("method", self.command), lambda _: {})(message)
        if not isinstance(answer, Raw):
            is_request = "id" in message and "method" in message
            whole = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": answer}).encode()
            answer = Raw(whole) if is_request else Raw(b"", 202)
        with suppress(OSError):
            self.send_response(answer.status)
            session = {"mcp-session-id": server.session} if server.session else {}
            for name, value in {"content-length": len(answer.body), **session, **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class _Client:
    modern = False

    def __init__(self, org):
        self.org = org
        self.notifications = []
        self._ids = itertools.count(1)

    def message(self, method, **params):
        if self.modern:
            meta = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
            params["_meta"] = meta | params.get("_meta", {})
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def ask(self, method, **params):
        return self.send(self.message(method, **params))

    def call(self, name, arguments=None, **params):
        return self.ask("tools/call", name=name, arguments=arguments or {}, **params)

    def hold(self, name="pay", arguments=None, **params):
        """The approval, the future answer and the request's id."""
        message = self.message("tools/call", name=name, arguments=arguments or {}, **params)
        known = {each["id"] for each in self.org.approvals()}
        answer = in_background(self.send, message)
        (approval,) = eventually(
            lambda: [a for a in self.org.approvals() if a["id"] not in known], "an approval"
        )
        return approval, answer, message["id"]

    def cancel(self, id):
        self.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})


class HttpClient(_Client):
    def __init__(self, org, name="shop", *, modern=False, key=None, proxy="llmproxy"):
        super().__init__(org)
        self.modern = modern
        self.url = f"{org.gate.url(proxy)}/mcp/{name}"
        self.headers = bearer(key or org.agent) | {"accept": "application/json, text/event-stream"}
        self.extra = {}

    def headers_for(self, message):
        routing = {}
        if self.modern and isinstance(message, dict):
            routing = {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
            routing |= {"mcp-name": name} if (name := message["params"].get("name")) else {}
        return self.headers | routing | self.extra

    def post(self, message):
        body = message if isinstance(message, bytes) else json.dumps(message)
        response = self.org.gate.http.post(self.url, content=body, headers=self.headers_for(message))
        if session := response.headers.get("mcp-session-id"):
            self.headers["mcp-session-id"] = session
        return response

    def send(self, message):
        response = self.post(message)
        if response.headers.get("content-type") != "text/event-stream":
            return response.json() if response.content else None
        *before, last = messages_in(response)
        self.notifications += before
        return last

    @contextmanager
    def calling(self, name):
        """Reads nothing, and hangs up at the end of the block."""
        message, (_, _, place, path) = self.message("tools/call", name=name), self.url.split("/", 3)
        connection = HTTPConnection(place)
        connection.request("POST", f"/{path}", json.dumps(message), self.headers_for(message))
        yield
        connection.close()


def messages_in(response):
    return [
        json.loads(line[5:])
        for line in response.text.split("\n")
        if line.startswith("data:") and line[5:].strip()
    ]


class WrapClient(_Client):
    """Of `holdgate mcp wrap`, around a bridge to the server."""

    def __init__(self, org, server, *flags, name="shop", command=None):
        super().__init__(org)
        gate = org.gate
        self.process = subprocess.Popen(
            [*HOLDGATE, "mcp", "wrap", name, *flags, "--", *(command or [*BRIDGE, server.url])],
            env=clean_environment(gate.home, HOLDGATE_URL=gate.api_url, HOLDGATE_TOKEN=org.agent),
            cwd=gate.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.unasked = queue.Queue()
        self._answers = {}
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)

    def send(self, message):
        """Bytes are answered by the next message that no request waits for."""
        is_raw = isinstance(message, bytes)
        answer = None if is_raw or "id" not in message else self._answers.setdefault(message["id"], Future())
        self.process.stdin.write((message if is_raw else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()
        return self.unasked.get(timeout=60) if is_raw else answer and answer.result(60)

    def _read(self):
        for message in map(json.loads, self.process.stdout):
            if "method" in message:
                self.notifications.append(message)
            elif message["id"] in self._answers:
                self._answers.pop(message["id"]).set_result(message)
            else:
                self.unasked.put(message)
