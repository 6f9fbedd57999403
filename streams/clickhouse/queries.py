"""Reading the audit's rows: a page of a list, or a stretch of the chain."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, NamedTuple

from holdgate.engine.audit import FIRST_COLUMNS, Row
from holdgate.engine.verification import Linked
from holdgate.streams.clickhouse import schema
from holdgate.streams.clickhouse.database import Database
from holdgate.streams.clickhouse.selection import Selection, instant_of

_EXPORT_ROWS = 5000


class PageKey(NamedTuple):
    time: int
    id: str
    call: int


async def _linked_columns(database: Database) -> str:
    """Until generation 2 is active, the tables lack the columns that it adds."""
    names = Row._fields if await schema.tables_generation(database) > 1 else FIRST_COLUMNS
    return ", ".join(
        f"toUnixTimestamp64Milli({name})" if name in ("time", "ended_at") else f"`{name}`"
        for name in (*names, "previous", "hash")
    )


async def _chain_tables(database: Database, selection: Selection) -> tuple[str, ...]:
    """A filter selects calls, and only a whole chain has the later facts between them."""
    return ("call_rows",) if selection.equal else await schema.chain_tables(database)


def _linked(values: tuple[Any, ...], checkpoint: str = "") -> Linked:
    return Linked(Row(*values[:-2]), values[-2], values[-1], checkpoint)


async def page(database: Database, selection: Selection, before: PageKey | None, limit: int) -> list[Linked]:
    """Newest first. FINAL cannot read backwards, so a plain read first finds how far back the page reaches."""
    where, values = selection.where()
    if before:
        at = instant_of("at")
        where += f" AND time <= {at} AND (time < {at} OR (id, call) < ({{at_id:String}}, {{at_call:Int64}}))"
        values |= {"at": before.time, "at_id": before.id, "at_call": before.call}
    reach, columns = 2 * limit, await _linked_columns(database)
    while True:
        floor = await database.query(
            f"SELECT toUnixTimestamp64Milli(time) FROM call_rows WHERE {where} "
            f"ORDER BY time DESC LIMIT 1 OFFSET {reach}",
            **values,
        )
        found = await database.query(
            f"SELECT {columns} FROM call_rows FINAL WHERE {where} AND time >= {instant_of('floor')} "
            f"ORDER BY time DESC, id DESC, call DESC LIMIT {limit}",
            **values,
            floor=floor[0][0] if floor else 0,
        )
        if len(found) == limit or not floor:
            return [_linked(row) for row in found]
        reach *= 16


async def latest_deliveries(database: Database, org: str, rows: Sequence[Row]) -> dict[str, str]:
    """By id, for those that a proxy held: `attached`, `detached`, `delivered` or `undelivered`."""
    held = [row for row in rows if row.format > 1 and row.via not in ("policy", "grant", "pass")]
    if not held:
        return {}
    found = await database.query(
        "SELECT id, argMax(outcome, position) FROM fact_rows "
        f"WHERE org = {{org:String}} AND time >= {instant_of('since')} AND kind IN ('attachment', 'delivery') "
        "AND id IN (SELECT arrayJoin(splitByChar(',', {ids:String}))) GROUP BY id",
        org=org,
        since=min(row.time for row in held),
        ids=",".join({row.id for row in held}),
    )
    return dict(found)


async def latest_executions(database: Database, org: str, rows: Sequence[Row]) -> dict[str, tuple[str, int]]:
    """By id, for the MCP calls that were reported on: how each went, and the time of all its rounds."""
    if not rows:
        return {}
    found = await database.query(
        "SELECT id, argMax(outcome, position), sum(duration_ms) FROM fact_rows FINAL "
        f"WHERE org = {{org:String}} AND time >= {instant_of('since')} AND kind = 'execution' "
        "AND id IN (SELECT arrayJoin(splitByChar(',', {ids:String}))) GROUP BY id",
        org=org,
        since=min(row.time for row in rows),
        ids=",".join({row.id for row in rows}),
    )
    return {id: (execution, duration_ms) for id, execution, duration_ms in found}


async def tool_changes(database: Database, selection: Selection, limit: int) -> list[Row]:
    """Newest first."""
    if await schema.tables_generation(database) == 1:
        return []
    where, values = selection.where()
    found = await database.query(
        f"SELECT {await _linked_columns(database)} FROM fact_rows FINAL WHERE {where} AND kind = 'tools' "
        f"ORDER BY position DESC LIMIT {limit}",
        **values,
    )
    return [_linked(row).row for row in found]


async def chain_span(database: Database, selection: Selection, through: int) -> range:
    """The positions of the rows that ended in the selection's time. Rows end in the order of the chain."""
    first, last = await _over_chain(
        database, selection, range(1, through + 1), "min(position), max(position)"
    )
    return range(first, last + 1) if last else range(0)


async def newest_format(database: Database, selection: Selection, span: range) -> int:
    if await schema.tables_generation(database) == 1:
        return 1
    (newest,) = await _over_chain(database, selection, span, "max(format)")
    return int(newest) or 1


async def _over_chain(
    database: Database, selection: Selection, span: range, aggregates: str
) -> tuple[Any, ...]:
    where, values = selection.where("ended_at")
    rows = " UNION ALL ".join(
        f"SELECT * FROM {table} WHERE {where} AND position BETWEEN {span.start} AND {span.stop - 1}"
        for table in await _chain_tables(database, selection)
    )
    (found,) = await database.query(f"SELECT {aggregates} FROM ({rows}) WHERE position > 0", **values)
    return found


async def next_checkpoint(database: Database, org: str, position: int) -> int:
    """The first signed position at or after that one, or zero."""
    ((found,),) = await database.query(
        "SELECT min(position) FROM checkpoint_rows WHERE org = {org:String} AND position >= {at:UInt64}",
        org=org,
        at=position,
    )
    return int(found)


async def chain_rows(
    database: Database, selection: Selection, span: range
) -> AsyncGenerator[list[Linked], None]:
    where, values = selection.where("ended_at")
    columns, tables = await _linked_columns(database), await _chain_tables(database, selection)
    for start in span[::_EXPORT_ROWS]:
        between = f"position BETWEEN {start} AND {min(start + _EXPORT_ROWS, span.stop) - 1}"
        selects = (f"SELECT {columns} FROM {table} FINAL WHERE {where} AND {between}" for table in tables)
        rows = await database.query(
            f"SELECT * FROM ({' UNION ALL '.join(selects)}) ORDER BY position", **values
        )
        signatures = dict(
            await database.query(
                f"SELECT position, signature FROM checkpoints WHERE org = {{org:String}} AND {between}",
                org=selection.org,
            )
        )
        position = Row._fields.index("position")
        yield [_linked(row, signatures.get(row[position], "")) for row in rows]
