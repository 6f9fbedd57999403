"""The fold of the control log: the orgs, access keys and policies that are live, and the checks on changing them."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

from holdgate.engine.key_endings import KeyEndings
from holdgate.engine.policy.scopes import PolicyVersion, layers_in_force, scope_chain
from holdgate.engine.policy_changes import PolicyChanges
from holdgate.schemas.control import (
    Authorship,
    Change,
    ClusterCreated,
    DestinationRemoved,
    GenerationActivated,
    GroupsSeen,
    JudgeConfigured,
    JudgeSettings,
    KeyCreated,
    KeyExpirySet,
    KeyRevoked,
    KillSwitchSet,
    McpServerAdded,
    McpServerRemoved,
    OrgCreated,
    PersonSeen,
    PolicyWritten,
    Scope,
    SignInEnded,
    SlackConnected,
    UpstreamAdded,
    UpstreamRemoved,
    WebhookAdded,
)
from holdgate.schemas.generations import GENERATION
from holdgate.schemas.judge import JudgeMode
from holdgate.schemas.verdicts import Agent

SET_UP_BY = "holdgate"
"""The author of the changes that setting up makes."""


class LockedError(Exception):
    """A policy write lies under a broader scope's lock."""


@dataclass(slots=True)
class AccessKey:
    created: KeyCreated
    authorship: Authorship
    agent: Agent
    """Who this key is in proxy traffic."""
    revoked_at: int | None = None

    @classmethod
    def of(cls, created: KeyCreated, authorship: Authorship) -> "AccessKey":
        owner = created.owner or (created.name if created.role == "admin" else "")
        agent = Agent(org=created.org, name=created.name, key_id=created.id, group=created.group, owner=owner)
        return cls(created, authorship, agent)

    def expire_at(self, at: int) -> None:
        self.created = self.created.model_copy(update={"expires_at": at})

    @property
    def may_be_forgotten(self) -> bool:
        """Setting up makes a key of the admin token's file unless it knows that one, so it must go on knowing it."""
        return (self.authorship.by, self.created.role) != (SET_UP_BY, "platform-admin")

    def refusal(self, now: int) -> str:
        """Why the key no longer works, or nothing."""
        if self.revoked_at is not None:
            return "this key has been revoked"
        expires_at = self.created.expires_at
        return "this key has expired" if expires_at is not None and now >= expires_at else ""


