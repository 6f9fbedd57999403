"""Who waits for a held response, until when it can be collected, and that it is delivered at most once."""

from dataclasses import replace
from typing import Any

from holdgate.engine.holds import approvals
from holdgate.engine.mcp.pins import why_withheld
from holdgate.engine.state import Delivery, OrgState
from holdgate.schemas.commands import Abandon, Attach, Deliver, Detach, Expire, Need, Reply, Sweep, Watch
from holdgate.schemas.events import RELEASING, DeliveryChanged, Ended, Event, Held, LaterFact
from holdgate.schemas.mcp import McpCall

ATTACHMENT, DELIVERY = "attachment", "delivery"
"""The kinds of later fact."""
REMEMBERED_REFUSALS = frozenset(("denied", "expired", "rejected"))
"""An abandoned hold is not among them: nobody decided it, so its agent should ask again."""

_TIME_TO_DELIVER_MS = 60_000


def attach(org: OrgState, command: Attach, now: int) -> list[Event]:
    """To the first of the holds that has no agent, else to the first whose proxy has fallen silent."""
    open_ids = [id for id in command.approval_ids if _is_collectable(org, id, command.key_id, now)]
    ids = [id for id in open_ids if not org.deliveries[id].holder] or [
        id for id in open_ids if id in command.silent
    ]
    if not ids:
        return []
    id, delivery = ids[0], org.deliveries[ids[0]]
    until = 0 if id in org.holds else _time_to_deliver(delivery, now)
    changed = _changed(id, now, command, holder=command.id, until=until)
    return [changed, fact_about(org, id, now, ATTACHMENT, "attached", "the request was sent again")]


def detach(org: OrgState, command: Detach, now: int) -> list[Event]:
    id, delivery = command.approval_id, org.deliveries.get(command.approval_id)
    if not (delivery and delivery.awaited and delivery.holder and delivery.holder == command.holder):
        return []
    until = now - command.ago_ms + delivery.rejoin_ms
    if delivery.custody.call:  # an MCP client may come back until the deadline
        until = delivery.until or org.holds[id].terms.deadline
    changed = _changed(id, now, command, until=min(until, delivery.until or until), why=command.detail)
    return [changed, fact_about(org, id, now, ATTACHMENT, "detached", command.detail)]


def watch(org: OrgState, command: Watch, now: int) -> list[Event]:
    """An agent that watches has not gone. To spare events, it is left between half its window and all of it."""
    id = command.approval_id
    if not _is_collectable(org, id, command.key_id, now) or _is_watched(org.deliveries[id], command, now):
        return []
    delivery = org.deliveries[id]
    until = now + command.for_ms + delivery.rejoin_ms
    if ended := org.ended.get(id):  # or watching would keep an approval good for ever
        until = min(until, ended.at + delivery.rejoin_ms)
    return [_changed(id, now, command, until=until, why=delivery.why)] if until > delivery.until else []


def deliver(org: OrgState, command: Deliver, now: int) -> list[Event]:
    id = command.approval_id
    if id in org.holds or not _is_collectable(org, id, command.key_id, now):
        return []
    delivery = org.deliveries[id]
    if call := delivery.custody.call:  # any of the requests that wait for it may be the one
        if why_withheld(org, call):
            return []
    elif delivery.holder not in ("", command.holder):
        return []
    changed = _changed(id, now, command, holder=command.holder, outcome="delivered")
    return [changed, fact_about(org, id, now, DELIVERY, "delivered", "", now - org.ended[id].at)]


def give_up(org: OrgState, command: Abandon | Expire, now: int) -> list[Event]:
    """Ends a hold, or the wait for its approved response to be collected."""
    id, delivery = command.approval_id, org.deliveries.get(command.approval_id)
    if (events := approvals.give_up(org, command, now)) or not (delivery and delivery.awaited):
        return events
    if isinstance(command, Expire) and not delivery.has_lapsed(now):
        return []
    why = command.detail if isinstance(command, Abandon) else delivery.why or "its proxy is gone"
    if id in org.holds:
        return [approvals.ending(org.holds[id], now, "abandoned", why)]
    changed = DeliveryChanged(at=now, org=command.org, request_id=id, outcome="undelivered", why=why)
    return [changed, fact_about(org, id, now, DELIVERY, "undelivered", why, now - org.ended[id].at)]


def first_attachment(held: Held) -> LaterFact:
    request = held.request
    return LaterFact(
        at=held.at, agent=request.agent, request_id=request.id, kind=ATTACHMENT, outcome="attached"
    )


def after_ending(delivery: Delivery, ended: Ended) -> None:
    if delivery.custody.call:
        _after_calls_ending(delivery, ended)
    elif ended.outcome not in RELEASING:
        delivery.holder, delivery.until, delivery.outcome = "", 0, "undelivered"
    elif delivery.holder:
        delivery.until = _time_to_deliver(delivery, ended.at)


