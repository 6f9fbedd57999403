"""Google's and Amazon's formats, as their providers write them and demand them back."""

import base64
import json
import re
from functools import cache
from typing import NamedTuple

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from holdgate.infra.demo.responses import build_request, build_response
from holdgate.proxy.wire import frames
from holdgate.proxy.wire.events import split_events
from holdgate.proxy.wire.gemini.redaction import UNSIGNED
from tests.support.history_rules import check_messages, demand
from tests.support.provider import Reply

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1%3A0"
NOVA = "amazon.nova-pro-v1:0"
SIGNATURE = base64.b64encode(b"signed by the model").decode()
AWS_KEYS = {
    "aws_access_key_id": "AKIDDUMMYOFTHETENANT",
    "aws_secret_access_key": "dummy/secret+of+the+tenant",
    "aws_session_token": "dummy/session+token",
    "region": "eu-west-3",
}

_PATHS = {
    "gemini": (
        "/v1beta/models/gemini-3:generateContent",
        "/v1beta/models/gemini-3:streamGenerateContent?alt=sse",
    ),
    "interactions": ("/v1beta/interactions",) * 2,
    "converse": (f"/model/{CLAUDE}/converse", f"/model/{CLAUDE}/converse-stream"),
    "claude": (f"/model/{CLAUDE}/invoke", f"/model/{CLAUDE}/invoke-with-response-stream"),
    "nova": (f"/model/{NOVA}/invoke", f"/model/{NOVA}/invoke-with-response-stream"),
}


class CloudShape(NamedTuple):
    """Like `Shape`. InvokeModel has two dialects, `claude` and `nova`."""

    dialect: str
    stream: bool

    def __str__(self):
        return f"{self.dialect}-{'stream' if self.stream else 'json'}"

    @property
    def wire(self):
        return "invoke" if self.dialect in ("claude", "nova") else self.dialect

    @property
    def path(self):
        return _PATHS[self.dialect][self.stream]

    def request(self, prompt, tools=("transfer_usd", "send_email")):
        match self.dialect:
            case "gemini":
                declared = [{"functionDeclarations": [{"name": name} for name in tools]}]
                return {"contents": [{"role": "user", "parts": [{"text": prompt}]}], "tools": declared}
            case "interactions":
                declared = [{"type": "function", "name": name} for name in tools]
                return {"model": "gemini-3", "input": prompt, "stream": self.stream, "tools": declared}
            case "claude":
                asked = {
                    "anthropic_version": "bedrock-2023-05-31",
                    "tools": [{"name": name} for name in tools],
                }
                return asked | {"messages": build_request("anthropic", prompt)["messages"]}
        declared = {"tools": [{"toolSpec": {"name": name}} for name in tools]}
        return {"messages": [{"role": "user", "content": [{"text": prompt}]}], "toolConfig": declared}

    def reply(self, *calls, text="On it.", thought="", **options):
        build = {"gemini": _gemini, "interactions": _interaction, "claude": _claude}.get(
            self.dialect, _converse
        )
        body = build(self, calls, text, thought)
        if self.stream and self.wire in ("converse", "invoke"):
            options["headers"] = {"content-type": frames.CONTENT_TYPE.decode()} | options.get("headers", {})
        return Reply(body, stream=self.stream, **options)


CLOUD_SHAPES = [CloudShape(dialect, stream) for dialect in _PATHS for stream in (False, True)]


def shape_of(path, asked):
    """None for a path in none of these formats."""
    route = path.partition("?")[0]
    if "enerateContent" in route:
        return CloudShape("gemini", ":stream" in route)
    if route.endswith("/interactions"):
        return CloudShape("interactions", bool(asked.get("stream")))
    if route.startswith("/model/"):
        return CloudShape("converse" if "/converse" in route else "claude", route.endswith("stream"))
    return None


def pieces(text):
    return [text[start : start + 16] for start in range(0, len(text), 16)]


