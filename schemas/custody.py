"""Where a held response is kept, and the index by which any proxy finds it. See docs/holds.md."""

from typing import Literal

from holdgate.schemas.codec import Codec, NoHeader
from holdgate.schemas.mcp import McpCall
from holdgate.schemas.shapes import Shape


class Custody(Shape):
    place: Literal["unstored", "log", "proxy", "client"]
    """An `unstored` response is never held: the decider first has its proxy store it. One too large for the log
    stays in its `proxy`. An MCP call stays with its `client`, which makes it again."""
    offset: int = 0
    """In the org's partition of the responses topic."""
    outlasts_refusal: bool = False
    """A request that rejoins after a refusal needs the response too, in order to tell the model."""
    call: McpCall | None = None


class IndexEntry(Shape):
    """Every proxy has all of these in memory. None holds text, and every digest is keyed."""

    id: str
    org: str
    key_id: str


class HeldEntry(IndexEntry):
    """Says which requests to ask the decider about. Only the decider knows whether the hold can be rejoined."""

    fingerprint: bytes
    gist: bytes
    stem: bytes
    """Of the request as a client continues it after a cut stream. Empty where nothing was forwarded."""
    turns: int
    """How many messages or items the stem has."""
    in_log: bool
    sealing_key: bytes


class RemovedCall(Shape):
    type: str
    call_id: str


class Alias(IndexEntry):
    """The id that a provider knows for a response which the agent knows by `id`."""

    target: str
    until: int
    removed: list[RemovedCall] = []
    """The calls that the provider has in it and the agent has not, and so will never answer."""


INDEX: Codec[NoHeader, IndexEntry] = Codec("holds", NoHeader, (HeldEntry, Alias))


class Header(Shape):
    name: bytes
    value: bytes


class StoredResponse(Shape):
    """It is sealed whole."""

    status: int
    headers: list[Header]
    body: bytes
    streamed: bool
    followup: bytes
    """What a proxy needs in order to tell the model of a refusal, or empty."""

    def size(self) -> int:
        return len(self.body) + len(self.followup)

    def is_stream(self) -> bool:
        return self.streamed and self.status == 200

    def emptied(self) -> "StoredResponse":
        return self.model_copy(update={"body": b"", "followup": b""})


RESPONSES: Codec[NoHeader, StoredResponse] = Codec("responses", NoHeader, (StoredResponse,))
