"""`holdgate approvals`."""

import json
import time
from collections.abc import Iterator
from http.client import HTTPException
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from holdgate.infra.cli.client import LOCAL, Client, RefusedError, UnreachableError, segment
from holdgate.infra.cli.limits import standing_line
from holdgate.infra.cli.output import clipped, print_json, print_table, say, short_time
from holdgate.infra.errors import UserError
from holdgate.schemas.text import visible

app = App(name="approvals", help="See and decide held calls.")

Status = Literal["pending", "approved", "denied", "expired", "abandoned"]

_CONTEXT = {
    "model": "Model",
    "user": "User",
    "session": "Conversation",
    "user_message": "User wrote",
    "model_text": "Model wrote",
}


def _brief(approval: dict[str, Any]) -> str:
    calls = approval["calls"]
    asking = next((call for call in calls if call["verdict"] in ("escalate", "judge")), calls[0])
    more = f" (+{len(calls) - 1} more)" if len(calls) > 1 else ""
    return clipped(f"{asking['tool']} {asking['arguments_text'] or ''}".strip(), 100) + more


def _listed(tools: list[str]) -> str:
    return visible(", ".join(tools))


@app.command(name="list")
def list_approvals(
    *, org: str | None = None, status: Status | None = None, limit: int = 100, client: Client = LOCAL
) -> None:
    """List the open approvals, then those that ended lately."""
    page = client.pages("/approvals", limit, org=org, status=status)
    if client.printed(page):
        return
    rows = (
        (
            a["id"][:8],
            a["status"],
            f"{a['org']}/{a['agent']}",
            _brief(a),
            a["reason"],
            short_time(a["deadline"]),
        )
        for a in page["items"]
    )
    print_table(("ID", "STATUS", "AGENT", "CALL", "REASON", "DEADLINE"), rows, empty="No approvals.")


@app.command
def get(id: str, /, *, org: str | None = None, client: Client = LOCAL) -> None:
    """Show one approval whole. A unique prefix of its id is enough."""
    approval = client.call("GET", f"/approvals/{segment(id)}", org=org)
    if not client.printed(approval):
        for line in _describe(approval):
            print(visible(line))


def _describe(approval: dict[str, Any]) -> Iterator[str]:
    yield f"{approval['id']}  {approval['status']}"
    yield f"Agent     {approval['org']}/{approval['agent']}"
    if approval["source"] == "mcp":
        yield f"Server    {approval['upstream']}"
    yield f"Reason    {approval['reason']}"
    yield f"Deadline  {short_time(approval['deadline'])}"
    if delivery := _delivery(approval):
        yield f"Response  {delivery}"
    if approval["quorum"] > 1:
        yield f"Quorum    {len(approval['approvers'])} of {approval['quorum']}  {', '.join(approval['approvers'])}"
        for vote in approval.get("votes", ()):
            if vote["note"]:
                yield f"Note      {vote['by']}: {vote['note']}"
    if approval["decided_by"]:
        yield f"Decided   {short_time(approval['decided_at'])} by {approval['decided_by']}  {approval['note'] or ''}"
    if approval["grant"]:
        yield f"Grant     {approval['grant'][:8]} covers {_listed(approval['grant_covers'])}"
    elif approval["grantable"] and approval["status"] == "pending":
        yield f"A grant would cover {_listed(approval['grantable_reach'])}, unless --grant-tools limits it."
    if approval["waives_redaction"]:
        keep = " --keep-redactions keeps it." if approval.get("can_keep_redactions") else ""
        yield f"Approving releases the response whole, and waives a redaction.{keep}"
    elif approval.get("keeps_redactions"):
        yield "Redactions are kept."
    if context := approval.get("context"):
        yield ""
        yield "Context, as the agent sent it:"
        yield from (f"  {label:<14}{context[name]}" for name, label in _CONTEXT.items() if context[name])
    yield from _describe_calls(approval)


def _delivery(approval: dict[str, Any]) -> str:
    if approval.get("delivered") is None:
        return ""
    if approval["collectable_until"]:
        return (
            f"no agent is attached, and it can be collected until {short_time(approval['collectable_until'])}"
        )
    if approval["attached"]:
        return "an agent is attached"
    return "delivered" if approval["delivered"] else "not delivered"


def _describe_calls(approval: dict[str, Any]) -> Iterator[str]:
    calls = approval["calls"]
    for index, call in enumerate(calls):
        yield ""
        if len(calls) > 1:
            yield f"Call {index}{', approved' if index in approval.get('approved_calls', ()) else ''}"
        rule = f" by {call['inspector']} rule {call['rule']}" if call["inspector"] else ""
        yield f"{call['tool']}: {call['verdict']}{rule}"
        yield from (f"  {standing_line(standing)}" for standing in call.get("limits", ()))
        for names in call.get("approvable_by", ()):
            yield f"  Only {' or '.join(names)} may approve this."
        if call["executed_by"] == "provider":
            yield "  The provider has already run this. Denying it only hides the result."
        yield f"  {'(arguments not shown)' if call['arguments_text'] is None else call['arguments_text']}"
        for reading in call["other_readings"]:
            yield f"  may also be read as {reading['tool']} {reading['arguments_text']}"


