"""What live mode lets through before a verdict."""

import random
from itertools import pairwise

import pytest

from holdgate.proxy.wire import Unreadable, find_calls
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.live import MAX_EVENT_BYTES, LiveScanner, closing_events, safe_prefix
from holdgate.schemas.problems import Problem
from tests.proxy.wire import bodies as b
from tests.proxy.wire.streams import FORMATS, built, samples, sdk_events, sdk_message, with_thought

each_format = pytest.mark.parametrize("wire_format", FORMATS)
CALL_FIELDS = {
    "tool_calls",
    "function_call",
    "executed_tools",
    "partial_json",
    "arguments",
    "input",
    "action",
}
ENDING_FIELDS = {"stop_reason", "finish_reason"}


def keepalives_of(wire_format, may_fill):
    return ADAPTERS[wire_format].keepalives(ADAPTERS[wire_format].ping, may_fill)


def signs_of_a_call(value):
    """By other means than the scanner's: any field or type that belongs to a call or an ending."""
    if isinstance(value, list):
        return [sign for item in value for sign in signs_of_a_call(item)]
    if not isinstance(value, dict):
        return []
    signs = [key for key in CALL_FIELDS | ENDING_FIELDS if value.get(key)]
    kind = str(value.get("type"))
    signs += [kind] * any(
        word in kind for word in ("tool_use", "_call", "message_stop", "response.completed")
    )
    declared = ("tools", "tool_choice")  # the request's, which a response repeats
    return signs + signs_of_a_call([item for key, item in value.items() if key not in declared])


def test_no_sdk_gets_any_part_of_a_call_wherever_a_stream_is_cut():
    rng = random.Random(12)
    for name, wire_format, body in samples():
        prefix = body[: safe_prefix(wire_format, body)]
        for _ in range(8):
            end = rng.choice((len(body), rng.randrange(len(body)), len(prefix) + rng.randrange(200)))
            edges = sorted({0, end, *(rng.randrange(end + 1) for _ in range(rng.choice((1, 10, 200))))})
            scanner = LiveScanner(wire_format)
            sent = [scanner.feed(body[start:stop]) for start, stop in pairwise(edges)]
            assert prefix.startswith(b"".join(sent)), name
            assert end < len(prefix) or b"".join(sent) == prefix, name
        # Whatever was sent is a prefix of this, so an SDK sees at most these events.
        keepalives = keepalives_of(wire_format, may_fill=True)
        refusal = ADAPTERS[wire_format].error_event(Problem.of(403, "no", "id"), b"")
        events = sdk_events(wire_format, [keepalives.passing(prefix), keepalives.next(), refusal])
        assert signs_of_a_call(events) == [], name
        assert not prefix or find_calls(prefix, wire_format).calls == [], name


@each_format
def test_the_signs_are_found_in_a_stream_that_is_not_withheld(wire_format):
    assert signs_of_a_call(sdk_events(wire_format, [built(wire_format)])[:-2])


@each_format
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_each_text_delta_goes_out_with_its_last_byte(wire_format, line_end):
    scanner, sent, flowed = LiveScanner(wire_format), b"", 0
    body = built(wire_format).replace(b"\n", line_end)
    for end in range(1, len(body) + 1):
        sent += scanner.feed(body[end - 1 : end])
        flowed += len(sent) == end
    assert flowed == len(split_events(sent)) > 4


TEXT = b.sse(b.chunk(content="Hi"))


