"""An approval as the API shows it."""

import json
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import jiter
from pydantic import BaseModel, Field

from holdgate.api.backend import Backend
from holdgate.engine.holds.approvals import deciding_first, status_of, votes_of
from holdgate.engine.holds.grants import approved_types
from holdgate.engine.state import Hold
from holdgate.schemas.calls import Call, Executor, Reading, as_json
from holdgate.schemas.conversation import sealed_as, unpack_conversation
from holdgate.schemas.events import Ended
from holdgate.schemas.findings import unpack_findings
from holdgate.schemas.grants import reach_of
from holdgate.schemas.moments import instant
from holdgate.schemas.standings import ShownStanding
from holdgate.schemas.verdicts import Ruling, Verdict
from holdgate.streams.crypto.history_sealing import standings_in

Status = Literal["pending", "approved", "denied", "expired", "abandoned"]


class ShownReading(BaseModel):
    tool: str
    arguments: Any = None
    """The parsed value, else the text. Null for a caller who may not see it, or once its key is destroyed."""
    arguments_text: str | None = None
    """Exactly what the model wrote."""


class ShownCall(ShownReading):
    type: str
    executed_by: Executor
    verdict: Verdict
    inspector: str
    rule: str
    reason: str
    judge: dict[str, Any] | None = None
    other_readings: list[ShownReading] = []
    """What other clients could make of the same bytes. Approving releases them all."""
    approvable_by: list[list[str]] = Field([], exclude_if=lambda lists: not lists)
    """The `approvers` of each rule that asked. Whoever approves must be on every list, by name or by group."""
    redacts: list[str] | None = Field(None, exclude_if=lambda paths: paths is None)
    """The argument paths that policy masks. Empty where it removes the call, and absent where it does neither."""
    limits: list[ShownStanding] = Field([], exclude_if=lambda limits: not limits)
    """How it stood against each limit when it was held. They are shown and erased along with the arguments."""


class ShownContext(BaseModel):
    """Whoever talks to the agent can write all of it. Null is unknown."""

    model: str | None
    user: str | None
    session: str | None
    user_message: str | None
    model_text: str | None


class ShownVote(BaseModel):
    by: str
    at: datetime | None
    note: str | None
    keep_redactions: bool


class Approval(BaseModel):
    id: str
    status: str
    org: str
    agent: str
    group: str
    tier: str
    owner: str
    source: str
    upstream: str
    model: str
    reason: str
    calls: list[ShownCall]
    context: ShownContext | None = None
    """Under `context: true`. It is shown and erased along with the arguments."""
    created_at: datetime
    deadline: datetime
    quorum: int
    approvers: list[str]
    votes: list[ShownVote]
    """One for each of `approvers`."""
    approved_calls: list[int]
    """Of a denial: the indexes of the calls that were approved all the same."""
    grantable: bool
    grantable_tools: list[str]
    """The tool types that asked. As `grant.tools`, they limit a grant to what is being approved."""
    grantable_reach: list[str]
    """The tool types and patterns that a grant without `grant.tools` would cover."""
    grant: str | None = None
    """The id of the grant that this approval made."""
    grant_covers: list[str] | None = None
    """The tool types and patterns that it passes."""
    waives_redaction: bool
    """Policy would have redacted part of this response, and a person's approval releases it whole."""
    can_keep_redactions: bool
    """An approval with `keep_redactions` would release it redacted."""
    keeps_redactions: bool
    """Somebody has approved it that way."""
    attached: bool | None = None
    """Whether an agent's request waits for it now. This and `delivered` are null for a check, which has no response."""
    delivered: bool | None = None
    """Whether a proxy has claimed the response, and begun to send it."""
    collectable_until: datetime | None = None
    """While no agent is attached: until when the same request can rejoin it."""
    decided_at: datetime | None = None
    decided_by: str | None = None
    note: str | None = None
    warnings: list[str] = []
    """Only in the answer to an approval."""

    def text_size(self) -> int:
        texts = [r.arguments_text for call in self.calls for r in (call, *call.other_readings)]
        texts += [text for _, text in self.context or ()] + [vote.note for vote in self.votes]
        return sum(len(text or "") for text in texts)


