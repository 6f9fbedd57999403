"""An org's webhooks and its Slack connection."""

import base64
import os
from hashlib import sha256
from typing import Annotated

from litestar import Router, delete, get, post, put
from pydantic import BaseModel, Field

from holdgate.api.auth.callers import Caller, allow
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body, Name, checked_name
from holdgate.api.http.preconditions import IfMatch, StaleError, matches
from holdgate.engine.directory import Directory
from holdgate.schemas.codec import UndecodableError
from holdgate.schemas.control import (
    Change,
    Destination,
    DestinationRemoved,
    SlackConnected,
    SlackUser,
    WebhookAdded,
)
from holdgate.schemas.notifications import Backlog, Outbox
from holdgate.streams.addresses import AddressRefusedError
from holdgate.streams.clock import new_id
from holdgate.streams.notify.partition import saved_outbox

_MAX_WEBHOOKS = 10

SlackId = Annotated[str, Field(pattern=r"^[A-Z0-9]{2,32}$")]
Secret = Annotated[str, Field(pattern=r"^[!-~]{1,512}$")]


class NewWebhook(Body):
    url: str = Field(max_length=2048)
    include_arguments: bool = False


class NewSlack(Body):
    bot_token: Secret
    signing_secret: Secret
    channel: SlackId
    team: SlackId
    users: dict[SlackId, Name] = Field({}, max_length=1000)
    """Slack user id to the name of an operator's or admin's key."""
    sso_users: dict[SlackId, Name] = Field({}, max_length=1000)
    """Slack user id to the name under which that person signs in."""
    include_arguments: bool = False


class Shown(BaseModel):
    id: str
    org: str
    include_arguments: bool
    waiting: int
    """Notifications not yet delivered, as of the worker's last save."""
    given_up: int
    last_error: str | None
    stopped: bool


class Webhook(Shown):
    url: str


class CreatedWebhook(Webhook):
    secret: str
    """Shown this once."""


class Slack(Shown):
    channel: str
    team: str
    users: dict[str, str]
    sso_users: dict[str, str]
    request_url: str
    """For the Slack app's interactivity settings. Only a path, where the platform has no public URL."""
    etag: str
    """For `If-Match`. An org with no connection has the tag `"none"`."""


class Destinations(BaseModel):
    webhooks: list[Webhook]
    slack: Slack | None


@get("/")
async def list_destinations(backend: Backend, caller: Caller, org: str | None = None) -> Destinations:
    """Where an org's approvals are announced and how delivery goes, without any secret."""
    name, directory = caller.only_org(org, backend), backend.directory
    await backend.services.control.sync()
    outbox = Outbox()
    if name in directory.orgs:
        try:
            outbox = await saved_outbox(backend.services.log, directory.orgs[name])
        except UndecodableError as error:
            raise ApiError(503, str(error)) from None
    slack = _slack_of(directory, name)
    return Destinations(
        webhooks=[_webhook(webhook, outbox) for webhook in _webhooks_of(directory, name)],
        slack=_slack(backend, slack, outbox) if slack else None,
    )


@post("/webhooks")
async def add_webhook(
    backend: Backend, caller: Caller, data: NewWebhook, org: str | None = None
) -> CreatedWebhook:
    """Adds a webhook, which hears of what happens from now on."""
    name = _org_to_change(backend, caller, org, data.include_arguments)
    try:
        backend.config.notify.guard.checked_url(data.url)
    except AddressRefusedError as error:
        raise ApiError(400, f"url: {error}") from None
    id, secret = new_id(), f"whsec_{base64.b64encode(os.urandom(32)).decode()}"
    webhook = WebhookAdded(
        id=id,
        org=name,
        after=await _events_so_far(backend, caller, name),
        secret=backend.services.sealer.seal_secret(name, id, secret.encode()),
        **data.model_dump(),
    )

    def plan(directory: Directory) -> list[Change]:
        if len(_webhooks_of(directory, name)) >= _MAX_WEBHOOKS:
            raise ApiError(409, f"an org has at most {_MAX_WEBHOOKS} webhooks: remove one first")
        return [webhook]

    await backend.services.control.write(caller.name, plan)
    return CreatedWebhook(secret=secret, **dict(_webhook(webhook, Outbox())))


@delete("/webhooks/{webhook_id:str}", status_code=200)
async def remove_webhook(
    backend: Backend, caller: Caller, webhook_id: str, org: str | None = None
) -> Webhook:
    """Removes a webhook, and drops what it had not yet been sent."""
    reach = caller.reach(org)
    await backend.services.control.sync()
    webhook = backend.directory.destinations.get(webhook_id)
    if not isinstance(webhook, WebhookAdded) or reach not in ("", webhook.org):
        raise ApiError(404, "no such webhook")
    await backend.services.control.write(caller.name, lambda _: [DestinationRemoved(id=webhook_id)])
    return _webhook(webhook, Outbox())


