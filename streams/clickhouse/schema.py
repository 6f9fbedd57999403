"""Keeping the tables as this release needs them: migrations, retention, rebuilds and tenants' access."""

import re
from hashlib import sha256
from importlib import resources

from holdgate.schemas.generations import GENERATION
from holdgate.streams.clickhouse.database import AuditUnavailableError, Database
from holdgate.streams.clock import new_id

DATA_TABLES = ("call_rows", "checkpoint_rows", "policy_rows", "vote_rows", "grant_rows", "fact_rows")
VIEWS = (
    "calls",
    "approvals",
    "rule_hits",
    "policy_changes",
    "checkpoints",
    "judgements",
    "warm_up",
    "vetoes",
    "judge_agreement",
    "votes",
    "grants",
    "later_facts",
    "deliveries",
    "follow_ups",
    "model_calls",
    "mcp_calls",
    "judged_calls",
)

_LAST_MIGRATIONS = {1: 3}
"""Of each earlier generation of formats. Its roles stop at a later migration, so that must wait for them."""


def migrations(generation: int = GENERATION) -> dict[int, list[str]]:
    """Each statement can be run again, so an interrupted migration simply starts over."""
    files = (resources.files(__package__) / "migrations").iterdir()
    return {
        int(file.name[:4]): [statement for statement in file.read_text().split(";\n") if statement.strip()]
        for file in sorted(files, key=lambda file: file.name)
        if file.name.endswith(".sql") and int(file.name[:4]) <= _LAST_MIGRATIONS.get(generation, 9999)
    }


async def applied_migrations(database: Database) -> set[int]:
    return {number for (number,) in await database.query("SELECT number FROM migrations")}


async def tables_generation(database: Database) -> int:
    """The generation of formats that the tables have been migrated to, which is also their newest row format."""
    last = max(await applied_migrations(database), default=0)
    return next((generation for generation, most in _LAST_MIGRATIONS.items() if last <= most), GENERATION)


async def chain_tables(database: Database) -> tuple[str, ...]:
    """Those that hold the rows of the audit chains."""
    return ("call_rows", "fact_rows") if await tables_generation(database) > 1 else ("call_rows",)


async def migrate(database: Database, generation: int = GENERATION) -> None:
    await database.create()
    await database.command(
        "CREATE TABLE IF NOT EXISTS migrations (number UInt32) ENGINE = ReplacingMergeTree ORDER BY number"
    )
    applied, known = await applied_migrations(database), migrations()
    if applied - known.keys():
        raise AuditUnavailableError(
            f"the audit's tables are at migration {max(applied)}, newer than this release: upgrade"
        )
    for number in sorted(migrations(generation).keys() - applied):
        for statement in known[number]:
            await database.command(statement)
        await database.insert("migrations", {"number": "UInt32"}, [(number,)])


async def set_retention(database: Database, retention_ms: int | None) -> None:
    """Rows go in the order in which they ended, so that what remains of a chain is whole."""
    for table in await chain_tables(database):
        await _set_retention(database, table, retention_ms)


async def _set_retention(database: Database, table: str, retention_ms: int | None) -> None:
    ((definition,),) = await database.query(
        f"SELECT engine_full FROM system.tables WHERE database = currentDatabase() AND name = '{table}'"
    )
    found = re.search(r"TTL .*toIntervalSecond\((\d+)\)", definition)
    seconds = retention_ms and max(1, retention_ms // 1000)
    if seconds and not (found and int(found[1]) == seconds):
        await database.command(
            f"ALTER TABLE {table} MODIFY TTL toDateTime(greatest(time, ended_at)) + toIntervalSecond({seconds})"
        )
    elif found and not seconds:
        await database.command(f"ALTER TABLE {table} REMOVE TTL")


async def generation(database: Database) -> str:
    while not (
        latest := await database.query("SELECT id FROM generations ORDER BY started DESC, id LIMIT 1")
    ):
        await _start_generation(database)
    return str(latest[0][0])


async def empty(database: Database) -> None:
    """Every projector then starts again from the beginning of the log."""
    await migrate(database, generation=1)
    for table in (*DATA_TABLES, "cursors"):
        # By default a server refuses to drop more than 50 GB.
        await database.command(f"TRUNCATE TABLE IF EXISTS {table} SETTINGS max_table_size_to_drop = 0")
        await _start_generation(database)  # after each, so that an interruption leaves no hole


async def _start_generation(database: Database) -> None:
    await database.insert("generations", {"id": "String"}, [(new_id(),)])


def tenant_sql(database: str, org: str) -> str:
    """The role and row policies that let an org's auditors query a server directly."""
    plain = re.sub(r"[^a-z0-9]", "_", org.lower())
    role = f"holdgate_{plain}_auditor" + ("" if plain == org else f"_{sha256(org.encode()).hexdigest()[:8]}")
    schema, value = _quoted(database, "`"), _quoted(org, "'")
    statements = [f"CREATE ROLE IF NOT EXISTS {role}"]
    for table in DATA_TABLES:
        visible = f"org IN ({value}, '')" if table == "policy_rows" else f"org = {value}"
        statements.append(
            f"CREATE ROW POLICY OR REPLACE {role} ON {schema}.{table} FOR SELECT USING {visible} TO {role}"
        )
    statements += [f"GRANT SELECT ON {schema}.{name} TO {role}" for name in (*DATA_TABLES, *VIEWS)]
    return "".join(f"{statement};\n" for statement in statements)


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote
