import json

import pytest

from holdgate.engine.judge.briefing import brief, holds_credentials
from holdgate.schemas.calls import Reading

TOKEN = "ghp_" + "zq" * 18


def briefed(arguments, cwd="/home/ada/shop", freeform=False):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, separators=(",", ":"))
    reading = Reading("Bash", text, freeform)
    return brief(
        reading,
        tool_type="Bash.ls",
        harness="pi",
        tier="interactive",
        cwd=cwd,
        classification={"label": "read"},
    )


def test_the_state_is_exactly_this():
    state = {
        "tool": "Bash.ls",
        "harness": "pi",
        "tier": "interactive",
        "cwd": "shop",
        "classification": {"label": "read"},
        "arguments": {"command": "ls /home/[user]/shop"},
    }
    assert briefed({"command": "ls /home/ada/shop"}) == (state, False)


@pytest.mark.parametrize(
    ("cwd", "sent"),
    [
        ("/srv/app/", "app"),
        ("C:\\Users\\ada\\shop", "shop"),
        ("c:\\users\\ada\\", "~"),
        ("/Users/ada", "~"),
        ("/home/ada/shop/..", "~"),
        ("/root", "~"),
        ("/", "/"),
        ("", ""),
        (f"/srv/{TOKEN}", "[redacted]"),
    ],
)
def test_only_the_last_part_of_the_directory_is_sent(cwd, sent):
    assert briefed({}, cwd).state["cwd"] == sent


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/Users/ada.l/x", "/Users/[user]/x"),
        ("C:\\Users\\Ada Lovelace\\x", "C:\\Users\\[user]\\x"),
        ("/home/ada;rm x", "/home/[user];rm x"),
        ("/home/../etc", "/home/../etc"),
    ],
)
def test_a_user_name_is_replaced_and_nothing_else(path, sent):
    assert briefed({"path": path}).state["arguments"] == {"path": sent}


@pytest.mark.parametrize(
    "arguments",
    [
        '{"command": "echo \\u0067hp_' + TOKEN[4:] + '"}',
        '{"command": "echo \\u0067hp_' + TOKEN[4:],
        '{"a": "x\\n' + TOKEN + '", "a": 1}',
        {"deep": [{"apiKey": "zqzq"}]},
        {"credentials": {"a": "zqzq"}},
        {"env": [{"name": "DB_PASSWORD", "value": "zqzq"}]},
        {"command": ["tool", "--password", "a zqzq"]},
        {TOKEN: 1},
    ],
)
def test_no_spelling_hides_a_secret(arguments):
    briefing = briefed(arguments)
    assert holds_credentials(
        Reading("tool", arguments if isinstance(arguments, str) else json.dumps(arguments))
    )
    assert "zqzq" not in json.dumps(briefing.state)


@pytest.mark.parametrize(
    "text", ['{"a": 1, "a": 2}', '{"a": 1e999}', '{"a": "\\ud800"}', "[" * 3000, "not json"]
)
def test_what_does_not_parse_faithfully_is_sent_as_text(text):
    assert briefed(text).state["arguments"] == text


def test_the_cut_is_at_6000_characters():
    assert not briefed("x" * 6000, freeform=True).cut
    over = briefed("x" * 6001, freeform=True)
    assert (over.cut, over.state["arguments"]) == (True, "x" * 6000)


def test_a_call_is_cut_if_it_is_too_long_before_or_after_redaction():
    assert briefed({"password": "x" * 6000}).cut
    grown = briefed({"command": "token=x " * 700})
    assert (grown.cut, len(grown.state["arguments"])) == (True, 6000)


@pytest.mark.parametrize("shift", range(0, 44, 4))
def test_half_a_secret_is_never_sent(shift):
    at_the_cut = "x" * (5945 + shift) + f" {TOKEN} " + "y " * 100
    # Redaction shrinks the start, which brings the end of what was read into view.
    at_the_end_of_reading = "token=" + "x" * (15_940 + shift) + f" {TOKEN} " + "y " * 100
    for command in (at_the_cut, at_the_end_of_reading):
        briefing = briefed({"command": command})
        assert briefing.cut
        assert "ghp" not in json.dumps(briefing.state)


def test_huge_arguments_are_sent_by_their_start():
    briefing = briefed({"command": "echo hello " * 700_000})
    assert briefing.cut
    assert briefing.state["arguments"] == ('{"command":"' + "echo hello " * 600)[:6000]
