"""`holdgate classify`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter

from holdgate.infra.cli.output import print_json
from holdgate.schemas.calls import Reading

_MAX_LINE_BYTES = 16 << 20


def classify(
    *, json_lines: Annotated[bool, Parameter(name="--json", show=False, negative="")] = True
) -> None:
    """Label shell commands as read, ask or floor. Needs no server, and runs nothing.

    Reads one JSON object a line on standard input, with "command" and optionally "cwd".
    Writes one line of "label", "types" and "why" for each.
    """
    from holdgate.engine import tools

    for line in _lines():
        try:
            arguments, cwd = _read(line)
        except ValueError as error:
            print_json({"label": "ask", "types": ["Bash"], "why": f"bad line: {error}"}, indent=None)
            continue
        found = tools.classify(Reading("Bash", arguments), cwd)
        types = [part.type for part in found.parts]
        print_json({"label": found.label, "types": types, "why": found.why}, indent=None)


def _lines() -> Iterator[bytes]:
    """A line over the limit is cut just past it."""
    while line := sys.stdin.buffer.readline(_MAX_LINE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(_MAX_LINE_BYTES)
        yield line


def _read(line: bytes) -> tuple[str, str]:
    """The shell tool's arguments and the working directory. Other keys are ignored."""
    if len(line) > _MAX_LINE_BYTES:
        raise ValueError(f"longer than {_MAX_LINE_BYTES >> 20} MiB")
    try:
        pairs = json.loads(line, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        raise ValueError("not valid JSON") from None
    if not isinstance(pairs, tuple):
        raise ValueError("not a JSON object")
    commands = [value for key, value in pairs if key == "command"]
    cwd = dict(pairs).get("cwd", "")
    if len(commands) != 1 or not isinstance(commands[0], str):
        raise ValueError('"command" must be given once, as a string')
    if not isinstance(cwd, str):
        raise ValueError('"cwd" must be a string')
    return json.dumps({"command": commands[0]}), cwd
