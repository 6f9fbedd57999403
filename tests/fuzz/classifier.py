"""The classifier and the judge's briefing. An input is a shell command, or a tool's name, a NUL and arguments."""

import json
from unittest.mock import patch

from holdgate.engine.judge.routing import briefing_for
from holdgate.engine.shell import classify, parse
from holdgate.engine.tools.names import HARNESS_TOOLS
from holdgate.schemas.calls import Reading
from tests.engine.policy.support import inspector, policy, rule
from tests.engine.shell.cases import labelled, shell
from tests.fuzz.samples import MARKER
from tests.fuzz.verdicts import check_evaluation

WORDS = [
    *(
        MARKER,
        f" --{MARKER}",
        "$(",
        "${",
        "$((",
        "`",
        "<<E\n",
        "\nE\n",
        "<<<",
        "<(",
        ">&",
        "&&",
        "||",
        "[[ ",
        " ]]",
    ),
    *(
        "$'\\x",
        "\\U",
        "\\\n",
        "{a,b}",
        "{1..3}",
        "[z-a]",
        "[!",
        "**",
        "~",
        "../",
        "\u00b2",
        "\ufdd0",
        "\\ud800",
        "\\u0000",
    ),
    *(
        "for a in ",
        "; do ",
        "; done",
        "case ",
        "eval ",
        "sh -c ",
        "sudo ",
        "env ",
        "xargs ",
        "printf ",
        "cd ",
        " -- ",
    ),
]
_POLICY = policy(inspector(rule("reject", "Bash.git.push"), default="escalate"))
_ARGUMENTS = {
    "Read": {"file_path": f"~/{MARKER}/{{a,b}}", "size_bytes": 5},
    "Grep": {"pattern": MARKER, "path": "..", "glob": "*.[a-z],!b"},
    "Edit": {"edits": [{"path": MARKER}], "patch": "*** Update File: .claude/a\n"},
    "shell": {"action": {"command": ["sh", "-c", MARKER], "env": {"A": "b"}, "workdir": "/"}},
    "PowerShell": {"command": f"Remove-Item -r C:\\{MARKER}"},
}


def seeds():
    commands = [case["command"] for case in labelled("commands")[::3]]
    commands += [f"{program} {MARKER}" for program in ("", "git", "npm", "sudo", "docker", "git stash")]
    commands += [opening * 200 + "ls" + ")" * 200 for opening in ("$(", "cat <(", "(")]
    calls = [f"{name}\0{json.dumps(arguments)}" for name, arguments in _ARGUMENTS.items()]
    return [text.encode() for text in commands + calls]


def walk_within_bounds(*arguments):
    """`examine` also catches RecursionError. Our own bounds must stop a walk before that does."""
    try:
        parse.walk(*arguments)
    except RecursionError as error:
        raise AssertionError("only the interpreter's limit stopped the walk") from error


def check(data):
    text = data.decode(errors="replace")
    name, _, arguments = text.partition("\0")
    reading = Reading(name, arguments) if name.lower() in HARNESS_TOOLS else shell(text)
    with patch.object(classify, "walk", walk_within_bounds):
        evaluation = check_evaluation(_POLICY, reading)
    [found] = evaluation.assessments[0].classifications
    assert found.parts and found.why
    if found.label == "read":
        assert all(part.read for part in found.parts)
        assert not (found.floor or found.sensitive or found.opaque or found.steering)
    if found.floor == "destructive":
        assert evaluation.verdict == "reject"
    briefing = briefing_for(reading, found, "pi", "interactive", "/home/dev/shop")
    assert json.dumps(briefing.state)