async def show(backend: Backend, hold: Hold | Ended, with_arguments: bool) -> Approval:
    request, terms, sealer = hold.request, hold.terms, backend.services.sealer
    agent, ended = request.agent, hold if isinstance(hold, Ended) else None
    packed = context = note = None
    standings = []
    if with_arguments:
        sealed = await backend.approvals.sealed(agent.org, request.id)
        packed = await sealer.unseal_synced(agent.org, request.id, sealed.findings)
        if packed:
            standings = await standings_in(sealer, agent.org, request.id, sealed.history)
        if packed and sealed.context:
            context = await sealer.unseal_synced(agent.org, sealed_as(request.id), sealed.context)
        note = await sealer.unseal_text(agent.org, request.id, ended.note) if ended else None
    calls = unpack_findings(packed).calls if packed else [None] * len(request.rulings)
    shown = [_shown_call(ruling, call) for ruling, call in zip(request.rulings, calls, strict=True)]
    for standing in standings:
        shown[standing.call].limits.append(ShownStanding.of(standing))
    for judged in hold.notes:
        shown[judged.call].judge = judged.on_row()
    for eligible in terms.eligible:
        shown[eligible.call].approvable_by.append(eligible.names)
    for redaction in terms.redactions:
        shown[redaction.call].redacts = redaction.paths
    votes = [
        ShownVote(
            by=vote.by,
            at=instant(vote.at) if vote.at else None,
            note=await sealer.unseal_text(agent.org, request.id, vote.note) if with_arguments else None,
            keep_redactions=vote.keeps_redactions,
        )
        for vote in votes_of(hold)
    ]
    kept = any(vote.keep_redactions for vote in votes)
    delivery = backend.approvals.latest(agent.org).deliveries.get(request.id)
    waits_until = delivery.until if delivery and delivery.awaited and not delivery.attached else 0
    return Approval(
        id=request.id,
        status=status_of(hold),
        org=agent.org,
        agent=agent.name,
        group=agent.group,
        tier=agent.tier,
        owner=agent.owner,
        source=request.source,
        upstream=agent.upstream,
        model=agent.model,
        reason=terms.reason,
        calls=shown,
        context=ShownContext(**unpack_conversation(context).shown()) if context else None,
        created_at=instant(request.at),
        deadline=instant(terms.deadline),
        quorum=terms.quorum,
        approvers=hold.approvers,
        votes=votes,
        approved_calls=ended.approved_calls() if ended else [],
        grantable=bool(terms.asks),
        grantable_tools=approved_types(request, terms) if terms.asks else [],
        grantable_reach=reach_of(terms.asks),
        grant=ended.grant.id if ended and ended.grant else None,
        grant_covers=ended.grant.covers() if ended and ended.grant else None,
        waives_redaction=bool(terms.redactions) and not kept,
        can_keep_redactions=terms.redactable,
        keeps_redactions=kept,
        attached=delivery.attached if delivery else None,
        delivered=delivery.outcome == "delivered" if delivery else None,
        collectable_until=instant(waits_until) if waits_until else None,
        decided_at=instant(ended.at) if ended else None,
        decided_by=(ended.decided_by or None) if ended else None,
        note=note,
    )


def _shown_call(ruling: Ruling, call: Call | None) -> ShownCall:
    readings = map(_shown_reading, deciding_first(call, ruling)) if call else [ShownReading(tool=ruling.tool)]
    first, *others = readings
    return ShownCall(
        **ruling.model_dump(exclude={"shadow", "policy_version"}),
        arguments=first.arguments,
        arguments_text=first.arguments_text,
        other_readings=others,
    )


def _unrounded(number: str) -> float | str:
    """A number that a float would change stays as it was written."""
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number


def _shown_reading(reading: Reading) -> ShownReading:
    parsed: Any = reading.arguments
    if not reading.freeform:
        try:  # text with a repeated key stays text, or the operator would see only one of its values
            text = as_json(parsed).encode()
            jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True)
            parsed = json.loads(text, parse_float=_unrounded)
        except (ValueError, ArithmeticError):
            parsed = reading.arguments
    return ShownReading(tool=reading.name, arguments=parsed, arguments_text=reading.arguments)
