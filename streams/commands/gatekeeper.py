"""The one service through which every entrance asks about an agent's calls.

with gatekeeper.inquiry(agent, source) as inquiry:
    await inquiry.admit()
    reply = await inquiry.ask(Question(findings, capabilities))
"""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import NamedTuple, Self

from holdgate.engine.policy import UNGOVERNED
from holdgate.engine.policybook import UnusablePolicyError
from holdgate.schemas.commands import Capabilities, Inspect, Presence, Repeat, Reply
from holdgate.schemas.conversation import Conversation, pack_conversation, sealed_as
from holdgate.schemas.custody import Custody
from holdgate.schemas.events import NO_POLICY
from holdgate.schemas.findings import Findings, pack_findings
from holdgate.schemas.history import Background
from holdgate.schemas.problems import RefusalError
from holdgate.schemas.verdicts import Agent
from holdgate.streams.clock import new_id
from holdgate.streams.commands.giving_way import Pacer
from holdgate.streams.commands.hold_watcher import HoldWatcher
from holdgate.streams.commands.quota import Quota
from holdgate.streams.commands.refusals import RefusalRecorder
from holdgate.streams.commands.sender import Sender
from holdgate.streams.commands.window import Window
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.log.interface import Log, LogUnavailableError
from holdgate.streams.projections.control import Control

_COMMAND_SLACK_BYTES = 40 * 1024
_LONGEST_FACT = 256
_UNSTORED = Custody(place="unstored")


@dataclass(frozen=True, slots=True)
class GatekeeperConfig:
    escalation_timeout_ms: int
    max_org_holds: int
    max_org_requests: int
    max_org_rate: int | None
    require_policy: bool
    rejoin_window_ms: int


class Question(NamedTuple):
    findings: Findings
    capabilities: Capabilities
    presence: Presence | None = None
    most_bytes: int = sys.maxsize
    """Of the findings, where the entrance has a lower limit than the log."""
    room_to_hold: bool = True
    watched: bool = False
    """A hold is then the caller's to take from the `HoldWatcher`."""
    context: Conversation | None = None
    """For approvers. It is left out unless the policy asks for it."""
    follows: str = ""
    repeats: Sequence[Repeat] = ()
    store: Callable[[str], Awaitable[Custody]] | None = None
    """Stores the response under the request's id. It is called only for one that is to be held."""
    custody: Custody | None = None
    """For a call that needs no storing."""


class ArgumentsTooLargeError(RefusalError):
    def __init__(self, limit: int) -> None:
        super().__init__(502, f"the arguments are over the log's record limit of {limit} bytes", "unreadable")
        self.limit = limit


class Gatekeeper:
    """One for each process, so that entrances which share a process share each org's quota."""

    def __init__(
        self, config: GatekeeperConfig, log: Log, control: Control, sealer: Sealer, sender: Sender
    ) -> None:
        self.config = config
        self.log = log
        self.control = control
        self.sealer = sealer
        self.sender = sender
        self.quota = Quota(config.max_org_requests, config.max_org_rate)
        self.pacer = Pacer()
        self.windows: defaultdict[str, Window] = defaultdict(Window)
        self.holds = HoldWatcher(sender)
        self.refusals = RefusalRecorder(sender)
        self.remembering: set[asyncio.Task[None]] = set()

    def inquiry(self, agent: Agent, source: str) -> "Inquiry":
        return Inquiry(self, agent, source)


