"""Webhooks, signed as Standard Webhooks. An approval's events arrive in order."""

from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json
from standardwebhooks.webhooks import Webhook

from holdgate.engine.holds.approvals import votes_of
from holdgate.schemas.calls import Reading
from holdgate.schemas.control import WebhookAdded
from holdgate.schemas.events import Ended, Voted
from holdgate.schemas.moments import instant
from holdgate.schemas.notifications import Thread
from holdgate.schemas.standings import ShownStanding
from holdgate.streams.notify.courier import Courier, open_secret
from holdgate.streams.notify.http import Poster
from holdgate.streams.notify.notices import Notice
from holdgate.streams.notify.tools import ToolNews, tools_payload

_ARGUMENT_CHARACTERS = 128 * 1024
"""In one body, shared evenly between its calls."""


class WebhookCourier(Courier[WebhookAdded]):
    kind = "webhook"

    def _poster(self) -> Poster:
        return Poster(self._tools.config.guard)

    async def _deliver(self, poster: Poster, thread: Thread) -> int:
        webhook, ref = self.destination, thread.unsent[0]
        if isinstance(event := await self._tools.notices.event(ref), ToolNews):
            content, about = tools_payload(event, self._tools.config.servers_link(event.org)), event.id
        else:
            notice = await self._tools.notices.notice(webhook, ref, ref)
            content, about = (
                payload(notice),
                f"{notice.event.request.id}_{_happening(notice)}{len(notice.approvers)}",
            )
        id, body, now = f"msg_{webhook.id}_{about}", to_json(content), datetime.now(UTC)
        signer = Webhook(open_secret(self._tools.sealer, webhook, webhook.secret))
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(id, now, body),
        }
        async with poster.post(webhook.url, body, headers):
            return 1


def payload(notice: Notice) -> dict[str, Any]:
    event = notice.event
    request, terms, agent = event.request, event.terms, event.request.agent
    calls = [ruling.model_dump(exclude={"shadow", "policy_version"}) for ruling in request.rulings]
    if notice.readings:
        room = _ARGUMENT_CHARACTERS // sum(map(len, notice.readings))
        for call, (first, *others) in zip(calls, notice.readings, strict=True):
            call |= _reading(first, room) | {"other_readings": [_reading(other, room) for other in others]}
    for standing in notice.standings:
        calls[standing.call].setdefault("limits", []).append(ShownStanding.of(standing).model_dump())
    for eligible in terms.eligible:
        calls[eligible.call].setdefault("approvable_by", []).append(eligible.names)
    data = {
        "id": request.id,
        "status": notice.status,
        "org": agent.org,
        "agent": agent.name,
        **agent.model_dump(include={"group", "tier", "owner"}),
        "source": request.source,
        "reason": terms.reason,
        "calls": calls,
        "created_at": instant(request.at),
        "deadline": instant(terms.deadline),
        "quorum": terms.quorum,
        "approvers": notice.approvers,
        "url": notice.link,
    }
    if agent.entrance == "mcp":
        data["server"] = agent.upstream
    if isinstance(event, Ended):
        data |= {"decided_at": instant(event.at), "decided_by": event.decided_by or None, "via": event.via}
        if event.grant:
            data |= {"grant": event.grant.id, "grant_covers": event.grant.covers()}
    if notice.approved_calls:
        data["approved_calls"] = notice.approved_calls
    if votes := votes_of(event):
        data["votes"] = [
            {
                "by": vote.by,
                "note": notice.voters_notes.get(vote.by),
                "keep_redactions": vote.keeps_redactions,
            }
            for vote in votes
        ]
    if notice.context:
        data["context"] = notice.context.shown()
    if notice.note is not None:
        data["note"] = notice.note
    return {"type": f"approval.{_happening(notice)}", "timestamp": instant(event.at), "data": data}


def _happening(notice: Notice) -> str:
    return "voted" if isinstance(notice.event, Voted) else notice.status


def _reading(reading: Reading, room: int) -> dict[str, Any]:
    text = reading.arguments
    return {"tool": reading.name, "arguments_text": text[:room], "arguments_clipped": len(text) > room}
