"""MCP's conformance suite passes through the gate every check that it passes without it."""

import json
import re
import socket
import socketserver
import threading
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from tests.real.mcp_programs import remote_server, run
from tests.support.org import policy_of

FEWEST_PASSED = {"2025-11-25": 70, "2026-07-28": 160}
"""So that a broken fixture cannot leave nothing to compare."""

_REQUEST_LINE = re.compile(rb"\A[A-Z]+ /\S* HTTP/1\.1\r\n")


@contextmanager
def adding_key(port, key):
    """The suite cannot send a key, so this adds that header and passes on every other byte."""

    def pump(source, target, change):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(change(data))
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as gate:
                threading.Thread(target=pump, args=(gate, self.request, bytes), daemon=True).start()
                header = b"authorization: Bearer %s\r\n" % key.encode()
                pump(self.request, gate, lambda data: _REQUEST_LINE.sub(lambda line: line[0] + header, data))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def checks(folder, url, revision):
    """Each as its scenario, its id and the check itself."""
    folder.mkdir()
    run(folder, "conformance", "server", "--url", url, "--requirements", revision, "--output-dir", folder)
    return [
        (re.sub(r"^server-|-\d{4}-.*", "", file.parent.name), check["id"], check)
        for file in folder.glob("**/checks.json")
        for check in json.loads(file.read_text())
    ]


def passed(found):
    return Counter((scenario, id) for scenario, id, check in found if check["status"] == "SUCCESS")


@pytest.mark.parametrize("revision", FEWEST_PASSED)
def test_the_gate_loses_no_check(gate, tmp_path, revision):
    org = gate.new_org(policy_of(default="allow"))
    with (
        remote_server("conformance_server.py") as port,
        adding_key(gate.ports["llmproxy"], org.agent) as keyed,
    ):
        url = f"http://127.0.0.1:{port}/mcp"
        gate.api("POST", "/mcp", json={"name": "fixture", "url": url, "org": org.name}, expect=201)
        direct = checks(tmp_path / "direct", url, revision)
        gated = checks(tmp_path / "gated", f"http://127.0.0.1:{keyed}/mcp/fixture", revision)
    lost = passed(direct) - passed(gated)
    print(f"{revision}: {passed(direct).total()} pass directly, and {passed(gated).total()} through the gate")
    print(
        "Fail directly:", sorted({scenario for scenario, _, check in direct if check["status"] == "FAILURE"})
    )
    whys = [(id, check.get("errorMessage")) for scenario, id, check in gated if (scenario, id) in lost]
    assert not lost, whys
    assert passed(direct).total() >= FEWEST_PASSED[revision]
    assert org.audit(10, outcome="allowed")
