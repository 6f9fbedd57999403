"""What is particular to Gemini's two formats. The bodies are model-written."""

import json

import pytest

from holdgate.proxy.wire import Unreadable, describe, find_calls, redact
from holdgate.proxy.wire.earlier import earlier_in
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.gemini.redaction import UNSIGNED
from holdgate.proxy.wire.live import safe_prefix
from holdgate.schemas.verdicts import Redaction
from tests.support.clouds import SIGNATURE, chunk, sse, step_event

PAY = {"name": "pay", "args": {"amount": 5000}}
LARGE, SMALL = ("pay", '{"amount":5000}'), ("pay", '{"amount":5}')
TEXT = chunk({"text": "On it."})


def encoded(value, **options):
    return json.dumps(value, **options).encode()


def readings(body, wire="gemini"):
    return [[reading[:2] for reading in call.readings] for call in find_calls(body, wire).calls]


def fragment(*pieces, more=True, **fields):
    return chunk({"functionCall": {"partialArgs": list(pieces), "willContinue": more, **fields}})


def piece(path, **value):
    return {"jsonPath": path, **value}


def in_fragments(*pieces):
    return [fragment(name="pay"), *map(fragment, pieces), chunk({"functionCall": {}})]


@pytest.mark.parametrize("key", ["functionCall", "function_call", "FunctionCall", "functioncall"])
@pytest.mark.parametrize("route", ["gemini", "chat"])
def test_each_spelling_of_a_call_is_read(key, route):
    for body in (encoded(chunk({key: PAY})), sse(TEXT, chunk({"text": "", key: PAY}))):
        assert readings(body, route) == [[LARGE]]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_outside_any_event_is_read(indent):
    bare = encoded(chunk({"functionCall": PAY}), indent=indent)
    for body in (sse(TEXT) + bare, sse(TEXT) + bare + b"\n\n" + sse(TEXT), bare + b"\n" + sse(TEXT)):
        assert readings(body) == [[LARGE]]
        assert b"pay" not in body[: safe_prefix("gemini", body)]
    assert readings(sse(TEXT) + encoded({"error": {"code": 500}}, indent=indent)) == []


def test_json_lines_are_a_stream():
    assert readings(encoded(TEXT) + b"\n" + encoded(chunk({"functionCall": PAY}))) == [[LARGE]]


def test_a_json_array_is_one_stream():
    body = encoded(
        [TEXT, chunk({"functionCall": PAY}), *in_fragments(piece("$.amount", numberValue=5))], indent=1
    )
    assert readings(body) == [[LARGE], [SMALL]]
    assert readings(redact(body, "gemini", [Redaction(call=0, paths=[])])) == [[SMALL]]


def test_each_candidate_has_its_own_calls():
    first, second = (
        in_fragments(piece("$.amount", numberValue=5)),
        in_fragments(piece("$.amount", numberValue=5000)),
    )
    for each in second:
        each["candidates"][0]["index"] = 1
    assert readings(sse(*(each for pair in zip(first, second, strict=True) for each in pair))) == [
        [SMALL],
        [LARGE],
    ]


def test_a_part_of_an_unknown_kind_is_a_call():
    body = sse(
        chunk({"computerUse": {"action": "click"}}),
        chunk({"inlineData": {"data": ""}, "videoMetadata": {"a": 1}}),
    )
    assert readings(body) == [[("computerUse", '{"action":"click"}')]]


def test_fragments_are_put_together():
    body = sse(
        *in_fragments(
            piece("$.to[0]['first name']", stringValue="Z", willContinue=True),
            piece("$.to[0]['first name']", stringValue="oë"),
            piece("$.to[1]", nullValue=None),
            piece("$.now", boolValue=False),
            {"json_path": "$.n", "number_value": 0},
        )
    )
    (call,) = describe(find_calls(body, "gemini").calls)
    assert call == {
        "name": "pay",
        "executed_by": "client",
        "arguments": {"to": [{"first name": "Zoë"}, None], "now": False, "n": 0},
    }


def test_fragments_that_clients_join_differently_have_each_reading():
    again = sse(*in_fragments(piece("$.to", stringValue="a"), piece("$.to", stringValue="b")))
    assert readings(again) == [[("pay", '{"to":"ab"}'), ("pay", '{"to":"b"}')]]
    both = sse(
        fragment(name="pay", args={"amount": 5000}), fragment(piece("$.to", stringValue="a"), more=False)
    )
    assert readings(both) == [[("pay", '{"to":"a"}'), LARGE, ("pay", '{"amount":5000,"to":"a"}')]]


def test_a_repeated_key_has_both_readings():
    body = encoded(chunk({"functionCall": PAY})).replace(b'"name": "pay"', b'"name": "ask", "name": "pay"')
    assert readings(body) == [[LARGE, ("ask", LARGE[1])]]


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([fragment(piece("$.amount", numberValue=5))], "never names"),
        ([fragment(name="ask"), fragment(name="pay")], "before the last one has ended"),
        (in_fragments(piece("$.a[1]", numberValue=5)), "gap"),
        (in_fragments(piece("$.a.b", numberValue=5), piece("$.a", numberValue=5)), "do not fit"),
        (in_fragments(piece("$.a", numberValue=5), piece("$.a.b", numberValue=5)), "do not fit"),
        (in_fragments(piece("$.a", numberValue=5, stringValue="6")), "two values"),
        *(
            (in_fragments(piece(path, numberValue=5)), "several ways")
            for path in ("a", "$", "$..a", "$.a[-1]", "$['a\\'']")
        ),
        (in_fragments(piece("$" + ".a" * 200, numberValue=5)), "several ways"),
        ([chunk({"functionCall": PAY | {"Name": "ask"}})], "two spellings"),
        ([chunk({"functionCall": PAY | {"name": 1}})], "not a string"),
        ([chunk({"functionCall": [PAY]})], "not an object"),
        ([{"candidates": [{"content": {"Parts": [{"functionCall": PAY}]}}]}], "letter case"),
    ],
)
def test_what_clients_could_misread_is_refused(chunks, cause):
    with pytest.raises(Unreadable, match=cause):
        find_calls(sse(*chunks), "gemini")


