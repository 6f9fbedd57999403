"""Reading and exporting the audit. Nothing here can reach an argument."""

from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from litestar import Router, get, post
from litestar.di import Provide
from litestar.params import Parameter, QueryParameter
from litestar.response import Stream
from pydantic import BaseModel

from holdgate.api.audit.export import caveats_of, prepare_export
from holdgate.api.auth.callers import Caller, allow
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import LATEST_MS, Page, moment_ms
from holdgate.api.http.name_warnings import AnyRequest, warn
from holdgate.engine.audit import Row
from holdgate.engine.verification import Linked
from holdgate.schemas.events import RELEASING, Outcome
from holdgate.schemas.mcp import SOURCE, Execution
from holdgate.schemas.moments import instant
from holdgate.schemas.verdicts import Verdict
from holdgate.streams.audit.exports import ExportFormat, to_record
from holdgate.streams.clickhouse import queries, schema, statistics
from holdgate.streams.clickhouse.queries import PageKey
from holdgate.streams.clickhouse.selection import FILTERS, Selection
from holdgate.streams.crypto.signing import Signer

_MEDIA_TYPES = {
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}


class AuditItem(BaseModel):
    id: str
    call: int
    time: datetime
    org: str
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
    shadow: list[dict[str, str]] | None
    outcome: str
    detail: str
    decided_by: str
    via: str
    grant: str
    judge: dict[str, Any] | None
    ended_at: datetime | None
    latency_ms: int | None
    position: int
    follows: str = ""
    """The refused request that the model had been told about when it made this call."""
    upstream: str = ""
    """Empty where the request went to the server's own provider, or not through the proxy."""
    model: str = ""
    attached: bool | None = None
    delivered: bool | None = None
    """Both as on the approval. They are null unless a proxy held the call's response, or an MCP call was held."""
    execution: Execution | None = None
    duration_ms: int | None = None
    """Both only of an MCP call that was released."""


class ToolEvent(BaseModel):
    time: datetime
    org: str
    outcome: str
    """`pinned`, `withheld`, `reverted`, `accepted` or `forgotten`."""
    detail: str
    agent: str
    """The one that listed the tools."""
    decided_by: str
    position: int


async def _selection(
    backend: Backend,
    caller: Caller,
    org: str | None = None,
    since: str | None = None,
    until: str | None = None,
    request_id: Annotated[str | None, QueryParameter(name="id")] = None,
    agent: str | None = None,
    group: str | None = None,
    tool: str | None = None,
    tool_type: Annotated[str | None, QueryParameter(name="type")] = None,
    verdict: Verdict | None = None,
    outcome: Literal[Outcome, "pending"] | None = None,
    inspector: str | None = None,
    rule: str | None = None,
    decided_by: str | None = None,
    via: str | None = None,
    person: Annotated[str | None, Parameter(description="Who decided or voted, in any case.")] = None,
    loose: Annotated[bool, Parameter(description="Takes values as lists show them, in any case.")] = False,
) -> Selection:
    values = (
        request_id,
        agent,
        group,
        tool,
        tool_type,
        verdict,
        outcome,
        inspector,
        rule,
        decided_by,
        via,
        person,
    )
    equal = {
        name: value
        for name, value in zip(FILTERS, values, strict=True)
        if value and not (loose and value.isspace())
    }
    return Selection(
        caller.only_org(org, backend),
        moment_ms("since", since),
        moment_ms("until", until),
        equal,
        backend.audit.retained_since(),
        loose,
    )


@get("/")
async def list_audit(
    backend: Backend,
    selection: Selection,
    cursor: str | None = None,
    limit: Annotated[int, Parameter(ge=1, le=1000)] = 100,
) -> Page[AuditItem]:
    """One item for each call, newest first."""
    database = await backend.audit.current()
    found = await queries.page(database, selection, _page_key(cursor) if cursor else None, limit + 1)
    rows = [linked.row for linked in found]
    deliveries = await queries.latest_deliveries(database, selection.org, rows)
    executions = await queries.latest_executions(
        database, selection.org, list(filter(_is_released_to_mcp, rows))
    )
    last = found[limit - 1].row if len(found) > limit else None
    return Page(
        items=[
            _item(linked, deliveries.get(linked.row.id), executions.get(linked.row.id))
            for linked in found[:limit]
        ],
        next=f"{last.time}:{last.id}:{last.call}" if last else None,
    )


