"""Redacting a whole completion."""

from holdgate.proxy.wire import values
from holdgate.proxy.wire.chat.reading import ROOT
from holdgate.proxy.wire.collector import CallPath
from holdgate.proxy.wire.masking import NOTICE
from holdgate.proxy.wire.plan import Plan, at_place
from holdgate.proxy.wire.values import Object


def redact_document(completion: Object, plan: Plan) -> None:
    plan.mask_in(completion, ROOT)
    removed = plan.removed_under(ROOT)
    for choice in {place[:3] for place in removed}:
        _remove_from_choice(completion, choice, {place[3:5] for place in removed if place[:3] == choice})
    for choice in {place[:2] for place in plan.edited_under(ROOT)}:
        if at_place(completion, choice).get("logprobs"):  # they spell out the tokens
            at_place(completion, choice)["logprobs"] = None


def _remove_from_choice(completion: Object, place: CallPath, removed: set[CallPath]) -> None:
    choice, message = at_place(completion, place[:2]), at_place(completion, place)
    if ("function_call",) in removed:
        del message["function_call"]
    for field in {"tool_calls", "executed_tools"} & {call[0] for call in removed}:
        message[field] = [entry for at, entry in enumerate(message[field]) if (field, at) not in removed]
        if not message[field]:
            del message[field]
    content = message.get("content")
    if isinstance(content, list):
        content.append({"type": "text", "text": NOTICE})
    else:
        message["content"] = f"{content}\n\n{NOTICE}" if content and isinstance(content, str) else NOTICE
    waiting = message.get("tool_calls") or values.child(message, "function_call").get("name")
    if choice.get("finish_reason") in ("tool_calls", "function_call") and not waiting:
        choice["finish_reason"] = "stop"
