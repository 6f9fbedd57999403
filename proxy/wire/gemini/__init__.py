"""Gemini's generateContent, also as Vertex serves it."""

from holdgate.proxy.wire.adapter import Adapter, Rewriting
from holdgate.proxy.wire.gemini import conversation, followup, live, reading, redaction

ADAPTER = Adapter(
    recognises=reading.recognises,
    read_document=reading.read_document,
    read_stream=reading.read_stream,
    doubt=reading.doubt,
    signs=reading.SIGNS,
    hints=(b'"candidates"',),
    as_sse=reading.with_bare_lines_as_events,
    lists_are_streams=True,
    text_in=conversation.text_in,
    passage=live.passage,
    ping=live.PING,
    error_event=live.error_event,
    rewriting=Rewriting(redaction.redact_document, redaction.redact_stream, followup),
    tool_names=conversation.tool_names,
    history=conversation.history,
    user_message=conversation.user_message,
    cache_fields=("cachedContent", "cached_content"),
)
