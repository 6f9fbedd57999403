import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from holdgate.schemas.commands import Checkpoint, Refuse, ReportRun
from holdgate.schemas.durations import DAY_MS
from holdgate.streams.clickhouse import projector as projector_module
from holdgate.streams.clickhouse import queries, schema
from holdgate.streams.clickhouse.database import AuditUnavailableError
from holdgate.streams.clickhouse.projector import Projector
from holdgate.streams.clickhouse.queries import PageKey
from holdgate.streams.clickhouse.selection import Selection
from holdgate.streams.clickhouse.statistics import statistics
from tests.support import clickhouse
from tests.support.clickhouse import fresh_database
from tests.support.cluster import Cluster, fresh_log
from tests.support.engine import BOT, call
from tests.support.org import PAYMENTS

SMALL, LARGE = call("transfer_usd", amount=5), call("transfer_usd", amount=5000)
WATCHING = {"name": "trial", "mode": "shadow", "rules": [{"tool": "transfer_*", "verdict": "reject"}]}
OUTCOMES = {"allowed": 12, "approved": 2, "denied": 1, "pending": 1, "rejected": 1, "refused": 1}


@pytest.fixture
async def database():
    database = fresh_database()
    yield database
    await database.close()


async def make_traffic(cluster):
    await cluster.set_policy({"inspectors": [*PAYMENTS["inspectors"], WATCHING]})
    decider = await cluster.decider()

    async def inspect(*calls):
        return await cluster.ask(decider, await cluster.inspection(*calls))

    for _ in range(4):
        await inspect(SMALL, SMALL, SMALL)
    await cluster.ask(decider, cluster.resolution(await inspect(SMALL, LARGE)))
    await cluster.ask(decider, cluster.resolution(await inspect(LARGE), approve=False, by="omar"))
    await inspect(LARGE)
    await inspect(call("delete_user"))
    await cluster.ask(
        decider, cluster.command(Refuse, agent=BOT, source="chat", fault="unreadable", detail="cut off")
    )
    await cluster.ask(decider, cluster.command(Checkpoint))
    await cluster.stop()


@pytest.fixture
async def recorded(tmp_path, database):
    """One log is enough for what happens after projection."""
    async with fresh_log(tmp_path) as log:
        cluster = await Cluster(log).set_up(PAYMENTS)
        await make_traffic(cluster)
        await Projector(log, database).catch_up()
        yield cluster


async def outcomes(database):
    return dict(await database.query("SELECT outcome, count() FROM calls GROUP BY outcome"))


async def test_counts_are_exact_whichever_insert_fails(cluster, database, monkeypatch):
    """A failure after the rows and before the cursor is what a kill leaves; one before both is an outage."""
    await make_traffic(cluster)
    await schema.migrate(database)
    await database.command("SYSTEM STOP MERGES call_rows")
    monkeypatch.setattr(projector_module, "_BATCH_ROWS", 5)
    insert = database.insert
    for failing in ("call_rows", "cursors", "cursors", "checkpoint_rows"):

        async def unless_failing(table, *rest, failing=failing):
            if table == failing:
                raise AuditUnavailableError("down")
            await insert(table, *rest)

        monkeypatch.setattr(database, "insert", unless_failing)
        with pytest.raises(AuditUnavailableError):
            await Projector(cluster.log, database).catch_up()
    monkeypatch.undo()
    await Projector(cluster.log, database).catch_up()
    assert await outcomes(database) == OUTCOMES
    assert (await database.query("SELECT count() FROM call_rows"))[0][0] > sum(OUTCOMES.values())


async def test_a_pending_row_delivered_again_does_not_undo_its_ending(recorded, database):
    await database.command(
        "INSERT INTO call_rows SELECT * REPLACE ('pending' AS outcome, 1 AS revision) FROM call_rows"
    )
    assert await outcomes(database) == OUTCOMES


async def test_a_running_projector_recovers_from_a_rebuild_and_from_a_dropped_database(recorded, database):
    projector = Projector(recorded.log, database)
    await projector.catch_up()
    await schema.empty(database)
    assert await outcomes(database) == {}
    await projector.catch_up()
    assert await outcomes(database) == OUTCOMES

    await database.command(f"DROP DATABASE {database.name} SYNC")
    await projector.round()
    assert projector.troubles()
    await projector.round()
    assert (projector.troubles(), await outcomes(database)) == ([], OUTCOMES)


async def test_a_rebuild_empties_tables_that_are_over_the_drop_limit(recorded, database):
    if clickhouse.SERVER:
        pytest.skip("a server's connection has no session in which to lower the limit")
    await Projector(recorded.log, database).catch_up()
    await database.command("SET max_table_size_to_drop = 1")
    with pytest.raises(AuditUnavailableError, match="not dropped"):
        await database.command("TRUNCATE TABLE call_rows")
    await schema.empty(database)
    assert await outcomes(database) == {}


