"""One partition's state: the fold of its events, and nothing else."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, InstanceOf

from holdgate.engine.history.histories import Histories
from holdgate.engine.judge.warmup import Trust
from holdgate.schemas.commands import Reply
from holdgate.schemas.custody import Custody
from holdgate.schemas.durations import DAY_MS
from holdgate.schemas.events import DeliveryOutcome, Ended, Request, Terms, Vote
from holdgate.schemas.grants import Grant
from holdgate.schemas.judge import JudgeNote, JudgeTask
from holdgate.schemas.mcp import Definition, Server, Ticket


@dataclass(slots=True)
class Hold:
    request: Request
    terms: Terms
    notes: list[JudgeNote] = field(default_factory=list)
    votes: list[Vote] = field(default_factory=list)

    @property
    def approvers(self) -> list[str]:
        return [vote.by for vote in self.votes]

    def unanswered(self) -> list[JudgeTask]:
        answered = {note.call for note in self.notes}
        return [task for task in self.terms.judge_tasks if task.call not in answered]


@dataclass(slots=True)
class Delivery:
    """Of a proxy's hold, or an MCP call's. It lasts as long as the hold is remembered."""

    custody: Custody
    rejoin_ms: int
    holder: str
    """The id of the request that is attached, or that got the response."""
    until: int = 0
    """When the hold, or its approved response, is given up. Zero while an agent waits for the decision."""
    outcome: DeliveryOutcome = ""
    why: str = ""
    tags: list[str] = field(default_factory=list)
    """Of the latest MCP requests that have waited for it."""

    @property
    def awaited(self) -> bool:
        return not self.outcome

    @property
    def attached(self) -> bool:
        return self.awaited and bool(self.holder)

    def has_lapsed(self, now: int) -> bool:
        return 0 < self.until <= now


@dataclass(slots=True)
class StandingGrant:
    grant: Grant
    used: int = 0
    revoked: bool = False


@dataclass(slots=True)
class Pass:
    approval_id: str
    key_id: str
    fingerprint: bytes
    control_position: int
    """It ends when the agent's policy changes after this."""
    expires_at: int
    by: str
    groups: list[str]
    waives_redaction: bool


@dataclass(slots=True)
class Pins:
    """One MCP server's tools, as one org knows them."""

    server: Server
    tools: dict[str, Definition] = field(default_factory=dict)
    withheld: dict[str, Definition] = field(default_factory=dict)
    listing_until: int | None = None
    """As in `ToolsSeen`."""


@dataclass(slots=True)
class Usage:
    """Of the judge, on one UTC day."""

    day: int = 0
    judged: int = 0
    cleared: Counter[str] = field(default_factory=Counter)
    """By access key."""


@dataclass(slots=True)
class OrgState:
    holds: dict[str, Hold] = field(default_factory=dict)
    """Open holds, oldest first."""
    ended: OrderedDict[str, Ended] = field(default_factory=OrderedDict)
    """Holds that ended lately, and those whose response is still awaited, oldest first."""
    deliveries: dict[str, Delivery] = field(default_factory=dict)
    chain_length: int = 0
    chain_head: str = "00" * 32
    signed_length: int = 0
    grants: dict[str, StandingGrant] = field(default_factory=dict)
    passes: dict[str, Pass] = field(default_factory=dict)
    """Unused ones."""
    usage: Usage = field(default_factory=Usage)
    trust: dict[str, Trust] = field(default_factory=dict)
    """By tool type."""
    sessions: OrderedDict[str, int] = field(default_factory=OrderedDict)
    """The marks of the harness sessions that have any, least recently used first."""
    calls: dict[str, str] = field(default_factory=dict)
    """The latest hold of each MCP call, by its digest and by its requests' tags."""
    tickets: OrderedDict[str, Ticket] = field(default_factory=OrderedDict)
    pins: dict[str, Pins] = field(default_factory=dict)
    """By server."""

    def find(self, id: str) -> Hold | Ended | None:
        return self.holds.get(id) or self.ended.get(id)

    def usage_on(self, now: int) -> Usage:
        return self.usage if self.usage.day == now // DAY_MS else Usage(now // DAY_MS)


@dataclass(slots=True)
class State:
    time: int = 0
    """The last recorded time. Time never runs back from it."""
    orgs: dict[str, OrgState] = field(default_factory=dict)
    answered: OrderedDict[str, tuple[int, Reply]] = field(default_factory=OrderedDict)
    """The reply to each command that may still be repeated, with the time until which it may."""
    histories: Annotated[InstanceOf[Histories] | None, Field(exclude=True)] = field(
        default=None, compare=False
    )
    """Only a decider keeps them. They come from arguments, so a snapshot has them sealed, apart from the rest."""

    def org(self, name: str) -> OrgState:
        """For reading: an org with no events yet is empty, and is not added."""
        return self.orgs.get(name) or OrgState()
