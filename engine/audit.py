"""Audit rows, and the hash chain that each org's final rows form."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple, TypeVar

from pydantic_core import to_json

from holdgate.engine.context import Context
from holdgate.engine.state import OrgState
from holdgate.schemas.events import Checkpointed, Decided, Ended, Event, Final, Request
from holdgate.schemas.judge import APPLIED_REASONS, JudgeNote
from holdgate.schemas.verdicts import Ruling

AnyFinal = TypeVar("AnyFinal", bound=Final)

ROW_FORMAT = 1
HASH_BYTES = 32


class Row(NamedTuple):
    """One call. The hash covers these fields in this order, so they are fixed for ROW_FORMAT."""

    org: str
    id: str
    call: int
    position: int
    """In the org's chain, from 1. Zero while the call is pending."""
    time: int
    ended_at: int
    agent: str
    key_id: str
    group: str
    tier: str
    source: str
    tool: str
    type: str
    executed_by: str
    verdict: str
    inspector: str
    rule: str
    reason: str
    policy_version: int
    shadow: str
    """JSON, or empty. So is `judge`."""
    outcome: str
    detail: str
    decided_by: str
    via: str
    grant: str
    judge: str
    digest: str


_NO_CALL = ("", "", "", "", "", "", "", 0, "")


def _ruled(ruling: Ruling) -> tuple[str, str, str, str, str, str, str, int, str]:
    shadow = to_json(ruling.shadow).decode() if ruling.shadow else ""
    return (
        ruling.tool, ruling.type, ruling.executed_by, ruling.verdict, ruling.inspector, ruling.rule,
        ruling.reason, ruling.policy_version, shadow,
    )  # fmt: skip


def _rows(
    request: Request, first_position: int, ended_at: int, ending: tuple[str, ...], notes: Sequence[JudgeNote]
) -> list[Row]:
    """A request that was refused before any call was read gets one row, with no tool."""
    agent, digest = request.agent, request.digest.hex()
    who = (agent.name, agent.key_id, agent.group, agent.tier, request.source)
    rows = []
    for index, ruled in enumerate([_ruled(ruling) for ruling in request.rulings] or [_NO_CALL]):
        position = first_position and first_position + index
        place = (agent.org, request.id, index, position, request.at, ended_at)
        rows.append(Row._make((*place, *who, *ruled, *ending, "", digest)))
    for note in notes:
        reason = APPLIED_REASONS.get(note.applied, rows[note.call].reason)
        rows[note.call] = rows[note.call]._replace(judge=to_json(note.on_row()).decode(), reason=reason)
    return rows


def pending_rows(request: Request, notes: Sequence[JudgeNote]) -> list[Row]:
    return _rows(request, 0, 0, ("pending", "", "", "", ""), notes)


def final_rows(event: Final, first_position: int) -> list[Row]:
    ending = (event.outcome, event.detail, event.decided_by, event.via, "")
    rows = _rows(event.request, first_position, event.at, ending, event.notes if type(event) is Ended else ())
    for use in event.grant_uses if type(event) is Decided else ():
        rows[use.call] = rows[use.call]._replace(grant=f"{rows[use.call].grant} {use.grant_id}".lstrip())
    return rows


def row_hash(previous: bytes, row: Row) -> bytes:
    return sha256(previous + to_json((ROW_FORMAT, *row))).digest()


def chained(org: OrgState, event: AnyFinal) -> AnyFinal:
    """The event with its rows linked to the end of the org's chain."""
    hashes = [bytes.fromhex(org.chain_head)]
    for row in final_rows(event, org.chain_length + 1):
        hashes.append(row_hash(hashes[-1], row))
    return event.model_copy(update={"chain_position": org.chain_length + 1, "chain": b"".join(hashes)})


def checkpoint_statement(org: str, position: int, head: str) -> bytes:
    return to_json(("holdgate checkpoint", ROW_FORMAT, org, position, head))


def checkpoint(name: str, org: OrgState, now: int, context: Context) -> list[Event]:
    if context.sign is None or org.signed_length == org.chain_length:
        return []
    signature = context.sign(checkpoint_statement(name, org.chain_length, org.chain_head))
    return [
        Checkpointed(at=now, org=name, position=org.chain_length, head=org.chain_head, signature=signature)
    ]
