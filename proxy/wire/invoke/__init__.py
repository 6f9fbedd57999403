"""Bedrock's InvokeModel, which carries each model family's own format. None is rewritten."""

from holdgate.proxy.wire import converse
from holdgate.proxy.wire.adapter import Adapter
from holdgate.proxy.wire.invoke import conversation, live, reading

ADAPTER = Adapter(
    recognises=reading.recognises,
    read_document=reading.read_document,
    read_stream=reading.read_stream,
    doubt=reading.doubt,
    ends=converse.ADAPTER.ends,
    signs=reading.SIGNS,
    as_sse=reading.chunks_as_events,
    text_in=conversation.text_in,
    binary=True,
    passage=live.passage,
    ping=converse.ADAPTER.ping,
    error_event=converse.ADAPTER.error_event,
    history=conversation.history,
    user_message=conversation.user_message,
)
