"""An MCP server that costs next to nothing: `python -m tests.bench.mcp_server PORT`."""

import json
import sys

import uvloop

from tests.bench.cheap_server import CheapServer, serve
from tests.support.org import SMALL

DONE = "transferred"
_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "bank", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": SMALL.name, "description": "Transfers.", "inputSchema": {"type": "object"}}]
    },
    "tools/call": {"content": [{"type": "text", "text": DONE}]},
    "ping": {},
}


class Bank(CheapServer):
    def on_message_complete(self):
        message, self._request = json.loads(self._request or "{}"), b""
        status, body = b"202 Accepted" if message else b"405 Method Not Allowed", b""
        if "id" in message:
            result = _RESULTS.get(message["method"])
            answer = (
                {"error": {"code": -32601, "message": "no such method"}}
                if result is None
                else {"result": result}
            )
            status, body = b"200 OK", json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode()
        head = b"HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % (
            status,
            len(body),
        )
        self._transport.write(head + body)


if __name__ == "__main__":
    uvloop.run(serve(Bank, int(sys.argv[1])))
