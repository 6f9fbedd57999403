"""Sending one request that may go to its server, and screening each message that comes back."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from holdgate.engine.mcp.answers import (
    Run,
    ServerError,
    end_of_task,
    read_answer,
    rewritten,
    run_of,
    screened_keys,
    silence_limit_ms,
)
from holdgate.engine.mcp.messages import (
    INTERNAL_ERROR,
    OF_ONE_TASK,
    Message,
    MessageError,
    Object,
    error_answer,
)
from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.mcp.remote import NotSentError, RemoteServer, ServerAnswer
from holdgate.proxy.mcp.writer import ClientWriter
from holdgate.schemas.mcp import Page
from holdgate.streams.mcp.calls import Link, Permit
from holdgate.streams.mcp.screening import Screen
from holdgate.streams.services import Services

_TRANSPORTS_OWN = (400, 404, 405, 406, 409, 413, 415, 429)
"""Clients act on these: they fall back to an older revision, start a new session or do without a stream."""
_THREAD_BYTES = 256 * 1024
_DRAIN_S = 1


class Relay:
    def __init__(
        self,
        services: Services,
        exchange: Exchange,
        writer: ClientWriter,
        link: Link,
        request: Message | None,
        bind_session: Callable[[bytes], bytes],
    ) -> None:
        """A GET or a DELETE has no `request`."""
        self._calls = services.mcp
        self._screen = Screen(services, link)
        self._exchange = exchange
        self._writer = writer
        self._link = link
        self._request = request
        self._id = request.id if request else None
        self._bind_session = bind_session
        self._permit: Permit | None = None
        self._started = monotonic()

    async def run(self, server: RemoteServer, headers: dict[str, str], permit: Permit | None = None) -> None:
        """Raises ServerError, and leaves the client's answer to the caller. A permit is always reported on."""
        self._permit, unanswered = permit, Run("no_answer")
        config, request = self._calls.config, self._request
        limit_s = silence_limit_ms(request.method if request else "", config.timeout_ms) / 1000
        try:
            async with asyncio.timeout(limit_s) as silence:
                answer = await server.open(
                    self._exchange, headers, request.raw if request else b"", config.max_message
                )
                try:
                    self._take_headers(answer)
                    if answer.is_stream:
                        await self._stream(
                            answer, silence, None if is_subscription(self._exchange, request) else limit_s
                        )
                    else:
                        await self._body(answer)
                finally:
                    answer.release()
        except TimeoutError:
            raise ServerError(f"sent no message for {limit_s:g} s (--mcp-timeout)") from None
        except NotSentError:
            unanswered = Run("not_sent")
            raise
        finally:
            await self._report(unanswered)

    def _take_headers(self, answer: ServerAnswer) -> None:
        if session := answer.header("mcp-session-id"):
            self._writer.headers.append((b"mcp-session-id", self._bind_session(session)))
        for name in ("mcp-protocol-version", "allow", "retry-after"):
            if value := answer.header(name):
                self._writer.headers.append((name.encode(), value))

    async def _body(self, answer: ServerAnswer) -> None:
        status, body = answer.status, await answer.whole()
        if 200 <= status < 300 and self._id is None:
            await self._writer.end(status=status)
        elif 200 <= status < 300:
            message = await _read(body)
            if not (self._is_answer(message) or "error" in message):
                raise ServerError("did not answer the request that it was sent")
            await self._writer.end(await self._screened(message, body, is_answer=True))
        else:
            await self._refused(status, body)

    async def _refused(self, status: int, body: bytes) -> None:
        if 300 <= status < 500:
            await self._report(Run("rpc_error"))
        if status in (401, 403):  # passed on, a client would take it to be about its own key
            raise ServerError(f"refused the credential that Holdgate has for it ({status})")
        if status not in _TRANSPORTS_OWN:
            raise ServerError(f"answered with the status {status}")
        with suppress(ServerError):
            if "error" in await _read(body):
                await self._writer.end(body, status)
                return
        detail = f"the MCP server {self._link.server.name} answered with the status {status}"
        await self._writer.end(error_answer(MessageError(INTERNAL_ERROR, detail, self._id)), status)

    async def _stream(self, answer: ServerAnswer, silence: asyncio.Timeout, limit_s: float | None) -> None:
        loop, writer, can_resume = asyncio.get_running_loop(), self._writer, False
        if limit_s is None:
            silence.reschedule(None)
            await writer.begin_stream()
            await writer.event(b":\n", b"")  # or its headers would wait for the first event
        async for lines, data in answer.events():
            can_resume |= lines.startswith(b"id:") or b"\nid:" in lines
            if not data:
                await writer.event(lines, b"")
                continue
            message = await _read(data)
            is_answer = self._is_answer(message)
            if limit_s is not None:
                silence.reschedule(loop.time() + limit_s)
            await writer.event(lines, await self._screened(message, data, is_answer), is_last=is_answer)
            if is_answer:
                with suppress(TimeoutError, ServerError):
                    async with asyncio.timeout(_DRAIN_S):
                        await answer.drain()
                return
        if limit_s is not None and self._id is not None and not can_resume:
            raise ServerError("ended its stream without an answer")
        await writer.begin_stream()
        await writer.end()

    def _is_answer(self, message: Object) -> bool:
        id = message.get("id")
        return (
            self._id is not None and "method" not in message and (type(id), id) == (type(self._id), self._id)
        )

    async def _screened(self, message: Object, data: bytes, is_answer: bool) -> bytes:
        request = self._request if is_answer else None
        if request and self._permit:
            await self._report(run_of(message))
        elif (
            request and request.method in OF_ONE_TASK and (execution := end_of_task(message, request.method))
        ):
            self._screen.report_task(request.params["taskId"], execution)
        if keys := screened_keys(message, request.method if request else ""):
            page: Page = (
                "unasked" if request is None else "further" if request.params.get("cursor") else "first"
            )
            result = await self._screen.screened(message["result"], keys, page)
            if result is not message["result"]:
                return rewritten(message | {"result": result})
        return data

    async def _report(self, run: Run) -> None:
        permit, self._permit = self._permit, None
        if permit:
            await self._calls.report(self._link, permit, run, round((monotonic() - self._started) * 1000))


def is_subscription(exchange: Exchange, request: Message | None) -> bool:
    """A stream that may stay open and silent for as long as its client likes."""
    return exchange.method == "GET" or (request is not None and request.method == "subscriptions/listen")


async def _read(data: bytes) -> Object:
    return await asyncio.to_thread(read_answer, data) if len(data) > _THREAD_BYTES else read_answer(data)
