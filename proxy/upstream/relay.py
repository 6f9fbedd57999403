"""Streaming both ways as bytes arrive, for whatever policy does not enforce."""

from collections.abc import AsyncIterator
from io import BytesIO

from holdgate.proxy.http.credentials import AgentCredentials
from holdgate.proxy.http.exchange import Exchange, HangUpWatch, Headers
from holdgate.proxy.http.problems import unreadable
from holdgate.proxy.http.routes import Route
from holdgate.proxy.upstream.answer import Buffered
from holdgate.proxy.upstream.client import Upstream
from holdgate.schemas.problems import RefusalError


class _Body:
    def __init__(self, exchange: Exchange, limit: int) -> None:
        self.lost: RefusalError | None = None
        """Why the copy was given up. The bytes themselves still pass."""
        self._exchange = exchange
        self._limit = limit
        self._kept = BytesIO()

    def add(self, chunk: bytes) -> None:
        if self.lost:
            return
        try:
            if self._kept.tell() + len(chunk) > self._limit:
                raise unreadable(f"the response was too large to record: over {self._limit} bytes")
            self._exchange.draw(len(chunk))
        except RefusalError as refusal:
            if self._exchange.allowance:
                self._exchange.allowance.give_back(self._kept.tell())
            self.lost, self._kept = refusal, BytesIO()
        else:
            self._kept.write(chunk)

    def joined(self) -> bytes:
        return self._kept.getvalue()


class ShadowCopy:
    """What an agent in shadow asked and was sent, to be recorded afterwards."""

    def __init__(self, exchange: Exchange, limit: int) -> None:
        self.status = 0
        self.headers: Headers = []
        self.asked = _Body(exchange, limit)
        self.sent = _Body(exchange, limit)

    def request(self) -> bytes:
        """Empty where it was too large, so that the calls are still recorded."""
        return self.asked.joined()

    def response(self) -> Buffered | None:
        if self.sent.lost:
            raise self.sent.lost
        body = self.sent.joined()
        return Buffered(self.status, self.headers, body) if body else None


async def _copied(chunks: AsyncIterator[bytes], into: _Body) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        into.add(chunk)
        yield chunk


async def relay(
    upstream: Upstream,
    exchange: Exchange,
    caller: AgentCredentials,
    route: Route,
    enforced: bool,
    copy: ShadowCopy | None,
) -> None:
    if upstream.authorizer.signs_body:
        await exchange.peek(upstream.max_body)
    first = await exchange.chunk()
    if not copy:  # in shadow nothing is refused
        exchange.draw(len(first))
    body = first if exchange.request_read else exchange.rest(first)
    if copy:
        if isinstance(body, bytes):
            copy.asked.add(body)
        else:
            body = _copied(body, copy.asked)
    with HangUpWatch(exchange), await upstream.open(exchange, caller, route, body, inspected=False) as answer:
        if enforced and 300 <= answer.status < 400:
            raise unreadable(
                f"the provider answered with a redirect ({answer.status}), which is not followed"
            )
        if copy:
            copy.status, copy.headers = answer.status, answer.headers
        await exchange.start(answer.status, answer.headers)
        more = True
        while more:
            try:
                chunk = await answer.chunk()
            except RefusalError:
                return  # left unfinished, so the server drops the connection and no part looks whole
            if copy:
                copy.sent.add(chunk)
            more = not answer.ended()
            await exchange.write(chunk, more)