class Inquiry:
    """One request of an agent. A refusal that leaves its `with` block is recorded, and gets its row's id."""

    __slots__ = ("_counted", "_gatekeeper", "agent", "enforced", "governed", "observed", "policy", "source")

    def __init__(self, gatekeeper: Gatekeeper, agent: Agent, source: str) -> None:
        self.agent = agent
        self.source = source
        """The wire format, the harness, or `mcp`."""
        self.governed = self.enforced = True
        """Whether a policy is in force, and whether any of it is out of shadow. Known once admitted."""
        self.policy = UNGOVERNED
        """The one in force at admission, for its settings. Verdicts come only from the decider."""
        self.observed = False
        """The agent already has the response, so a fault is recorded and refuses nothing."""
        self._gatekeeper = gatekeeper
        self._counted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop_counting()
        if isinstance(error, RefusalError):
            self.record(error)
        elif isinstance(error, LogUnavailableError):
            refusal = RefusalError(503, str(error), "unavailable")
            self.record(refusal, log_is_away=True)
            raise refusal from None

    async def admit(self) -> None:
        """Refuses an agent that may not ask now. Otherwise the request counts towards its org's quota."""
        if self._counted:
            return
        gatekeeper, org = self._gatekeeper, self.agent.org
        try:
            policy = gatekeeper.control.policies.in_force(self.agent)
        except UnusablePolicyError as error:
            raise RefusalError(503, str(error), "unavailable") from None
        if policy is None and gatekeeper.config.require_policy:
            raise RefusalError(403, NO_POLICY, "not_allowed")
        self.governed, self.enforced = policy is not None, policy is not None and policy.enforced
        self.policy = policy or UNGOVERNED
        if limit := gatekeeper.quota.take(org):
            await gatekeeper.quota.turn_to_be_refused(org)
            raise RefusalError(429, limit, "over_quota")
        self._counted = True
        if gatekeeper.quota.is_crowded(org):
            await gatekeeper.pacer.turn(org)

    def describe(self, **fields: str) -> None:
        """Adds what the entrance has learnt of the request, for policy and the audit."""
        clipped = {name: text[:_LONGEST_FACT] for name, text in fields.items()}
        self.agent = self.agent.model_copy(update=clipped)

    def stop_counting(self) -> None:
        """For a request that now waits on a hold. Holds have limits of their own."""
        if self._counted:
            self._counted = False
            self._gatekeeper.quota.give_back(self.agent.org)

    async def ask(self, question: Question) -> Reply:
        """The decider's answer, which is durable. Each question gets an id of its own."""
        reply = await self._put(question, new_id(), _UNSTORED if question.store else question.custody)
        if reply.status == "unstored" and question.store:
            id = new_id()  # the decider remembers an id only until its first command expires
            reply = await self._put(question, id, await question.store(id))
        return reply

    async def _put(self, question: Question, id: str, custody: Custody | None) -> Reply:
        gatekeeper, command = self._gatekeeper, None
        window = gatekeeper.windows[self.agent.org]
        if not window.try_enter():
            await window.enter()
        answers_before = window.answers
        try:
            command = await self._command(question, id, custody, observed=False)
            reply = await (gatekeeper.holds if question.watched else gatekeeper.sender).ask(command)
            window.answers += 1
            return reply
        except LogUnavailableError as error:
            if command:
                why = "the gate had no answer and refused the call"
                gatekeeper.sender.abandon(command.org, command.id, why)
            if window.answers == answers_before:
                window.refuse_waiting(str(error))
            raise
        finally:
            window.leave()

    async def report(self, question: Question) -> None:
        """Records calls that the agent already has, since every inspector was in shadow."""
        self._gatekeeper.sender.tell(await self._command(question, new_id(), None, observed=True))

    def remember(self, background: Background) -> None:
        """For a response with no call. Nothing waits for it: if it is lost, its history is just unseen."""

        async def report() -> None:
            with suppress(LogUnavailableError, RefusalError):
                await self.report(Question(Findings((), background=background), Capabilities()))

        task = asyncio.create_task(report())
        self._gatekeeper.remembering.add(task)
        task.add_done_callback(self._gatekeeper.remembering.discard)

    async def _command(self, question: Question, id: str, custody: Custody | None, observed: bool) -> Inspect:
        gatekeeper, config = self._gatekeeper, self._gatekeeper.config
        org = self.agent.org
        packed = pack_findings(question.findings, gatekeeper.control.directory.generation)
        room = gatekeeper.log.max_record_bytes - _COMMAND_SLACK_BYTES
        if len(packed) > (limit := min(question.most_bytes, room)):
            raise ArgumentsTooLargeError(limit)
        context = pack_conversation(question.context) if question.context and self.policy.context else b""
        fits = context and len(packed) + len(context) <= room
        return Inspect(
            id=id,
            org=org,
            sealed=await gatekeeper.sealer.seal(org, id, packed),
            not_after=gatekeeper.sender.not_after(),
            agent=self.agent,
            source=self.source,
            digest=gatekeeper.sealer.digest(id, packed),
            timeout_ms=config.escalation_timeout_ms,
            hold_quota=config.max_org_holds if question.room_to_hold and not observed else 0,
            streamed=question.capabilities.redaction == "refuse",
            observed=observed,
            presence=question.presence,
            capabilities=question.capabilities,
            policy_required=config.require_policy,
            rejoin_window_ms=config.rejoin_window_ms,
            custody=custody,
            context=await gatekeeper.sealer.seal(org, sealed_as(id), context) if fits else b"",
            follows=question.follows,
            repeats=list(question.repeats),
        )

    def record(self, refusal: RefusalError, log_is_away: bool = False) -> None:
        if (self.governed or self.agent.entrance == "mcp") and refusal.fault and not refusal.id:
            refusal.id = self._gatekeeper.refusals.record(
                self.agent, self.source, refusal, observed=self.observed, log_is_away=log_is_away
            )