@dataclass(slots=True)
class Directory:
    position: int = 0
    partitions: int = 0
    """Zero until the cluster has been set up."""
    generation: int = GENERATION
    """Of the formats that every role can read, and so the one to write."""
    orgs: dict[str, int] = field(default_factory=dict)
    """Each org's partition."""
    keys: dict[str, AccessKey] = field(default_factory=dict)
    """Those that work, and the last to have expired or been revoked."""
    keys_by_hash: dict[bytes, AccessKey] = field(default_factory=dict)
    key_endings: KeyEndings = field(default_factory=KeyEndings)
    orgs_with_forgotten_keys: set[str] = field(default_factory=set)
    policies: dict[Scope, PolicyVersion] = field(default_factory=dict)
    """The value of each scope that has one. Earlier versions are in the log alone."""
    policy_position: int = 0
    """Of the last write to any scope."""
    policy_changes: PolicyChanges = field(default_factory=PolicyChanges)
    judge: dict[str, JudgeSettings] = field(default_factory=dict)
    kill_switch: bool = False
    destinations: dict[str, WebhookAdded | SlackConnected] = field(default_factory=dict)
    upstreams: dict[str, dict[str, UpstreamAdded]] = field(default_factory=dict)
    """By org, which is empty for the platform's, and name."""
    mcp_servers: dict[str, dict[str, McpServerAdded]] = field(default_factory=dict)
    """Likewise."""
    people: dict[tuple[str, str], set[str]] = field(default_factory=dict)
    """By org and subject, every name that the identity provider has given a person."""
    groups: dict[tuple[str, str], GroupsSeen] = field(default_factory=dict)
    """By org and name, for those who were in any at their latest sign-in."""
    ended_sign_ins: set[str] = field(default_factory=set)
    sign_in_expiries: list[tuple[int, str]] = field(default_factory=list)
    """A heap. The first change after an ended sign-in's expiry forgets it."""

    def apply(self, position: int, authorship: Authorship, change: Change) -> None:
        self.position = position
        while self.sign_in_expiries and self.sign_in_expiries[0][0] < authorship.at:
            self.ended_sign_ins.discard(heapq.heappop(self.sign_in_expiries)[1])
        match change:
            case ClusterCreated():
                self.partitions, self.generation = change.partitions, change.format
            case GenerationActivated():
                self.generation = change.generation
            case OrgCreated():
                self.orgs[change.org] = change.partition
            case KeyCreated():
                self.keys[change.id] = self.keys_by_hash[change.hash] = AccessKey.of(change, authorship)
                if change.expires_at is not None:
                    self.key_endings.expect(change.id, change.expires_at)
            case KeyExpirySet():
                self._expire(change.id, change.expires_at)
            case KeyRevoked():
                self._revoke(change.id, authorship.at)
            case PolicyWritten():
                self.policy_position = position
                self.policy_changes.add(position, change)
                if change.document is None:
                    self.policies.pop(change.scope, None)
                else:
                    self.policies[change.scope] = PolicyVersion(position, change, authorship)
            case JudgeConfigured():
                self.judge[change.org] = change.settings
            case KillSwitchSet():
                self.kill_switch = change.on
            case WebhookAdded() | SlackConnected():
                self.destinations[change.id] = change
            case DestinationRemoved():
                self.destinations.pop(change.id, None)
            case UpstreamAdded():
                self.upstreams.setdefault(change.org, {})[change.name] = change
            case UpstreamRemoved():
                self.upstreams.get(change.org, {}).pop(change.name, None)
            case McpServerAdded():
                self.mcp_servers.setdefault(change.org, {})[change.name] = change
            case McpServerRemoved():
                self.mcp_servers.get(change.org, {}).pop(change.name, None)
            case SignInEnded():
                self.ended_sign_ins.add(change.id)
                heapq.heappush(self.sign_in_expiries, (change.until, change.id))
            case PersonSeen():
                self.people.setdefault((change.org, change.subject), set()).update(change.names)
            case GroupsSeen() if change.groups:
                self.groups[change.org, change.name] = change
            case GroupsSeen():
                self.groups.pop((change.org, change.name), None)

    def _revoke(self, id: str, at: int) -> None:
        if key := self.keys.get(id):  # or it has expired, and is forgotten
            key.revoked_at = at
            if key.may_be_forgotten:
                self.key_endings.end(id)

    def _expire(self, id: str, at: int) -> None:
        if key := self.keys.get(id):
            key.expire_at(at)
            if key.may_be_forgotten:
                self.key_endings.expect(id, at)

    def forget_ended_keys(self, now: int) -> int:
        """Returns how many."""
        ids = self.key_endings.to_forget(now, self.keys)
        for id in ids:
            created = self.keys.pop(id).created
            self.keys_by_hash.pop(created.hash, None)
            self.orgs_with_forgotten_keys.add(created.org)
        return len(ids)

    def has_forgotten_keys(self, org: str = "") -> bool:
        """Of that org, or of any."""
        return org in self.orgs_with_forgotten_keys if org else bool(self.orgs_with_forgotten_keys)

    def doubt_about_unknown_key(self) -> str:
        return ", or one that has expired or been revoked" if self.has_forgotten_keys() else ""

    def mcp_server_for(self, agent: Agent, name: str) -> McpServerAdded | None:
        """An org's own comes before the platform's."""
        named = (self.mcp_servers.get(org, {}).get(name) for org in (agent.org, ""))
        return next((each for each in named if each and each.serves(agent.org, agent.group)), None)

    def judge_settings(self, org: str) -> JudgeSettings:
        return self.judge.get(org) or JudgeSettings()

    def judge_mode(self, org: str) -> JudgeMode:
        mode = self.judge_settings(org).mode
        return "shadow" if mode == "decide" and self.kill_switch else mode

    def layers(self, org: str, group: str, agent: str) -> list[PolicyVersion]:
        """The policy values in force. None at all means ungoverned."""
        return layers_in_force(map(self.policies.get, scope_chain(org, group, agent)))

    def policy_changed_since(self, org: str, group: str, agent: str, position: int) -> bool:
        return position < self.policy_position and self.policy_changes.since(org, group, agent, position)

    def groups_of(self, org: str, agent: str) -> list[str]:
        """The groups that an agent's unrevoked keys put it in, newest key first."""
        groups = (
            key.agent.group
            for key in reversed(self.keys.values())
            if (key.agent.org, key.agent.name, key.created.role) == (org, agent, "agent")
            and key.revoked_at is None
        )
        return list(dict.fromkeys(groups))

    def ensure_org(self, org: str) -> list[Change]:
        """The change that puts a new org on the partition with the fewest, or none."""
        if not org or org in self.orgs:
            return []
        load = Counter(self.orgs.values())
        return [OrgCreated(org=org, partition=min(range(self.partitions), key=load.__getitem__))]

    def check_unlocked(self, scope: Scope) -> None:
        groups = self.groups_of(scope.org, scope.agent) if scope.agent else [scope.group]
        for group in groups or [""]:
            for broader in scope_chain(scope.org, group, scope.agent)[:-1]:
                value = self.policies.get(broader)
                if value is not None and value.written.lock:
                    written = f"version {value.version}" if value.version else "not yet written"
                    raise LockedError(f"the policy for {scope} is under the lock of {broader} ({written})")
