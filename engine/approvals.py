"""How a hold ends: by a person, by its deadline, or because nobody waits for it."""

from typing import Any

from holdgate.engine.state import Hold, OrgState
from holdgate.schemas.commands import Abandon, Expire, Reply, Report, Resolve
from holdgate.schemas.events import Ended, Event, Outcome, Via


def resolve(org: OrgState, command: Resolve, now: int) -> list[Event]:
    hold = org.holds.get(command.approval_id)
    if hold is None or hold.terms.kind != "approval":
        return []
    if now >= hold.terms.deadline:
        return [_expired(hold, now)]
    outcome: Outcome = "approved" if command.approve else "denied"
    detail = "" if command.approve else "tool call denied by operator"
    cause = {"decided_by": command.by, "command_id": command.id, "not_after": command.not_after}
    return [ending(hold, now, outcome, detail, "operator", note=command.note, **cause)]


def report(org: OrgState, command: Report, now: int) -> list[Event]:
    """A harness's word on its own prompt. It comes with the agent's key, so it never ends an approval."""
    hold = org.holds.get(command.approval_id)
    if hold is None or hold.terms.kind != "prompt" or hold.request.agent.key_id != command.key_id:
        return []
    if now >= hold.terms.deadline:
        return [_expired(hold, now)]
    return [
        ending(hold, now, command.outcome, "", "harness", command_id=command.id, not_after=command.not_after)
    ]


def give_up(org: OrgState, command: Abandon | Expire, now: int) -> list[Event]:
    hold = org.holds.get(command.approval_id)
    if hold is None:
        return []
    if now >= hold.terms.deadline:
        return [_expired(hold, now)]
    if isinstance(command, Expire):
        return []
    return [ending(hold, now, "unanswered" if hold.terms.kind == "prompt" else "abandoned", command.detail)]


def ending(hold: Hold, now: int, outcome: Outcome, detail: str, via: Via = "", **more: Any) -> Ended:
    more.setdefault("notes", hold.notes)
    return Ended(
        at=now, request=hold.request, terms=hold.terms, outcome=outcome, detail=detail, via=via, **more
    )


def standing(org: OrgState, approval_id: str) -> Reply:
    """What to tell whoever waits on a hold."""
    if approval_id in org.holds:
        return Reply(id=approval_id, status="pending", deadline=org.holds[approval_id].terms.deadline)
    if approval_id in org.ended:
        ended = org.ended[approval_id]
        return Reply(
            id=approval_id,
            status=ended.outcome,
            detail=ended.detail,
            note=ended.note,
            deadline=ended.terms.deadline,
        )
    return Reply(id=approval_id, status="unknown", detail="the hold is not on record")


def why_not_ended(org: OrgState, command: Resolve | Report) -> Reply:
    if ended := org.ended.get(command.approval_id):
        by = f" by {ended.decided_by}" if ended.decided_by else ""
        return Reply(
            id=command.id, status="conflict", detail=f"this {ended.terms.kind} is already {ended.outcome}{by}"
        )
    if isinstance(command, Report) and command.approval_id in org.holds:
        return Reply(
            id=command.id, status="conflict", detail="an operator decides this call, not the harness"
        )
    return Reply(id=command.id, status="unknown", detail="no such approval")


def _expired(hold: Hold, now: int) -> Ended:
    if hold.terms.kind == "prompt":
        return ending(hold, now, "unanswered", "the harness reported no answer")
    return ending(hold, now, "expired", "approval timed out")
