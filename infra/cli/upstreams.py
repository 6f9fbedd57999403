"""`holdgate upstreams`."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from holdgate.infra.cli.client import LOCAL, Client, segment
from holdgate.infra.cli.output import print_table, say
from holdgate.infra.cli.remotes import ADDING, AddingClient, KeyFile, new_remote, scope_of

app = App(name="upstreams", help="Send agents to their org's own model providers.")


@app.command
def add(
    name: str,
    /,
    *,
    kind: Literal["openai", "anthropic", "azure", "gemini", "vertex", "bedrock"],
    url: str,
    key_file: KeyFile = None,
    org: str | None = None,
    group: str | None = None,
    models: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = (),
    client: AddingClient = ADDING,
) -> None:
    """Add an upstream, or replace the one with this name.

    Parameters
    ----------
    url
        The provider's base URL, as its SDK spells it.
    key_file
        An API key, or AWS or Google credentials as JSON. - is standard input. A new URL needs it again.
    org
        Where the platform admin names none, the upstream serves every org.
    group
        Serve only this group's agents.
    models
        Serve only the models that match this glob. Repeat it, or separate several with commas.
    """
    globs = [glob.strip() for given in models for glob in given.split(",")]
    body = new_remote(name, url, org, group, key_file) | {"kind": kind, "models": globs}
    answer = client.call("POST", "/upstreams", body)
    if not client.printed(answer):
        say(f"Upstream {name} serves {scope_of(answer)}, also under {answer['path']}/ on the proxy.")


@app.command(name="list")
def list_upstreams(*, org: str | None = None, client: Client = LOCAL) -> None:
    """Show the upstreams, without their credentials."""
    answer = client.call("GET", "/upstreams", org=org)
    if not client.printed(answer):
        rows = (
            (u["name"], u["kind"], u["url"], scope_of(u), ", ".join(u["models"]) or "*", u["credential"])
            for u in answer["items"]
        )
        print_table(("NAME", "KIND", "URL", "SERVES", "MODELS", "CREDENTIAL"), rows, empty="No upstreams.")


@app.command
def remove(name: str, /, *, org: str | None = None, client: Client = LOCAL) -> None:
    """Remove an upstream. Its agents then go to the next one that serves them."""
    answer = client.call("DELETE", f"/upstreams/{segment(name)}", org=org)
    if not client.printed(answer):
        say(f"Removed upstream {name}, which served {scope_of(answer)}.")


@app.command
def test(name: str, /, *, org: str | None = None, client: Client = LOCAL) -> int:
    """Ask an upstream for its models, to see that it answers and takes its credential. Exits 1 unless it does."""
    answer = client.call("POST", f"/upstreams/{segment(name)}/test", org=org)
    if not client.printed(answer):
        say(f"{answer['status']}: {answer['detail']}")
    return int(answer["status"] != "ok")
