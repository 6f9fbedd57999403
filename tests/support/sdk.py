"""An agent on the official SDKs, changed only in its base URL and key."""

import json
import os
from typing import NamedTuple
from unittest import mock

import anthropic
import openai

from holdgate.infra.demo.responses import ToolCall, build_request
from tests.support.provider import Script


class Answer(NamedTuple):
    status_code: int
    headers: dict
    content: bytes
    calls: list | None
    """As the SDK read them. None when it raised."""
    error: Exception | None
    script: Script

    @property
    def text(self):
        return self.content.decode()

    def json(self):
        return json.loads(self.content)


class Sdk:
    """Inside the `with` block the process has an empty environment, so the SDKs find no real key or proxy."""

    def __init__(self, org):
        self.org = org
        self._environment = mock.patch.dict(os.environ, {"HOME": str(org.gate.home)}, clear=True)

    def __enter__(self):
        self._environment.start()
        return self

    def __exit__(self, *_):
        self._environment.stop()

    def call(self, shape, *calls, **options):
        return self.send(shape, shape.reply(*calls), **options)

    def send(self, shape, reply, on_request=lambda _: None, on_response=lambda _: None, **options):
        """Asks for a scripted reply. The SDK's retries stay on unless `options` say otherwise."""
        script = self.org.gate.provider.script(reply)
        request = build_request(shape.wire, script.token)
        del request["stream"]
        responses = []

        def keep(response):
            on_response(response)
            response.read()
            responses.append(response)

        sdk, client_type, path, read = _CLIENTS[shape.wire]
        calls = error = None
        with client_type(
            base_url=self.org.gate.proxy_url + path,
            api_key=self.org.agent,
            http_client=sdk.DefaultHttpxClient(
                event_hooks={"request": [on_request], "response": [keep]}, verify=False
            ),
            **{"timeout": 40, **options},
        ) as client:
            try:
                calls = read(client, request, shape.stream)
            except sdk.APIStatusError as raised:
                error = raised
        last = responses[-1]
        return Answer(last.status_code, dict(last.headers), last.content, calls, error, script)


def _finish(resource, request, stream, final):
    if not stream:
        return resource.create(**request)
    with resource.stream(**request) as events:
        return getattr(events, final)()


def _anthropic_calls(client, request, stream):
    message = _finish(client.messages, request, stream, "get_final_message")
    return [ToolCall(block.name, block.input) for block in message.content if block.type == "tool_use"]


def _chat_calls(client, request, stream):
    message = _finish(client.chat.completions, request, stream, "get_final_completion").choices[0].message
    return [
        ToolCall(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []
    ]


def _responses_calls(client, request, stream):
    output = _finish(client.responses, request, stream, "get_final_response").output
    return [
        ToolCall(item.name, json.loads(item.arguments)) for item in output if item.type == "function_call"
    ]


_CLIENTS = {
    "anthropic": (anthropic, anthropic.Anthropic, "", _anthropic_calls),
    "chat": (openai, openai.OpenAI, "/v1", _chat_calls),
    "responses": (openai, openai.OpenAI, "/v1", _responses_calls),
}
