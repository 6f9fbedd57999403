"""The client for providers, against a provider that sends exactly the bytes that it is given."""

import asyncio
import errno
import os
import socket
import ssl
from contextlib import asynccontextmanager, suppress

import pytest

from holdgate.proxy.http.credentials import AgentCredentials
from holdgate.proxy.http.exchange import AgentGoneError, Exchange
from holdgate.proxy.http.routes import Route
from holdgate.proxy.upstream import connections
from holdgate.proxy.upstream.client import Upstream
from holdgate.schemas.problems import RefusalError
from holdgate.streams.addresses import ANYWHERE
from holdgate.streams.remotes.authorizing import Authorizer
from tests.support.certificates import self_signed
from tests.support.cluster import until

LIMIT = 1000
CLOSE = "close"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
CALLER, ROUTE = AgentCredentials(None, None, b"hg_secret", own_credential=True), Route(("openai",), "shared")


def upstream_at(url):
    return Upstream("openai", url, connections.Sessions(ANYWHERE).for_platform(url), Authorizer(), LIMIT)


def exchange_for(method="POST", path=b"/x", query=b"", headers=(), left=None):
    """Its agent hangs up when the event `left` is set."""

    async def receive():
        await (left or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    scope = {"method": method, "raw_path": path, "query_string": query, "headers": list(headers)}
    exchange = Exchange(scope, receive, None)
    exchange.request_read = True
    return exchange


def whole(body, more=b""):
    return b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (more, len(body), body)


class Scripted:
    """Each request gets the next script: bytes to send, seconds to wait, or CLOSE."""

    def __init__(self, scripts):
        self.scripts, self.heads, self.connections = list(scripts), [], 0
        self.finished = self.dropped = 0
        """How many scripts have been played, and how many connections the client has closed."""

    async def serve(self, reader, writer):
        self.connections += 1
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                for step in self.scripts.pop(0):
                    if step == CLOSE:
                        writer.write_eof()
                    elif isinstance(step, bytes):
                        writer.write(step)
                    else:
                        await asyncio.sleep(step)
                self.finished += 1
        self.dropped += 1
        writer.close()

    async def fetch(self, body=b"", **request):
        return await self.upstream.fetch(exchange_for(**request), CALLER, ROUTE, body)

    async def body(self):
        return (await self.fetch()).body


@asynccontextmanager
async def provider(*scripts, tls=None, host="127.0.0.1"):
    scripted = Scripted(scripts)
    async with await asyncio.start_server(scripted.serve, "127.0.0.1", 0, ssl=tls) as server:
        scripted.port = server.sockets[0].getsockname()[1]
        scripted.upstream = upstream_at(f"http{'s' if tls else ''}://{host}:{scripted.port}/v1")
        try:
            yield scripted
        finally:
            await scripted.upstream.session.close()


async def test_a_request_goes_out_as_given_and_its_connection_is_used_again():
    async with provider([whole(b"a", b"X-Odd: \xe9\r\n")], [whole(b"b")]) as model:
        headers = [(b"x-name", b"\xc3\xa9"), (b"x-name", b"\xe9")]
        fetched = await model.fetch(method="GET", path=b"/a%2Fb", query=b"c=%7e+d", headers=headers)
        assert fetched == (200, [(b"x-odd", b"\xe9")], b"a")
        assert (await model.body(), model.connections) == (b"b", 1)
        host, identity = b"Host: 127.0.0.1:%d\r\n" % model.port, b"accept-encoding: identity\r\n"
        assert model.heads == [
            b"GET /v1/a%2Fb?c=%7e+d HTTP/1.1\r\n" + host + b"x-name: \xc3\xa9\r\n" * 2 + identity + b"\r\n",
            b"POST /v1/x HTTP/1.1\r\n" + host + identity + b"Content-Length: 0\r\n\r\n",
        ]


async def test_a_response_can_be_read_as_it_arrives_and_leaving_early_drops_its_connection():
    async with provider([CHUNKED + b"1\r\na\r\n"]) as model:
        with await model.upstream.open(exchange_for(), CALLER, ROUTE, b"", inspected=True) as answer:
            assert (answer.status, await answer.chunk(), answer.ended()) == (200, b"a", False)
        await until(lambda: model.dropped)


@pytest.mark.parametrize("script", [[], [CHUNKED + b"1\r\na\r\n"]])
async def test_an_agent_that_hangs_up_cancels_its_request(script):
    async with provider(script) as model:
        fetching = asyncio.create_task(model.fetch(left=(left := asyncio.Event())))
        await until(lambda: model.heads)
        left.set()
        with pytest.raises(AgentGoneError):
            await fetching
        await until(lambda: model.dropped)


async def test_a_kept_connection_that_the_provider_closes_may_be_retried_and_is_not_repeated():
    async with provider([whole(b"a")], [CLOSE], [whole(b"b")]) as model:
        await model.body()
        with pytest.raises(RefusalError) as refusal:
            await model.body()
        assert (refusal.value.retryable, len(model.heads)) == (True, 2)
        assert await model.body() == b"b"


async def test_running_out_of_descriptors_is_not_blamed_on_the_provider(monkeypatch):
    def exhausted(*_, **__):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    async with provider() as model:
        with monkeypatch.context() as patch, pytest.raises(RefusalError) as refusal:
            patch.setattr(socket, "socket", exhausted)
            await model.body()
        assert refusal.value.status == 503
        assert refusal.value.detail.startswith("the proxy has run out of file descriptors")


@pytest.mark.parametrize(
    ("script", "dropped"),
    [
        (
            [
                b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nContent-Encoding: br\r\n\r\n",
                whole(b"ab"),
            ],
            0,
        ),
        ([CHUNKED + b"1\r\na\r\n", 0.01, b"1\r\nb\r\n0\r\nContent-Encoding: br\r\n\r\n"], 0),
        ([b"HTTP/1.0 200 OK\r\n\r\na", 0.01, b"b", CLOSE], 1),
        ([whole(b"ab", b"Connection: close\r\n")], 1),
        ([whole(b"ab"), CLOSE], 1),
        ([whole(b"ab").replace(b"\r\n", b"\n")], 0),
        ([CHUNKED + b"2 \r\nab\r\n0\r\n\r\n"], 0),
        ([b"HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\n\r\nab", CLOSE], 1),
        ([whole(b"ab") + whole(b"unasked")], 1),
        ([whole(b"ab"), 0.01, whole(b"unasked")], 1),
        ([whole(b"ab"), 0.01, b"too much"], 1),
    ],
)
async def test_each_framing_gives_the_body_and_leaves_nothing_for_the_next_request(script, dropped):
    async with provider(script, [whole(b"next")]) as model:
        status, headers, body = await model.fetch()
        assert (status, body, dict(headers).get(b"content-encoding")) == (200, b"ab", None)
        await until(lambda: model.finished)
        await asyncio.sleep(0.01)  # turns of the loop, in which what was sent is received
        assert (await model.body(), model.connections) == (b"next", 1 + dropped)
        await until(lambda: model.dropped == dropped, connections.IDLE_S - 1)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([CLOSE], "it closed the connection"),
        ([b"hello\r\n"], "it is not HTTP"),
        ([whole(b"a", b"Content-Length: 2\r\n")], "it is not HTTP"),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"], "it is not HTTP"),
        ([b"HTTP/1.1 200 OK\r\nX: " + b"a" * (2 << 20)], "its headers are too long"),
        ([whole(b"abc")[:-1], CLOSE], "cut off"),
        ([CHUNKED + b"1\r\na\r\n", CLOSE], "cut off"),
        ([CHUNKED + b"1\r\na\r\n", 0.01, b"zz\r\n"], "cut off|it is not HTTP"),
        ([whole(b"ab") + b"too much"], "it is not HTTP"),
        ([whole(b"a" * (LIMIT + 1))[:60]], "over the limit of 1000 bytes"),
        ([CHUNKED + b"1\r\na\r\n" * (LIMIT + 1)], "over the limit of 1000 bytes"),
        ([b"HTTP/1.1 307 Moved\r\nLocation: /y\r\nContent-Length: 9\r\n\r\n"], r"a redirect \(307\)"),
    ],
)
async def test_anything_but_a_whole_response_is_refused_and_the_next_request_works(script, cause):
    async with provider(script, [whole(b"a" * LIMIT)]) as model:
        with pytest.raises(RefusalError, match=cause) as refusal:
            await model.body()
        assert (refusal.value.status, refusal.value.retryable) == (502, script == [CLOSE])
        assert (await model.body(), model.connections) == (b"a" * LIMIT, 2)


