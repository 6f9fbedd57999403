"""What an InvokeModel request has done so far, and the words of the user and the model."""

from contextlib import suppress

from holdgate.proxy.wire import converse
from holdgate.proxy.wire.invoke.reading import ROOT, unwrapped
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.lookup import objects_at, one_or_more, parsed, text_at
from holdgate.proxy.wire.values import Object


def history(request: Object) -> Object | None:
    """Claude's is in Messages' form. Nova's is as in Converse, and Cohere lists its calls."""
    if "anthropic_version" in request:
        return None
    turns = objects_at(request, "chat_history")
    results = [result for holder in (request, *turns) for result in objects_at(holder, "tool_results")]
    calls = [call for turn in turns for call in objects_at(turn, ROOT)]
    calls += [call for result in results for call in one_or_more(result, "call")]
    return (converse.ADAPTER.history(request) or {}) | {ROOT: calls}


def user_message(request: Object) -> str:
    return text_at(request, "message") or converse.ADAPTER.user_message(request)


def text_in(payload: Object) -> str:
    if "bytes" in payload:
        with suppress(Unreadable):
            payload = parsed(unwrapped(payload))
    blocks = [text_at(block, "text") for block in objects_at(payload, "content")]
    return (
        converse.conversation.text_in(payload) or text_at(payload, "text") or "\n".join(filter(None, blocks))
    )
