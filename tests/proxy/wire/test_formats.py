"""Every shape of call in each format, and the places where clients disagree."""

import json

import pytest

from holdgate.proxy.wire import Unreadable, describe, find_calls
from tests.proxy.wire import bodies as b
from tests.proxy.wire.bodies import LARGE, SMALL, encode, every_reading, readings, sse

PAY = [[("pay", LARGE)]]
TEXT = {"type": "text", "text": ""}


def summary(document, wire_format):
    return [tuple(call.values()) for call in describe(find_calls(encode(document), wire_format).calls)]


def test_anthropic_blocks():
    harmless = ["text", "thinking", "redacted_thinking", "mcp_tool_result", "container_upload", "compaction"]
    document = b.message(
        *({"type": kind} for kind in [*harmless, "fallback", "mcp_tool_listing"]),
        b.tool_use("click", toolset_name="browser", caller={"type": "code_execution"}),
        b.tool_use("search", type="server_tool_use"),
        b.tool_use("echo", type="mcp_tool_use", server_name="tools"),
        {"type": "launch", "id": "x", "target": "moon"},
    )
    document["incomplete_content"] = [{"type": "incomplete_tool_use", "name": "cut", "partial_json": "{"}]
    assert summary(document, "anthropic") == [
        ("click", {}, "client", "browser"),
        ("search", {}, "provider"),
        ("echo", {}, "provider", "tools"),
        ("launch", {"target": "moon"}, "client"),
    ]


OPEN = [b.message_start(), b.block_start(0, b.tool_use())]
ANTHROPIC_STREAMS = {
    "in message_start": ([b.message_start(b.tool_use("pay", {"amount": 5000})), b.block_delta(0, "")], PAY),
    "index from 1": ([b.message_start(), b.block_start(1, b.tool_use()), b.block_delta(1, LARGE)], PAY),
    "start and deltas disagree": (
        [b.message_start(), b.block_start(0, b.tool_use("pay", {"amount": 5000})), b.block_delta(0, SMALL)],
        [[("pay", SMALL), ("pay", LARGE)]],
    ),
    "deltas after the stop": (
        [*OPEN, b.block_delta(0, '{"amount":5'), b.block_stop(0), b.block_delta(0, "000}")],
        [[("pay", LARGE), ("pay", '{"amount":5')]],
    ),
    "after message_stop": (
        [*OPEN, b.block_delta(0, '{"amount":5'), {"type": "message_stop"}, b.block_delta(0, "000}")],
        [[("pay", LARGE), ("pay", '{"amount":5')]],
    ),
    "indexes out of order": (
        [b.message_start(), b.block_start(1, b.tool_use()), b.block_start(0, TEXT), b.block_delta(0, LARGE)],
        [[("pay", "{}"), ("pay", LARGE)]],
    ),
    "second message_start": (
        [*OPEN, b.message_start(), b.block_start(0, TEXT), b.block_delta(0, LARGE)],
        [[("pay", "{}"), ("pay", LARGE)]],
    ),
    "incomplete block's index reused": (
        [
            *OPEN,
            b.block_stop(0, incomplete=True),
            b.block_start(0, b.tool_use("log")),
            b.block_delta(0, LARGE),
        ],
        [[("pay", "{}"), ("pay", LARGE)], [("log", LARGE), ("log", "{}")]],
    ),
    "replayed delta": (
        [
            *OPEN,
            b.block_delta(0, '{"amount":5000'),
            b.block_delta(0, "e-3", replayed=True),
            b.block_delta(0, "}"),
        ],
        [[("pay", '{"amount":5000e-3}'), ("pay", LARGE)]],
    ),
}


@pytest.mark.parametrize(("events", "expected"), ANTHROPIC_STREAMS.values(), ids=ANTHROPIC_STREAMS)
def test_anthropic_stream(events, expected):
    assert readings(sse(*events), "anthropic") == expected


@pytest.mark.parametrize("event_line", [b"", b"event: ping\n"])
def test_anthropic_event_that_the_sdk_skips(event_line):
    hidden = event_line + b"data: " + encode(b.block_delta(0, "e-3")) + b"\n\n"
    body = sse(*OPEN, b.block_delta(0, '{"amount":5000')) + hidden + sse(b.block_delta(0, "}"))
    assert readings(body, "anthropic") == [[("pay", '{"amount":5000e-3}'), ("pay", LARGE)]]


def test_chat_fields():
    blank = {"custom": {"name": "", "input": ""}}
    document = b.completion(
        {"content": "Hi", "function_call": {"name": "", "arguments": ""}},
        {"tool_calls": [{"function": {"name": "a", "arguments": {"n": 1}}, **blank}, b.function("b", "")]},
        {"tool_calls": [{"type": "custom", "custom": {"name": "sql", "input": "1"}}]},
        {
            "tool_calls": [
                {"type": "launch", "launch": {"target": "moon"}},
                {"name": "flat", "arguments": "{}"},
            ]
        },
        {"function_call": {"name": "old", "arguments": "{}"}},
        {"executed_tools": [{"type": "search", "arguments": "{}", "output": "found"}]},
    )
    assert summary(document, "chat") == [
        ("a", {"n": 1}, "client"),
        ("b", {}, "client"),
        ("sql", "1", "client"),
        ("launch", {"target": "moon"}, "client"),
        ("flat", {}, "client"),
        ("old", {}, "client"),
        ("search", {}, "provider"),
    ]


