"""What holds for every format: framing, JSON oddities, limits, and damaged bytes."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdgate.proxy.wire import Unreadable, WireLimits, describe, find_calls, redact
from holdgate.schemas.verdicts import Redaction
from tests.proxy.wire import bodies as b
from tests.proxy.wire.bodies import LARGE, SMALL, every_reading, readings, streamed_call, whole_call

FORMATS = ["anthropic", "chat", "responses"]
PAY = [[("pay", LARGE)]]
each_format = pytest.mark.parametrize("wire_format", FORMATS)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)


@each_format
@pytest.mark.parametrize("route", FORMATS)
def test_the_body_decides_how_it_is_read(wire_format, route):
    for body, streamed in (
        (whole_call(wire_format, LARGE), False),
        (streamed_call(wire_format, [LARGE]), True),
    ):
        assert readings(body, route) == PAY
        assert find_calls(body, route).streamed == streamed


@each_format
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_argument_text_is_exact(wire_format, encoding):
    for arguments in (
        '{"a":1000.0000000000000001,"b":[1e400,NaN],"é":5e3}',
        '{"a":1,"b":{"c":1,"c":2},"a":3}',
    ):
        body = whole_call(wire_format, arguments).decode().encode(encoding)
        assert readings(body, wire_format) == [[("pay", arguments)]]


@each_format
def test_repeated_key_in_the_envelope(wire_format):
    for body in (whole_call(wire_format, LARGE), streamed_call(wire_format, [LARGE])):
        repeated = body.replace(b'"name": "pay"', b'"name": "wipe", "name": "pay"')
        assert readings(repeated, wire_format) == [[("pay", LARGE), ("wipe", LARGE)]]
    emptied = whole_call(wire_format, LARGE)[:-1] + b',"content":[],"choices":[],"output":[]}'
    assert readings(emptied, wire_format) == PAY


@each_format
def test_escapes_do_not_hide_an_event(wire_format):
    body = (
        streamed_call(wire_format, [LARGE]).replace(b"_", b"\\u005f").replace(b'"output"', b'"\\u006futput"')
    )
    assert readings(body, wire_format) == PAY


@each_format
def test_surrogates(wire_format):
    body = streamed_call(wire_format, ['{"a":"\ud83d', '\ude00\ud800"}'])
    assert readings(body, wire_format) == [[("pay", '{"a":"😀\ufffd"}')]]
    assert readings(whole_call(wire_format, '{"a":"\\ud800"}'), wire_format) == [[("pay", '{"a":"\\ud800"}')]]


def fragment(name, arguments):
    return b.sse(b.chunk(b.function(name, arguments, index=0)))


def test_events_that_only_some_clients_see():
    head, tail = fragment("pay", '{"amount":5'), fragment("", "000}")
    assert readings(b"\xef\xbb\xbf" + head + tail, "chat") == PAY
    assert ("pay", LARGE) in every_reading(b"\xef\xbb\xbf" + fragment("x", "[") + head + tail, "chat")
    for body in (head + b.DONE + tail, head + tail.rstrip(), head + tail[:-1]):
        assert readings(body, "chat") == [[("pay", LARGE), ("pay", '{"amount":5')]]


def test_body_that_is_both_json_and_a_stream():
    stream = b"\n\n" + fragment("pay", LARGE)
    assert every_reading(whole_call("chat", SMALL) + stream, "chat") == {("pay", SMALL), ("pay", LARGE)}
    disguised = stream.ljust(len(stream) + len(stream) % 2, b"\n").decode("utf-16-le")
    document = json.dumps(
        b.completion({"content": disguised, "tool_calls": [b.function("log")]}), ensure_ascii=False
    )
    assert every_reading(document.encode("utf-16-le"), "chat") == {("log", LARGE), ("pay", LARGE)}


@pytest.mark.parametrize("body", [b"", b"<html>secret</html>", b'{"secret": ', b"{}{}", b"\xff\xfe\xfd"])
def test_neither_json_nor_a_stream(body):
    assert find_calls(body, "chat", error_status=True) == ([], False)
    with pytest.raises(Unreadable, match=r"^the response is neither JSON nor an event stream$"):
        find_calls(body, "chat")


def test_an_error_status_hides_nothing():
    assert len(find_calls(whole_call("chat", LARGE), "chat", error_status=True).calls) == 1


@pytest.mark.parametrize(
    "data", [b"secret", b'{"secret', b'{"tool_calls":[}', b'[DONE]{"a":1', b'{"_call":"\xff"}']
)
def test_data_that_is_not_json(data):
    with pytest.raises(Unreadable, match=r"^the stream has an event whose data is not JSON$"):
        find_calls(b"data: " + data + b"\n\n" + b.DONE, "chat")


@pytest.mark.parametrize("body", [b": waiting\n\n", b.DONE, b"data:\n\ndata: 1\n\n"])
def test_what_says_nothing_passes_only_beside_an_answer_or_an_error(body):
    for said in (b'data: {"choices":[]}\n\n', b"event: error\ndata: busy\n\n"):
        assert find_calls(said + body, "chat") == find_calls(body + said, "chat") == ([], True)
    with pytest.raises(Unreadable, match="neither an answer nor an error"):
        find_calls(body, "chat")


@pytest.mark.parametrize(
    "beat", [b"data: : keepalive", b"data::", b"data: PING", b"event: keepalive\ndata: ok"]
)
@pytest.mark.parametrize("wire_format", ["anthropic", "chat", "responses"])
def test_a_heartbeat_as_data_changes_nothing(wire_format, beat):
    body = b.streamed_call(wire_format, [LARGE])
    beating = body.replace(b"\n\n", b"\n\n" + beat + b"\n\n")
    assert find_calls(beating, wire_format) == find_calls(body, wire_format)


@pytest.mark.parametrize("joint", [b" ", b"\ndata: "])
def test_a_heartbeat_cannot_cover_a_call(joint):
    with pytest.raises(Unreadable, match="data is not JSON"):
        find_calls(b"data: : keepalive" + joint + b.encode(b.chunk(b.function())) + b"\n\n", "chat")


def test_stream_cut_in_its_last_event():
    call = fragment("pay", LARGE)
    for harmless in (b.chunk(content="a long answer"), b.completed({"type": "message", "id": "a long id"})):
        assert readings(call + b.sse(harmless)[:-12], "chat") == PAY
    for cut in (call[:-25], fragment("", LARGE)[:-25], b"data: {}" + call[6:-2]):
        with pytest.raises(Unreadable, match="tool call"):
            find_calls(call + cut, "chat")


@each_format
def test_limits(wire_format):
    body = whole_call(wire_format, '{"a":[["[[é"]]}')
    assert len(find_calls(body, wire_format, WireLimits(1, 16, 3)).calls) == 1
    for limits, cause in (
        ((0, 16, 3), "than 0 tool calls"),
        ((1, 15, 3), "15 bytes"),
        ((1, 16, 2), "2 deep"),
    ):
        with pytest.raises(Unreadable, match=cause):
            find_calls(body, wire_format, WireLimits(*limits))
    for depth in (150, 500, 100_000):
        with pytest.raises(Unreadable, match="nested"):
            find_calls(whole_call(wire_format, "[" * depth + "]" * depth), wire_format)


def test_readings_are_bounded():
    with pytest.raises(Unreadable, match="more than 128 ways"):
        find_calls(b"".join(fragment(f"name{n}", "") for n in range(200)), "chat")


@pytest.mark.parametrize("arguments", ['{"a":NaN}', '{"a":1e999}', '{"a":1,"a":2}', '{"a":'])
def test_describe_keeps_as_text_what_json_cannot_show(arguments):
    [call] = describe(find_calls(whole_call("chat", arguments), "chat").calls)
    assert call == {"name": "pay", "arguments": arguments, "executed_by": "client"}


@seeded
@given(
    wire_format=st.sampled_from(FORMATS),
    value=st.dictionaries(st.text(max_size=4), st.text(max_size=8) | st.integers(), min_size=1, max_size=3),
    cuts=st.lists(st.integers(0, 40), max_size=8),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    gap=st.sampled_from([b"\n\n", b"\n\n\n", b"\n\n: hi\n\n", b"\nid: 1\n\nretry: 5\n"]),
    space=st.sampled_from([b"", b" "]),
    folded=st.booleans(),
)
def test_cuts_and_framing_change_nothing(wire_format, value, cuts, newline, gap, space, folded):
    arguments = json.dumps(value, ensure_ascii=False)
    body = streamed_call(wire_format, [arguments[i:j] for i, j in pairwise([0, *sorted(cuts), None])])
    body = body.replace(b"data: {", b"data: {\ndata: " if folded else b"data: {").replace(b"\n\n", gap)
    body = body.replace(b"\ndata: ", b"\ndata:" + space).replace(b"\n", newline)
    assert readings(body, wire_format) == [[("pay", arguments)]]


def damaged(value, data):
    """The same JSON value with one part replaced by something of another type."""
    if not (isinstance(value, dict | list) and value) or data.draw(st.integers(0, 5)) == 0:
        return data.draw(st.sampled_from([None, True, -1, 7, 1.5, "", "x", "\ud800", [], [1], {}, {"a": {}}]))
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = damaged(value[key], data)
    return value


@seeded
@given(wire_format=st.sampled_from(FORMATS), streamed=st.booleans(), data=st.data())
def test_damage_raises_only_unreadable(wire_format, streamed, data):
    body = streamed_call(wire_format, [SMALL[:4], SMALL[4:]]) if streamed else whole_call(wire_format, SMALL)
    lines = body.split(b"\n")
    at = data.draw(st.sampled_from([at for at, line in enumerate(lines) if b"{" in line]))
    prefix, brace, rest = lines[at].partition(b"{")
    lines[at] = prefix + b.encode(damaged(json.loads(brace + rest), data))
    start = data.draw(st.integers(0, len(body)))
    spliced = body[:start] + data.draw(st.binary(max_size=3)) + body[start + data.draw(st.integers(0, 30)) :]
    for mutant in (b"\n".join(lines), spliced, body[:start]):
        with suppress(Unreadable):
            calls = find_calls(mutant, wire_format).calls
            assert all(call.readings for call in calls)
            json.dumps(describe(calls), allow_nan=False, ensure_ascii=False).encode()
            for paths in (["amount"], []):
                find_calls(redact(mutant, wire_format, [Redaction(call=0, paths=paths)]), wire_format)


@pytest.mark.parametrize(
    ("wire_format", "keys"),
    [
        ("anthropic", "content type name input content_block delta partial_json"),
        ("chat", "choices message delta tool_calls function name arguments"),
        ("responses", "output type name arguments item delta response"),
    ],
)
def test_a_key_in_another_letter_case_is_refused(wire_format, keys):
    bodies = whole_call(wire_format, LARGE), streamed_call(wire_format, list(LARGE))
    for key in keys.split():
        long_s = key.replace("s", "\u017f")
        for spelling in {key.upper(), key.title(), long_s, json.dumps(long_s)[1:-1]} - {key}:
            changed = {body.replace(f'"{key}":'.encode(), f'"{spelling}":'.encode()) for body in bodies}
            assert changed - set(bodies)
            for body in changed - set(bodies):
                with pytest.raises(Unreadable, match=f"`{key}` in another letter case"):
                    find_calls(body, wire_format)


@each_format
def test_arguments_may_have_keys_in_any_case(wire_format):
    arguments = '{"Name":"a","Type":{"Input":1}}'
    assert readings(whole_call(wire_format, arguments), wire_format) == [[("pay", arguments)]]
