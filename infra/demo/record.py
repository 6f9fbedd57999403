"""The demo's ending: the audit of what just happened, and a replay of it under a looser policy."""

import json

from rich.console import Console

from holdgate.infra.demo.server import DemoError, Server

_LOOSER_LIMIT = 10_000


async def show_record(server: Server, org: str, console: Console) -> None:
    admin = server.admin_token()
    audit = await server.api(admin, "GET", f"/audit?org={org}")
    console.print("\nThe audit, in ClickHouse, with no arguments", style="bold")
    for row in reversed(audit["items"]):
        by = row["decided_by"] or row["via"] or "nobody"
        console.print(
            f"  {row['time'][11:19]}  {row['tool']:<13} {row['verdict']:<9} {row['outcome']} by {by}"
        )

    looser = (await server.api(admin, "GET", f"/policy?org={org}"))["layers"][-1]["document"]
    looser["inspectors"][0]["rules"][0]["arg_gt"]["amount"] = _LOOSER_LIMIT
    job = await server.api(admin, "POST", f"/replays?org={org}&wait=60s", json={"policy": json.dumps(looser)})
    if not (report := job["report"]):
        raise DemoError(f"the replay is {job['status']}: {job['error']}")
    console.print(f"\nA replay of those calls with the limit raised to ${_LOOSER_LIMIT:,}", style="bold")
    changes = ", ".join(f"{count} {change}" for change, count in report["transitions"].items())
    console.print(f"  {report['changed']} of {report['calls']} calls would change: {changes}")
    console.print(f"  {report['denied_now_allowed']} that a person denied would now pass")