def sse(*payloads, name=None, end="\n\n"):
    heads = [f"event: {each[name]}\n" if name else "" for each in payloads]
    return "".join(
        f"{head}data: {json.dumps(each)}{end}" for head, each in zip(heads, payloads, strict=True)
    ).encode()


def chunk(*parts, **candidate):
    usage = {"promptTokenCount": 10, "totalTokenCount": 12}
    content = {"parts": list(parts), "role": "model"}
    return {
        "candidates": [{"content": content, "index": 0, **candidate}],
        "usageMetadata": usage,
        "modelVersion": "gemini-3",
    }


def _gemini(shape, calls, text, thought):
    """Only the first call is signed."""
    made = [
        {"functionCall": {"name": c.name, "args": c.arguments, "id": f"call_{n}"}}
        for n, c in enumerate(calls)
    ]
    for part in made[:1]:
        part["thoughtSignature"] = SIGNATURE
    thoughts = [{"text": thought, "thought": True}] * bool(thought)
    if not shape.stream:
        return json.dumps(chunk(*thoughts, {"text": text}, *made, finishReason="STOP")).encode()
    parts = [*thoughts, *({"text": piece} for piece in pieces(text)), *made]
    return sse(*map(chunk, parts), chunk({"text": ""}, finishReason="STOP"), end="\r\n\r\n")


def step_event(stage, index, **fields):
    return {"index": index, **fields, "event_type": f"step.{stage}"}


def _interaction(shape, calls, text, thought):
    made = [
        {"id": f"call_{n}", "type": "function_call", "name": c.name, "arguments": c.arguments}
        for n, c in enumerate(calls)
    ]
    head = {"id": "v1_scripted", "object": "interaction", "model": "gemini-3"}
    ended = head | {"status": "requires_action" if calls else "completed"}
    if not shape.stream:
        said = {"type": "model_output", "content": [{"type": "text", "text": text}]}
        return json.dumps(
            ended | {"steps": [{"type": "thought", "signature": SIGNATURE}, said, *made]}
        ).encode()
    steps = [({"type": "model_output"}, [{"type": "text", "text": piece} for piece in pieces(text)])]
    for call in made:
        deltas = [
            {"type": "arguments_delta", "arguments": each} for each in pieces(json.dumps(call["arguments"]))
        ]
        steps.append((call | {"arguments": {}}, deltas))
    events = [{"interaction": head | {"status": "in_progress"}, "event_type": "interaction.created"}]
    for index, (step, deltas) in enumerate(steps):
        events += [
            step_event("start", index, step=step),
            *(step_event("delta", index, delta=each) for each in deltas),
        ]
        events.append(step_event("stop", index))
    return sse(*events, {"interaction": ended, "event_type": "interaction.completed"}, name="event_type")


def framed(*events):
    """Each is a name and a payload."""
    return b"".join(
        frames.frame(name, json.dumps(payload | {"p": "abcdefghijklm"}).encode()) for name, payload in events
    )


def invoked(*events):
    return framed(
        *(("chunk", {"bytes": base64.b64encode(json.dumps(each).encode()).decode()}) for each in events)
    )


def block_event(stage, index, **fields):
    return f"contentBlock{stage}", {"contentBlockIndex": index, **fields}


