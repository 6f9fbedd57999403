"""Audit rows, and the hash chain that each org's final rows form."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec.json import Encoder
from pydantic_core import to_json

from holdgate.engine.context import Context
from holdgate.engine.state import OrgState
from holdgate.schemas.events import Checkpointed, Decided, Ended, Event, Final, LaterFact, Request
from holdgate.schemas.judge import APPLIED_REASONS, JudgeNote
from holdgate.schemas.passes import pass_id
from holdgate.schemas.verdicts import Ruling

ROW_FORMAT = 2
"""The newest. A row has the format of the generation that was active when its call ended."""
STATEMENT_FORMAT = 1
"""Of what is signed."""
HASH_BYTES = 32


class Row(NamedTuple):
    """One call, or one later fact about it. The fields up to `digest` are format 1's, and never change."""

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
    format: int = 1
    # Format 2 adds what follows. Each has a default, which is left out of the hash.
    kind: str = "call"
    duration_ms: int = 0
    follows: str = ""
    upstream: str = ""
    model: str = ""


FIRST_COLUMNS = Row._fields[: Row._fields.index("format")]
ADDED_COLUMNS = Row._fields[len(FIRST_COLUMNS) + 1 :]

_ADDED_DEFAULTS = tuple(Row._field_defaults[name] for name in ADDED_COLUMNS)
_compact_json = Encoder(order="sorted").encode
_BLANK = Row(*(kind() for kind in Row.__annotations__.values()))._replace(**Row._field_defaults)

_NO_CALL = ("", "", "", "", "", "", "", 0, "")


def _ruled(ruling: Ruling) -> tuple[str, str, str, str, str, str, str, int, str]:
    shadow = to_json(ruling.shadow).decode() if ruling.shadow else ""
    return (
        ruling.tool, ruling.type, ruling.executed_by, ruling.verdict, ruling.inspector, ruling.rule,
        ruling.reason, ruling.policy_version, shadow,
    )  # fmt: skip


def _added(request: Request) -> tuple[object, ...]:
    """A call's cells in ADDED_COLUMNS."""
    return "call", 0, request.follows, request.agent.upstream, request.agent.model


def _rows(
    request: Request,
    first_position: int,
    ended_at: int,
    ending: tuple[str, ...],
    notes: Sequence[JudgeNote],
    row_format: int,
) -> list[Row]:
    """A request that was refused before any call was read gets one row, with no tool."""
    agent, digest = request.agent, request.digest.hex()
    added = _added(request) if row_format > 1 else _ADDED_DEFAULTS
    rows = []
    for index, ruled in enumerate(map(_ruled, request.rulings) if request.rulings else (_NO_CALL,)):
        cells = (
            agent.org, request.id, index, first_position and first_position + index, request.at, ended_at,
            agent.name, agent.key_id, agent.group, agent.tier, request.source, *ruled, *ending, "", digest,
            row_format, *added,
        )  # fmt: skip
        rows.append(tuple.__new__(Row, cells))
    for note in notes:
        reason = APPLIED_REASONS.get(note.applied, rows[note.call].reason)
        rows[note.call] = rows[note.call]._replace(judge=to_json(note.on_row()).decode(), reason=reason)
    return rows


def pending_rows(request: Request, notes: Sequence[JudgeNote]) -> list[Row]:
    return _rows(request, 0, 0, ("pending", "", "", "", ""), notes, ROW_FORMAT)


def final_rows(event: Final | LaterFact, first_position: int) -> list[Row]:
    if isinstance(event, LaterFact):
        return [_fact_row(event, first_position)]
    ending = (event.outcome, event.detail, event.decided_by, event.via, "")
    notes = event.notes if type(event) is Ended else ()
    rows = _rows(event.request, first_position, event.at, ending, notes, event.row_format)
    for use in event.grant_uses if type(event) is Decided else ():
        rows[use.call] = rows[use.call]._replace(grant=f"{rows[use.call].grant} {use.grant_id}".lstrip())
    if event.via == "pass" and type(event) is Decided:
        for spent in event.pass_uses:
            rows[spent.call] = rows[spent.call]._replace(detail=f"used the pass {spent.pass_id}")
    elif type(event) is Ended:
        for call in event.approved_calls():
            rows[call] = rows[call]._replace(
                detail=f"approved alone, with the pass {pass_id(event.request.id, call)}"
            )
    return rows


def _fact_row(fact: LaterFact, position: int) -> Row:
    agent = fact.agent
    return _BLANK._replace(
        org=agent.org, id=fact.request_id, call=fact.call, position=position, time=fact.at, ended_at=fact.at,
        agent=agent.name, key_id=agent.key_id, group=agent.group, tier=agent.tier,
        outcome=fact.outcome, detail=fact.detail, format=2, kind=fact.kind, duration_ms=fact.duration_ms,
        decided_by=fact.by,
    )  # fmt: skip


def row_hash(previous: bytes, row: Row) -> bytes:
    hashed: list[object] = [row.format, *row[: len(FIRST_COLUMNS)]]
    if row.format > 1:
        cells = zip(ADDED_COLUMNS, row[len(FIRST_COLUMNS) + 1 :], _ADDED_DEFAULTS, strict=True)
        hashed.append({name: cell for name, cell, default in cells if cell != default})
    return sha256(previous + _compact_json(hashed)).digest()


def link(org: OrgState, events: Sequence[Event], generation: int) -> None:
    """Completes events that nobody has seen yet, by linking their rows to the end of the org's chain."""
    position, head = org.chain_length + 1, bytes.fromhex(org.chain_head)
    for event in events:
        if isinstance(event, Final):
            event.row_format = min(generation, ROW_FORMAT)  # type: ignore[misc]
        elif not isinstance(event, LaterFact):
            continue
        rows, chain = final_rows(event, position), [head]
        for row in rows:
            chain.append(head := row_hash(head, row))
        event.chain_position, event.chain = position, b"".join(chain)  # type: ignore[misc]
        position += len(rows)


def checkpoint_statement(org: str, position: int, head: str) -> bytes:
    return to_json(("holdgate checkpoint", STATEMENT_FORMAT, org, position, head))


def checkpoint(name: str, org: OrgState, now: int, context: Context) -> list[Event]:
    if context.sign is None or org.signed_length == org.chain_length:
        return []
    signature = context.sign(checkpoint_statement(name, org.chain_length, org.chain_head))
    return [
        Checkpointed(at=now, org=name, position=org.chain_length, head=org.chain_head, signature=signature)
    ]
