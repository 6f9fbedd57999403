"""Redacting a whole message."""

from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.anthropic.reading import ROOT, is_thinking
from holdgate.proxy.wire.masking import NOTICE, results_of
from holdgate.proxy.wire.plan import Plan
from holdgate.proxy.wire.values import Object


def redact_document(message: Object, plan: Plan) -> None:
    plan.mask_in(message, ROOT)
    if edited := {place[1] for place in plan.edited_under(ROOT)}:
        _edit_blocks(message, edited, {place[1] for place in plan.removed_under(ROOT)})


def _edit_blocks(message: Object, edited: set[Any], removed: set[Any]) -> None:
    """Thinking is bound to all that comes before it, so the provider would refuse any that follows an edit."""
    blocks, first = message[ROOT], min(edited)
    gone = results_of(blocks, removed, "id", "tool_use_id")
    gone |= {at for at, each in values.objects(message, ROOT) if at > first and is_thinking(each)}
    message[ROOT] = [
        {"type": "text", "text": NOTICE} if at in removed else each
        for at, each in enumerate(blocks)
        if at not in gone
    ]
    waiting = any(block.get("type") == "tool_use" for _, block in values.objects(message, ROOT))
    if removed and message.get("stop_reason") == "tool_use" and not waiting:
        message["stop_reason"] = "end_turn"
