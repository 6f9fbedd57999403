"""An HTTP server on loopback that takes next to none of the CPU which a benchmark measures."""

import asyncio

import httptools


class CheapServer(asyncio.Protocol):
    """A subclass answers in `on_message_complete`, and empties `_request`."""

    def connection_made(self, transport):
        self._transport, self._request = transport, b""
        self._parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, data):
        self._request += data


async def serve(protocol, port):
    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()