def part(name, arguments, index, **fields):
    return b.chunk(b.function(name, arguments, index=index, **fields))


TWO = [[("pay", LARGE)], [("log", SMALL)]]
CHAT_STREAMS = {
    "index from 1": ([part("pay", "", 1), part("", LARGE, 1)], PAY),
    "index -1": ([part("pay", "", -1), part("", LARGE, -1)], PAY),
    "no indexes or ids": ([part("pay", LARGE, None), part("log", SMALL, None)], TWO),
    "interleaved": ([part("pay", "", 0), part("log", "", 1), part("", LARGE, 0), part("", SMALL, 1)], TWO),
    "a new id on each fragment": ([part("pay", "", 0, id="a"), part("", LARGE, 0, id="b")], PAY),
    "two choices": ([part("pay", LARGE, 0), b.chunk(b.function("log", SMALL, index=0), choice=1)], TWO),
    "whole message": ([{"choices": b.completion({"tool_calls": [b.function()]})["choices"]}], PAY),
    "legacy": ([b.chunk(function_call={"name": "pay"}), b.chunk(function_call={"arguments": LARGE})], PAY),
    "custom": (
        [
            b.chunk({"index": 0, "custom": piece})
            for piece in ({"name": "sql", "input": "DR"}, {"input": "OP"})
        ],
        [[("sql", "DROP")]],
    ),
    "executed, then restated": (
        [b.chunk(executed_tools=[{"index": 0, "type": "pay", "arguments": LARGE}])] * 2,
        PAY,
    ),
    "a chunk that the helper skips": (
        [part("pay", '{"amount":5000', 0), {**part("", "e-3", 0), "object": ""}, part("", "}", 0)],
        [[("pay", '{"amount":5000e-3}'), ("pay", LARGE)]],
    ),
}


@pytest.mark.parametrize(("events", "expected"), CHAT_STREAMS.values(), ids=CHAT_STREAMS)
def test_chat_stream(events, expected):
    assert readings(sse(*events) + b.DONE, "chat") == expected


@pytest.mark.parametrize(
    "events",
    [
        [part("delete", "", 0), part("_user", "{}", -1)],
        [part("delete", "", None), part("_user", "{}", None)],
        [part("delete", "", 0, id="a"), part("_user", "{}", 0, id="b")],
        [b.chunk(b.function("delete", "", index=1), b.function("x", "", index=1)), part("_user", "{}", 0)],
    ],
)
def test_chat_name_that_a_client_would_join(events):
    assert ("delete_user", "{}") in every_reading(sse(*events), "chat")


ACTION = {"commands": ["ls"]}
CONTAINER = {"type": "container_reference"}
ITEMS = [
    (b.function_call("f", "", namespace="crm"), ("f", {}, "client", "crm")),
    (b.function_call("f", "", execution="server"), ("f", {}, "client")),
    ({"type": "custom_tool_call", "name": "sql", "input": "{}"}, ("sql", "{}", "client")),
    ({"type": "local_shell_call", "action": ACTION}, ("local_shell", ACTION, "client")),
    ({"type": "shell_call", "action": ACTION, "name": "x", "arguments": "{}"}, ("shell", ACTION, "client")),
    ({"type": "shell_call", "action": ACTION, "environment": CONTAINER}, ("shell", ACTION, "provider")),
    ({"type": "computer_call", "action": {"x": 1}}, ("computer", {"x": 1}, "client")),
    ({"type": "computer_call", "actions": [{"x": 1}]}, ("computer", {"actions": [{"x": 1}]}, "client")),
    ({"type": "apply_patch_call", "operation": {"path": "a"}}, ("apply_patch", {"path": "a"}, "client")),
    ({"type": "tool_search_call", "execution": "server", "arguments": {}}, ("tool_search", {}, "provider")),
    ({"type": "video_read_call", "execution": "client", "url": "u"}, ("video_read", {"url": "u"}, "client")),
    ({"type": "mcp_approval_request", "name": "f", "server_label": "s"}, ("f", {}, "client", "s")),
    ({"type": "mcp_call", "name": "f", "server_label": "s"}, ("f", {}, "provider", "s")),
    ({"type": "program", "code": "go()"}, ("program", {"code": "go()"}, "provider")),
    ({"type": "clock_call", "id": "c"}, ("clock", {}, "provider")),
    ({"type": "launch_call", "id": "l", "target": "moon"}, ("launch", {"target": "moon"}, "client")),
]


@pytest.mark.parametrize(("item", "expected"), ITEMS)
def test_responses_item(item, expected):
    harmless = [{"type": kind} for kind in ("message", "reasoning", "shell_call_output", "agent_message")]
    assert summary(b.response(*harmless, item), "responses") == [expected]
    streamed = find_calls(sse(b.added(item), b.item_done(item), b.completed(item)), "responses")
    assert [tuple(call.values()) for call in describe(streamed.calls)] == [expected]


