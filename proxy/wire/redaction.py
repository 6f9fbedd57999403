"""Rewrite a response: mask arguments of its calls, or take calls out.

Events that bear on no redacted call keep their bytes, so whatever live mode has already sent is a prefix of the
result. The rewriters know regular responses only. The result is read again, and refused unless every reading of
it is the one intended.
"""

from collections.abc import Sequence

from holdgate.proxy.wire import values
from holdgate.proxy.wire.adapters import ADAPTERS, READERS
from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.events import join_events, split_events
from holdgate.proxy.wire.find import find_calls, read_body
from holdgate.proxy.wire.limits import NO_LIMITS, Unreadable
from holdgate.proxy.wire.live import safe_prefix
from holdgate.proxy.wire.plan import Plan
from holdgate.schemas.calls import Call, WireFormat
from holdgate.schemas.verdicts import Redaction

_IRREGULAR = "a {} that clients could read in several ways cannot be redacted"


def redact(body: bytes, wire_format: WireFormat, redactions: Sequence[Redaction]) -> bytes:
    """A replacement for `body`, in UTF-8. Calls are numbered as `find_calls` numbers them."""
    if (rewriting := ADAPTERS[wire_format].rewriting) is None:
        raise Unreadable(f"a response in the format `{wire_format}` cannot be redacted")
    found = Collector(NO_LIMITS)
    streamed = read_body(body, wire_format, found, error_status=True)
    irregular = Unreadable(_IRREGULAR.format("stream" if streamed else "response"))
    if streamed:
        plan, events = Plan(list(found.drafts.values()), redactions), split_events(body)
        if not all(event.is_plainly_framed() for event in events):
            raise irregular
        rewritten = join_events(rewriting.redact_stream(events, plan))
        if not rewritten.startswith(body[: safe_prefix(wire_format, body)]):
            raise irregular
    else:
        document = _parse(body, wire_format)
        plan = Plan(list(found.drafts.values()), redactions)
        for reader in READERS[wire_format]:
            if reader.rewriting and (reader.lists_are_streams or isinstance(document, dict)):
                reader.rewriting.redact_document(document, plan)
        rewritten = values.dump(document).encode()
    try:
        left = find_calls(rewritten, wire_format, NO_LIMITS, error_status=True).calls
    except Unreadable:
        raise irregular from None
    if list(map(_meaning, left)) != list(map(_meaning, plan.intended)):
        raise irregular
    return rewritten


def _parse(body: bytes, wire_format: WireFormat) -> object:
    try:
        document, *other_views = values.parse_views(body)
    except ValueError:
        raise Unreadable("a response that is not JSON cannot be redacted") from None
    is_stream = isinstance(document, list) and ADAPTERS[wire_format].lists_are_streams
    if other_views or not (is_stream or isinstance(document, dict)):
        raise Unreadable(_IRREGULAR.format("response"))
    return document


def _meaning(call: Call) -> object:
    readings = {
        (each.name, each.arguments if each.freeform else values.canonical(each.arguments))
        for each in call.readings
    }
    return readings, call.executed_by, call.namespace
