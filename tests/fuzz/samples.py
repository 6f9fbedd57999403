"""What the targets share: response bodies to start from, and the marker that stands for argument text."""

import re
from pathlib import Path

from tests.proxy.wire import bodies as b

MARKER = "zq7marker"
FORMATS = ("anthropic", "chat", "responses")
ARGUMENTS = f'{{"amount":5000.10,"payee":{{"card":"{MARKER}"}},"cards":[{{"card":1}},"\\ud83d\\ude00"]}}'

WIRE_WORDS = [
    *("data: ", "event: ", "\n\n", "\r\n", "\r", "\ufeff", "data: [DONE]\n\n", ": \n", "id: 1\n"),
    *("null", "true", "-1", "1e999", "NaN", "{}", "[]", '""', "\\ud800", "\\u005f", "\\u0000", "\u017f"),
    *(
        f'"{word}"'
        for source in sorted((Path(__file__).parents[2] / "proxy" / "wire").rglob("*.py"))
        for word in re.findall(r'"([A-Za-z_.]{2,40})"', source.read_text())
    ),
]


def responses():
    quirks = Path(b.__file__).with_name("quirks")
    shell = {"type": "shell_call", "id": "s", "action": {"commands": [MARKER]}}
    wrapped = f'{{"tool_uses":[{{"recipient_name":"functions.pay","parameters":{ARGUMENTS}}}]}}'
    custom = {"type": "custom", "custom": {"name": "run", "input": MARKER}}
    legacy = {"name": "pay", "arguments": ARGUMENTS}
    result = {"type": "mcp_tool_result", "tool_use_id": "t_pay"}
    return [
        *(path.read_bytes() for path in sorted(quirks.iterdir()) if path.suffix in (".json", ".sse")),
        *(b.whole_call(name, ARGUMENTS) for name in FORMATS),
        *(
            b.streamed_call(name, [ARGUMENTS[:5], ARGUMENTS[5:9], ARGUMENTS[9:20], ARGUMENTS[20:]])
            for name in FORMATS
        ),
        b.encode(
            b.completion({"tool_calls": [b.function("parallel", wrapped), custom]}, {"function_call": legacy})
        ),
        b.encode(b.completion({"executed_tools": [{"type": "search", "arguments": ARGUMENTS}]})),
        b.encode(
            b.message(b.tool_use(type="mcp_tool_use", server_name="s"), result, {"type": "new", "card": 1})
        ),
        b.encode(
            b.response(
                shell, {"type": "computer_call", "actions": [{"card": 1}]}, {"type": "program", "code": "x"}
            )
        ),
        b.sse(
            b.added(shell),
            b.event("shell_call_command.delta", command_index=0, delta="ls"),
            b.completed(shell),
        ),
    ]
