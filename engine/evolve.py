"""How events change state."""

from collections.abc import Callable
from typing import Any

from holdgate.engine.audit import HASH_BYTES
from holdgate.engine.holds import deliveries, passes
from holdgate.engine.judge.warmup import Trust
from holdgate.engine.mcp import pins, rejoining, runs
from holdgate.engine.refused_calls import refused_calls
from holdgate.engine.state import Delivery, Hold, OrgState, StandingGrant, State
from holdgate.schemas.commands import Reply
from holdgate.schemas.durations import DAY_MS
from holdgate.schemas.events import (
    Checkpointed,
    Decided,
    Declined,
    DeliveryChanged,
    Ended,
    Event,
    Final,
    GrantRevoked,
    Held,
    Judged,
    LaterFact,
    Remembered,
    Request,
    TicketIssued,
    TicketSpent,
    ToolsAccepted,
    ToolsForgotten,
    ToolsSeen,
    Voted,
)

ENDED_KEPT_MS = DAY_MS
ENDED_KEPT_COUNT = 1000
ENDED_KEPT_AT_LEAST_MS = 120_000
"""Longer than any command may be repeated or a proxy takes to ask, whatever the count."""
SESSIONS_KEPT = 10_000


def evolve(state: State, event: Event) -> State:
    """Changes `state` in place, since a copy for each event would cost more than the decision."""
    if event.at > state.time:
        state.time, answered = event.at, state.answered
        while answered and next(iter(answered.values()))[0] < state.time:
            answered.popitem(last=False)
    if change := _CHANGES.get(type(event)):
        change(state, event)
    if state.histories:
        state.histories.take(event)
    return state


def _decided(state: State, event: Decided) -> None:
    org = _org(state, event.request.agent.org)
    _extend_chain(org, event)
    _mark_session(org, event.request)
    for use in event.grant_uses:
        org.grants[use.grant_id].used += 1
    for spent in event.pass_uses:
        org.passes.pop(spent.pass_id, None)
    reply = Reply(
        id=event.request.id,
        status=event.outcome,
        detail=event.detail,
        fault=event.fault,
        redactions=event.redactions,
        refused_calls=refused_calls(event),
    )
    state.answered[reply.id] = (event.not_after, reply)


def _held(state: State, event: Held) -> None:
    org = _org(state, event.request.agent.org)
    org.holds[event.request.id] = Hold(event.request, event.terms, list(event.notes))
    if event.custody:
        id = event.request.id
        org.deliveries[id] = Delivery(event.custody, event.rejoin_ms, holder=id)
        if event.custody.call:
            rejoining.index(org, id, org.deliveries[id], event.custody.call.tag)
    _mark_session(org, event.request)
    org.usage = org.usage_on(event.at)
    org.usage.judged += len(event.terms.judge_tasks)


def _judged(state: State, event: Judged) -> None:
    org = _org(state, event.request.agent.org)
    org.holds[event.request.id].notes.append(event.note)
    if event.note.applied == "allow":
        org.usage = org.usage_on(event.at)
        org.usage.cleared[event.request.agent.key_id] += 1


def _voted(state: State, event: Voted) -> None:
    _org(state, event.request.agent.org).holds[event.request.id].votes.append(event.vote())
    state.answered[event.command_id] = (event.not_after, Reply(id=event.command_id, status="done"))


def _declined(state: State, event: Declined) -> None:
    reply = Reply(id=event.command_id, status="conflict", detail=event.detail)
    state.answered[reply.id] = (event.not_after, reply)


def _revoked(state: State, event: GrantRevoked) -> None:
    _org(state, event.grant.org).grants[event.grant.id].revoked = True


def _ended(state: State, event: Ended) -> None:
    org = _org(state, event.request.agent.org)
    _extend_chain(org, event)
    if event.command_id:
        state.answered[event.command_id] = (event.not_after, Reply(id=event.command_id, status="done"))
    count_trust(org, event)
    if event.grant:
        org.grants = {
            id: each for id, each in org.grants.items() if event.at < each.grant.expires_at + ENDED_KEPT_MS
        }
        org.grants[event.grant.id] = StandingGrant(event.grant)
    if org.passes or event.only:
        _renew_passes(org, event)
    del org.holds[event.request.id]
    org.ended[event.request.id] = event
    if delivery := org.deliveries.get(event.request.id):
        deliveries.after_ending(delivery, event)
    _forget_old_endings(org, event.at)