def parts_in(stream):
    return [
        part for event in split_events(stream) for part in event.payload["candidates"][0]["content"]["parts"]
    ]


def test_the_call_that_takes_a_signed_ones_place_is_signed():
    body = sse(
        chunk({"functionCall": PAY, "thoughtSignature": SIGNATURE}), *[chunk({"functionCall": PAY})] * 2
    )
    for call, paths, signatures in (
        (0, [], [None, UNSIGNED, None]),
        (1, [], [SIGNATURE, None, None]),
        (0, ["amount"], [SIGNATURE, None, None]),
    ):
        redacted = redact(body, "gemini", [Redaction(call=call, paths=paths)])
        assert [part.get("thoughtSignature") for part in parts_in(redacted)] == signatures


def test_a_call_in_fragments_is_masked_whole_and_nothing_quotes_it():
    ending = chunk({"text": ""}, finishReason="STOP", finishMessage="pay(card='4111')")
    body = sse(*in_fragments(piece("$.card", stringValue="4111"), piece("$.amount", numberValue=5)), ending)
    redacted = redact(body, "gemini", [Redaction(call=0, paths=["card"])])
    assert readings(redacted) == [[("pay", '{"card":"[REDACTED]","amount":5}')]] and b"4111" not in redacted


def test_the_result_of_the_providers_call_goes_with_it():
    body = encoded(chunk({"executableCode": {"code": "x"}}, {"codeExecutionResult": {"output": "4111"}}))
    assert b"4111" not in redact(body, "gemini", [Redaction(call=0, paths=[])])


def test_cached_content_is_history_that_the_gate_has_not_seen():
    assert earlier_in([{"contents": [], "cachedContent": "cachedContents/1"}], False, "gemini") == ([], True)


class TestInteractions:
    def step(self, id="a", **arguments):
        return {"type": "function_call", "id": id, "name": "pay", "arguments": arguments}

    def delta(self, index, text):
        return step_event("delta", index, delta={"type": "arguments_delta", "arguments": text})

    def read(self, *events):
        return readings(sse(*events, name="event_type"), "interactions")

    def completed(self, *steps):
        return {"event_type": "interaction.completed", "interaction": {"steps": list(steps)}}

    def test_parallel_calls_may_interleave(self):
        starts = [step_event("start", index, step=self.step(id)) for index, id in enumerate("ab")]
        deltas = [self.delta(0, '{"amount":'), self.delta(1, '{"amount":5}'), self.delta(0, "5000}")]
        assert self.read(*starts, *deltas, self.completed(self.step("b", amount=5))) == [[LARGE], [SMALL]]

    def test_the_last_listing_may_disagree_or_add_a_call(self):
        start = step_event("start", 0, step=self.step(amount=5))
        assert self.read(start, self.completed(self.step(amount=5000), self.step("b", amount=5))) == [
            [LARGE, SMALL],
            [SMALL],
        ]

    def test_some_clients_stop_with_the_step(self):
        events = [
            step_event("start", 0, step=self.step()),
            self.delta(0, SMALL[1]),
            step_event("stop", 0),
            self.delta(0, "}"),
        ]
        assert self.read(*events) == [[("pay", SMALL[1] + "}"), SMALL]]

    def test_its_first_version_is_read(self):
        start = {"event_type": "content.start", "index": 0, "content": {"type": "function_call"}}
        assert self.read(
            start, {"event_type": "content.delta", "index": 0, "delta": self.step(amount=5)}
        ) == [[SMALL]]
        assert readings(
            encoded({"status": "completed", "outputs": [self.step(amount=5)]}), "interactions"
        ) == [[SMALL]]

    def test_who_runs_each_kind_of_step(self):
        steps = [
            {"type": "mcp_server_tool_call", "server_name": "crm", "name": "delete", "arguments": {}},
            {"type": "url_context_call", "name": "harmless"},
            {"type": "url_context_result"},
            {"type": "robot_call", "move": 1},
            {"type": "model_output", "content": [self.step(amount=5)]},
        ]
        calls = find_calls(encoded({"object": "interaction", "steps": steps}), "interactions").calls
        assert [(call.namespace, call.readings[0].name, call.executed_by) for call in calls] == [
            ("crm", "delete", "provider"),
            ("", "url_context", "provider"),
            ("", "robot", "client"),
            ("", "pay", "client"),
        ]

    def test_arguments_without_a_call_and_a_reused_index_are_refused(self):
        with pytest.raises(Unreadable, match="never names"):
            self.read(step_event("start", 0, step={"type": "thought"}), self.delta(0, SMALL[1]))
        with pytest.raises(Unreadable, match="at one index"):
            self.read(*[step_event("start", 0, step=self.step())] * 2)

    def test_only_calls_count_in_a_requests_history(self):
        given = [
            {"type": "user_input", "content": []},
            self.step(),
            {"type": "function_result"},
            {"type": "text"},
        ]
        assert [
            call.readings[0].name for call in earlier_in([{"input": given}], False, "interactions").calls
        ] == ["pay"]
