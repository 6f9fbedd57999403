"""What is particular to Bedrock's two formats and its frames. The bodies are model-written."""

import json
import sys

import pytest

from holdgate.infra.demo.responses import ToolCall
from holdgate.proxy.followup.chain import Chain
from holdgate.proxy.followup.next_request import document_of, follow_up, spliced_body
from holdgate.proxy.wire import Unreadable, find_calls, frames, redact
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.invoke.families import family_of
from holdgate.proxy.wire.live import safe_prefix
from holdgate.schemas.verdicts import Redaction
from tests.support.clouds import CloudShape, block_event, framed, invoked

PAY = ToolCall("pay", {"amount": 5})
SMALL, LARGE = ("pay", '{"amount":5}'), ("pay", '{"amount":5000}')
STREAMS = [CloudShape(dialect, True) for dialect in ("converse", "claude", "nova")]


def readings(body, wire="converse"):
    return [[reading[:2] for reading in call.readings] for call in find_calls(body, wire).calls]


def start(index, name="pay", **more):
    return block_event("Start", index, start={"toolUse": {"toolUseId": f"t{index}", "name": name, **more}})


def delta(index, text, **more):
    return block_event("Delta", index, delta={"toolUse": {"input": text, **more}})


@pytest.mark.parametrize("shape", STREAMS, ids=str)
def test_any_cut_inside_a_frame_and_any_changed_byte_is_refused(shape):
    body = shape.reply(PAY, text="Hi").body
    edges, at = set(), 0
    for event in split_events(body):
        edges.add(at := at + len(event.raw))
    for at in range(1, len(body), 3):
        damaged = body[:at] + bytes([body[at] ^ 4]) + body[at + 1 :]
        for bad in (damaged, *([] if at in edges else [body[:at]])):
            with pytest.raises(Unreadable, match="binary frame"):
                find_calls(bad, shape.wire)
        assert safe_prefix(shape.wire, damaged) <= at


@pytest.mark.parametrize("shape", STREAMS, ids=str)
def test_an_exception_frame_passes_and_hides_no_call(shape):
    error = frames.frame("throttlingException", b'{"message":"slow down"}', "exception")
    assert readings(error, shape.wire) == []
    assert len(readings(error + shape.reply(PAY).body + error, shape.wire)) == 1
    assert safe_prefix(shape.wire, error) == 0


def test_frames_are_not_taken_for_text_on_another_route():
    with pytest.raises(Unreadable, match="the route is not Bedrock's"):
        find_calls(frames.frame("chunk", b'\n\ndata: {"choices":[]}\n\n'), "chat")