@get("/tools")
async def list_tool_events(
    backend: Backend,
    caller: Caller,
    org: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int, Parameter(ge=1, le=1000)] = 100,
) -> Page[ToolEvent]:
    """When MCP servers' tools were pinned, withheld and accepted, newest first."""
    selection = await _selection(backend, caller, org, since, until)
    rows = await queries.tool_changes(await backend.audit.current(), selection, limit)
    return Page(items=[ToolEvent(**row._asdict() | {"time": instant(row.time)}) for row in rows])


@get("/stats")
async def audit_stats(backend: Backend, selection: Selection, zone: str | None = None) -> dict[str, Any]:
    """Counts by outcome, verdict, tool, rule and time, and how long people took to decide.

    With `zone`, such as Europe/Berlin, `series` covers the whole period by that zone's clock.
    """
    stats = await statistics.statistics(
        await backend.audit.current(), selection, _zone(zone) if zone else None
    )
    period = {name: instant(stats[name]) for name in ("since", "until") if name in stats}
    return (
        stats | period | {"series": [point | {"time": instant(point["time"])} for point in stats["series"]]}
    )


@get("/values")
async def audit_values(backend: Backend, selection: Selection) -> dict[str, list[str]]:
    """The commonest agents, tools, rules and people of the period, for a loose filter."""
    return await statistics.filter_values(await backend.audit.current(), selection)


@get("/export", media_type="*/*")
async def export_audit(
    request: AnyRequest, backend: Backend, selection: Selection, format: ExportFormat = "jsonl"
) -> Stream:
    """The final rows in the order of their chain. With no filter but time, it can be verified offline."""
    export = await prepare_export(backend, selection, format)
    warn(request, await caveats_of(backend, selection))
    headers = {
        "content-disposition": f'attachment; filename="audit.{format}"',
        "x-holdgate-sealed": str(export.sealed).lower(),
    }
    return Stream(export.chunks, media_type=_MEDIA_TYPES[format], headers=headers)


@get("/public-key")
async def public_key(backend: Backend) -> dict[str, str]:
    """The key that verifies checkpoints and exports."""
    return {"public_key": Signer(backend.services.keyring).public_key}


@post("/rebuild", status_code=200)
async def rebuild_audit(backend: Backend, caller: Caller) -> dict[str, str]:
    """Empties ClickHouse, for the projectors to fill again from the log."""
    if caller.org:
        raise ApiError(403, "only the platform admin rebuilds the audit, since it is every org's")
    await schema.empty(backend.audit.database)
    if backend.audit.projector:
        await backend.audit.projector.flush(10)
    return {"status": "rebuilding"}


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError, ImportError):
        raise ApiError(400, f"zone: {name[:64]!r} is not a time zone such as Europe/Berlin") from None


def _is_released_to_mcp(row: Row) -> bool:
    """A check may give any name for its harness, and has no upstream."""
    return row.source == SOURCE and bool(row.upstream) and row.outcome in RELEASING


def _item(linked: Linked, delivery: str | None, execution: tuple[str, int] | None) -> AuditItem:
    record = to_record(linked) | {"duration_ms": None}
    if execution:
        record["execution"], record["duration_ms"] = execution
    elif _is_released_to_mcp(linked.row) and delivery in (None, "delivered"):
        record["execution"] = "unknown"
    item = AuditItem.model_validate(record)
    if delivery:
        item.attached = delivery == "attached" and (item.outcome == "pending" or item.outcome in RELEASING)
        item.delivered = delivery == "delivered"
    return item


def _page_key(cursor: str) -> PageKey:
    try:
        time, id, call = cursor.split(":")
        if 0 <= int(time) <= LATEST_MS and 0 <= int(call) < 2**32:
            return PageKey(int(time), id, int(call))
    except ValueError:
        pass
    raise ApiError(400, "cursor: not the `next` of an earlier page")


router = Router(
    "/audit",
    route_handlers=[
        list_audit,
        list_tool_events,
        audit_stats,
        audit_values,
        export_audit,
        public_key,
        rebuild_audit,
    ],
    guards=[allow("auditor")],
    dependencies={"selection": Provide(_selection)},
    tags=["audit"],
)