@pytest.mark.parametrize(
    ("wire_format", "event"),
    [
        ("chat", TEXT.replace(b'"content"', b'"content": "x", "content"')),
        ("chat", TEXT.replace(b'"content": "Hi"', b'"Tool_Calls": [{"index": 0}]')),
        ("chat", TEXT.replace(b'"content": "Hi"', b'"tool_\\u0063alls": [{"index": 0}]')),
        ("chat", TEXT.replace(b'"content": "Hi"', b'"content": [{"type": "tool_use"}]')),
        ("chat", TEXT.replace(b'"content": "Hi"', b'"partial_json": "{"')),
        ("chat", TEXT.replace(b'"object"', b'"item": {"type": "function_call"}, "object"')),
        ("chat", TEXT.replace(b'"object"', b'"error": "overloaded", "object"')),
        ("chat", TEXT.replace(b'"delta"', b'"message": {"content": "Hi"}, "delta"')),
        ("chat", TEXT.replace(b'"delta"', b'"finish_reason": "stop", "delta"')),
        ("chat", TEXT.replace(b', "choices"', b',\ndata: "choices"')),
        ("chat", TEXT.replace(b', "choices"', b',\r"choices"')),
        ("chat", TEXT.replace(b"\n", b"\r")),
        ("chat", b"\xef\xbb\xbf" + TEXT),
        ("chat", b"event: thread.run\n" + TEXT),
        ("chat", b": \xe2\x80\xa8" + TEXT),
        ("chat", b.sse(b.chunk(choice=1, content="Hi"))),
        ("chat", b.sse(b.chunk(content="x" * MAX_EVENT_BYTES))),
        ("chat", b.DONE),
        ("anthropic", TEXT),
        ("anthropic", b.sse(b.message_start(b.tool_use()))),
        ("anthropic", b.sse(b.block_start(0, {"type": "new"}))),
        ("anthropic", b.sse(b.block_start(0, {"type": "text", "name": "pay"}))),
        ("anthropic", b.sse(b.block_delta(0, ""))),
        ("anthropic", b.sse({"type": "ping", "content_block": b.tool_use()})),
        ("anthropic", b.sse({"type": "new"})),
        (
            "responses",
            b.sse(b.completed() | {"type": "response.created", "response": b.response(b.function_call())}),
        ),
        ("responses", b.sse(b.added({"type": "message", "arguments": "{}"}))),
        (
            "responses",
            b.sse(b.event("output_text.delta", delta="Hi")).replace(b"output_text", b"mcp_call", 1),
        ),
        ("responses", b.sse(b.event("new.delta", delta="Hi"))),
        ("responses", b.sse(b.completed())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_unproven_starts_the_withholding(wire_format, event):
    assert safe_prefix(wire_format, event + built(wire_format)) == 0


def test_reasoning_flows_only_once_a_message_follows_it():
    before_text, before_call = (with_thought("responses", at) for at in (0, 1))
    assert b"Hm." in before_text[: safe_prefix("responses", before_text)]
    assert b"rs_1" not in before_call[: safe_prefix("responses", before_call)]


@pytest.mark.parametrize(
    ("wire_format", "kinds"),
    [
        ("anthropic", ["content_block_stop"]),
        ("chat", []),
        ("responses", [f"response.{part}.done" for part in ("output_text", "content_part", "output_item")]),
    ],
)
def test_what_closes_the_last_text_is_withheld(wire_format, kinds):
    body = with_thought("responses", 1) if wire_format == "responses" else built(wire_format)
    closing = closing_events(wire_format, body[safe_prefix(wire_format, body) :])
    assert [event.kind for event in split_events(closing)] == kinds


def held(wire_format, body, may_fill=False):
    cut, keepalives = safe_prefix(wire_format, body), keepalives_of(wire_format, may_fill)
    start = keepalives.passing(body[:cut])
    keepalives.expect(body)
    return start + keepalives.next() + keepalives.next() + keepalives.passing(body[cut:])


def test_keepalives_leave_the_sdks_message_as_it_was():
    compared = 0
    for name, wire_format, body in samples():
        try:
            expected = sdk_message(wire_format, body) if len(body) < 20_000 else None
        except Exception:
            continue
        if expected:
            assert sdk_message(wire_format, held(wire_format, body)) == expected, name
            compared += 1
    assert compared >= 15


def test_after_a_closed_message_the_keepalive_is_the_response_with_that_message():
    body, keepalives = built("responses"), keepalives_of("responses", may_fill=False)
    cut = safe_prefix("responses", body)
    keepalives.passing(body[:cut])
    keepalives.next()
    keepalives.passing(closing_events("responses", body[cut:]))
    (event,) = split_events(keepalives.next())
    assert event.kind == "response.in_progress"
    assert [item["id"] for item in event.payload["response"]["output"]] == ["msg_scripted"]


def test_a_filler_moves_later_blocks_and_changes_no_call():
    body = b.streamed_call("anthropic", ['{"amount":', "5000}"]).replace(b'"tool_use"', b"null", 1)
    content = sdk_message("anthropic", held("anthropic", body, may_fill=True))["content"]
    assert [block.get("text", block.get("input")) for block in content] == ["", {"amount": 5000}]
    repeated_key = body.replace(b'"delta": {', b'"index": 0, "delta": {', 1)
    with pytest.raises(Unreadable, match="several ways"):
        held("anthropic", repeated_key, may_fill=True)
