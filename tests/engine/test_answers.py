"""`done` is read from the state, and is never a default."""

import pytest

from holdgate.engine.decide import answer, decide
from holdgate.schemas import commands
from holdgate.schemas.commands import (
    Abandon,
    Attach,
    Checkpoint,
    Command,
    Deliver,
    Detach,
    Expire,
    Inspect,
    JudgeAnswer,
    Poll,
    ReadHistory,
    Refuse,
    Report,
    Resolve,
    Revoke,
    Sweep,
    Watch,
)
from holdgate.schemas.grants import GrantWish
from holdgate.schemas.judge import Opinion
from holdgate.schemas.mcp import Definition, Server
from tests.support.checks import JudgedEngine, bash
from tests.support.engine import BOT, Engine, call
from tests.support.org import policy_of

KINDS = [kind for kind in vars(commands).values() if isinstance(kind, type) and Command in kind.__mro__[1:]]
SHOP, PINNED = Server(name="shop"), Definition(name="", digest="d", packed=b"p")
FIELDS = {
    Inspect: {"agent": BOT, "source": "chat", "sealed": b"", "digest": b"", "timeout_ms": 1, "hold_quota": 1},
    Refuse: {"agent": BOT, "source": "chat", "fault": "unreadable", "detail": ""},
    Resolve: {"approval_id": "h1", "approve": True, "by": "olga"},
    Revoke: {"grant_id": "g1", "by": "olga"},
    Report: {"approval_id": "h1", "key_id": "k1", "outcome": "denied"},
    JudgeAnswer: {"request_id": "h1", "call": 0, "opinion": Opinion()},
    Abandon: {"approval_id": "h1", "detail": "gone"},
    Expire: {"approval_id": "h1"},
    Poll: {"approval_ids": ["h1"]},
    Checkpoint: {},
    Attach: {"key_id": "k1", "approval_ids": ["h1"], "resent_ids": ["h1"]},
    Detach: {"approval_id": "h1", "holder": "h1", "detail": "gone"},
    Watch: {"approval_id": "h1", "key_id": "k1", "for_ms": 1},
    Deliver: {"approval_id": "h1", "key_id": "k1", "holder": "h1"},
    Sweep: {"approval_id": "h1"},
    ReadHistory: {"query": b""},
    commands.Cancel: {"tag": "t"},
    commands.ReportRun: {
        "agent": BOT,
        "request_id": "h1",
        "execution": "ran",
        "detail": "",
        "duration_ms": 1,
    },
    commands.ReportTask: {"agent": BOT, "ticket": "t", "execution": "ran"},
    commands.SeeTools: {"agent": BOT, "server": SHOP, "definitions": [], "page": "first", "has_more": False},
    commands.AcceptTools: {"server": SHOP, "definitions": [], "by": "adam"},
    commands.ForgetTools: {"server": SHOP, "by": "adam"},
}
ONLY_READ = (commands.CheckTickets, commands.ReadTool)
UNDONE = {
    Checkpoint: "conflict",
    commands.AcceptTools: "conflict",
    commands.ForgetTools: "conflict",
    commands.SeeTools: "refused",
}


@pytest.fixture
def engine():
    return Engine(policy_of({"tool": "pay", "verdict": "escalate"}))


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind not in ONLY_READ], ids=lambda kind: kind.__name__
)
def test_no_command_is_done_before_it_has_had_its_effect(engine, kind):
    engine.inspect(call("search"))
    engine.run(
        engine.command(
            commands.SeeTools, **FIELDS[commands.SeeTools] | {"page": "instructions", "definitions": [PINNED]}
        )
    )
    command = engine.command(kind, **FIELDS[kind])
    decide(engine.state, command, engine.now, engine.context)
    (reply,) = answer(engine.state, command)
    assert reply.status == UNDONE.get(kind, "unknown")


def test_a_type_of_command_that_nothing_handles_is_an_error(engine):
    command = engine.command(Command)
    with pytest.raises(TypeError, match="nothing decides"):
        decide(engine.state, command, engine.now, engine.context)
    with pytest.raises(TypeError, match="nothing answers"):
        answer(engine.state, command)


def test_a_revocation_is_done_once_its_grant_is_revoked(engine):
    wish = GrantWish(id="g1", duration_ms=60_000, uses=None, condition=b"")
    engine.resolve(engine.inspect(call("pay")), grant=wish)
    attempts = [{"org": "globex"}, {"not_after": engine.now - 1}, {}, {}]
    statuses = [engine.run(engine.command(Revoke, **FIELDS[Revoke], **each)).status for each in attempts]
    assert statuses == ["unknown", "conflict", "done", "done"]


def test_giving_up_is_done_only_where_nobody_decided(engine):
    open_hold, approved = engine.inspect(call("pay")), engine.inspect(call("pay"))
    engine.resolve(approved)
    assert engine.run(engine.command(Expire, approval_id=open_hold.id)).status == "conflict"
    assert engine.run(engine.command(Abandon, approval_id=approved.id, detail="gone")).status == "conflict"
    assert engine.run(engine.command(Abandon, approval_id=open_hold.id, detail="gone")).status == "done"


def test_the_judges_answer_is_done_only_where_its_call_has_a_note():
    engine = JudgedEngine(policy_of({"tool": "Bash.cat", "verdict": "judge"}))
    held = engine.check(bash("cat notes.txt"))
    answers = (engine.command(JudgeAnswer, request_id=held.id, call=n, opinion=Opinion()) for n in (1, 0))
    assert [engine.run(command).status for command in answers] == ["conflict", "done"]
