"""A model that costs next to nothing: `python -m tests.bench.upstream PORT` answers with canned bytes."""

import asyncio
import sys
import time
from functools import lru_cache
from itertools import pairwise

import uvloop

from holdgate.infra.demo.responses import content_type
from tests.bench.cheap_server import CheapServer, serve
from tests.bench.workload import STAMP, Reply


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


@lru_cache(64)
def paced_pieces(reply):
    """The response, cut after each HTTP chunk of text. So the first token comes with the headers."""
    whole = response(reply)
    ends = [whole.index(b"\n\n\r\n", stamp.end()) + 4 for stamp in STAMP.finditer(whole)]
    return [whole[start:end] for start, end in pairwise([0, *ends, len(whole)])]


class Model(CheapServer):
    def on_message_complete(self):
        reply, self._request = Reply.asked_for(self._request), b""
        if reply and reply.pause_ms:
            self._write_paced(iter(paced_pieces(reply)), reply.pause_ms / 1000)
        else:
            self._transport.write(response(reply))

    def _write_paced(self, pieces, pause_s):
        if (piece := next(pieces, None)) and not self._transport.is_closing():
            self._transport.write(STAMP.sub(b"@%015d" % (time.perf_counter_ns() // 1000), piece))
            if not piece.endswith(b"\r\n0\r\n\r\n"):
                asyncio.get_running_loop().call_later(pause_s, self._write_paced, pieces, pause_s)


if __name__ == "__main__":
    uvloop.run(serve(Model, int(sys.argv[1])))
