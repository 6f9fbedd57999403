"""Gemini's Interactions. The provider stores each one, and the next builds on that, so none is rewritten."""

from holdgate.proxy.wire.adapter import Adapter
from holdgate.proxy.wire.interactions import conversation, live, reading

ADAPTER = Adapter(
    recognises=reading.recognises,
    read_document=reading.read_document,
    read_stream=reading.read_stream,
    doubt=reading.doubt,
    ends=reading.ends,
    signs=reading.SIGNS,
    hints=(b'"event_type"',),
    text_in=conversation.text_in,
    passage=live.passage,
    ping=live.PING,
    error_event=live.error_event,
    history=conversation.history,
    user_message=conversation.user_message,
    previous_field="previous_interaction_id",
    cache_fields=("cached_content",),
)
