"""How a hold ends: by a person, by its deadline, or because nobody waits for it."""

from holdgate.engine.state import Hold, OrgState, State
from holdgate.schemas.commands import Abandon, Expire, Reply, Resolve
from holdgate.schemas.events import Ended, Event, Outcome


def resolve(state: State, command: Resolve, now: int) -> list[Event]:
    hold = state.org(command.org).holds.get(command.approval_id)
    if hold is None:
        return []
    if now >= hold.terms.deadline:
        return [_expired(hold, now)]
    ended = Ended(
        at=now,
        request=hold.request,
        terms=hold.terms,
        outcome="approved" if command.approve else "denied",
        detail="" if command.approve else "tool call denied by operator",
        via="operator",
        decided_by=command.by,
        command_id=command.id,
        not_after=command.not_after,
        note=command.note,
    )
    return [ended]


def give_up(state: State, command: Abandon | Expire, now: int) -> list[Event]:
    hold = state.org(command.org).holds.get(command.approval_id)
    if hold is None:
        return []
    if now >= hold.terms.deadline:
        return [_expired(hold, now)]
    return [_unattended(hold, now, "abandoned", command.detail)] if isinstance(command, Abandon) else []


def standing(org: OrgState, approval_id: str) -> Reply:
    """What to tell whoever waits on a hold."""
    if approval_id in org.holds:
        return Reply(id=approval_id, status="pending", deadline=org.holds[approval_id].terms.deadline)
    if approval_id in org.ended:
        ended = org.ended[approval_id]
        return Reply(id=approval_id, status=ended.outcome, detail=ended.detail, note=ended.note)
    return Reply(id=approval_id, status="unknown", detail="the hold is not on record")


def why_not_resolved(org: OrgState, command: Resolve) -> Reply:
    ended = org.ended.get(command.approval_id)
    if ended is None:
        return Reply(id=command.id, status="unknown", detail="no such approval")
    by = f" by {ended.decided_by}" if ended.decided_by else ""
    return Reply(id=command.id, status="conflict", detail=f"this approval is already {ended.outcome}{by}")


def _expired(hold: Hold, now: int) -> Ended:
    return _unattended(hold, now, "expired", "approval timed out")


def _unattended(hold: Hold, now: int, outcome: Outcome, detail: str) -> Ended:
    return Ended(at=now, request=hold.request, terms=hold.terms, outcome=outcome, detail=detail, via="")