@pytest.mark.parametrize(
    ("equal", "count"), [({}, 18), ({"outcome": "pending"}, 1), ({"tool": "x' OR '1'='1"}, 0)]
)
async def test_pages_hold_each_row_once_newest_first(recorded, database, equal, count):
    rows, before = [], None
    while found := await queries.page(database, Selection("acme", equal=equal), before, 2):
        rows += [linked.row for linked in found]
        before = PageKey(rows[-1].time, rows[-1].id, rows[-1].call)
    keys = [(row.time, row.id, row.call) for row in rows]
    assert keys == sorted(set(keys), reverse=True)
    assert len(rows) == count


async def test_statistics(recorded, database):
    stats = await statistics(database, Selection("acme"))
    assert (stats["calls"], stats["approvals"], stats["outcomes"]) == (18, 3, OUTCOMES)
    assert stats["tools"] == [{"tool": "transfer_usd", "calls": 16}, {"tool": "delete_user", "calls": 1}]
    assert stats["rules"][0].items() >= {"inspector": "payments", "rule": "#1", "calls": 3}.items()
    assert sum((point["outcomes"] for point in stats["series"]), Counter()) == OUTCOMES
    assert (await statistics(database, Selection("globex")))["calls"] == 0


async def test_retention_removes_only_old_rows(recorded, database):
    await database.command(
        "INSERT INTO call_rows SELECT * REPLACE (time - INTERVAL 40 DAY AS time, "
        "ended_at - INTERVAL 40 DAY AS ended_at) FROM call_rows WHERE outcome = 'allowed'"
    )
    assert (await outcomes(database))["allowed"] == 24
    retained = Selection("acme", ended_since=recorded.now() - 30 * DAY_MS)
    assert (await statistics(database, retained))["outcomes"] == OUTCOMES
    await schema.set_retention(database, 30 * DAY_MS)
    await database.command("OPTIMIZE TABLE call_rows FINAL")
    assert await outcomes(database) == OUTCOMES
    await schema.set_retention(database, None)
    assert "TTL" not in (await database.query("SHOW CREATE TABLE call_rows"))[0][0]


async def test_migrations_can_run_again_and_newer_tables_are_refused(recorded, database):
    await database.command("TRUNCATE TABLE migrations")
    await schema.migrate(database)
    assert await outcomes(database) == OUTCOMES
    await database.insert("migrations", {"number": "UInt32"}, [(9999,)])
    with pytest.raises(AuditUnavailableError, match="newer than this release"):
        await schema.migrate(database)


async def test_the_auditors_queries_in_the_manual(recorded, database):
    page = (Path(__file__).parents[3] / "docs" / "audit.md").read_text()
    results = [await database.query(sql.rstrip(";\n")) for sql in re.findall(r"```sql\n(.*?)```", page, re.S)]
    assert [len(rows) for rows in results] == [1, 1, 1, 1, 2, 3, 1, 2, 1, 1]
    assert results[0][0][1:5] == ("olga", "bot", ["transfer_usd"], 3)
    assert results[-1] == [(17, 17, 17)]


async def test_a_follow_up_is_linked_to_the_refusal_that_it_follows(recorded, database):
    decider = await recorded.decider()
    refused = await recorded.ask(decider, await recorded.inspection(call("delete_user")))
    await recorded.ask(decider, replace(await recorded.inspection(SMALL), follows=refused.id))
    await recorded.stop()
    await Projector(recorded.log, database).catch_up()
    linked = "SELECT f.tool, c.tool FROM follow_ups AS f JOIN calls AS c ON f.follows = c.id"
    assert await database.query(linked) == [("transfer_usd", "delete_user")]


async def test_released_mcp_calls_are_listed_with_how_they_went(recorded, database):
    decider, agent = await recorded.decider(), BOT.model_copy(update={"upstream": "shop"})
    ran, *_ = [
        await recorded.ask(decider, replace(await recorded.inspection(each), agent=agent, source="mcp"))
        for each in (SMALL, call("look"), call("delete_user"), LARGE)
    ]
    for execution in ("unknown", "ran"):
        report = {"request_id": ran.id, "execution": execution, "detail": "", "duration_ms": 7}
        await recorded.ask(decider, recorded.command(ReportRun, agent=agent, **report))
    await recorded.stop()
    await Projector(recorded.log, database).catch_up()
    assert await database.query(
        "SELECT server, tool, execution, duration_ms FROM mcp_calls ORDER BY tool"
    ) == [
        ("shop", "look", "unknown", 0),
        ("shop", "transfer_usd", "ran", 14),
    ]


async def test_a_tenant_is_granted_every_view(recorded, database):
    views = await database.query(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'"
    )
    assert {name for (name,) in views} == set(schema.VIEWS)


async def test_the_tenants_sql_parses_whatever_the_orgs_name(recorded, database):
    statements = schema.tenant_sql("holdgate", "o'; DROP TABLE x; --\\").removesuffix(";\n").split(";\n")
    parsed = [
        (await database.query("SELECT formatQuerySingleLine({s:String})", s=s))[0][0] for s in statements
    ]
    assert [text.split()[0] for text in parsed] == ["CREATE"] * (1 + len(schema.DATA_TABLES)) + [
        "GRANT"
    ] * len(schema.DATA_TABLES + schema.VIEWS)
    assert "org = 'o\\'; DROP TABLE x; --\\\\'" in parsed[1]
