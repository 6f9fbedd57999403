"""What happened: the only truth. Times are Unix milliseconds; bytes named `sealed` or `note` are ciphertext."""

from dataclasses import field
from typing import Literal

from holdgate.schemas.codec import Codec
from holdgate.schemas.custody import Custody
from holdgate.schemas.grants import Ask, Grant, GrantUse
from holdgate.schemas.judge import JudgeNote, JudgeTask
from holdgate.schemas.mcp import Definition, Server, Ticket
from holdgate.schemas.passes import ApprovedCall, PassUse
from holdgate.schemas.shapes import Droppable, PlainShape, Shape
from holdgate.schemas.verdicts import Agent, Redaction, Ruling

Outcome = Literal[
    "allowed", "redacted", "rejected", "refused", "unanswered", "approved", "denied", "expired", "abandoned"
]
RELEASING = frozenset(("allowed", "approved", "redacted"))
DeliveryOutcome = Literal["", "delivered", "undelivered"]
Via = Literal["", "policy", "operator", "grant", "judge", "harness", "pass"]
Fault = Literal["", "unreadable", "unavailable", "over_quota", "not_allowed"]
HoldKind = Literal["approval", "prompt"]
"""Who is asked: an operator, or a harness's own user."""

NO_OPINION = "no rule covers every part of the call"
"""The detail of a check that nothing objected to, and that the harness is left to decide."""
NO_POLICY = "no policy is in force for this agent, and this gate requires one"


class Request(PlainShape):
    """One response from a model, with the verdict on each of its calls."""

    id: str
    at: int
    agent: Agent
    source: str
    """The wire format, the harness, or `mcp`."""
    digest: bytes
    """Keyed digest of the arguments, which outlives them."""
    control_position: int
    """How much of the control log had been read, which fixes the policy of the time."""
    rulings: list[Ruling]
    session: str = ""
    """A digest of a harness's session id."""
    marks: int = 0
    """What this call adds to the session's record, for the accumulation guard."""
    follows: str = ""
    """The refused request that the model had been told about when it wrote this response."""

    def asker(self) -> Agent:
        """For replay. Generation 1 records no entrance, and there only a check has a session."""
        is_old_check = self.session and self.agent.entrance == "proxy"
        return self.agent.model_copy(update={"entrance": "check"}) if is_old_check else self.agent


class Eligible(Shape):
    """Who may approve one call, as one rule says. A call under several rules has several."""

    call: int
    names: list[str]
    """Of people and groups."""


class Vote(Shape):
    """One person's approval, towards a quorum."""

    by: str
    at: int
    note: bytes
    keeps_redactions: bool


class Terms(PlainShape):
    """What it takes to release a held request."""

    deadline: int
    reason: str
    kind: HoldKind = "approval"
    leased: bool = True
    """The hold is abandoned once the proxy or hook that waits for it stops asking."""
    quorum: int = 1
    redactions: list[Redaction] = field(default_factory=list)
    judge_tasks: list[JudgeTask] = field(default_factory=list)
    judge_deadline: int = 0
    asks: list[Ask] = field(default_factory=list)
    """What a grant would cover. Empty where there can be none."""
    asking_types: Droppable[list[str]] = field(default_factory=list)
    """The type of each part that asked, in every reading. A ruling names only the one that decided."""
    eligible: list[Eligible] = field(default_factory=list)
    """Empty where any operator may approve."""
    redactable: Droppable[bool] = False
    """There are redactions, and the entrance can still make them when a person approves."""
    rejoin_window_ms: Droppable[int] = 0
    """The entrance's `--rejoin-window`."""
    passes: list[PassUse] = field(default_factory=list)
    """Those that its calls have. Approving such a call again ends its pass, or it could run twice."""


class Event(PlainShape):
    at: int


class Claimed(Event):
    """A writer took the partition over."""

    writer: str


class Final(Event):
    """Ends a request, and carries its whole audit rows."""

    request: Request
    outcome: Outcome
    detail: str
    via: Via
    decided_by: str = ""
    command_id: str = ""
    """The command that caused this, when that is not the request itself."""
    not_after: int = 0
    """Until when that command may be repeated."""
    chain_position: int = 0
    """Of its first row in the org's audit chain."""
    chain: bytes = b""
    """The hash before that row, then each row's own."""
    row_format: int = 1
    """Of those rows. It is fixed with their hashes."""


class Decided(Final):
    """A request that ended as soon as it was seen."""

    sealed: bytes
    fault: Fault = ""
    redactions: list[Redaction] = field(default_factory=list)
    grant_uses: list[GrantUse] = field(default_factory=list)
    pass_uses: list[PassUse] = field(default_factory=list)
    repeated_calls: list[int] = field(default_factory=list)
    """Those that a hold had refused already, and that ended this follow-up."""
    history: bytes = b""
    """A sealed `Trace`, or empty."""


class Held(Event):
    request: Request
    terms: Terms
    sealed: bytes
    notes: list[JudgeNote] = field(default_factory=list)
    context: Droppable[bytes] = b""
    """A sealed `Conversation`, or empty."""
    custody: Custody | None = None
    rejoin_ms: int = 0
    """With `custody`: how long the hold, and then its response, wait with no agent attached."""
    history: bytes = b""
    """A sealed `Trace`, or empty."""


