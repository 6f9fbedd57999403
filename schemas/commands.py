"""Requests to the decider, and its replies. Either may be lost, late or repeated."""

from dataclasses import field
from typing import Annotated, Literal

from holdgate.schemas.codec import Codec, NoHeader
from holdgate.schemas.custody import Custody
from holdgate.schemas.events import Fault
from holdgate.schemas.grants import GrantWish
from holdgate.schemas.judge import Opinion
from holdgate.schemas.mcp import Definition, Execution, Page, Server, Ticket
from holdgate.schemas.passes import ApprovedCall
from holdgate.schemas.shapes import Derived, Droppable, PlainShape, Shape
from holdgate.schemas.verdicts import Agent, Redaction


class Command(PlainShape):
    id: str
    org: str
    not_after: int
    """The decider drops the command after this time, and until then answers a repeat as it did the first."""
    trace: str = ""
    """A W3C traceparent, where tracing is on."""


class Presence(Shape):
    """What a harness says of where its call comes from."""

    session: str
    attended: bool
    permission_mode: str


class Capabilities(Shape):
    """What an entrance can do with an answer. The decider gives it none that it could not carry out."""

    redaction: Literal["rewrite", "ask", "refuse"] = "rewrite"
    """What becomes of a call that policy redacts: the entrance rewrites it, a person is asked, or it is refused."""
    abstains: bool = False
    """It can answer "no opinion" where no rule covers the call, and leave the choice to the harness."""
    leases: bool = True
    """It keeps asking after a hold while the agent waits, so a hold that it stops asking after is abandoned."""


HoldRefusal = Literal["denied", "expired", "rejected"]


class Repeat(Shape):
    """A call of a follow-up that equals one which a hold before it refused."""

    call: int
    approval_id: str
    outcome: HoldRefusal


def _capabilities_in_generation_1(command: "Inspect") -> Capabilities:
    if command.presence:
        return Capabilities(redaction="ask", abstains=True, leases=False)
    return Capabilities(redaction="refuse" if command.streamed else "rewrite")


class Inspect(Command):
    agent: Agent
    source: str
    sealed: bytes
    digest: bytes
    timeout_ms: int
    """How long a hold lasts where no rule says."""
    hold_quota: int
    """The most holds that the org may have open, this one included."""
    streamed: bool = False
    """How generation 1 says that a redaction is refused. The decider reads `capabilities`."""
    observed: bool = False
    """The agent already has the response, since every inspector was in shadow."""
    presence: Presence | None = None
    """Set for a harness's check."""
    policy_required: bool = False
    """Refuse it if no policy is in force by the time that it is decided."""
    capabilities: Annotated[Capabilities, Derived(_capabilities_in_generation_1)] = field(
        default_factory=Capabilities
    )
    rejoin_window_ms: Droppable[int] = 0
    context: Droppable[bytes] = b""
    """A sealed `Conversation`. It is stored only if the request is held."""
    follows: str = ""
    """Of a follow-up: the id of the refused request that the model was told about."""
    repeats: list[Repeat] = field(default_factory=list)
    custody: Custody | None = None
    """Set by a proxy, whose response then outlives it and is delivered only by a `Deliver`. So is a held MCP call."""


class Refuse(Command):
    """Records a refusal that needed no policy, such as a response that could not be read."""

    agent: Agent
    source: str
    fault: Fault
    detail: str
    observed: bool = False


class Resolve(Command):
    approval_id: str
    approve: bool
    by: str
    note: bytes = b""
    grant: GrantWish | None = None
    aliases: Droppable[list[str]] = field(default_factory=list)
    """Other names that may be this person's, such as an unverified address. They can only bar an approval.

    Generation 1 drops them, so the API looks for the objection itself first.
    """
    groups: list[str] = field(default_factory=list)
    """Those of this person's groups that the hold's terms name."""
    keep_redactions: bool = False
    only: list[ApprovedCall] = field(default_factory=list)
    """Approves these calls and denies the others. Empty is the whole response."""


class Revoke(Command):
    grant_id: str
    by: str


class Report(Command):
    """What a harness's user said to its prompt."""

    approval_id: str
    key_id: str
    outcome: Literal["approved", "denied", "unanswered"]


class JudgeAnswer(Command):
    request_id: str
    call: int
    opinion: Opinion


class Abandon(Command):
    approval_id: str
    detail: str


class Expire(Command):
    approval_id: str


class Poll(Command):
    """Asks after open holds, and so renews their leases. Only those that have ended are answered."""

    approval_ids: list[str]


