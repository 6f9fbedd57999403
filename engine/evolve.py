"""How events change state."""

from holdgate.engine.audit import HASH_BYTES
from holdgate.engine.state import Hold, OrgState, State
from holdgate.schemas.commands import Reply
from holdgate.schemas.events import Checkpointed, Decided, Ended, Event, Final, Held

ENDED_KEPT_MS = 24 * 3600 * 1000
ENDED_KEPT_COUNT = 1000
ENDED_KEPT_AT_LEAST_MS = 120_000
"""Longer than any command may be repeated or a proxy takes to ask, whatever the count."""


def evolve(state: State, event: Event) -> State:
    """Changes `state` in place, since a copy for each event would cost more than the decision."""
    state.time = max(state.time, event.at)
    answered = state.answered
    while answered and next(iter(answered.values()))[0] < state.time:
        answered.popitem(last=False)

    if isinstance(event, Final):
        org = _org(state, event.request.agent.org)
        org.chain_length = event.chain_position + len(event.chain) // HASH_BYTES - 2
        org.chain_head = event.chain[-HASH_BYTES:].hex()
    match event:
        case Decided():
            reply = Reply(
                id=event.request.id,
                status=event.outcome,
                detail=event.detail,
                fault=event.fault,
                redactions=event.redactions,
            )
            answered[reply.id] = (event.not_after, reply)
        case Held():
            _org(state, event.request.agent.org).holds[event.request.id] = Hold(event.request, event.terms)
        case Ended():
            _end(_org(state, event.request.agent.org), event)
            if event.command_id:
                answered[event.command_id] = (event.not_after, Reply(id=event.command_id, status="done"))
        case Checkpointed():
            _org(state, event.org).signed_length = event.position
    return state


def _org(state: State, name: str) -> OrgState:
    if name not in state.orgs:
        state.orgs[name] = OrgState()
    return state.orgs[name]


def _end(org: OrgState, event: Ended) -> None:
    del org.holds[event.request.id]
    org.ended[event.request.id] = event
    while True:
        age = event.at - next(iter(org.ended.values())).at
        if age <= (ENDED_KEPT_AT_LEAST_MS if len(org.ended) > ENDED_KEPT_COUNT else ENDED_KEPT_MS):
            return
        org.ended.popitem(last=False)
