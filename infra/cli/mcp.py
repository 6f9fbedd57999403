"""`holdgate mcp`."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from holdgate.infra import data_dir
from holdgate.infra.cli.client import LOCAL, Client, segment
from holdgate.infra.cli.output import print_table, say
from holdgate.infra.cli.parameters import IfMatch
from holdgate.infra.cli.remotes import ADDING, AddingClient, KeyFile, new_remote, scope_of
from holdgate.infra.errors import UserError
from holdgate.schemas.durations import parse_duration
from holdgate.schemas.text import visible

app = App(name="mcp", help="Put the gate in front of MCP servers.")


@app.command
def add(
    name: str,
    /,
    *,
    url: str,
    key_file: KeyFile = None,
    org: str | None = None,
    group: str | None = None,
    client: AddingClient = ADDING,
) -> None:
    """Add a remote server, or replace the one with this name.

    Parameters
    ----------
    url
        Its Streamable HTTP endpoint.
    key_file
        Its bearer token. - is standard input. A new URL needs it again.
    org
        Where the platform admin names none, the server serves every org.
    group
        Serve only this group's agents.
    """
    answer = client.call("POST", "/mcp", new_remote(name, url, org, group, key_file))
    if not client.printed(answer):
        say(f"MCP server {name} serves {scope_of(answer)}, at {answer['path']} on the proxy.")


@app.command(name="list")
def list_servers(*, org: str | None = None, client: Client = LOCAL) -> None:
    """Show the remote servers, without their credentials, and the local ones that have listed tools."""
    answer = client.call("GET", "/mcp", org=org)
    if not client.printed(answer):
        rows = (
            (s["name"], s["url"] or "local", scope_of(s), s["credential"], s["tools"], s["withheld"])
            for s in answer["items"]
        )
        print_table(
            ("NAME", "URL", "SERVES", "CREDENTIAL", "TOOLS", "WITHHELD"), rows, empty="No MCP servers."
        )


@app.command
def remove(name: str, /, *, org: str | None = None, client: Client = LOCAL) -> None:
    """Remove a remote server, or forget a local one. Either way, its pinned tools are forgotten."""
    answer = client.call("DELETE", f"/mcp/{segment(name)}", org=org)
    if not client.printed(answer):
        say(f"Removed MCP server {name}.")


@app.command
def review(name: str, /, *, org: str | None = None, client: Client = LOCAL) -> None:
    """Show the tools that are withheld, against what was pinned."""
    answer = client.call("GET", f"/mcp/{segment(name)}/review", org=org)
    with suppress(OSError):  # a read-only home leaves --if-match
        note = _review_note(client, answer)
        note.unlink(missing_ok=True)
        if answer["changes"]:
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            note.write_text(answer["etag"])
    if not client.printed(answer):
        _show(answer)
        command = f"holdgate mcp accept {name}" + (f" --org {org}" if org else "")
        say(
            f"To accept exactly this: {command} --if-match {answer['etag']}"
            if answer["changes"]
            else "Nothing is withheld."
        )


@app.command
def accept(
    name: str,
    /,
    *,
    tool: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = (),
    org: str | None = None,
    if_match: IfMatch = None,
    client: Client = LOCAL,
) -> None:
    """Accept the withheld tools. It is refused if they have changed since your last `review` on this machine.

    Parameters
    ----------
    tool
        Accept only this one. It can be repeated.
    """
    path = f"/mcp/{segment(name)}"
    current = client.call("GET", f"{path}/review", org=org)
    note, reviewed = _review_note(client, current), None
    with suppress(OSError):
        reviewed = note.read_text() if current["changes"] else None
    answer = client.call(
        "POST", f"{path}/accept", {"tools": tool or None}, if_match or reviewed or current["etag"], org=org
    )
    with suppress(OSError):
        note.unlink()
    if not client.printed(answer):
        if not (if_match or reviewed):
            _show(answer)
        say(
            f"Accepted {', '.join(map(_subject, answer['changes']))}."
            if answer["changes"]
            else "Nothing is withheld."
        )


@app.command
def wrap(
    name: str,
    /,
    *command: Annotated[str, Parameter(allow_leading_hyphen=True)],
    mcp_wait: Annotated[str | None, Parameter(env_var="HOLDGATE_MCP_WAIT")] = None,
    session: str = "",
    user: str = "",
    client: Client = LOCAL,
) -> int:
    """Run a stdio server behind the gate: `holdgate mcp wrap NAME -- COMMAND…`. It needs an agent's key.

    Parameters
    ----------
    name
        What policy and the audit call the server.
    command
        The server's own command.
    mcp_wait
        How long a held call waits before its client is told to make it again. Default: the gate's.
    session
        The conversation's id, for `after` and for a limit per session.
    user
        The end user's id, for a limit per user.
    """
    from holdgate.infra.wrap import gate, run

    if not command:
        raise UserError(
            "give the server's command after --, as in: holdgate mcp wrap files -- my-server --stdio"
        )
    if not (session + user).isprintable():
        raise UserError("--session and --user each take one line of text")
    try:
        wait_ms = None if mcp_wait is None else parse_duration(mcp_wait)
    except ValueError as error:
        raise UserError(f"--mcp-wait: {error}") from None
    return run.wrap(name, command, gate.Gate(client, name, session, user), wait_ms)


def _review_note(client: Client, review: dict[str, Any]) -> Path:
    """Holds the etag of the review that was last shown here."""
    about = json.dumps([client.address(), review["org"], review["name"]])
    return data_dir.user_state_dir() / "reviews" / sha256(about.encode()).hexdigest()


def _subject(change: dict[str, Any]) -> str:
    return "the instructions" if change["tool"] is None else visible(change["tool"])


def _show(review: dict[str, Any]) -> None:
    for change in review["changes"]:
        say(f"{change['change'].capitalize()}: {_subject(change)}\n{change['diff']}\n")
    if review["more"]:
        say(f"{review['more']} more are shown once these are accepted.")
