"""Live mode sends a prefix that no reader finds a call in, however it is cut, and redaction keeps that prefix."""

from contextlib import suppress

from holdgate.proxy.wire import Unreadable, find_calls, redact
from holdgate.proxy.wire.adapters import ADAPTERS, READERS
from holdgate.proxy.wire.collector import Collector
from holdgate.proxy.wire.limits import DEFAULT_LIMITS
from holdgate.proxy.wire.live import LiveScanner, closing_events, safe_prefix
from holdgate.schemas.verdicts import Redaction
from tests.fuzz import samples
from tests.fuzz.sse import every_event
from tests.proxy.wire.streams import built, with_thought

WORDS = samples.WIRE_WORDS


def seeds():
    thoughts = [with_thought(name, at) for name in ("anthropic", "responses") for at in (0, 1)]
    return [*map(built, samples.FORMATS), *thoughts, *(b for b in samples.responses() if b"data:" in b)]


def check(data):
    for wire_format in samples.FORMATS:
        sent = data[: safe_prefix(wire_format, data)]
        scanner, step = LiveScanner(wire_format), len(data) % 61 + 1
        assert b"".join(scanner.feed(data[at : at + step]) for at in range(0, len(data), step)) == sent
        if sent:
            check_sent(wire_format, sent, data)


def check_sent(wire_format, sent, whole):
    adapter = ADAPTERS[wire_format]
    keepalives = adapter.keepalives(adapter.ping, True)
    keepalives.passing(sent)
    for harmless in (sent + keepalives.next(), sent + closing_events(wire_format, whole[len(sent) :])):
        found = Collector(DEFAULT_LIMITS)
        with suppress(Unreadable):  # such as an index that is no position, for which the whole is refused
            for reader in READERS[wire_format]:
                reader.read_stream(list(every_event(harmless)), found)
        assert not (found.drafts or found.saw_unnamed)
    for paths in (["amount", "card"], []):
        with suppress(Unreadable):
            calls = range(len(find_calls(whole, wire_format).calls))
            if calls:
                assert redact(
                    whole, wire_format, [Redaction(call=at, paths=paths) for at in calls]
                ).startswith(sent)
