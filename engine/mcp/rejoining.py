"""Finding the hold of an MCP call that is made again, or cancelled. Its client has the call, so nothing is stored."""

from dataclasses import replace

from holdgate.engine.holds import deliveries
from holdgate.engine.state import Delivery, OrgState
from holdgate.schemas.commands import Abandon, Cancel, Inspect, Reply
from holdgate.schemas.events import DeliveryChanged, Event, TicketIssued
from holdgate.schemas.mcp import McpCall, Ticket

CANCELLED = "its client cancelled it"

_TAGS_KEPT = 16
_EARLY_MS = 10_000


def rejoin(org: OrgState, command: Inspect, call: McpCall, now: int) -> list[Event]:
    """Nothing where the call is new. Equal calls at once share one hold, and so run once."""
    id = org.calls.get(call.digest, "")
    delivery, ended = org.deliveries.get(id), org.ended.get(id)
    if delivery is None or delivery.has_lapsed(now):
        return []
    changed = DeliveryChanged(
        at=now,
        org=command.org,
        request_id=id,
        holder=command.id,
        until=delivery.until if ended else 0,
        command_id=command.id,
        not_after=command.not_after,
    )
    if delivery.awaited:
        fact = deliveries.fact_about(
            org, id, now, deliveries.ATTACHMENT, "attached", "the call was made again"
        )
        return [replace(changed, tag=call.tag), fact]
    if ended and ended.outcome in deliveries.REMEMBERED_REFUSALS:  # once told, it stands only for the window
        until = min(delivery.until, now + ended.terms.rejoin_window_ms)
        return [replace(changed, until=until, outcome=delivery.outcome)]
    return []


def cancel(org: OrgState, command: Cancel, now: int) -> list[Event]:
    id = org.calls.get(command.tag, "")
    if not id and command.may_be_early:
        ticket = Ticket(
            key=command.tag, request_id="", at=now, until=now + _EARLY_MS, control_position=0, redactions=[]
        )
        return [TicketIssued(at=now, org=command.org, ticket=ticket)]
    abandon = Abandon(
        id=command.id, org=command.org, not_after=command.not_after, approval_id=id, detail=CANCELLED
    )
    return deliveries.give_up(org, abandon, now)


def whether_cancelled(org: OrgState, command: Cancel) -> Reply:
    delivery = org.deliveries.get(org.calls.get(command.tag, ""))
    if delivery is None:
        return Reply(id=command.id, status="done" if command.tag in org.tickets else "unknown")
    return Reply(id=command.id, status="done" if delivery.outcome == "undelivered" else "conflict")


def was_cancelled_early(org: OrgState, call: McpCall, now: int) -> bool:
    return call.tag in org.tickets and now < org.tickets[call.tag].until


def index(org: OrgState, id: str, delivery: Delivery, tag: str) -> None:
    if call := delivery.custody.call:
        org.calls[call.digest] = org.calls[tag] = id
        delivery.tags = [*(each for each in delivery.tags if each != tag), tag]
        _drop(org, id, delivery.tags[:-_TAGS_KEPT])
        del delivery.tags[:-_TAGS_KEPT]


def forget(org: OrgState, id: str, delivery: Delivery) -> None:
    if call := delivery.custody.call:
        _drop(org, id, [call.digest, *delivery.tags])


def _drop(org: OrgState, id: str, keys: list[str]) -> None:
    for key in keys:
        if org.calls.get(key) == id:
            del org.calls[key]