@app.command
def approve(
    id: str,
    /,
    *,
    reason: str | None = None,
    only: Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)] = None,
    keep_redactions: Annotated[bool, Parameter(negative=())] = False,
    grant_for: str | None = None,
    grant_uses: int | None = None,
    grant_when: str | None = None,
    grant_tools: Annotated[
        list[str] | None, Parameter(name=["--grant-tools", "--grant-tool"], negative=())
    ] = None,
    org: str | None = None,
    client: Client = LOCAL,
) -> None:
    """Release a held response, or add your name to its quorum.

    Parameters
    ----------
    only
        Approve just these calls, such as 0,2, and deny the others. `approvals get` shows their numbers.
    keep_redactions
        Release the response with what policy redacts still redacted.
    grant_for
        Also pass this agent's later calls under the same rule, for this long. Default with a grant: 1h.
    grant_uses
        At most this many of them.
    grant_when
        Only those of which this CEL condition is true.
    grant_tools
        Only those of these tool types, repeated or with commas. Default: every tool that the rule takes.
    """
    tools = grant_tools and [name.strip() for names in grant_tools for name in names.split(",")]
    wished = {"for": grant_for, "uses": grant_uses, "when": grant_when, "tools": tools}
    grant = {name: value for name, value in wished.items() if value is not None} or None
    body: dict[str, Any] = {"reason": reason, "grant": grant}
    if only is not None:  # an older server refuses a field that it does not know
        body["only"] = _indexes(",".join(only))
    if keep_redactions:
        body["keep_redactions"] = True
    _report(client, client.call("POST", f"/approvals/{segment(id)}/approve", body, org=org))


def _indexes(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isascii() and part.isdecimal() and len(part) < 10 for part in parts):
        raise UserError(f"--only takes the numbers of calls, counted from 0, such as 0,2. It got {text!r}")
    return list(map(int, parts))


@app.command
def deny(id: str, /, *, reason: str | None = None, org: str | None = None, client: Client = LOCAL) -> None:
    """Refuse a held response. The agent is told the reason."""
    _report(client, client.call("POST", f"/approvals/{segment(id)}/deny", {"reason": reason}, org=org))


def _report(client: Client, approval: dict[str, Any]) -> None:
    if not client.printed(approval):
        approved = approval.get("approved_calls")
        status = "approved in part" if approved else approval["status"]
        say(f"{approval['id'][:8]} {status}: {visible(_brief(approval))}")
        if approved:
            calls = _listed([f"{index} ({approval['calls'][index]['tool']})" for index in approved])
            say(f"The response is denied. Each of these calls passes once when it is made again: {calls}.")
        if approval["status"] == "pending":
            say(f"Approved by {len(approval['approvers'])} of {approval['quorum']} people.")
        if status == "approved" and approval.get("delivered") is False and not approval["attached"]:
            say(f"Nobody has received the response: {_delivery(approval)}.")
        if approval["grant"]:
            say(f"Made grant {approval['grant'][:8]}. It covers {_listed(approval['grant_covers'])}.")


@app.command
def stream(*, org: str | None = None, client: Client = LOCAL) -> None:
    """Print each registration, decision and expiry as it happens, reconnecting with no gap."""
    for name, data in _events(client, org):
        if client.json:
            print_json({"event": name, **data}, indent=None)
        elif name == "reset":
            say("The feed could not be resumed: run `holdgate approvals list` for what was missed.")
        else:
            say(visible(f"{data['id'][:8]} {name:<10} {data['org']}/{data['agent']}  {_brief(data)}"))


def _events(client: Client, org: str | None) -> Iterator[tuple[str, Any]]:
    resume: dict[str, str] = {}
    while True:
        try:
            with client.open("GET", "/approvals/stream", headers=resume, org=org) as response:
                fields: dict[str, str] = {}
                for line in response:
                    if line != b"\n":
                        name, _, value = line.decode(errors="replace").rstrip("\n").partition(": ")
                        fields[name] = value
                        continue
                    if "data" in fields:
                        yield fields["event"], json.loads(fields["data"])
                    if "id" in fields:
                        resume["last-event-id"] = fields["id"]
                    fields = {}
        except (UnreachableError, RefusedError, OSError, HTTPException) as error:
            if not resume or (isinstance(error, RefusedError) and error.status < 500):
                raise
        time.sleep(1)