def test_without_botocore_a_stream_is_refused_with_the_remedy(monkeypatch):
    frames._decoder_class.cache_clear()
    monkeypatch.setitem(sys.modules, "botocore.eventstream", None)
    with pytest.raises(Unreadable, match=r"install holdgate\[aws\]"):
        find_calls(framed(start(0)), "converse")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([start(0), block_event("Stop", 0)], [[("pay", "")]]),
        (
            [start(0), delta(0, SMALL[1]), block_event("Stop", 0), delta(0, "}")],
            [[("pay", SMALL[1] + "}"), SMALL]],
        ),
        ([start(0, input={"amount": 5000}), delta(0, SMALL[1])], [[SMALL, LARGE]]),
        (
            [start(0), start(1, "ask"), delta(0, LARGE[1])],
            [[LARGE, ("pay", "")], [("ask", ""), ("ask", LARGE[1])]],
        ),
        ([start(0), ("other", delta(0, LARGE[1])[1])], [[LARGE, ("pay", "")]]),
        ([start(0), ("messageStop", {}), delta(0, LARGE[1])], [[LARGE, ("pay", "")]]),
        ([delta(0, SMALL[1], name="pay")], [[SMALL]]),
        ([block_event("Start", 0, start={"robot": {"move": 1}})], [[("robot", '{"move":1}')]]),
    ],
)
def test_each_way_to_read_a_stream(events, expected):
    assert readings(framed(*events)) == expected
    assert readings(invoked(*({name: payload} for name, payload in events)), "invoke") == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (framed(delta(0, SMALL[1])), "never names"),
        (framed(start(0, "trans"), start(0, "fer")), "at one index"),
        (framed(block_event("Start", 0, start={"ToolUse": {"name": "pay"}})), "letter case"),
        (framed(start("0")), "not a list position"),
        (frames.frame("contentBlockStart", b'{"start":{"toolUse":'), "not JSON"),
        (framed(("ping", {})), "neither an answer nor an error"),
        (b'{"output":{"message":{"content":[{"toolUse":"pay"}]}}}', "not an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_clients_could_misread_is_refused(body, cause):
    with pytest.raises(Unreadable, match=cause):
        find_calls(body, "converse")


@pytest.mark.parametrize(
    "payload", [b'{"bytes":"e3 0="}', b'{"bytes":"e30=","bytes":"e30="}', b'{"Bytes":"e30="}', b"[]"]
)
def test_a_chunk_that_decoders_could_differ_on_is_refused(payload):
    with pytest.raises(Unreadable):
        find_calls(invoked({"generation": "Hi"}) + frames.frame("chunk", payload), "invoke")


def test_coheres_calls_are_read():
    call = {"name": "pay", "parameters": {"amount": 5}}
    assert readings(json.dumps({"text": "", "tool_calls": [call]}).encode(), "invoke") == [[SMALL]]
    deltas = [{"index": 0, "name": "pay"}, {"index": 0, "parameters": LARGE[1]}]
    events = [{"is_finished": False, "event_type": "text-generation", "text": "Hi"}]
    events += [
        {"is_finished": False, "event_type": "tool-calls-chunk", "tool_call_delta": each} for each in deltas
    ]
    body = invoked(
        *events, {"is_finished": True, "event_type": "stream-end", "response": {"tool_calls": [call]}}
    )
    assert readings(body, "invoke") == [[SMALL, LARGE]]
    assert body[: safe_prefix("invoke", body)] == invoked(events[0])


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("global.anthropic.claude-opus-4-5-20251101-v1:0", "readable"),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-pro-v1:0", "readable"),
        ("amazon.titan-embed-text-v2:0", "embeddings"),
        ("amazon.nova-2-multimodal-embeddings-v1:0", "embeddings"),
        ("us.cohere.embed-v4:0", "embeddings"),
        ("mistral.mistral-large-2407-v1:0", "unknown"),
        ("acme.embed-v1", "unknown"),
        ("arn:aws:bedrock:us-east-1:123456789012:imported-model/cohere.embed-v4", "unknown"),
    ],
)
def test_a_models_family(model, family):
    assert family_of(model) == family


def kinds_in(body, streamed):
    return [
        next(iter(block)) for block in document_of("converse", body, streamed)["output"]["message"]["content"]
    ]


def test_reasoning_after_an_edit_is_left_out_and_the_blocks_are_renumbered():
    reasoning = block_event("Delta", 1, delta={"reasoningContent": {"text": "4111"}})
    body = framed(
        start(0), delta(0, SMALL[1]), block_event("Stop", 0), reasoning, block_event("Stop", 1), start(2)
    )
    redacted = redact(body, "converse", [Redaction(call=0, paths=[])])
    assert [event.payload["contentBlockIndex"] for event in split_events(redacted)] == [0, 0, 1]
    assert kinds_in(redacted, True) == ["text", "toolUse"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_turn_with_no_call_left_has_ended(streamed):
    redacted = redact(
        CloudShape("converse", streamed).reply(PAY).body, "converse", [Redaction(call=0, paths=[])]
    )
    assert document_of("converse", redacted, streamed)["stopReason"] == "end_turn"


@pytest.mark.parametrize("streamed", [False, True])
def test_the_agent_gets_the_first_reasoning_and_the_whole_cost(streamed):
    shape = CloudShape("converse", streamed)
    asked, refused = json.dumps(shape.request("Pay.")).encode(), shape.reply(PAY, thought="first").body
    _, chain = follow_up("converse", Chain(asked), asked, document_of("converse", refused, streamed), ["no"])
    spliced = spliced_body("converse", chain, shape.reply(PAY, thought="second").body, streamed)
    assert kinds_in(spliced, streamed) == ["reasoningContent", "text", "toolUse"]
    assert b"first" in spliced and b"second" not in spliced
    assert document_of("converse", spliced, streamed)["usage"]["totalTokens"] == 24
