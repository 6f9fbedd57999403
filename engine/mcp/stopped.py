"""What a model is told of a call that has no result."""

from typing import NamedTuple

from holdgate.engine.mcp.messages import Message, failure
from holdgate.schemas.moments import instant


class Stopped(NamedTuple):
    id: str
    status: str
    text: str

    @classmethod
    def because(cls, id: str, status: str, detail: str, note: str | None = None) -> "Stopped":
        text = f"Holdgate did not run this call: {detail}" + (
            f"\nThe operator's note: {note}" if note else ""
        )
        return cls(id, status, text + (f"\nId: {id}" if id else ""))

    @classmethod
    def waiting(cls, id: str, deadline: int) -> "Stopped":
        text = (
            f"This call is waiting for a person's approval, under the id {id}. It has not run. "
            "To go on waiting, or to run it once it is approved, make the same call again with the same arguments. "
            f"The wait ends at {instant(deadline):%Y-%m-%d %H:%M:%S} UTC."
        )
        return cls(id, "pending", text)

    @classmethod
    def midway(cls, detail: str) -> "Stopped":
        return cls("", "unknown", f"Holdgate has no result for this call, which may have run: {detail}")

    def answer_to(self, request: Message) -> bytes:
        return failure(request, self.text, id=self.id, status=self.status)
