"""`holdgate notify`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from holdgate.infra.cli.client import LOCAL, Client, segment
from holdgate.infra.cli.output import print_table, read_text, say
from holdgate.infra.cli.parameters import Switch
from holdgate.infra.errors import UserError

app = App(name="notify", help="Announce approvals by webhook and in Slack.")

Pairs = Annotated[tuple[str, ...], Parameter(negative="")]


@app.command(name="list")
def list_destinations(*, org: str | None = None, client: Client = LOCAL) -> None:
    """Show an org's webhooks and Slack connection, and how delivery goes."""
    answer = client.call("GET", "/notifications", org=org)
    if client.printed(answer):
        return
    rows = [_row(webhook, webhook["url"]) for webhook in answer["webhooks"]]
    if slack := answer["slack"]:
        rows.append(_row(slack, f"Slack channel {slack['channel']}"))
    headings = ("ID", "TO", "ARGUMENTS", "STATUS", "WAITING", "GIVEN UP", "LAST ERROR")
    print_table(headings, rows, empty="Nothing is notified.")


@app.command
def add_webhook(
    address: str, /, *, org: str | None = None, include_arguments: Switch = False, client: Client = LOCAL
) -> None:
    """Add a webhook, and print its signing secret this once.

    Parameters
    ----------
    include_arguments
        Send calls' arguments and operators' notes too.
    """
    body = {"url": address, "include_arguments": include_arguments}
    answer = client.call("POST", "/notifications/webhooks", body, org=org)
    if not client.printed(answer):
        print(f"Added webhook {answer['id']}. Its secret is shown this once:", file=sys.stderr)
        say(answer["secret"])


@app.command
def remove_webhook(id: str, /, *, org: str | None = None, client: Client = LOCAL) -> None:
    """Remove a webhook, and drop what it has not yet been sent."""
    answer = client.call("DELETE", f"/notifications/webhooks/{segment(id)}", org=org)
    if not client.printed(answer):
        say(f"Removed webhook {answer['id']}.")


@app.command
def connect_slack(
    *,
    channel: str,
    team: str,
    user: Pairs = (),
    sso_user: Pairs = (),
    bot_token_file: Path | None = None,
    signing_secret_file: Path | None = None,
    include_arguments: Switch = False,
    org: str | None = None,
    client: Client = LOCAL,
) -> None:
    """Connect Slack, or replace all of the connection's settings.

    Parameters
    ----------
    channel
        The channel's id, such as C0123456789.
    team
        The workspace's id, such as T0123456789.
    user
        SLACK_ID=NAME, where NAME has an operator or admin key. Repeat it for each person.
    sso_user
        SLACK_ID=NAME, for a person who signs in through the identity provider.
    bot_token_file
        Without it, the token comes from HOLDGATE_SLACK_BOT_TOKEN.
    signing_secret_file
        Without it, the secret comes from HOLDGATE_SLACK_SIGNING_SECRET.
    include_arguments
        Show calls' arguments and operators' notes to everyone in the channel.
    """
    body = {
        "bot_token": _secret(bot_token_file, "--bot-token-file", "HOLDGATE_SLACK_BOT_TOKEN"),
        "signing_secret": _secret(
            signing_secret_file, "--signing-secret-file", "HOLDGATE_SLACK_SIGNING_SECRET"
        ),
        "channel": channel,
        "team": team,
        "users": _people("--user", user),
        "sso_users": _people("--sso-user", sso_user),
        "include_arguments": include_arguments,
    }
    answer = client.call("PUT", "/notifications/slack", body, org=org)
    if not client.printed(answer):
        url = answer["request_url"]
        say(f"Connected. Set the Slack app's request URL to {client.address() if url[0] == '/' else ''}{url}")


@app.command
def disconnect_slack(*, org: str | None = None, client: Client = LOCAL) -> None:
    """Remove the Slack connection. Buttons on its messages stop working."""
    if not client.printed(client.call("DELETE", "/notifications/slack", org=org)):
        say("Disconnected.")


def _row(shown: dict[str, Any], to: str) -> tuple[object, ...]:
    status = "stopped" if shown["stopped"] else "failing" if shown["last_error"] else "active"
    arguments = "sent" if shown["include_arguments"] else "left out"
    return shown["id"], to, arguments, status, shown["waiting"], shown["given_up"], shown["last_error"]


def _secret(file: Path | None, flag: str, variable: str) -> str:
    text = read_text(file, 4096) if file else os.environ.get(variable, "")
    if not text.strip():
        raise UserError(f"{file} is empty" if file else f"give {flag} or {variable}")
    return text.strip()


def _people(flag: str, pairs: tuple[str, ...]) -> dict[str, str]:
    people: dict[str, str] = {}
    for pair in pairs:
        id, _, name = pair.partition("=")
        if not (id and name):
            raise UserError(f"{flag}: {pair!r} is not SLACK_ID=NAME")
        if people.setdefault(id, name) != name:
            raise UserError(f"{flag}: {id} is given two names")
    return people
