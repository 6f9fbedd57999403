"""Redacting a whole Response."""

from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.masking import NOTICE, results_of
from holdgate.proxy.wire.plan import Plan
from holdgate.proxy.wire.responses.reading import ROOT
from holdgate.proxy.wire.values import Object

NOTICE_ID = "msg_holdgate_"


def redact_document(response: Object, plan: Plan) -> None:
    if not isinstance(response.get(ROOT), list):  # Converse has an object there
        return
    plan.mask_in(response, ROOT)
    if removed := {place[1] for place in plan.removed_under(ROOT)}:
        _remove_items(response, removed)


def notice_item(position: int) -> Object:
    return {
        "type": "message",
        "id": f"{NOTICE_ID}{position}",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": NOTICE, "annotations": []}],
    }


def _remove_items(response: Object, removed: set[Any]) -> None:
    """A provider refuses reasoning without the item that followed it."""
    items = response[ROOT]
    orphaned: set[int] = set()
    for at, item in reversed(values.objects(response, ROOT)):
        if item.get("type") == "reasoning" and (at + 1 in removed or at + 1 in orphaned):
            orphaned.add(at)
    gone = orphaned | results_of(items, removed, "call_id", "call_id")
    response[ROOT] = [
        notice_item(at) if at in removed else each for at, each in enumerate(items) if at not in gone
    ]
