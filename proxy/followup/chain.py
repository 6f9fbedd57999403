"""All that the next follow-up needs. It is stored with a held response, so that any proxy can go on from there."""

from collections.abc import Sequence
from typing import cast

from msgspec import Struct, msgpack

from holdgate.proxy.followup.sameness import likenesses
from holdgate.proxy.wire import values
from holdgate.proxy.wire.dialect import Earlier
from holdgate.schemas.calls import Call
from holdgate.schemas.commands import HoldRefusal, Repeat, Reply


class Denial(Struct, frozen=True):
    """A hold that ended in a refusal, and the calls that it was about."""

    approval_id: str
    outcome: HoldRefusal
    detail: str
    note: bytes
    """Sealed, as in the reply."""
    likenesses: list[bytes]

    @classmethod
    def of(cls, reply: Reply, likenesses: list[bytes]) -> "Denial":
        return cls(reply.id, cast(HoldRefusal, reply.status), reply.detail, reply.note, likenesses)

    def reply(self) -> Reply:
        return Reply(id=self.approval_id, status=self.outcome, detail=self.detail, note=self.note)


class Chain(Struct, frozen=True):
    """Bytes are JSON, which keeps numbers as they were written."""

    request: bytes
    """The agent's own, as it was sent."""
    told: int = 0
    """How many refusals the model has been told of."""
    follows: str = ""
    """The id of the last of those."""
    streamed: bool = False
    """Known once the model has been told."""
    hidden: bytes = b"[]"
    usage: bytes = b"{}"
    thinking: bytes = b"[]"
    must_think: bool = False
    """The request has a thinking budget, under which the provider wants a turn to start with thinking."""
    denials: list[Denial] = []

    def pack(self) -> bytes:
        return msgpack.encode(self)

    @classmethod
    def unpack(cls, packed: bytes) -> "Chain":
        return msgpack.decode(packed, type=cls)

    def earlier(self) -> Earlier:
        return Earlier(values.parse_plain(self.usage), values.parse_plain(self.thinking))

    def denial_of(self, call: Call) -> Denial | None:
        own = set(likenesses(call)) if self.denials else set()
        return next((denial for denial in self.denials if not own.isdisjoint(denial.likenesses)), None)

    def repeats(self, calls: Sequence[Call]) -> list[Repeat]:
        denials = ((at, self.denial_of(call)) for at, call in enumerate(calls))
        return [Repeat(call=at, approval_id=d.approval_id, outcome=d.outcome) for at, d in denials if d]
