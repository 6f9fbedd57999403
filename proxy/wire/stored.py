"""What a provider has stored that can hold calls: a conversation's items, and a batch's results in a file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from holdgate.proxy.wire import responses, values
from holdgate.proxy.wire.adapter import Adapter
from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.lookup import value_at
from holdgate.proxy.wire.responses import items
from holdgate.proxy.wire.values import Object

_JSON_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*+(\{.*+)", re.MULTILINE)
_IN_A_RESULT = (("response", "body"), ("result", "message"), ("response",))
"""Where OpenAI, Anthropic and Google put the response in a line of a batch's results."""


def _recognises_items(payload: Object) -> bool:
    return isinstance(payload.get("data"), list) or bool(values.string(payload, "type"))


def _read_items(listing: Object, found: Collector) -> None:
    """A client's call that the list answers is history, and nobody would run it. To judge it would count it twice."""
    listed = values.objects(listing, "data") if "data" in listing else [(0, listing)] * ("type" in listing)
    outputs = {
        values.identifier(item, "call_id")
        for _, item in listed
        if values.string(item, "type").endswith("_output")
    }
    for position, item in listed:
        if items.is_call(item) and item.get("type") not in ("item_reference", "error"):
            id = values.identifier(item, "call_id")
            for name, payload, site in items.copies(item):
                if not (id and id in outputs and site.executed_by == "client"):
                    found.add(("data", position), name, values.as_text(payload), site)


def _responses_in_file(content: bytes) -> Iterator[list[Any]]:
    """For each line that is JSON, each view of the response in it. Any other content holds no call to run."""
    for line in _JSON_LINE.finditer(content):
        with suppress(ValueError):
            views = values.parse_views(line[1])
            yield [
                each
                for view in views
                for path in _IN_A_RESULT
                if isinstance(each := value_at(view, *path), dict)
            ]


ITEMS = Adapter(
    recognises=_recognises_items,
    read_document=_read_items,
    read_stream=lambda events, found: None,
    error_event=responses.ADAPTER.error_event,
)
FILE = Adapter(
    recognises=lambda payload: False,
    read_document=lambda payload, found: None,
    read_stream=lambda events, found: None,
    documents_in=_responses_in_file,
    error_event=responses.ADAPTER.error_event,
)
