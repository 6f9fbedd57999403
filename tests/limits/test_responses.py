"""The limits on a provider's response, at their defaults."""

import gzip
from functools import partial

import brotli
import pytest

from holdgate.infra.settings import Settings
from holdgate.proxy.wire import Unreadable, WireLimits, decode_body, find_calls
from holdgate.proxy.wire.codings import zstd
from tests.limits.capped import MEMORY, MIB, capped
from tests.proxy.wire import bodies as b

LIMITS = WireLimits(Settings.max_calls, Settings.max_arguments, Settings.max_nesting)
COMPRESSORS = {
    "identity": bytes,
    "gzip": partial(gzip.compress, compresslevel=1),
    "br": partial(brotli.compress, quality=1),
    "zstd": zstd.compress,
}


def calls_in(body, wire_format="chat"):
    return find_calls(body, wire_format, LIMITS).calls


def with_calls(*arguments):
    return b.encode(b.completion({"tool_calls": [b.function(arguments=text) for text in arguments]}))


def text_of_size(size):
    return '{"a":"' + "x" * (size - 8) + '"}'


@capped
def test_the_cap_on_memory_is_in_force():
    with pytest.raises(MemoryError):
        bytearray(MEMORY)


@capped
def test_a_body_of_32_mib():
    body = with_calls(b.LARGE).ljust(32 * MIB)
    for coding, compress in COMPRESSORS.items():
        assert len(calls_in(decode_body(compress(body), coding, Settings.max_body))) == 1
        with pytest.raises(Unreadable, match=f"limit of {32 * MIB} bytes"):
            decode_body(compress(body + b" "), coding, Settings.max_body)


@capped
def test_bombs_that_would_not_fit_in_memory():
    piece, pieces = bytes(16 * MIB), 64
    assert len(piece) * pieces > MEMORY
    squeezer = brotli.Compressor(quality=1)
    bombs = {coding: COMPRESSORS[coding](piece * 4) * (pieces // 4) for coding in ("gzip", "zstd")}
    bombs["br"] = b"".join(squeezer.process(piece) for _ in range(pieces)) + squeezer.finish()
    bombs["br, gzip"] = gzip.compress(bombs["br"])
    for coding, bomb in bombs.items():
        assert len(bomb) < Settings.max_body
        with pytest.raises(Unreadable, match=f"limit of {32 * MIB} bytes"):
            decode_body(bomb, coding, Settings.max_body)


@capped
def test_8_mib_of_arguments_in_all():
    for count in (1, 8, 1024):
        size = 8 * MIB // count
        others = [text_of_size(size)] * (count - 1)
        assert len(calls_in(with_calls(*others, text_of_size(size)))) == count
        with pytest.raises(Unreadable, match=f"arguments .* limit of {8 * MIB} bytes"):
            calls_in(with_calls(*others, text_of_size(size + 1)))
    pieces = [text_of_size(4096)] * 2048
    assert len(calls_in(b.streamed_call("chat", pieces))) == 1
    with pytest.raises(Unreadable, match=f"arguments .* limit of {8 * MIB} bytes"):
        calls_in(b.streamed_call("chat", [*pieces, " "]))


@capped
def test_nesting_of_128():
    def nested(wire_format, depth):
        return calls_in(b.whole_call(wire_format, '{"a":' * depth + "1" + "}" * depth), wire_format)

    for wire_format in ("anthropic", "chat", "responses"):
        assert len(nested(wire_format, 128)) == 1
        with pytest.raises(Unreadable, match="nested more than 128 deep"):
            nested(wire_format, 129)
        with pytest.raises(Unreadable, match="nested"):
            nested(wire_format, 1_000_000)


@capped
def test_1024_calls():
    assert len(calls_in(with_calls(*["{}"] * 1024))) == 1024
    streamed = b.sse(*(b.chunk(b.function(index=index, id=str(index))) for index in range(1025)))
    for body in (with_calls(*["{}"] * 1025), with_calls(*["{}"] * 100_000), streamed):
        with pytest.raises(Unreadable, match="more than 1024 tool calls"):
            calls_in(body)
