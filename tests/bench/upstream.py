"""A model that costs next to nothing: `python -m tests.bench.upstream PORT` answers with canned bytes."""

import asyncio
import sys
from functools import lru_cache

import httptools
import uvloop

from holdgate.infra.demo.responses import content_type
from tests.bench.workload import Reply


@lru_cache(64)
def response(reply):
    """A stream has an HTTP chunk for each event, and is sent in one burst."""
    if reply is None:
        return b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
    head, body = f"HTTP/1.1 200 OK\r\ncontent-type: {content_type(reply.stream)}\r\n".encode(), reply.body()
    if not reply.stream:
        return b"%scontent-length: %d\r\n\r\n%s" % (head, len(body), body)
    chunks = [b"%x\r\n%s\n\n\r\n" % (len(event) + 2, event) for event in body.split(b"\n\n")[:-1]]
    return b"%stransfer-encoding: chunked\r\n\r\n%s0\r\n\r\n" % (head, b"".join(chunks))


class Model(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport, self._request = transport, b""
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, data):
        self._request += data

    def on_message_complete(self):
        self._transport.write(response(Reply.asked_for(self._request)))
        self._request = b""


async def serve(port):
    server = await asyncio.get_running_loop().create_server(Model, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
