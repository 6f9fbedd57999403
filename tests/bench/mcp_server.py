"""An MCP server that costs next to nothing: `python -m tests.bench.mcp_server PORT`."""

import asyncio
import json
import sys

import httptools
import uvloop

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


class Bank(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport, self._request = transport, b""
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, data):
        self._request += data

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


async def serve(port):
    server = await asyncio.get_running_loop().create_server(Bank, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
