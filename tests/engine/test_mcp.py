"""What time and limits do to an MCP call's hold, its tickets and an org's pins."""

import pytest
from mcp_types import methods

from holdgate.engine.mcp import messages, pins, runs
from holdgate.schemas.commands import CheckTickets, Deliver, Detach, Expire, ReportRun, SeeTools
from holdgate.schemas.custody import Custody
from holdgate.schemas.durations import DAY_MS
from holdgate.schemas.mcp import Definition, McpCall, Server, Ticket
from tests.support.engine import BOT, Engine, call
from tests.support.org import policy_of

SHOP = Server(name="shop")
POLICY = policy_of({"tool": "pay", "verdict": "escalate"})
DEADLINE_MS, WINDOW_MS = 600_000, 30_000


@pytest.fixture
def engine():
    return Engine(POLICY)


def pay(engine, digest="d", ticket=""):
    custody = Custody(
        place="client",
        call=McpCall(server=SHOP, tool="pay", digest=digest, tag=f"t{engine.now}", ticket=ticket),
    )
    return engine.inspect(call("pay"), custody=custody, timeout_ms=DEADLINE_MS, rejoin_window_ms=WINDOW_MS)


def left(engine):
    held = pay(engine)
    engine.run(engine.command(Detach, approval_id=held.id, holder=held.id, detail="gone"))
    return held


def issue(engine, key):
    ticket = Ticket(
        key=key,
        request_id="r",
        at=engine.now,
        until=engine.now + 1000,
        control_position=engine.directory.position,
        redactions=[],
    )
    fields = {"agent": BOT, "request_id": "r", "execution": "unknown", "detail": "", "duration_ms": 0}
    engine.run(engine.command(ReportRun, **fields, ticket=ticket))


def see(engine, *names, page="first", has_more=False):
    definitions = [Definition(name=name, digest="d", packed=b"p") for name in names]
    return engine.run(
        engine.command(
            SeeTools, agent=BOT, server=SHOP, definitions=definitions, page=page, has_more=has_more
        )
    )


@pytest.mark.parametrize(("approve", "status"), [(True, "approved"), (False, "denied")])
def test_an_outcome_waits_for_its_client_until_the_deadline(engine, approve, status):
    held = left(engine)
    engine.resolve(held, approve)
    engine.now += DEADLINE_MS - 1
    assert pay(engine).status == status
    engine.now += 1
    assert pay(engine).status == "pending"
    assert (
        engine.run(engine.command(Deliver, approval_id=held.id, key_id="k1", holder="x")).status == "conflict"
    )


def test_a_denial_that_was_told_stands_only_for_the_rejoin_window(engine):
    engine.resolve(left(engine), approve=False)
    for step, status in ((1, "denied"), (WINDOW_MS - 1, "denied"), (1, "pending")):
        engine.now += step
        assert pay(engine).status == status


def test_a_hold_with_no_client_expires_and_is_forgotten_whole(engine):
    held = left(engine)
    for _ in range(40):
        engine.now += 1
        assert pay(engine).approval_id == held.id
    assert len(engine.state.org("acme").calls) <= 17
    engine.now += DEADLINE_MS
    engine.run(engine.command(Expire, approval_id=held.id))
    assert pay(engine).status == "expired"
    engine.now += 2 * DAY_MS
    engine.resolve(engine.inspect(call("pay")))
    assert engine.state.org("acme").calls == {}


@pytest.mark.parametrize(
    "lapse",
    [
        lambda engine: engine.set_policy(policy_of(default="ask")),
        lambda engine: setattr(engine, "now", engine.now + 1000),
    ],
)
def test_a_ticket_ends_with_its_time_or_its_policy(engine, lapse):
    for key in "ab":
        issue(engine, key)
    assert pay(engine, ticket="a").status == "allowed"
    lapse(engine)
    assert pay(engine, ticket="b").status == "pending"


def test_the_oldest_tickets_make_room(engine, monkeypatch):
    monkeypatch.setattr(runs, "MOST_TICKETS", 2)
    for key in "abc":
        issue(engine, key)
    assert [
        each.call for each in engine.run(engine.command(CheckTickets, keys=list("abc"))).refused_calls
    ] == [0]


def test_a_first_listing_that_is_never_finished_does_not_stay_open(engine):
    see(engine, "a", has_more=True)
    engine.now += 299_999
    assert not see(engine, "b", page="further", has_more=True).refused_calls
    engine.now += 1
    assert see(engine, "c", page="further").refused_calls


def test_past_an_orgs_limit_a_list_is_refused_and_nothing_is_pinned(engine, monkeypatch):
    monkeypatch.setattr(pins, "MOST_TOOLS", 2)
    assert (see(engine, *"abc").status, engine.events) == ("refused", [])
    assert see(engine, *"ab").status == "done"


def test_every_method_that_the_official_package_knows_is_known():
    assert set(methods.SPEC_CLIENT_METHODS) <= messages.REQUESTS
    assert set(methods.SPEC_CLIENT_NOTIFICATION_METHODS) <= messages.NOTIFICATIONS
