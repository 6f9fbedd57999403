"""A model that plays a list of calls, one a turn, in whichever format it is asked."""

import json
import re
import secrets

from holdgate.infra.demo.responses import ROUTES
from holdgate.proxy.wire.frames import is_framed
from tests.support import clouds, history_rules
from tests.support.provider import Reply, Script, Shape
from tests.support.thinking_model import Code, refusal_of

LAST_WORDS = "All done."


class Conversation(Script):
    """Finds its place by counting a request's tool results, so a request that is repeated gets the same call.

    A turn is a call, a list of calls, or a function from the results so far to either.
    """

    def __init__(self, turns):
        super().__init__(Reply())
        self._turns = turns
        self.results = []
        """The tools' results, as text, as the model last got them."""
        self.calling_replies = 0
        self.edit = None
        """Gets the format and each reply that has a call, and may change the reply."""

    def answer(self, request):
        asked, calls = json.loads(request.body), []
        if (shape := _shape_of(request.path, asked)) is None:
            return Reply(status=404)
        try:
            results = _results(shape, asked)
        except history_rules.BadHistoryError as error:
            return refusal_of(error)
        # A request without tools is for a title or the like. In code mode, they are listed in the input.
        if (
            asked.get("tools")
            or "toolConfig" in asked
            or any("tools" in item for item in asked.get("input", ()))
        ):
            self.results = [r if isinstance(r, str) else json.dumps(r) for r in results]
            calls = self._next_calls()
            self.calling_replies += bool(calls)
        reply = _with_new_ids(_reply(shape, calls))
        if calls and self.edit:
            self.edit(shape.wire, reply)
        return reply

    def _next_calls(self):
        answered = len(self.results)
        for turn in self._turns:
            made = turn(self.results) if callable(turn) else turn
            calls = made if isinstance(made, list) else [made]
            if answered < len(calls):
                return calls
            answered -= len(calls)
        return []


def _shape_of(path, asked):
    route = path.partition("?")[0]
    wires = (wire for wire in ROUTES if route.endswith(ROUTES[wire].removeprefix("/v1")))
    wire = "anthropic" if route.lower().endswith("rawpredict") else next(wires, None)
    return Shape(wire, bool(asked.get("stream"))) if wire else clouds.shape_of(path, asked)


def _results(shape, asked):
    """Raises BadHistoryError for a request that the provider would refuse."""
    history_rules.check(shape.wire, asked)
    match shape.wire:
        case "anthropic":
            blocks = (b for m in asked["messages"] if isinstance(m["content"], list) for b in m["content"])
            return [block.get("content", "") for block in blocks if block["type"] == "tool_result"]
        case "chat":
            return [message["content"] for message in asked["messages"] if message["role"] == "tool"]
        case "responses":
            return [item["output"] for item in asked["input"] if item.get("type", "").endswith("call_output")]
    return clouds.results_in(shape, asked)


def _reply(shape, calls):
    if calls and isinstance(calls[0], Code):
        return _code_reply(*calls)
    return shape.reply(*calls, text="On it." if calls else LAST_WORDS)


def _code_reply(code):
    item = {
        "type": "custom_tool_call",
        "id": "fc_0",
        "call_id": "call_0",
        "namespace": "functions",
        "name": "exec",
        "input": code.javascript,
    }
    response = {"id": "resp_scripted", "object": "response", "status": "completed", "output": [item]}
    steps = {
        "response.created": {"response": response | {"status": "in_progress", "output": []}},
        "response.output_item.added": {"output_index": 0, "item": item | {"input": ""}},
        "response.custom_tool_call_input.delta": {
            "output_index": 0,
            "item_id": "fc_0",
            "delta": item["input"],
        },
        "response.output_item.done": {"output_index": 0, "item": item},
        "response.completed": {"response": response},
    }
    events = (
        f"event: {kind}\ndata: {json.dumps({'type': kind, 'sequence_number': number, **fields})}\n\n"
        for number, (kind, fields) in enumerate(steps.items())
    )
    return Reply("".join(events).encode(), stream=True)


def _with_new_ids(reply):
    """As from a real model. Programs merge messages and calls that share an id."""
    fresh = rb"\g<0>" + secrets.token_hex(4).encode()
    if not is_framed(reply.body):
        reply.body = re.sub(rb'id": "(msg|toolu|call|fc|resp|chatcmpl)[_-]', fresh, reply.body)
    return reply