class Attach(Command):
    """A request that was sent again asks for the place of the one that was held. Its id names the new holder."""

    key_id: str
    approval_ids: list[str]
    """The holds whose response would answer it, oldest first."""
    resent_ids: list[str]
    """Those whose refusal it should get, if no response waits."""
    waited_ms: int = 0
    """Since it was first told to ask again."""
    silent: list[str] = field(default_factory=list)
    """The worker fills this in from its leases: the holds whose proxy does not answer."""
    in_doubt: bool = False
    """And this: a proxy has been asked whether it still has the agent, and may yet answer."""


class Detach(Command):
    """The agent has gone, and its hold waits for it to come back."""

    approval_id: str
    holder: str
    detail: str
    ago_ms: int = 0


class Watch(Command):
    """An agent that is not attached waits this long for the outcome, and will then send its request again."""

    approval_id: str
    key_id: str
    for_ms: int


class Deliver(Command):
    """Claims an approved response. Only one holder is ever told `done`, and only then sends any of it."""

    approval_id: str
    key_id: str
    holder: str


Need = Literal["response", "entry", "nothing"]


class Sweep(Command):
    """Asks what of a hold must still be stored. The reply's detail is a `Need`."""

    approval_id: str


class Checkpoint(Command):
    """Asks for the end of the org's audit chain to be signed. The reply's detail is its position."""


class ReadHistory(Command):
    """Asks for some of the org's totals and marks, and changes nothing. The reply's note is the sealed answer."""

    query: bytes
    """Sealed."""


class Cancel(Command):
    """An MCP client has cancelled the request with this tag."""

    tag: str
    may_be_early: bool = False
    """The call may still be on its way, so if it is not held, the tag is remembered for a moment."""


class ReportRun(Command):
    """What became of a released MCP call."""

    agent: Agent
    request_id: str
    execution: Execution
    detail: str
    duration_ms: int
    ticket: Ticket | None = None


class ReportTask(Command):
    """The task that a call became has ended."""

    agent: Agent
    ticket: str
    execution: Execution


class CheckTickets(Command):
    """Changes nothing. The reply's `refused_calls` are those that are not on record."""

    keys: list[str]


class SeeTools(Command):
    """A server has listed these. The reply's `refused_calls` are those to withhold."""

    agent: Agent
    server: Server
    definitions: list[Definition]
    page: Page
    has_more: bool


class ReadTool(Command):
    """Changes nothing. The reply's note is the tool's pinned definition, or empty."""

    server: Server
    tool: str


class AcceptTools(Command):
    server: Server
    definitions: list[Definition]
    """It takes effect only if each is still the one that is withheld."""
    by: str


class ForgetTools(Command):
    server: Server
    by: str


class Origin(Shape):
    reply_to: str
    control_position: int
    keys_offset: int
    """With `control_position`: what the sender had read, and the decider must read first."""


Status = Literal[
    # of a request
    "pending", "allowed", "redacted", "rejected", "refused", "unanswered",
    "approved", "denied", "expired", "abandoned",
    # of any other command
    "done", "unknown", "conflict", "forbidden",
    # store the response that would be held, or give the tools' definitions, and ask again under a new id
    "unstored",
]  # fmt: skip


class RefusedCall(Shape):
    call: int
    reason: str
    """Its own rule's, where policy rejected it."""


class Reply(PlainShape):
    id: str
    status: Status
    detail: str = ""
    fault: Fault = ""
    deadline: int = 0
    """Set for a request that is held, or was."""
    note: bytes = b""
    redactions: list[Redaction] = field(default_factory=list)
    """To be made before the response is released, whatever the status."""
    approved_calls: list[int] = field(default_factory=list)
    """Of a denial: the calls that were approved all the same. Each passes once when it is made again."""
    refused_calls: Droppable[list[RefusedCall]] = field(default_factory=list)
    """Of a rejection, a denial or a timeout: the calls that it was about. The others only shared their response."""
    approval_id: str = ""
    custody: Custody | None = None
    """Both in answer to a request that rejoins a hold. The other fields then say how that hold stands."""


COMMANDS: Codec[Origin, Command] = Codec(
    "commands",
    Origin,
    (
        Inspect, Refuse, Resolve, Abandon, Poll, Checkpoint, Report, JudgeAnswer, Revoke,
        Attach, Detach, Watch, Deliver, Sweep, ReadHistory,
        Cancel, ReportRun, ReportTask, CheckTickets, SeeTools, ReadTool, AcceptTools, ForgetTools,
    ),
)  # fmt: skip
REPLIES: Codec[NoHeader, Reply] = Codec("replies", NoHeader, (Reply,))
