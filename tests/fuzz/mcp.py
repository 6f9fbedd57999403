"""A client's message is refused, or it means the same to a lenient parser on any of its lines."""

import json
from contextlib import suppress

from holdgate.engine.mcp import answers
from holdgate.engine.mcp.messages import CALL, MessageError, error_answer, failure, progress, read_message
from holdgate.schemas.text import one_line

WORDS = [
    '"method"',
    '"tools/call"',
    '"params"',
    '"name"',
    '"arguments"',
    '"result"',
    '"tools"',
    "\\ud800",
    "\r",
]


def seeds():
    call = {"name": "mail", "arguments": {"to": [1.5, {"a": None}]}, "_meta": {"progressToken": 1}}
    messages = [
        {"id": 1, "method": CALL, "params": call},
        {"id": "a", "method": "subscriptions/listen", "params": {"notifications": {"taskIds": ["t"]}}},
        {
            "id": 1,
            "result": {
                "tools": [{"name": "a", "inputSchema": {}}],
                "instructions": "",
                "task": {"taskId": "t"},
            },
        },
    ]
    return [json.dumps({"jsonrpc": "2.0", **each}).encode() for each in messages]


def check(data):
    with suppress(answers.ServerError):
        answer = answers.read_answer(data)
        answers.run_of(answer), answers.end_of_task(answer, "tasks/get")
        if "tools" in answers.screened_keys(answer, ""):
            for definition in answers.definitions_of(answer["result"]["tools"]):
                assert definition.name.encode() and answers.unpacked(definition.packed)
    try:
        message = read_message(data)
    except MessageError as error:
        assert json.loads(error_answer(error))["error"]["message"]
        return
    (line,) = one_line(data).splitlines()
    lenient = {key.casefold(): value for key, value in json.loads(line, parse_int=str).items()}
    assert lenient.get("method", "") == message.method
    message.task_ids(), progress(message, 1, ""), failure(message, "")
    if message.method == CALL:
        assert {key.casefold(): value for key, value in lenient["params"].items()}["name"] == message.tool
        assert message.masked(["to"]).arguments.get("to", "[REDACTED]") == "[REDACTED]"
