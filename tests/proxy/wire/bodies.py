"""Builders for small response bodies in each format."""

import json

from holdgate.proxy.wire import find_calls

SMALL, LARGE = '{"amount":5}', '{"amount":5000}'
DONE = b"data: [DONE]\n\n"


def encode(value):
    return json.dumps(value).encode()


def sse(*events):
    return b"".join(
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: "
        + encode(event)
        + b"\n\n"
        for event in events
    )


def readings(body, wire_format):
    """For each call, its readings as (name, arguments)."""
    return [[reading[:2] for reading in call.readings] for call in find_calls(body, wire_format).calls]


def every_reading(body, wire_format):
    return {reading for call in readings(body, wire_format) for reading in call}


def message(*blocks):
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    return {**head, "content": list(blocks), "stop_reason": "tool_use"}


def tool_use(name="pay", arguments=None, **fields):
    return {"type": "tool_use", "id": f"t_{name}", "name": name, "input": arguments or {}, **fields}


def message_start(*blocks):
    return {"type": "message_start", "message": message(*blocks)}


def block_start(index, block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index, text, **fields):
    delta = {"type": "input_json_delta", "partial_json": text}
    return {"type": "content_block_delta", "index": index, "delta": delta, **fields}


def block_stop(index, **fields):
    return {"type": "content_block_stop", "index": index, **fields}


def completion(*messages):
    choices = [
        {"index": index, "finish_reason": "tool_calls", "message": {"role": "assistant", **fields}}
        for index, fields in enumerate(messages)
    ]
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices}


def function(name="pay", arguments=LARGE, **fields):
    return {"id": "", "type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def chunk(*tool_calls, choice=0, **delta):
    delta = {"tool_calls": list(tool_calls)} if tool_calls else delta
    return {"object": "chat.completion.chunk", "choices": [{"index": choice, "delta": delta}]}


def response(*items):
    head = {"id": "r", "object": "response", "created_at": 1, "model": "m", "parallel_tool_calls": True}
    return {**head, "tool_choice": "auto", "tools": [], "output": list(items)}


def function_call(name="pay", arguments=LARGE, **fields):
    return {
        "type": "function_call",
        "id": name,
        "call_id": name,
        "name": name,
        "arguments": arguments,
        **fields,
    }


def event(kind, index=0, **fields):
    return {"type": f"response.{kind}", "output_index": index, **fields}


def added(item, index=0):
    return event("output_item.added", index, item=item)


def item_done(item, index=0):
    return event("output_item.done", index, item=item)


def arguments_delta(text, index=0, **fields):
    return event("function_call_arguments.delta", index, delta=text, **fields)


def completed(*items):
    return {"type": "response.completed", "response": response(*items)}


def streamed_call(wire_format, pieces):
    """An ordinary stream of one call to `pay`."""
    if wire_format == "anthropic":
        deltas = (block_delta(0, piece) for piece in pieces)
        return sse(
            message_start(), block_start(0, tool_use()), *deltas, block_stop(0), {"type": "message_stop"}
        )
    if wire_format == "chat":
        deltas = (chunk(function(None, piece, index=0)) for piece in pieces)
        return sse(chunk(content="Hi"), chunk(function("pay", "", index=0, id="a")), *deltas) + DONE
    whole = function_call(arguments="".join(pieces))
    stated = event("function_call_arguments.done", arguments=whole["arguments"])
    deltas = (arguments_delta(piece, item_id="pay") for piece in pieces)
    return sse(added(function_call(arguments="")), *deltas, stated, item_done(whole), completed(whole))


def whole_call(wire_format, arguments):
    """An ordinary JSON body with one call to `pay`."""
    if wire_format == "anthropic":
        return encode(message(tool_use(arguments="@"))).replace(b'"@"', arguments.encode())
    if wire_format == "chat":
        return encode(completion({"tool_calls": [function(arguments=arguments)]}))
    return encode(response(function_call(arguments=arguments)))
