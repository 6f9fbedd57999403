"""Commands in, events out. The worker, the embedded runner and the simulation all call this."""

from holdgate.engine import audit, inspection
from holdgate.engine.context import Context
from holdgate.engine.history import queries
from holdgate.engine.history.histories import Histories
from holdgate.engine.holds import approvals, deliveries, grants
from holdgate.engine.judge import clearing
from holdgate.engine.mcp import pins, rejoining, runs
from holdgate.engine.state import OrgState, State
from holdgate.schemas.commands import (
    Abandon,
    AcceptTools,
    Attach,
    Cancel,
    Checkpoint,
    CheckTickets,
    Command,
    Deliver,
    Detach,
    Expire,
    ForgetTools,
    Inspect,
    JudgeAnswer,
    Poll,
    ReadHistory,
    ReadTool,
    Refuse,
    Reply,
    Report,
    ReportRun,
    ReportTask,
    Resolve,
    Revoke,
    SeeTools,
    Sweep,
    Watch,
)
from holdgate.schemas.events import RELEASING, Event, Held

LONGEST_REPEAT_MS = 90_000
"""A command that could be repeated for longer comes from a wrong clock, and would be remembered too long."""


def is_timely(command: Command, now: int) -> bool:
    return now <= command.not_after <= now + LONGEST_REPEAT_MS


def decide(state: State, command: Command, now: int, context: Context) -> list[Event]:
    """Changes nothing. `now` is never before `state.time`. A late or repeated command gives no event."""
    org = state.org(command.org)
    if not is_timely(command, now) or is_repeat(state, org, command):
        return []
    events = _events(org, state.histories, command, now, context)
    audit.link(org, events, context.policies.directory.generation)
    return events


def _events(
    org: OrgState, histories: Histories | None, command: Command, now: int, context: Context
) -> list[Event]:
    match command:
        case Inspect():
            events = inspection.take(org, histories, command, now, context)
            # Nobody is asked to approve a response that a crash of its proxy could still lose.
            return [] if type(events[0]) is Held and _is_unstored(command) else events
        case Refuse():
            return [inspection.refuse(command, now, context)]
        case Resolve():
            return approvals.resolve(org, command, now, context.policies.directory)
        case Revoke():
            return grants.revoke(org, command, now)
        case Report():
            return approvals.report(org, command, now)
        case JudgeAnswer():
            return clearing.take_answer(org, command, now, context)
        case Abandon() | Expire():
            return deliveries.give_up(org, command, now)
        case Attach():
            return deliveries.attach(org, command, now)
        case Detach():
            return deliveries.detach(org, command, now)
        case Watch():
            return deliveries.watch(org, command, now)
        case Deliver():
            return deliveries.deliver(org, command, now)
        case Checkpoint():
            return audit.checkpoint(command.org, org, now, context)
        case ReportRun():
            return runs.report(command, now)
        case ReportTask():
            return runs.report_task(org, command, now)
        case Cancel():
            return rejoining.cancel(org, command, now)
        case SeeTools():
            return pins.see(org, command, now)
        case AcceptTools():
            return pins.accept(org, command, now)
        case ForgetTools():
            return pins.forget(org, command, now)
        case Poll() | Sweep() | ReadHistory() | CheckTickets() | ReadTool():
            return []
    raise TypeError(f"nothing decides {type(command).__name__}")


def _is_unstored(command: Inspect) -> bool:
    return command.custody is not None and command.custody.place == "unstored"


def is_repeat(state: State, org: OrgState, command: Command) -> bool:
    return command.id in state.answered or command.id in org.holds or command.id in org.ended


def answer(state: State, command: Command, now: int = 0) -> list[Reply]:
    """The replies to a command, read from the state after its events, so that a repeat gets the same.

    `done` means that the state shows the command's effect. No type of command has a default.
    """
    if command.id in state.answered:
        return [state.answered[command.id][1]]
    org = state.org(command.org)
    match command:
        case Inspect() if _is_unstored(command):
            return [Reply(id=command.id, status="unstored")]
        case Attach() | Detach() | Watch() | Deliver() | Sweep():
            return [deliveries.answer(org, command, max(now, state.time))]
        case Inspect() | Refuse():
            return [approvals.standing(org, command.id)]
        case Poll():
            return [approvals.standing(org, id) for id in command.approval_ids if id not in org.holds]
        case Resolve() | Report():
            return [approvals.why_not_ended(org, command)]
        case Revoke():
            return [_whether_revoked(org, command)]
        case JudgeAnswer():
            return [_whether_judged(org, command)]
        case Abandon() | Expire():
            return [_whether_given_up(org, command)]
        case ReadHistory():
            return [queries.answer(state.histories, command)]
        case SeeTools() | ReadTool() | AcceptTools() | ForgetTools():
            return [pins.answer(org, command, max(now, state.time))]
        case CheckTickets() | ReportTask():
            return [runs.answer(org, command, max(now, state.time))]
        case Cancel():
            return [rejoining.whether_cancelled(org, command)]
        case ReportRun():  # one that was recorded has its answer above
            return [Reply(id=command.id, status="unknown", detail="the report is not on record")]
        case Checkpoint():
            signed = org.signed_length == org.chain_length
            return [
                Reply(id=command.id, status="done" if signed else "conflict", detail=str(org.signed_length))
            ]
    raise TypeError(f"nothing answers {type(command).__name__}")


def _whether_revoked(org: OrgState, command: Revoke) -> Reply:
    standing = org.grants.get(command.grant_id)
    if standing is None:
        return Reply(id=command.id, status="unknown", detail="no such grant")
    if not standing.revoked:
        return Reply(id=command.id, status="conflict", detail="the grant was not revoked")
    return Reply(id=command.id, status="done")


def _whether_judged(org: OrgState, command: JudgeAnswer) -> Reply:
    hold = org.holds.get(command.request_id) or org.ended.get(command.request_id)
    if hold is None:
        return Reply(id=command.id, status="unknown", detail="the hold is not on record")
    if all(note.call != command.call for note in hold.notes):
        return Reply(id=command.id, status="conflict", detail="the call is not waiting for the judge")
    return Reply(id=command.id, status="done")


def _whether_given_up(org: OrgState, command: Abandon | Expire) -> Reply:
    standing = approvals.standing(org, command.approval_id)
    if standing.status == "unknown":
        return Reply(id=command.id, status="unknown", detail=standing.detail)
    delivery = org.deliveries.get(command.approval_id)
    uncollected = standing.status in RELEASING and delivery and delivery.outcome == "undelivered"
    if standing.status not in ("abandoned", "expired", "unanswered") and not uncollected:
        return Reply(id=command.id, status="conflict", detail=f"the hold is {standing.status}")
    return Reply(id=command.id, status="done")