def _converse(shape, calls, text, thought):
    uses = [{"toolUseId": f"tooluse_{n}", "name": c.name, "input": c.arguments} for n, c in enumerate(calls)]
    stop, usage = (
        {"stopReason": "tool_use" if calls else "end_turn"},
        {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12},
    )
    costs = {"usage": usage, "metrics": {"latencyMs": 1}}
    reasoning = {"text": thought, "signature": SIGNATURE}
    if not shape.stream:
        content = [{"reasoningContent": {"reasoningText": reasoning}}] * bool(thought)
        content += [{"text": text}, *({"toolUse": use} for use in uses)]
        return json.dumps(
            {"output": {"message": {"role": "assistant", "content": content}}, **stop, **costs}
        ).encode()
    blocks = [(None, [{"reasoningContent": {key: value}} for key, value in reasoning.items()])] * bool(
        thought
    )
    blocks.append((None, [{"text": piece} for piece in pieces(text)]))
    for use in uses:
        blocks.append(
            (
                {"toolUse": use},
                [{"toolUse": {"input": each}} for each in pieces(json.dumps(use.pop("input")))],
            )
        )
    events = [("messageStart", {"role": "assistant"})]
    for index, (start, deltas) in enumerate(blocks):
        events += [block_event("Start", index, start=start)] if start else []
        events += [*(block_event("Delta", index, delta=each) for each in deltas), block_event("Stop", index)]
    events += [("messageStop", stop), ("metadata", costs)]
    return (
        framed(*events)
        if shape.dialect == "converse"
        else invoked(*({name: payload} for name, payload in events))
    )


def _claude(shape, calls, text, thought):
    body = build_response("anthropic", calls, shape.stream, text)
    return invoked(*(event.payload for event in split_events(body))) if shape.stream else body


def results_in(shape, asked):
    """The tools' results in a request. Raises BadHistoryError for one that the provider would refuse."""
    if shape.dialect == "claude":
        check_messages(asked)
        blocks = (b for m in asked["messages"] if isinstance(m["content"], list) for b in m["content"])
        return [block.get("content", "") for block in blocks if block["type"] == "tool_result"]
    if shape.dialect == "interactions":
        return [
            step["result"]
            for step in asked["input"]
            if isinstance(step, dict) and step["type"] == "function_result"
        ]
    turns, field, call, result, id, answer = (
        (asked["contents"], "parts", "functionCall", "functionResponse", "name", "response")
        if shape.dialect == "gemini"
        else (asked["messages"], "content", "toolUse", "toolResult", "toolUseId", "content")
    )
    results, unanswered, last_role = [], [], None
    for turn in turns:
        parts, role = turn[field], turn.get("role", "user")
        demand(parts, "a turn is empty")
        demand(
            all(part.get("text", "-").strip() for part in parts) or field == "parts", "a text block is blank"
        )
        demand(role != last_role or field == "parts", "roles must alternate")
        if role == "user":
            answers = [part[result] for part in parts if result in part]
            demand([each[id] for each in answers] == unanswered, "each call needs one result, in order")
            results += [each[answer] for each in answers]
            unanswered = []
        elif calls := [part for part in parts if call in part]:
            signed = calls[0].get("thoughtSignature") in (SIGNATURE, UNSIGNED)
            demand(
                signed or unanswered or field != "parts",
                "the first call of a turn lacks its thought signature",
            )
            unanswered += [part[call][id] for part in calls]
        last_role = role
    demand(not unanswered, "a call has no result")
    return results


def is_signed_by(request, keys=AWS_KEYS):
    """As Amazon checks it: over the path, the body and the headers that really arrived."""
    given = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([\w-]+)/bedrock/aws4_request, SignedHeaders=(\S+), Signature=(\w+)",
        request.headers["authorization"] or "",
    )
    if not given or given.group(1, 2) != (keys["aws_access_key_id"], keys["region"]):
        return False
    names = given[3].split(";")
    if not {"host", *(name.lower() for name in request.headers if name.lower().startswith("x-amz-"))} <= set(
        names
    ):
        return False
    headers = {name: ",".join(request.headers.get_all(name, [])) for name in names}
    again = AWSRequest(
        request.method, f"http://{request.headers['host']}{request.path}", headers, request.body
    )
    again.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(given[1], keys["aws_secret_access_key"]), "bedrock", given[2])
    return given[4] == signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)


@cache
def account_key():
    return rsa.generate_private_key(65537, 2048)


def service_account(token_uri):
    pem = account_key().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "type": "service_account",
        "project_id": "acme",
        "private_key_id": "1",
        "private_key": pem.decode(),
        "client_email": "gate@acme.iam.gserviceaccount.com",
        "token_uri": token_uri,
    }
