"""Anthropic Messages, also as Vertex serves it."""

from holdgate.proxy.wire.adapter import Adapter, Rewriting
from holdgate.proxy.wire.anthropic import followup, live, reading, redaction, stream_redaction

ADAPTER = Adapter(
    recognises=reading.recognises,
    read_document=reading.read_document,
    read_stream=reading.read_stream,
    doubt=reading.doubt,
    passage=live.passage,
    error_event=live.error_event,
    ping=live.PING,
    keepalives=live.MessagesKeepalives,
    closes_text=live.closes_text,
    continuable=True,
    rewriting=Rewriting(redaction.redact_document, stream_redaction.rewrite, followup),
)
