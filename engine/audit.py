"""Audit rows, and the hash chain that each org's final rows form."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec.json import encode as _compact_json
from pydantic_core import to_json

from holdgate.engine.context import Context
from holdgate.engine.state import OrgState
from holdgate.schemas.events import Checkpointed, Decided, Ended, Event, Final, Request
from holdgate.schemas.judge import APPLIED_REASONS, JudgeNote
from holdgate.schemas.verdicts import Ruling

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
    rows = []
    for index, ruled in enumerate(map(_ruled, request.rulings) if request.rulings else (_NO_CALL,)):
        cells = (
            agent.org, request.id, index, first_position and first_position + index, request.at, ended_at,
            agent.name, agent.key_id, agent.group, agent.tier, request.source, *ruled, *ending, "", digest,
        )  # fmt: skip
        rows.append(tuple.__new__(Row, cells))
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
    return sha256(previous + _compact_json((ROW_FORMAT, *row))).digest()


def link(org: OrgState, event: Final) -> None:
    """Completes an event that nobody has seen yet, by linking its rows to the end of the org's chain."""
    hashes = [bytes.fromhex(org.chain_head)]
    for row in final_rows(event, org.chain_length + 1):
        hashes.append(row_hash(hashes[-1], row))
    event.chain_position, event.chain = org.chain_length + 1, b"".join(hashes)  # type: ignore[misc]


def checkpoint_statement(org: str, position: int, head: str) -> bytes:
    return to_json(("holdgate checkpoint", ROW_FORMAT, org, position, head))


def checkpoint(name: str, org: OrgState, now: int, context: Context) -> list[Event]:
    if context.sign is None or org.signed_length == org.chain_length:
        return []
    signature = context.sign(checkpoint_statement(name, org.chain_length, org.chain_head))
    return [
        Checkpointed(at=now, org=name, position=org.chain_length, head=org.chain_head, signature=signature)
    ]