@put("/slack")
async def connect_slack(
    backend: Backend, caller: Caller, data: NewSlack, org: str | None = None, if_match: IfMatch = None
) -> Slack:
    """Connects Slack, or replaces the connection's settings. Its request URL and open messages carry on."""
    name = _org_to_change(backend, caller, org, data.include_arguments)
    if both := data.users.keys() & data.sso_users.keys():
        raise ApiError(400, f"{min(both)} is in both users and sso_users")
    users = [SlackUser(id=id, operator=operator) for id, operator in data.users.items()]
    users += [SlackUser(id=id, operator=person, sso=True) for id, person in data.sso_users.items()]
    if nameless := [user.id for user in users if not user.operator]:
        raise ApiError(400, f"{nameless[0]} is mapped to an empty name")
    after, seal = await _events_so_far(backend, caller, name), backend.services.sealer.seal_secret
    connected: SlackConnected

    def plan(directory: Directory) -> list[Change]:
        nonlocal connected
        before = _slack_of(directory, name)
        if not matches(if_match, _slack_etag(before)):
            raise StaleError("the Slack connection has changed since you read it: read it again")
        id = before.id if before else new_id()
        connected = SlackConnected(
            id=id,
            org=name,
            after=before.after if before else after,
            bot_token=seal(name, id, data.bot_token.encode()),
            signing_secret=seal(name, id, data.signing_secret.encode()),
            users=users,
            **data.model_dump(include={"channel", "team", "include_arguments"}),
        )
        return [connected]

    await backend.services.control.write(caller.name, plan)
    return _slack(backend, connected, Outbox())


@delete("/slack", status_code=200)
async def disconnect_slack(backend: Backend, caller: Caller, org: str | None = None) -> Slack:
    """Removes the connection. Buttons on its messages stop working."""
    name = caller.only_org(org, backend)
    await backend.services.control.sync()
    slack = _slack_of(backend.directory, name)
    if slack is None:
        raise ApiError(404, "this org has no Slack connection")
    await backend.services.control.write(caller.name, lambda _: [DestinationRemoved(id=slack.id)])
    return _slack(backend, slack, Outbox())


def _org_to_change(backend: Backend, caller: Caller, org: str | None, include_arguments: bool) -> str:
    name = checked_name("org", caller.only_org(org, backend))
    if include_arguments and not caller.sees_arguments:
        raise ApiError(403, "you may not see arguments, so you may not have them sent anywhere")
    return name


async def _events_so_far(backend: Backend, caller: Caller, org: str) -> str:
    """The end of the org's events. A new org is made first, since that chooses its partition."""
    await backend.services.control.write(caller.name, lambda directory: directory.ensure_org(org))
    await backend.approvals.current([org])
    return str(backend.approvals.position(backend.directory.orgs[org]).after)


def _webhooks_of(directory: Directory, org: str) -> list[WebhookAdded]:
    return [d for d in directory.destinations.values() if d.org == org and isinstance(d, WebhookAdded)]


def _slack_of(directory: Directory, org: str) -> SlackConnected | None:
    connections = (d for d in directory.destinations.values() if isinstance(d, SlackConnected))
    return next((slack for slack in connections if slack.org == org), None)


def _shown(destination: Destination, outbox: Outbox) -> Shown:
    backlog = outbox.backlogs.get(destination.id, Backlog())
    return Shown(
        **destination.model_dump(include={"id", "org", "include_arguments"}),
        waiting=sum(len(thread.unsent) for thread in backlog.threads.values()),
        given_up=backlog.given_up,
        last_error=backlog.last_error or None,
        stopped=backlog.stopped,
    )


def _webhook(webhook: WebhookAdded, outbox: Outbox) -> Webhook:
    return Webhook(**dict(_shown(webhook, outbox)), url=webhook.url)


def _slack(backend: Backend, slack: SlackConnected, outbox: Outbox) -> Slack:
    return Slack(
        **dict(_shown(slack, outbox)),
        channel=slack.channel,
        team=slack.team,
        users={user.id: user.operator for user in slack.users if not user.sso},
        sso_users={user.id: user.operator for user in slack.users if user.sso},
        request_url=f"{backend.config.notify.public_url or ''}/api/v1/slack/interactions/{slack.id}",
        etag=_slack_etag(slack),
    )


def _slack_etag(slack: SlackConnected | None) -> str:
    """The secrets are sealed anew by each write, so each has a tag of its own."""
    return f'"{sha256(slack.bot_token + slack.signing_secret).hexdigest()[:16]}"' if slack else '"none"'


router = Router(
    "/notifications",
    route_handlers=[list_destinations, add_webhook, remove_webhook, connect_slack, disconnect_slack],
    guards=[allow()],
    tags=["notifications"],
)
