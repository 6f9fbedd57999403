"""Runs of argument deltas are read as one event, and that changes no reading."""

import pytest

from holdgate.proxy.wire import Unreadable, find_calls, runs
from holdgate.proxy.wire.chat import reading as chat
from holdgate.proxy.wire.sse import Stream
from tests.proxy.wire import bodies as b

PIECES = ['{"a":', '"', "\\n", "é", '\\"arguments\\":', "\\", "\\", '"', "}"]
OPENING = b.chunk(b.function("pay", "", index=0, id="a"))


def delta(text, name=None, **fields):
    return b.chunk(b.function(name, text, **{"index": 0, **fields}))


def outcome(body):
    try:
        return find_calls(body, "chat").calls
    except Unreadable as error:
        return str(error)


@pytest.mark.parametrize("wire_format", ["anthropic", "chat", "responses"])
def test_a_long_call_is_parsed_as_few_events(wire_format):
    body = b.streamed_call(wire_format, PIECES * 20)
    assert len(Stream(body, chat.doubt).events) <= 7
    assert b.readings(body, wire_format) == [[("pay", "".join(PIECES * 20))]]


def test_counters_and_padding_do_not_break_a_run():
    kind = b.arguments_delta("")["type"]
    events = [
        {"type": kind, "sequence_number": n, "output_index": 0, "delta": piece, "obfuscation": "x" * n}
        for n, piece in enumerate(PIECES)
    ]
    body = b.sse(b.added(b.function_call(arguments="")), *events).replace(b"}\n", b"  }\n", 4)
    assert len(Stream(body, chat.doubt).events) == 4
    assert b.readings(body, "responses") == [[("pay", "".join(PIECES))]]


IRREGULAR = {
    "a name in each": b.sse(*(delta(piece, "pay") for piece in PIECES)),
    "a change of index": b.sse(OPENING, *(delta(piece, index=at // 5) for at, piece in enumerate(PIECES))),
    "two entries": b.sse(
        OPENING, *(b.chunk(b.function(None, p, index=0), b.function("x", None, index=1)) for p in PIECES)
    ),
    "a decoy varies": b.sse(OPENING, *({"arguments": piece, **delta({"a": 1})} for piece in PIECES)),
    "another key varies": b.sse(OPENING, *({"partial_json": piece, **delta(5)} for piece in PIECES)),
    "half a surrogate pair": b.sse(OPENING, *map(delta, ["a", "b", "\ud83d", "\ude00", "\ud83d", "c"])),
    "half an escape": b.sse(OPENING, *map(delta, ["a", "@", "41", "b", "c"])).replace(b"@", b"\\u00"),
    "no last blank line": b.sse(OPENING, *map(delta, PIECES))[:-1],
    "a byte order mark": b"\xef\xbb\xbf" + b.sse(*map(delta, PIECES), OPENING),
    "whole copies": b.sse(
        b.added(b.function_call()), *(b.event("function_call_arguments.done", arguments=p) for p in PIECES)
    ),
    "a block in each": b.sse(*(b.block_delta(0, piece, content_block=b.tool_use()) for piece in PIECES)),
    "a stop in each": b.sse(b.block_start(0, b.tool_use()), *(b.block_delta(0, p) for p in PIECES)).replace(
        b"event: content_block_delta", b"event: content_block_stop"
    ),
}


@pytest.mark.parametrize("kind", IRREGULAR)
def test_an_irregular_run_reads_as_it_does_event_by_event(kind, monkeypatch):
    fused = outcome(IRREGULAR[kind])
    monkeypatch.setattr(runs, "fuse", bytes)
    assert fused == outcome(IRREGULAR[kind])