async def test_the_answer_to_an_abandoned_request_reaches_no_other():
    async with provider([0.2, whole(b"first")], [0.3, whole(b"second")]) as model:
        abandoned = asyncio.create_task(model.body())
        await until(lambda: model.heads)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        assert await model.body() == b"second"


async def test_a_connection_that_answered_before_the_request_was_sent_is_not_used_again():
    async with provider([whole(b"early"), 0.5], [whole(b"next")]) as model:
        assert (await model.fetch(bytes(32 << 20)))[2] == b"early"
        assert (await model.body(), model.connections) == (b"next", 2)


async def test_an_idle_connection_times_out(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_S", 0.05)
    async with provider([0.1, whole(b"slow")]) as model:
        assert await model.body() == b"slow"
        await until(lambda: model.dropped)


@pytest.mark.parametrize("size", [0, 32 << 20])
async def test_a_silent_provider_times_out_even_if_it_never_reads_the_request(monkeypatch, size):
    monkeypatch.setattr(connections, "SILENCE_S", 0.05)
    async with provider([60]) as model:
        with pytest.raises(RefusalError, match="it timed out"):
            await model.fetch(bytes(size))


async def test_a_certificate_is_checked(tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with provider(tls=tls) as model:
        with pytest.raises(RefusalError, match="SSLCertVerificationError"):
            await model.body()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    async with provider([whole(b"a")], [whole(b"b")], tls=tls) as model:
        assert (await model.body(), await model.body(), model.connections) == (b"a", b"b", 1)
    async with provider(tls=tls, host="localhost") as misnamed:
        with pytest.raises(RefusalError, match="SSLCertVerificationError"):
            await misnamed.body()


async def test_a_burst_of_connections_shares_one_lookup_and_a_failed_one_is_not_kept(monkeypatch):
    loop, lookups = asyncio.get_running_loop(), []
    look_up = loop.getaddrinfo

    async def failing_once(*arguments, **options):
        if arguments[0] == "localhost":
            lookups.append(arguments)
            if len(lookups) == 1:
                raise socket.gaierror
        return await look_up(*arguments, **options)

    monkeypatch.setattr(loop, "getaddrinfo", failing_once)
    async with provider(*[[whole(b"a")]] * 20, host="localhost") as model:
        with pytest.raises(RefusalError, match="gaierror"):
            await model.body()
        await asyncio.sleep(0.01)
        assert await asyncio.gather(*(model.body() for _ in range(20))) == [b"a"] * 20
        assert len(lookups) == 2


async def test_a_connection_is_not_kept_after_a_large_request_is_refused():
    async with provider([whole(b"no").replace(b"200", b"401")], [whole(b"next")]) as model:
        assert (await model.fetch(bytes(20_000)))[0] == 401
        assert (await model.body(), model.connections) == (b"next", 2)
