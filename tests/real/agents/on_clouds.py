"""The same agent on each cloud's own SDK, which takes its address and key from the environment."""

import json
import os

from common import bash, main, show

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def gemini(stream, prompt, **client_options):
    from google import genai
    from google.genai import types

    client = genai.Client(**client_options)
    tool = types.Tool(function_declarations=[{"name": "bash", "parameters_json_schema": SCHEMA}])
    history = [types.UserContent(prompt)]
    while True:
        asked = {"model": "gemini-3-flash", "contents": history, "config": {"tools": [tool]}}
        parts = []
        for chunk in (
            client.models.generate_content_stream(**asked)
            if stream
            else [client.models.generate_content(**asked)]
        ):
            parts += chunk.parts
            show("".join(part.text or "" for part in chunk.parts))
        calls = [part.function_call for part in parts if part.function_call]
        if not calls:
            return
        results = [
            types.Part.from_function_response(name=c.name, response={"result": bash(**c.args)}) for c in calls
        ]
        history += [types.ModelContent(parts), types.UserContent(results)]


def interactions(stream, prompt):
    from google import genai

    client, given = genai.Client(), [{"type": "user_input", "content": [{"type": "text", "text": prompt}]}]
    tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
    while True:
        answer = client.interactions.create(
            model="gemini-3-flash", input=given, tools=tools, stream=stream, store=False
        )
        calls = (
            _streamed_steps(answer)
            if stream
            else [s.model_dump() for s in answer.steps if s.type == "function_call"]
        )
        show("" if stream else answer.output_text)
        if not calls:
            return
        given += [
            *calls,
            *(
                {"type": "function_result", "call_id": c["id"], "result": bash(**c["arguments"])}
                for c in calls
            ),
        ]


def _streamed_steps(events):
    calls = {}
    for event in events:
        if event.event_type == "error":
            raise RuntimeError(event.error.message)
        if event.event_type == "step.start" and event.step.type == "function_call":
            calls[event.index] = event.step.model_dump() | {"arguments": ""}
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            calls[event.index]["arguments"] += event.delta.arguments
        elif event.event_type == "step.delta" and event.delta.type == "text":
            show(event.delta.text)
    return [call | {"arguments": json.loads(call["arguments"])} for call in calls.values()]


def converse(stream, prompt):
    import boto3

    client, history = boto3.client("bedrock-runtime"), [{"role": "user", "content": [{"text": prompt}]}]
    tools = {"tools": [{"toolSpec": {"name": "bash", "inputSchema": {"json": SCHEMA}}}]}
    while True:
        asked = {"modelId": CLAUDE, "messages": history, "toolConfig": tools}
        if stream:
            blocks = _streamed_blocks(client.converse_stream(**asked)["stream"])
        else:
            blocks = client.converse(**asked)["output"]["message"]["content"]
            show("".join(block.get("text", "") for block in blocks))
        calls = [block["toolUse"] for block in blocks if "toolUse" in block]
        if not calls:
            return
        results = [
            {"toolResult": {"toolUseId": c["toolUseId"], "content": [{"text": bash(**c["input"])}]}}
            for c in calls
        ]
        history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def _streamed_blocks(events):
    starts, texts = {}, {}
    for event in events:
        if start := event.get("contentBlockStart"):
            starts[start["contentBlockIndex"]] = start["start"]["toolUse"]
        elif more := event.get("contentBlockDelta"):
            at, delta = more["contentBlockIndex"], more["delta"]
            texts[at] = texts.get(at, "") + (
                delta["toolUse"]["input"] if "toolUse" in delta else delta["text"]
            )
            show(delta.get("text", ""))
    return [
        {"toolUse": starts[at] | {"input": json.loads(text)}} if at in starts else {"text": text}
        for at, text in texts.items()
    ]


def claude(stream, prompt, on_vertex):
    import anthropic

    if on_vertex:
        url, key = os.environ["GOOGLE_VERTEX_BASE_URL"], os.environ["GEMINI_API_KEY"]
        client = anthropic.AnthropicVertex(
            base_url=f"{url}/v1", access_token=key, project_id="acme", region="global"
        )
    else:
        client = anthropic.AnthropicBedrock()
    history, tools = [{"role": "user", "content": prompt}], [{"name": "bash", "input_schema": SCHEMA}]
    while True:
        asked = {
            "model": "claude-sonnet-4-5@20250929" if on_vertex else CLAUDE,
            "max_tokens": 256,
            "messages": history,
            "tools": tools,
        }
        if stream:
            with client.messages.stream(**asked) as events:
                for text in events.text_stream:
                    show(text)
                message = events.get_final_message()
        else:
            message = client.messages.create(**asked)
            show(message.content[0].text)
        calls = [block for block in message.content if block.type == "tool_use"]
        if not calls:
            return
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": bash(**c.input)} for c in calls]
        history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]


def azure(stream, prompt):
    import openai

    client, history = (
        openai.AzureOpenAI(api_version="2025-04-01-preview"),
        [{"role": "user", "content": prompt}],
    )
    tools = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    while True:
        asked = {"model": "my-deployment", "messages": history, "tools": tools}
        if stream:
            with client.chat.completions.stream(**asked) as events:
                for event in events:
                    show(event.delta if event.type == "content.delta" else "")
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**asked).choices[0].message
            show(message.content)
        if not message.tool_calls:
            return
        history.append(message)
        for call in message.tool_calls:
            history.append(
                {
                    "role": "tool",
                    "tool_call_id": call.id,
                    "content": bash(**json.loads(call.function.arguments)),
                }
            )


async def run(sdk, stream, prompt):
    match sdk:
        case "vertex":
            gemini(stream, prompt, vertexai=True)
        case "claude-on-bedrock" | "claude-on-vertex":
            claude(stream, prompt, sdk.endswith("vertex"))
        case _:
            {"gemini": gemini, "interactions": interactions, "converse": converse, "azure": azure}[sdk](
                stream, prompt
            )
    return ""


main(run)
