"""What became of each released MCP call, and the tickets by which its key goes on with it."""

from holdgate.engine.directory import Directory
from holdgate.engine.state import OrgState
from holdgate.schemas.commands import CheckTickets, Inspect, RefusedCall, Reply, ReportRun, ReportTask
from holdgate.schemas.events import Event, LaterFact, TicketIssued, TicketSpent
from holdgate.schemas.mcp import McpCall, Ticket

EXECUTION = "execution"
"""The kind of later fact."""
MOST_TICKETS = 10_000
"""Of one org. Past that the oldest go."""


def report(command: ReportRun, now: int) -> list[Event]:
    fact = LaterFact(
        at=now,
        agent=command.agent,
        request_id=command.request_id,
        kind=EXECUTION,
        outcome=command.execution,
        detail=command.detail,
        duration_ms=command.duration_ms,
        command_id=command.id,
        not_after=command.not_after,
    )
    return [fact, TicketIssued(at=now, org=command.org, ticket=command.ticket)] if command.ticket else [fact]


def report_task(org: OrgState, command: ReportTask, now: int) -> list[Event]:
    """A client may ask after a task that has ended any number of times, and only the first is recorded."""
    ticket = _valid(org, command.ticket, now)
    if not (ticket and ticket.request_id):
        return []
    fact = LaterFact(
        at=now,
        agent=command.agent,
        request_id=ticket.request_id,
        kind=EXECUTION,
        outcome=command.execution,
        detail="its task was seen to have ended",
        duration_ms=max(now - ticket.at, 0),
    )
    return [fact, TicketIssued(at=now, org=command.org, ticket=ticket.model_copy(update={"request_id": ""}))]


def go_on(org: OrgState, command: Inspect, call: McpCall, now: int, directory: Directory) -> list[Event]:
    """Releases the round that a server asked for, once. Without a ticket it is judged as a new call."""
    ticket, agent = _valid(org, call.ticket, now), command.agent
    if not ticket or directory.policy_changed_since(
        agent.org, agent.group, agent.name, ticket.control_position
    ):
        return []
    detail = "it was sent again, with the input that the server asked for"
    return [
        TicketSpent(
            at=now, org=command.org, ticket=ticket, command_id=command.id, not_after=command.not_after
        ),
        LaterFact(
            at=now,
            agent=agent,
            request_id=ticket.request_id,
            kind=EXECUTION,
            outcome="unknown",
            detail=detail,
        ),
    ]


def answer(org: OrgState, command: CheckTickets | ReportTask, now: int) -> Reply:
    if isinstance(command, ReportTask):
        ticket = _valid(org, command.ticket, now)
        return Reply(id=command.id, status="done" if ticket and not ticket.request_id else "unknown")
    unknown = [index for index, key in enumerate(command.keys) if not _valid(org, key, now)]
    return Reply(
        id=command.id, status="done", refused_calls=[RefusedCall(call=at, reason="") for at in unknown]
    )


def keep(org: OrgState, event: TicketIssued) -> None:
    tickets = org.tickets
    tickets[event.ticket.key] = event.ticket
    while len(tickets) > MOST_TICKETS or (tickets and next(iter(tickets.values())).until <= event.at):
        tickets.popitem(last=False)


def spend(org: OrgState, event: TicketSpent) -> Reply:
    ticket = event.ticket
    org.tickets.pop(ticket.key, None)
    return Reply(
        id=event.command_id, status="allowed", approval_id=ticket.request_id, redactions=ticket.redactions
    )


def _valid(org: OrgState, key: str, now: int) -> Ticket | None:
    ticket = org.tickets.get(key)
    return ticket if ticket and now < ticket.until else None
