"""Changes to orgs, access keys, policies and settings, and the records of the keys topic."""

from collections.abc import Sequence
from typing import Literal

from holdgate.schemas.codec import Codec, NoHeader
from holdgate.schemas.generations import GENERATION
from holdgate.schemas.judge import JudgeMode, JudgeRoute
from holdgate.schemas.mcp import Server
from holdgate.schemas.shapes import Droppable, Shape
from holdgate.schemas.verdicts import Tier

Role = Literal["agent", "operator", "auditor", "admin", "platform-admin"]
UpstreamKind = Literal["openai", "anthropic", "azure", "gemini", "vertex", "bedrock"]
CredentialKind = Literal["none", "key", "aws", "google"]
KeyPurpose = Literal["data", "digest", "signing", "secrets"]


class Scope(Shape):
    """Where a policy applies. All empty is the platform; `group` and `agent` exclude each other."""

    org: str = ""
    group: str = ""
    agent: str = ""

    def __str__(self) -> str:
        if self.agent or self.group:
            return f"agent {self.org}/{self.agent}" if self.agent else f"group {self.org}/{self.group}"
        return f"org {self.org}" if self.org else "platform"


class Change(Shape):
    pass


class ClusterCreated(Change):
    partitions: int
    format: int = GENERATION
    """The newest generation of formats that every role can read."""


class GenerationActivated(Change):
    """It is written in the generation that it activates, so a role that was left behind stops here."""

    generation: int


class OrgCreated(Change):
    org: str
    partition: int


class KeyCreated(Change):
    id: str
    hash: bytes
    role: Role
    org: str
    name: str
    group: str = ""
    tier: Tier = "interactive"
    owner: str = ""
    expires_at: int | None = None


class KeyRevoked(Change):
    id: str


class KeyExpirySet(Change):
    """Only ever to a sooner time, so a key that has ended never works again."""

    id: str
    expires_at: int


class PolicyWritten(Change):
    scope: Scope
    document: str | None
    """Canonical JSON. None unsets the scope's value."""
    lock: bool = False
    baseline: bool = False
    rolled_back_to: Droppable[int] = 0
    """The earlier version that this one writes again."""


class JudgeSettings(Shape):
    mode: JudgeMode = "off"
    route: JudgeRoute = "named"
    daily_cap: int = 2000
    clear_cap: int = 50
    enforce_deny: bool = False
    max_read_bytes: int = 256 * 1024


class JudgeConfigured(Change):
    org: str
    settings: JudgeSettings


class KillSwitchSet(Change):
    on: bool


class Destination(Change):
    """Where an org's approvals are announced. It replaces one with the same id."""

    id: str
    org: str
    after: str
    """The cursor of the org's events when it was added. It hears of nothing earlier."""
    include_arguments: bool


class WebhookAdded(Destination):
    url: str
    secret: bytes
    """Sealed."""


class SlackUser(Shape):
    id: str
    operator: str
    sso: bool = False
    """A person of the identity provider, who has no key."""


class SlackConnected(Destination):
    bot_token: bytes
    """Sealed, as is the signing secret."""
    signing_secret: bytes
    channel: str
    team: str
    users: list[SlackUser]


class DestinationRemoved(Change):
    id: str


class SignInEnded(Change):
    id: str
    until: int
    """When the sign-in would have expired, after which it need not be remembered."""


class PersonSeen(Change):
    """Names under which the identity provider has presented one person. They can only bar an approval."""

    org: str
    subject: str
    names: list[str]


class GroupsSeen(Change):
    """The identity provider's groups of one person, as of their latest sign-in."""

    org: str
    name: str
    groups: list[str]
    until: int
    """When that sign-in expires."""


class Remote(Change):
    """A service that agents reach only through Holdgate. It replaces one of its kind with the same org and name."""

    org: str
    """Empty for one that serves every org."""
    name: str
    group: str
    url: str
    credential: bytes
    """Sealed for this org, name and URL, or empty."""
    credential_kind: CredentialKind
    guarded: bool
    """Its addresses must pass the address guard, since it was not the platform admin who chose them."""

    def serves(self, org: str, group: str) -> bool:
        return self.org in ("", org) and self.group in ("", group)


class UpstreamAdded(Remote):
    kind: UpstreamKind
    models: list[str]
    """Globs. Empty is every model."""


class UpstreamRemoved(Change):
    org: str
    name: str


class McpServerAdded(Remote):
    id: str
    """It stays the same when the server is replaced, and its pinned tools stay with it."""

    @property
    def server(self) -> Server:
        return Server(name=self.name, id=self.id)


class McpServerRemoved(Change):
    org: str
    name: str


def generation_after(changes: Sequence[Change], generation: int) -> int:
    for change in changes:
        if isinstance(change, ClusterCreated):
            generation = change.format
        elif isinstance(change, GenerationActivated):
            generation = change.generation
    return generation


class Authorship(Shape):
    at: int
    by: str


class WrappedKey(Shape):
    """A key, encrypted under the master key."""

    id: bytes
    purpose: KeyPurpose
    org: str
    created_at: int
    wrapped: bytes


CONTROL: Codec[Authorship, Change] = Codec(
    "control",
    Authorship,
    (
        ClusterCreated,
        OrgCreated,
        KeyCreated,
        KeyRevoked,
        PolicyWritten,
        JudgeConfigured,
        KillSwitchSet,
        WebhookAdded,
        SlackConnected,
        DestinationRemoved,
        SignInEnded,
        PersonSeen,
        GenerationActivated,
        GroupsSeen,
        KeyExpirySet,
        UpstreamAdded,
        UpstreamRemoved,
        McpServerAdded,
        McpServerRemoved,
    ),
)
KEYS: Codec[NoHeader, WrappedKey] = Codec("keys", NoHeader, (WrappedKey,))