def _after_calls_ending(delivery: Delivery, ended: Ended) -> None:
    """The outcome waits for a client that is away until the hold's deadline, be it an approval or a refusal."""
    if ended.outcome in RELEASING:
        soonest = _time_to_deliver(delivery, ended.at) if delivery.holder else ended.at + delivery.rejoin_ms
        delivery.until = max(soonest, ended.terms.deadline)
    else:
        until = max(ended.at + ended.terms.rejoin_window_ms, 0 if delivery.holder else ended.terms.deadline)
        delivery.holder, delivery.until, delivery.outcome = "", until, "undelivered"


def need_of(org: OrgState, id: str, now: int) -> Need:
    """What of a hold must still be stored."""
    delivery = org.deliveries.get(id)
    if delivery and delivery.awaited:
        return "response"
    if delivery and _is_fresh_refusal(org, id, now):
        return "response" if delivery.custody.outlasts_refusal else "entry"
    return "nothing"


def answer(org: OrgState, command: Attach | Detach | Watch | Deliver | Sweep, now: int) -> Reply:
    """To a command that made no event. One that did is answered by `acknowledgement`."""
    if isinstance(command, Attach):
        return _why_not_attached(org, command, now)
    delivery = org.deliveries.get(command.approval_id)
    if delivery is None:
        return Reply(id=command.id, status="unknown", detail="the hold is not on record")
    match command:
        case Sweep():
            return Reply(id=command.id, status="done", detail=need_of(org, command.approval_id, now))
        case Deliver():
            done = (delivery.outcome, delivery.holder) == ("delivered", command.holder)
        case Detach():
            done = not delivery.attached or delivery.holder != command.holder
        case Watch():
            done = delivery.awaited and _is_watched(delivery, command, now)
    if done:
        return Reply(id=command.id, status="done")
    if call := delivery.custody.call:
        return Reply(id=command.id, status="conflict", detail=_why_not_run(org, delivery, call))
    if delivery.outcome == "undelivered" or (delivery.awaited and delivery.has_lapsed(now)):
        return Reply(id=command.id, status="conflict", detail="its response can no longer be collected")
    return Reply(id=command.id, status="conflict", detail="another request has taken its place")


def acknowledgement(org: OrgState, event: DeliveryChanged) -> Reply:
    if event.holder == event.command_id:
        return _standing(org, event.command_id, event.request_id)
    return Reply(id=event.command_id, status="done")


def _why_not_run(org: OrgState, delivery: Delivery, call: McpCall) -> str:
    if delivery.outcome == "delivered":
        return "another request for the same call has run it, and an approval is for one run"
    if delivery.outcome:
        return delivery.why
    return why_withheld(org, call) or "its approval has lapsed"


def _why_not_attached(org: OrgState, command: Attach, now: int) -> Reply:
    if command.in_doubt:
        return Reply(id=command.id, status="conflict", detail="a proxy may still have the agent: ask again")
    refused = [
        id
        for id in command.resent_ids
        if _is_fresh_refusal(org, id, now) and org.ended[id].request.agent.key_id == command.key_id
    ]
    if refused:
        return _standing(org, command.id, max(refused, key=lambda id: org.ended[id].at))
    return Reply(id=command.id, status="unknown", detail="no hold waits for this request")


def _standing(org: OrgState, command_id: str, id: str) -> Reply:
    standing = approvals.standing(org, id)
    return replace(standing, id=command_id, approval_id=id, custody=org.deliveries[id].custody)


def _is_collectable(org: OrgState, id: str, key_id: str, now: int) -> bool:
    delivery, hold = org.deliveries.get(id), org.find(id)
    if not (delivery and hold and delivery.awaited):
        return False
    return hold.request.agent.key_id == key_id and not delivery.has_lapsed(now)


def _is_watched(delivery: Delivery, command: Watch, now: int) -> bool:
    return delivery.attached or delivery.until >= now + command.for_ms + delivery.rejoin_ms // 2


def _is_fresh_refusal(org: OrgState, id: str, now: int) -> bool:
    ended = org.ended.get(id)
    if not (ended and id in org.deliveries and ended.outcome in REMEMBERED_REFUSALS):
        return False
    return now < ended.at + ended.terms.rejoin_window_ms


def _time_to_deliver(delivery: Delivery, now: int) -> int:
    """Bounds an approval whose proxy died, even if no worker was running to notice."""
    return now + _TIME_TO_DELIVER_MS + delivery.rejoin_ms


def _changed(id: str, now: int, command: Attach | Detach | Watch | Deliver, **fields: Any) -> DeliveryChanged:
    return DeliveryChanged(
        at=now, org=command.org, request_id=id, command_id=command.id, not_after=command.not_after, **fields
    )


def fact_about(
    org: OrgState, id: str, now: int, kind: str, outcome: str, detail: str, duration_ms: int = 0
) -> LaterFact:
    agent = (org.holds.get(id) or org.ended[id]).request.agent
    return LaterFact(
        at=now, agent=agent, request_id=id, kind=kind, outcome=outcome, detail=detail, duration_ms=duration_ms
    )
