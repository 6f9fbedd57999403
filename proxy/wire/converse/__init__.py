"""Bedrock's Converse."""

from holdgate.proxy.wire.adapter import Adapter, Rewriting
from holdgate.proxy.wire.converse import conversation, followup, live, reading, redaction

ADAPTER = Adapter(
    recognises=reading.recognises,
    read_document=reading.read_document,
    read_stream=reading.read_stream,
    doubt=reading.doubt,
    ends=reading.ends,
    signs=reading.SIGNS,
    hints=(b'"contentBlockStart"', b'"contentBlockDelta"'),
    as_sse=reading.frames_as_events,
    text_in=conversation.text_in,
    binary=True,
    passage=live.passage,
    closes_text=live.closes_text,
    ping=live.PING,
    error_event=live.error_event,
    rewriting=Rewriting(redaction.redact_document, redaction.redact_stream, followup),
    tool_names=conversation.tool_names,
    history=conversation.history,
    user_message=conversation.user_message,
)
