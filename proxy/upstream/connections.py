"""The HTTP clients for providers. Tenants share connections, so none is reused while in any doubt."""

import asyncio
import errno
import ssl
from functools import cached_property
from typing import Any, Self

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from holdgate.proxy.http.problems import no_answer
from holdgate.schemas.control import Remote
from holdgate.schemas.problems import RefusalError
from holdgate.streams.addresses import AddressGuard
from holdgate.streams.outbound import GuardedResolver, client_session, forward_proxy_fault

CONNECT_S = 10
SILENCE_S = 900
IDLE_S = 15
_MOST_DISCARDED = 8
_SURELY_READ_BYTES = 16 * 1024
_BUFFER_BYTES = 64 * 1024


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        """Passes over a kept connection on which bytes came unasked: they would be taken for the next answer."""
        for _ in range(_MOST_DISCARDED):
            connection = await super().connect(*arguments, **options)
            if connection.protocol is not None and not connection.protocol.should_close:
                return connection
            connection.close()
        raise aiohttp.ServerDisconnectedError


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> Self:
        protocol = connection.protocol
        assert protocol is not None
        await super().start(connection)
        # A provider may refuse a large request without reading all of it, which spoils the connection.
        if (
            self.status >= 400
            and int(self.request_info.headers.get("content-length", 0)) > _SURELY_READ_BYTES
        ):
            protocol.force_close()
        if not self.content.is_eof():
            _fail_on_bad_framing(self.content, protocol)
        return self


def _fail_on_bad_framing(content: aiohttp.StreamReader, protocol: ResponseHandler) -> None:
    """At a malformed chunk aiohttp closes the connection, but leaves the body's reader waiting for ever."""

    def check(_: object = None) -> None:
        if isinstance(error := protocol.exception(), HttpProcessingError) and not content.is_eof():
            content.set_exception(error)

    check()
    if closed := protocol.closed:
        closed.remove_done_callback(_ignore_outcome)  # so that a kept connection has it only once
        closed.add_done_callback(_ignore_outcome)
        closed.add_done_callback(check)

        def stop_checking() -> None:
            closed.remove_done_callback(check)

        content.on_eof(stop_checking)


def _ignore_outcome(closed: asyncio.Future[None]) -> None:
    """Or asyncio would log a connection's reset as an error that nobody saw."""
    if not closed.cancelled():
        closed.exception()


class Sessions:
    """They add no header of their own, and decode no body."""

    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard
        self._sessions: dict[tuple[str, str], aiohttp.ClientSession] = {}
        self._resolvers: list[GuardedResolver] = []

    def for_platform(self, url: str) -> aiohttp.ClientSession:
        """For an address that the platform chose, which is reached through any forward proxy."""
        key = ("", str(URL(url).origin()))
        if key not in self._sessions:
            self._sessions[key] = _session(url, self._tls if url.lower().startswith("https:") else True, None)
        return self._sessions[key]

    def for_remote(self, remote: Remote) -> aiohttp.ClientSession:
        """Raises AddressRefusedError. An org looks up its names in a thread of its own, which no other waits for."""
        if not remote.guarded:
            return self.for_platform(remote.url)
        self._guard.checked_url(remote.url)  # a number never meets the resolver
        if (key := (remote.org, "")) not in self._sessions:
            self._resolvers.append(GuardedResolver(self._guard))
            self._sessions[key] = _session(None, self._tls, self._resolvers[-1])
        return self._sessions[key]

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        for resolver in self._resolvers:
            await resolver.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _session(
    url: str | None, tls: ssl.SSLContext | bool, resolver: GuardedResolver | None
) -> aiohttp.ClientSession:
    return client_session(
        url,
        connector=_Connector(limit=0, keepalive_timeout=IDLE_S, ssl=tls, resolver=resolver),
        response_class=_Response,
        timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_S, sock_read=SILENCE_S),
        auto_decompress=False,
        skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        read_bufsize=_BUFFER_BYTES,
        max_field_size=_BUFFER_BYTES,
        max_headers=256,
    )


def refusal_for(error: aiohttp.ClientError | OSError) -> RefusalError:
    """For a request that got no status line."""
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
        detail = "the proxy has run out of file descriptors: raise its limit on open files (ulimit -n)"
        return RefusalError(503, detail, "unavailable")
    if fault := forward_proxy_fault(error):
        return no_answer(fault)
    if isinstance(error, TimeoutError):
        return no_answer("it timed out")
    if isinstance(error, aiohttp.ClientResponseError):
        return no_answer("its headers are too long" if _is_about_size(error) else "it is not HTTP")
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(cause, ConnectionResetError):
        return no_answer(type(cause).__name__)
    if isinstance(error, aiohttp.ClientConnectionError):
        return no_answer("it closed the connection", retryable=True)
    return no_answer(type(error).__name__)


def _is_about_size(error: aiohttp.ClientResponseError) -> bool:
    return error.message.startswith(("Got more than", "Too many headers"))
