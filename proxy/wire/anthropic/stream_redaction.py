"""Anthropic Messages. A gap in the indexes makes an SDK crash or lose arguments, so blocks are renumbered."""

from collections.abc import Iterator

from holdgate.proxy.wire import values
from holdgate.proxy.wire.anthropic.reading import ROOT, is_call, is_thinking
from holdgate.proxy.wire.events import StreamEvent
from holdgate.proxy.wire.masking import NOTICE, is_result, mask_field
from holdgate.proxy.wire.plan import Plan
from holdgate.proxy.wire.values import Object


def rewrite(events: list[StreamEvent], plan: Plan) -> list[StreamEvent]:
    rewriter = _Rewriter(plan)
    return [new for event in events for new in rewriter.events_for(event)]


class _Rewriter:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._calls = 0
        self._edited = False
        self._removed_ids: set[str] = set()
        self._client_has_a_call = False
        self._dropped: set[int] = set()
        self._unsent: dict[int, str] = {}
        """For each redacted block, what its next fragment is to say. Empty once that has been said."""

    def events_for(self, event: StreamEvent) -> Iterator[StreamEvent]:
        payload = event.payload
        index = values.index(payload, "index")
        if event.kind == "message_start":
            yield self._message_start(event)
        elif event.kind == "message_delta":
            yield event.changed() if self._ends_turn(values.child(payload, "delta")) else event
        elif index is None:
            yield event
        elif event.kind == "content_block_start":
            yield from self._block_start(event, index)
        elif index in self._dropped:
            return
        elif index in self._unsent and event.kind == "content_block_delta":
            if values.child(payload, "delta").get("partial_json") and (text := self._unsent[index]):
                self._unsent[index] = ""
                yield self._delta(index, {"type": "input_json_delta", "partial_json": text})
        else:
            yield self._renumbered(event, index)

    def _message_start(self, event: StreamEvent) -> StreamEvent:
        message = values.child(event.payload, "message")
        blocks = [self._block(position, block) for position, block in values.objects(message, ROOT)]
        if not (blocks and self._edited):
            return event
        message[ROOT] = [block for block in blocks if block is not None]
        self._ends_turn(message)
        return event.changed()

    def _block_start(self, event: StreamEvent, index: int) -> Iterator[StreamEvent]:
        given = values.child(event.payload, "content_block")
        block = self._block(index, given)
        if block is given:
            yield self._renumbered(event.changed() if index in self._unsent else event, index)
        elif block is not None:
            yield event.changed(index=self._place(index), content_block={"type": "text", "text": ""})
            yield self._delta(index, {"type": "text_delta", "text": NOTICE})

    def _block(self, index: int, block: Object) -> Object | None:
        """The block itself, masked if need be, or the notice that takes its place, or None if it goes."""
        self._unsent.pop(index, None)
        if not is_call(block):
            # A provider refuses a result without its call, and thinking whose preceding content has changed.
            orphan = is_result(block) and values.identifier(block, "tool_use_id") in self._removed_ids
            if orphan or (self._edited and is_thinking(block)):
                self._dropped.add(index)
                return None
            return block
        place = (ROOT, self._calls)
        self._calls += 1
        if place in self._plan.removed:
            self._edited, self._unsent[index] = True, ""
            self._removed_ids |= {values.identifier(block, "id")} - {""}
            return {"type": "text", "text": NOTICE}
        if masking := self._plan.masked.get(place):
            self._edited, self._unsent[index] = True, masking.arguments
            mask_field(block, masking.field, masking.paths)
        self._client_has_a_call |= block.get("type") == "tool_use"
        return block

    def _ends_turn(self, holder: Object) -> bool:
        if ends := holder.get("stop_reason") == "tool_use" and not self._client_has_a_call:
            holder["stop_reason"] = "end_turn"
        return ends

    def _place(self, index: int) -> int:
        return index - sum(dropped < index for dropped in self._dropped)

    def _renumbered(self, event: StreamEvent, index: int) -> StreamEvent:
        place = self._place(index)
        return event if place == index else event.changed(index=place)

    def _delta(self, index: int, delta: Object) -> StreamEvent:
        kind = "content_block_delta"
        return StreamEvent.of(kind, {"type": kind, "index": self._place(index), "delta": delta})
