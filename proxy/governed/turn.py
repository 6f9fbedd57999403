"""What the steps of a governed request hand to each other."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from holdgate.proxy.governed.writer import AgentWriter
from holdgate.proxy.holds.waiting import HeldResponse
from holdgate.proxy.http.credentials import AgentCredentials
from holdgate.proxy.http.exchange import Exchange
from holdgate.proxy.http.routes import Route
from holdgate.proxy.upstream.answer import Buffered
from holdgate.proxy.upstream.client import Upstream
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.schemas.calls import WireFormat
from holdgate.schemas.commands import Reply
from holdgate.streams.commands.gatekeeper import Inquiry


class Turn(NamedTuple):
    """One request of an agent, from its admission to the end of its answer. It keeps no body."""

    exchange: Exchange
    caller: AgentCredentials
    route: Route
    upstream: Upstream
    wire_format: WireFormat
    inquiry: Inquiry
    writer: AgentWriter

    @property
    def tells_model(self) -> bool:
        return self.inquiry.policy.on_refusal == "tell-model" and self.route.creates and self.can_rewrite

    @property
    def can_rewrite(self) -> bool:
        return ADAPTERS[self.wire_format].rewriting is not None


AskModel = Callable[[Turn, bytes], Awaitable[Buffered]]


class Decided(NamedTuple):
    reply: Reply | None
    """None for a response with no call, on which nobody is asked."""
    response: Buffered | None
    """None for the refusal of a hold, unless the model is to be told."""
    hold: HeldResponse | None = None
    """The hold that it waited in, which is open until the agent has been answered."""
    followup: bytes = b""
    """A packed `Chain`, under `on_refusal: tell-model`."""
    known_as: str = ""
    """The id that the agent has for this response, where that is an earlier response's."""
