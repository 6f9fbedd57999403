"""Each wire format's adapter."""

from holdgate.proxy.wire import anthropic, chat, converse, gemini, interactions, invoke, responses, stored
from holdgate.proxy.wire.adapter import Adapter
from holdgate.schemas.calls import WireFormat

ADAPTERS: dict[WireFormat, Adapter] = {
    "anthropic": anthropic.ADAPTER,
    "chat": chat.ADAPTER,
    "responses": responses.ADAPTER,
    "gemini": gemini.ADAPTER,
    "interactions": interactions.ADAPTER,
    "converse": converse.ADAPTER,
    "invoke": invoke.ADAPTER,
    "items": stored.ITEMS,
    "file": stored.FILE,
}

_SOUGHT_EVERYWHERE: tuple[WireFormat, ...] = (
    "anthropic",
    "chat",
    "responses",
    "gemini",
    "interactions",
    "converse",
)

READERS: dict[WireFormat, tuple[Adapter, ...]] = {
    name: (own, *(ADAPTERS[other] for other in _SOUGHT_EVERYWHERE if other != name))
    for name, own in ADAPTERS.items()
}
"""A route's own format comes first. The others follow, since some clients go by the shape of the body."""
