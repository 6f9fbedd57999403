"""The tools, prompts and resources that MCP's conformance suite asks for, on the official Python server."""

import asyncio
import base64
import sys

import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)

DATA = base64.b64encode(b"bytes").decode()
IMAGE = {"type": "image", "data": DATA, "mimeType": "image/png"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://embedded-resource", "mimeType": "text/plain", "text": "a"},
}
ROUNDS = "test_input_required_result_"
bus = InMemorySubscriptionBus()


def text(words):
    return {"type": "text", "text": words}


def form(**properties):
    return {"type": "object", "properties": properties}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


STRING = {"type": "string"}
ASK = {"method": "elicitation/create", "params": {"message": "Say", "requestedSchema": form(name=STRING)}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say")}], "maxTokens": 9},
}
ROOTS = {"method": "roots/list", "params": {}}
CONTENTS = {
    "test_simple_text": [text("This is a simple text response for testing.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": DATA, "mimeType": "audio/wav"}],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [text("Several"), IMAGE, RESOURCE],
}
FORMS = {
    "test_elicitation": form(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": form(
        name=STRING | {"default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": form(
        untitledSingle=STRING | {"enum": ["a", "b"]},
        titledSingle=STRING | {"oneOf": titled("a", "b")},
        legacyEnum=STRING | {"enum": ["a", "b"], "enumNames": ["A", "B"]},
        untitledMulti={"type": "array", "items": STRING | {"enum": ["a", "b"]}},
        titledMulti={"type": "array", "items": {"anyOf": titled("a", "b")}},
    ),
}
INPUTS = {
    f"{ROUNDS}elicitation": [{"user_name": ASK}],
    f"{ROUNDS}sampling": [{"capital_question": SAMPLE}],
    f"{ROUNDS}list_roots": [{"client_roots": ROOTS}],
    f"{ROUNDS}request_state": [{"confirm": ASK}],
    f"{ROUNDS}tampered_state": [{"confirm": ASK}],
    f"{ROUNDS}multiple_inputs": [{"user_name": ASK, "greeting": SAMPLE, "client_roots": ROOTS}],
    f"{ROUNDS}multi_round": [{"step1": ASK}, {"step2": ASK}],
    f"{ROUNDS}capabilities": [{"sample": SAMPLE}],
    "test_streaming_elicitation": [{"user_name": ASK}],
}
OTHERS = "tool_with_logging logging_tool tool_with_progress error_handling sampling missing_capability"
OTHERS += " trigger_tool_change trigger_prompt_change"
PROMPTS = {
    "test_simple_prompt": lambda _: text("A prompt"),
    "test_prompt_with_arguments": lambda given: text(" ".join(given.values())),
    "test_prompt_with_embedded_resource": lambda _: RESOURCE,
    "test_prompt_with_image": lambda _: IMAGE,
    f"{ROUNDS}prompt": lambda _: text("A prompt"),
}


async def list_tools(*_):
    schemas = dict.fromkeys(
        [*CONTENTS, *FORMS, *INPUTS, *(f"test_{name}" for name in OTHERS.split())], form()
    )
    schemas["test_custom_headers"] = form(region=STRING | {"x-mcp-header": "Region"})
    return types.ListToolsResult(
        tools=[{"name": name, "description": name, "inputSchema": schema} for name, schema in schemas.items()]
    )


def next_round(params, rounds):
    states = [f"round-{number}" for number in range(len(rounds))]
    if params.request_state not in (None, *states):
        raise MCPError(types.INVALID_PARAMS, "the state is not ours")
    at = states.index(params.request_state or states[0])
    at += rounds[at].keys() <= (params.input_responses or {}).keys()
    return at < len(rounds) and types.InputRequiredResult(input_requests=rounds[at], request_state=states[at])


async def call_tool(context, params):
    name, session = params.name, context.session
    if name in INPUTS and (asking := next_round(params, INPUTS[name])):
        return asking
    if name in FORMS:
        await session.elicit_form("Say", FORMS[name], related_request_id=context.request_id)
    elif name == "test_sampling":
        messages = [types.SamplingMessage(role="user", content=text("Say"))]
        await session.create_message(messages, max_tokens=9, related_request_id=context.request_id)
    elif name == "test_missing_capability":
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY, "it samples", {"requiredCapabilities": {"sampling": {}}}
        )
    elif name.startswith("test_trigger"):
        await bus.publish(ToolsListChanged() if "tool" in name else PromptsListChanged())
    for done in (0, 50, 100) if "logging" in name or "progress" in name else ():
        if "logging" in name:
            await session.send_log_message("info", f"{done}%", related_request_id=context.request_id)
        await session.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return types.CallToolResult(
        content=CONTENTS.get(name, [text("state-ok")]), is_error=name == "test_error_handling"
    )


async def list_prompts(*_):
    return types.ListPromptsResult(prompts=[{"name": name, "description": name} for name in PROMPTS])


async def get_prompt(_, params):
    if params.name.startswith(ROUNDS) and (asking := next_round(params, [{"user_context": ASK}])):
        return asking
    return types.GetPromptResult(
        messages=[{"role": "user", "content": PROMPTS[params.name](params.arguments)}]
    )


async def read_resource(_, params):
    if "nonexistent" in params.uri:
        raise MCPError(types.INVALID_PARAMS, "no such resource", {"uri": params.uri})
    content = {"blob": DATA} if "binary" in params.uri else {"text": params.uri}
    return types.ReadResourceResult(contents=[{"uri": params.uri, "mimeType": "text/plain", **content}])


def always(result):
    async def handle(*_):
        return result

    return handle


server = Server(
    "fixture",
    version="1",
    instructions="For the conformance suite.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_list_resources=always(
        types.ListResourcesResult(resources=[{"uri": "test://static-text", "name": "a", "description": "a"}])
    ),
    on_list_resource_templates=always(types.ListResourceTemplatesResult(resource_templates=[])),
    on_read_resource=read_resource,
    on_subscribe_resource=always(types.EmptyResult()),
    on_unsubscribe_resource=always(types.EmptyResult()),
    on_set_logging_level=always(types.EmptyResult()),
    on_completion=always(types.CompleteResult(completion={"values": []})),
    on_subscriptions_listen=ListenHandler(bus),
)
uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
