"""Reading a provider's stream while its harmless start goes on to the agent."""

from time import monotonic

from holdgate.proxy.governed.turn import Turn
from holdgate.proxy.http.exchange import HangUpWatch
from holdgate.proxy.upstream.answer import Answer, Buffered, content_encoding
from holdgate.proxy.wire.live import LiveScanner

QUIET_S = 45
"""How long a provider may go on sending withheld events before the agent gets a keepalive for them."""


async def fetch_live(turn: Turn, body: bytes, limit: int) -> Buffered:
    """The whole response, as `Upstream.fetch` gives it. `turn.writer.forwarded` says how much the agent has."""
    exchange = turn.exchange
    with (
        HangUpWatch(exchange),
        await turn.upstream.open(exchange, turn.caller, turn.route, body, inspected=True) as answer,
    ):
        return await answer.whole(limit, _Forwarder(turn, answer).take if _may_flow(answer) else None)


def _may_flow(answer: Answer) -> bool:
    is_json = any(name == b"content-type" and b"json" in value for name, value in answer.headers)
    return answer.status == 200 and not is_json and content_encoding(answer.headers) in ("", "identity")


class _Forwarder:
    __slots__ = ("_exchange", "_headers", "_quiet_since", "_scanner", "_writer")

    def __init__(self, turn: Turn, answer: Answer) -> None:
        self._exchange = turn.exchange
        self._writer = turn.writer
        self._headers = answer.headers
        self._scanner = LiveScanner(turn.wire_format)
        self._quiet_since = 0.0

    async def take(self, chunk: bytes) -> None:
        if events := self._scanner.feed(chunk):
            self._quiet_since = 0.0
            if not self._exchange.started:
                await self._writer.start(self._headers)
            await self._writer.forward(events)
            return
        if not self._scanner.stopped:
            self._exchange.draw(len(chunk))  # the scanner has a copy
        if not self._quiet_since:
            self._quiet_since = monotonic()
        elif self._exchange.started and monotonic() - self._quiet_since > QUIET_S:
            self._quiet_since = monotonic()
            await self._writer.keep_alive("")