def _forget_old_endings(org: OrgState, now: int) -> None:
    old: list[str] = []
    for id, ended in org.ended.items():
        crowded = len(org.ended) - len(old) > ENDED_KEPT_COUNT
        if now - ended.at <= (ENDED_KEPT_AT_LEAST_MS if crowded else ENDED_KEPT_MS):
            break
        if not (id in org.deliveries and org.deliveries[id].awaited):
            old.append(id)
    for id in old:
        del org.ended[id]
        if delivery := org.deliveries.pop(id, None):
            rejoining.forget(org, id, delivery)


def _delivery_changed(state: State, event: DeliveryChanged) -> None:
    org = _org(state, event.org)
    delivery = org.deliveries[event.request_id]
    delivery.holder, delivery.until = event.holder, event.until
    delivery.outcome, delivery.why = event.outcome, event.why
    if event.tag:
        rejoining.index(org, event.request_id, delivery, event.tag)
    if event.command_id:
        state.answered[event.command_id] = (event.not_after, deliveries.acknowledgement(org, event))


def _renew_passes(org: OrgState, event: Ended) -> None:
    for use in event.terms.passes:
        if event.outcome == "approved" or use.call in event.approved_calls():
            org.passes.pop(use.pass_id, None)
    org.passes = {id: each for id, each in org.passes.items() if event.at < each.expires_at}
    org.passes |= passes.issued_by(event)


def count_trust(org: OrgState, event: Ended) -> None:
    if event.outcome in ("approved", "denied"):
        for note in event.notes:
            approved = event.outcome == "approved" or note.call in event.approved_calls()
            for tool_type in note.types if note.opinion.choice == "allow" else ():
                trust = org.trust.setdefault(tool_type, Trust())
                trust.agreed += approved
                trust.overruled += not approved


def _later_fact(state: State, event: LaterFact) -> None:
    _extend_chain(_org(state, event.agent.org), event)
    if event.command_id:
        state.answered[event.command_id] = (event.not_after, Reply(id=event.command_id, status="done"))


def _ticket_issued(state: State, event: TicketIssued) -> None:
    runs.keep(_org(state, event.org), event)


def _ticket_spent(state: State, event: TicketSpent) -> None:
    state.answered[event.command_id] = (event.not_after, runs.spend(_org(state, event.org), event))


def _tools_changed(state: State, event: ToolsSeen | ToolsAccepted | ToolsForgotten) -> None:
    pins.apply(_org(state, event.org), event)


def _remembered(state: State, event: Remembered) -> None:
    state.answered[event.request.id] = (event.not_after, Reply(id=event.request.id, status="allowed"))


def _checkpointed(state: State, event: Checkpointed) -> None:
    _org(state, event.org).signed_length = event.position


_CHANGES: dict[type[Event], Callable[[State, Any], None]] = {
    Decided: _decided,
    Held: _held,
    Judged: _judged,
    Voted: _voted,
    Declined: _declined,
    Ended: _ended,
    GrantRevoked: _revoked,
    Checkpointed: _checkpointed,
    LaterFact: _later_fact,
    Remembered: _remembered,
    DeliveryChanged: _delivery_changed,
    TicketIssued: _ticket_issued,
    TicketSpent: _ticket_spent,
    ToolsSeen: _tools_changed,
    ToolsAccepted: _tools_changed,
    ToolsForgotten: _tools_changed,
}


def _org(state: State, name: str) -> OrgState:
    if name not in state.orgs:
        state.orgs[name] = OrgState()
    return state.orgs[name]


def _extend_chain(org: OrgState, event: Final | LaterFact) -> None:
    org.chain_length = event.chain_position + len(event.chain) // HASH_BYTES - 2
    org.chain_head = event.chain[-HASH_BYTES:].hex()


def _mark_session(org: OrgState, request: Request) -> None:
    if request.marks or request.session in org.sessions:
        org.sessions[request.session] = org.sessions.pop(request.session, 0) | request.marks
        if len(org.sessions) > SESSIONS_KEPT:
            org.sessions.popitem(last=False)