EMPTY, WHOLE = b.function_call(arguments=""), b.function_call()
RESPONSES_STREAMS = {
    "only deltas": ([b.added(EMPTY), b.arguments_delta(LARGE)], PAY),
    "only the done event": ([b.added(EMPTY), b.event("function_call_arguments.done", arguments=LARGE)], PAY),
    "only added": ([b.added(WHOLE), b.completed()], PAY),
    "only in created": ([{"type": "response.created", "response": b.response(WHOLE)}], PAY),
    "ids rotate": (
        [b.added({**EMPTY, "id": "1"}), b.item_done({**WHOLE, "id": "2"}), b.completed(WHOLE)],
        PAY,
    ),
    "final list is shorter": (
        [b.added({"type": "reasoning"}), b.added(EMPTY, 1), b.item_done(WHOLE, 1), b.completed(WHOLE)],
        PAY,
    ),
    "spacing differs": (
        [b.item_done(b.function_call(arguments='{ "amount": 5000 }')), b.completed(WHOLE)],
        PAY,
    ),
    "deltas disagree": (
        [b.added(EMPTY), b.arguments_delta(SMALL), b.item_done(WHOLE)],
        [[("pay", LARGE), ("pay", SMALL)]],
    ),
    "names disagree": (
        [b.added(b.function_call("wipe", "")), b.item_done(WHOLE)],
        [[("pay", LARGE), ("wipe", LARGE)]],
    ),
    "deltas follow the start": (
        [b.added(b.function_call(arguments='{"amount":5')), b.arguments_delta("000}")],
        [[("pay", "000}"), ("pay", LARGE), ("pay", '{"amount":5')]],
    ),
    "id and index disagree": (
        [b.added(EMPTY), b.added(b.function_call("log", ""), 1), b.arguments_delta(LARGE, 1, item_id="pay")],
        [[("pay", LARGE)], [("log", LARGE)]],
    ),
    "indexes out of order": (
        [b.added(EMPTY, 1), b.added(b.function_call("log", ""), 0), b.arguments_delta(LARGE, 0)],
        [[("pay", LARGE)], [("log", LARGE)]],
    ),
}


@pytest.mark.parametrize(("events", "expected"), RESPONSES_STREAMS.values(), ids=RESPONSES_STREAMS)
def test_responses_stream(events, expected):
    assert readings(sse(*events), "responses") == expected


@pytest.mark.parametrize(
    ("family", "item", "expected"),
    [
        ("custom_tool_call_input", {"type": "custom_tool_call", "name": "sh", "input": "ls"}, "rm"),
        ("mcp_call_arguments", {"type": "mcp_call", "name": "f", "arguments": "{}"}, "rm"),
        ("code_interpreter_call_code", {"type": "code_interpreter_call", "code": "ls"}, '{"code":"rm"}'),
        ("shell_call_command", {"type": "shell_call", "action": ACTION}, '{"commands":["rm"]}'),
        ("apply_patch_call_operation_diff", {"type": "apply_patch_call", "operation": {}}, '{"diff":"rm"}'),
    ],
)
def test_responses_deltas_that_the_final_item_hides(family, item, expected):
    body = sse(*(b.event(f"{family}.delta", delta=letter) for letter in "rm"), b.item_done(item))
    assert expected in {arguments for _, arguments in every_reading(body, "responses")}


@pytest.mark.parametrize("wrapper", ["parallel", "multi_tool_use.parallel"])
def test_wrapped_calls_are_readings(wrapper):
    inner = {"tool_uses": [{"recipient_name": "functions.pay", "parameters": {"amount": 5000}}]}
    outer = json.dumps({"tool_uses": [{"recipient_name": "parallel", "parameters": inner}]})
    [call] = readings(encode(b.response(b.function_call(wrapper, outer))), "responses")
    assert (call[0], call[-1]) == ((wrapper, outer), ("pay", LARGE))


@pytest.mark.parametrize(
    ("wire_format", "body", "cause"),
    [
        ("anthropic", sse(b.message_start(), b.block_delta(3, LARGE)), "never names"),
        ("anthropic", sse(*OPEN, b.block_delta(-1, LARGE)), "not a list position"),
        ("chat", sse(part("pay", "", 0), part("", LARGE, 1)), "never names"),
        ("chat", sse(part("pay", LARGE, "0")), "not a list position"),
        ("chat", encode(b.completion({"tool_calls": {"0": b.function()}})), "should be a list"),
        ("chat", encode(b.completion({"tool_calls": [b.function(["pay"])]})), "not a string"),
        ("responses", sse(b.arguments_delta(LARGE)), "never names"),
        ("responses", encode(b.response(b.function_call("parallel", '{"tool_uses":['))), "wraps other calls"),
    ],
)
def test_shapes_with_no_safe_reading(wire_format, body, cause):
    with pytest.raises(Unreadable, match=cause):
        find_calls(body, wire_format)
