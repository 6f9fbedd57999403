"""What is to become of each call of a response."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from holdgate.proxy.wire.collector import CallPath, Draft
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.masking import check_maskable, mask_field, masked
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import Call
from holdgate.schemas.verdicts import Redaction


class Masking(NamedTuple):
    paths: list[str]
    field: str
    """Where a whole copy of the call keeps its arguments."""
    arguments: str
    """All of them, masked."""


class Plan:
    def __init__(self, drafts: list[Draft], redactions: Sequence[Redaction]) -> None:
        if any(not 0 <= redaction.call < len(drafts) for redaction in redactions):
            raise Unreadable("a redaction names a tool call that the response does not have")
        self.removed = {drafts[redaction.call].place for redaction in redactions if not redaction.paths}
        self.masked: dict[CallPath, Masking] = {}
        self.intended: list[Call] = []
        """The calls that the rewritten response must have."""
        paths: dict[int, list[str]] = {}
        for redaction in redactions:
            paths.setdefault(redaction.call, []).extend(redaction.paths)
        for number, draft in enumerate(drafts):
            if draft.place in self.removed:
                continue
            call = draft.call()
            if number in paths:
                check_maskable(draft)
                arguments = masked(call.readings[0].arguments, paths[number])
                self.masked[draft.place] = Masking(paths[number], draft.site.field, arguments)
                call = call._replace(readings=(call.readings[0]._replace(arguments=arguments),))
            self.intended.append(call)

    def mask_in(self, document: Object, root: str) -> None:
        """Masks the calls under one field of a whole body, in which a call's place is the path to it."""
        for place, masking in self.masked.items():
            if place[0] == root:
                mask_field(at_place(document, place), masking.field, masking.paths)

    def edited_under(self, root: str) -> list[CallPath]:
        return [place for place in (*self.removed, *self.masked) if place[0] == root]

    def removed_under(self, root: str) -> list[CallPath]:
        return [place for place in self.removed if place[0] == root]


def at_place(document: Object, place: CallPath) -> Any:
    value: Any = document
    for step in place:
        value = value if step == "" else value[step]
    return value