class Judged(Event):
    """The judge answered on one call of a hold, or its time ran out."""

    request: Request
    kind: HoldKind
    note: JudgeNote


class Ended(Final):
    """A hold ended."""

    terms: Terms
    note: bytes = b""
    notes: list[JudgeNote] = field(default_factory=list)
    approvers: list[str] = field(default_factory=list)
    grant: Grant | None = None
    """Made by this approval."""
    earlier_votes: Droppable[list[Vote]] = field(default_factory=list)
    keeps_redactions: bool = False
    only: list[ApprovedCall] = field(default_factory=list)
    """Of a denial: the calls that were approved all the same. Each gets a pass."""
    groups: list[str] = field(default_factory=list)
    """With `only`: those of the approver's groups that the terms name."""

    def approved_calls(self) -> list[int]:
        return [each.call for each in self.only]


class Voted(Event):
    """One more person approved, and the quorum needs still more."""

    request: Request
    terms: Terms
    approvers: list[str]
    """So far. The last is this one."""
    note: bytes
    command_id: str
    not_after: int
    earlier_votes: Droppable[list[Vote]] = field(default_factory=list)
    keeps_redactions: bool = False

    def vote(self) -> Vote:
        return Vote(by=self.approvers[-1], at=self.at, note=self.note, keeps_redactions=self.keeps_redactions)


class DeliveryChanged(Event):
    """How a held response stands from now on. A `LaterFact` beside it tells the audit."""

    org: str
    request_id: str
    holder: str = ""
    """The request that is attached, or that got the response."""
    until: int = 0
    outcome: DeliveryOutcome = ""
    why: str = ""
    """No agent is attached."""
    command_id: str = ""
    not_after: int = 0
    tag: str = ""
    """Of the MCP request that has rejoined."""


class Declined(Event):
    """An approval was refused for a reason that could pass, or that another worker might not see yet.

    It is recorded so that a repeat of its command cannot succeed after the operator was told no.
    """

    command_id: str
    not_after: int
    detail: str


class GrantRevoked(Event):
    grant: Grant
    by: str


class Checkpointed(Event):
    """The worker signed the end of an org's audit chain."""

    org: str
    position: int
    head: str
    signature: bytes


class LaterFact(Event):
    """Something learnt about a call after its row's hash was fixed. It is one more row of the org's audit chain.

    Auditors read it, so no field ever holds argument text or a tool's result.
    """

    agent: Agent
    request_id: str
    kind: str
    """What the fact is about, such as `delivery`. A reader need not know the kind."""
    outcome: str
    call: int = 0
    detail: str = ""
    duration_ms: int = 0
    chain_position: int = 0
    chain: bytes = b""
    """As in `Final`."""
    by: str = ""
    command_id: str = ""
    not_after: int = 0
    """Both set where no other event shows that its command was carried out."""


class Remembered(Event):
    """A response with no calls, which bears on the rules that remember. It has no audit row."""

    request: Request
    not_after: int
    sealed: bytes
    history: bytes = b""
    """A sealed `Trace`, or empty."""


class TicketIssued(Event):
    """It replaces one with the same key."""

    org: str
    ticket: Ticket


class TicketSpent(Event):
    org: str
    ticket: Ticket
    command_id: str
    not_after: int


class ToolsSeen(Event):
    """A server's list differs from what was on record."""

    id: str
    org: str
    server: Server
    pinned: list[Definition]
    withheld: list[Definition]
    reverted: list[str]
    """Those that were withheld, and are as they were pinned again."""
    announced: list[str]
    """Those of `withheld` that were not withheld before."""
    listing_until: int | None
    """Until when further pages are part of the first listing. None before that has begun."""


class ToolsAccepted(Event):
    id: str
    org: str
    server: Server
    names: list[str]
    by: str


class ToolsForgotten(Event):
    org: str
    server: Server


class Recorded(Shape):
    engine_version: str


EVENT_TYPES: tuple[type[Event], ...] = (
    Claimed,
    Decided,
    Held,
    Ended,
    Checkpointed,
    Judged,
    Voted,
    GrantRevoked,
    Declined,
    LaterFact,
    DeliveryChanged,
    Remembered,
    TicketIssued,
    TicketSpent,
    ToolsSeen,
    ToolsAccepted,
    ToolsForgotten,
)
EVENTS: Codec[Recorded, Event] = Codec("events", Recorded, EVENT_TYPES)

_KIND_BITS = {event_type: 1 << index for index, event_type in enumerate(EVENT_TYPES)}


GRANT_USED = 1 << 31
"""A further bit, for a record in which a request that was never held changed a grant."""


def kinds_in(events: list[Event]) -> int:
    used = any(type(event) is Decided and event.grant_uses for event in events)
    return kinds_of(*{type(event) for event in events}) | GRANT_USED * used


def kinds_of(*event_types: type[Event]) -> int:
    """The bit mask by which a record says what it holds, so that a reader can pass it over undecoded."""
    mask = 0
    for event_type in event_types:
        mask |= _KIND_BITS[event_type]
    return mask
