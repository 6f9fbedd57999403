"""`holdgate audit`."""

import sys
from dataclasses import asdict, dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from cyclopts import App, Parameter

from holdgate.infra.cli.client import LOCAL, Client
from holdgate.infra.cli.output import print_table, read_text, say, short_time
from holdgate.infra.errors import UserError

app = App(name="audit", help="Read, export and verify the audit.")

Format = Literal["jsonl", "csv", "parquet"]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Filters:
    org: str | None = None
    since: str | None = None
    """A duration back from now, such as 7d, or an ISO date or time."""
    until: str | None = None
    """The same, and not included."""
    id: str | None = None
    """Of a request, an approval or a refusal."""
    agent: str | None = None
    group: str | None = None
    tool: str | None = None
    type: str | None = None
    verdict: str | None = None
    outcome: str | None = None
    inspector: str | None = None
    rule: str | None = None
    decided_by: str | None = None
    via: str | None = None
    person: str | None = None
    """Who decided or voted. With --via grant, whose grant passed the call."""
    loose: Annotated[bool | None, Parameter(negative=())] = None
    """Take values as lists show them, in any case: a type for --tool, and "payments / #2" for --rule."""


EVERYTHING = Filters()


@app.command(name="list")
def list_calls(*, filters: Filters = EVERYTHING, limit: int = 100, client: Client = LOCAL) -> None:
    """List calls, newest first."""
    page = client.pages("/audit", limit, **asdict(filters))
    if not client.printed(page):
        rows = (
            (
                short_time(c["time"]),
                c["id"],
                c["agent"],
                c["type"],
                c["verdict"],
                c["outcome"],
                _decider(c),
                c["reason"] or c["detail"],
            )
            for c in page["items"]
        )
        print_table(
            ("TIME", "ID", "AGENT", "TOOL", "VERDICT", "OUTCOME", "BY", "REASON"), rows, empty="No calls."
        )


@app.command
def tools(
    *, org: str | None = None, since: str | None = None, limit: int = 100, client: Client = LOCAL
) -> None:
    """List when MCP servers' tools were pinned, withheld and accepted, newest first."""
    page = client.call("GET", "/audit/tools", org=org, since=since, limit=limit)
    if not client.printed(page):
        rows = (
            (short_time(e["time"]), e["outcome"], e["decided_by"] or e["agent"], e["detail"])
            for e in page["items"]
        )
        print_table(("TIME", "WHAT", "WHO", "TOOLS"), rows, empty="No MCP server has listed tools.")


def _decider(call: dict[str, Any]) -> str:
    """Whoever made a grant or a pass never saw the call that used it."""
    by, via = call["decided_by"], call["via"]
    return f"{via} from {by}" if via in ("grant", "pass") else str(by or via)


@app.command
def stats(*, filters: Filters = EVERYTHING, client: Client = LOCAL) -> None:
    """Count calls by outcome, tool and rule."""
    answer = client.call("GET", "/audit/stats", **asdict(filters))
    if client.printed(answer):
        return
    say(f"{answer['calls']} calls, {answer['approvals']} approvals")
    if waits := answer["decision_ms"]:
        say(
            f"People decided in {waits['median'] / 1000:.1f}s at the median, and {waits['p95'] / 1000:.1f}s at p95"
        )
    rules = [(f"{r['inspector']} {r['rule']}", r["calls"], r.get("about")) for r in answer["rules"]]
    for headings, rows in (
        (("OUTCOME", "CALLS"), list(answer["outcomes"].items())),
        (("TOOL", "CALLS"), [(t["tool"], t["calls"]) for t in answer["tools"]]),
        (("RULE", "CALLS", "ABOUT"), rules),
    ):
        if rows:
            say("")
            print_table(headings, rows)


@app.command
def export(
    *,
    format: Format | None = None,
    output: Annotated[
        Path | None, Parameter(alias=["-o", "--out", "--file"], allow_leading_hyphen=True)
    ] = None,
    filters: Filters = EVERYTHING,
    client: Client = LOCAL,
) -> None:
    """Write the calls that have ended, in the order of their hash chain.

    Parameters
    ----------
    format
        Default: by the output's extension, else jsonl.
    output
        Default: standard output.
    """
    suffix = output.suffix.lower().lstrip(".") if output else ""
    chosen = format or (suffix if suffix in ("csv", "parquet") else "jsonl")
    with client.open("GET", "/audit/export", format=chosen, **asdict(filters)) as response:

        def copy(target: BinaryIO) -> None:
            try:
                while chunk := response.read(1 << 16):
                    target.write(chunk)
            except (HTTPException, ConnectionResetError, TimeoutError):
                raise UserError("the export was cut off: see the API's log") from None

        if output is None or str(output) == "-":
            copy(sys.stdout.buffer)
            return
        draft = output.with_name(f".{output.name}.part")
        try:
            with draft.open("wb") as file:
                copy(file)
            draft.replace(output)
        except OSError as error:
            raise UserError(f"cannot write {output}: {error.strerror}") from None
        finally:
            draft.unlink(missing_ok=True)


@app.command
def verify(file: Path, *, public_key: str, client: Client = LOCAL) -> int:
    """Check that no row of an export was changed, dropped or moved. Needs no server.

    Parameters
    ----------
    public_key
        What `audit public-key` printed, or a file that holds it.
    """
    from holdgate.engine.verification import TamperedError
    from holdgate.streams.audit.export_seal import verify_export
    from holdgate.streams.crypto.signing import PREFIX, signature_check

    text = public_key if public_key.startswith(PREFIX) else read_text(Path(public_key), 4096)
    try:
        is_signed = signature_check(text)
    except ValueError:
        raise UserError("--public-key is not what `holdgate audit public-key` prints") from None
    try:
        verified = verify_export(file, is_signed)
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror or error}") from None
    except TamperedError as error:
        client.printed({"verified": False, "detail": str(error)})
        raise UserError(f"{file} does not verify: {error}") from None
    if not client.printed({"verified": True, **verified._asdict()}):
        say(
            f"Verified {verified.rows} rows of {verified.org}: {verified.first} to {verified.last} of its chain."
        )
    return 0


@app.command(name="public-key")
def show_public_key(*, client: Client = LOCAL) -> None:
    """Print the key that `verify` needs. Keep it apart from the exports."""
    answer = client.call("GET", "/audit/public-key")
    if not client.printed(answer):
        say(answer["public_key"])


@app.command
def rebuild(*, client: Client = LOCAL) -> None:
    """Empty ClickHouse and fill it again from the log. No decision waits for it."""
    if not client.printed(client.call("POST", "/audit/rebuild")):
        say("The audit was emptied, and is being filled again from the log.")


@app.command
def grant_sql(*, org: str, database: str = "holdgate", client: Client = LOCAL) -> None:
    """Print the role and row policies that let one org's auditors query a ClickHouse server."""
    from holdgate.streams.clickhouse.schema import tenant_sql

    if not (org.strip() and org.isprintable()):
        raise UserError("--org must be an org's name")
    if not client.printed({"sql": (sql := tenant_sql(database, org))}):
        print(sql, end="")
