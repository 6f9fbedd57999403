"""One MCP call, from asking about it to the record of its run. It is sent to its server only with a `Permit`."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jiter

from holdgate.engine.holds.passes import fingerprint
from holdgate.engine.mcp.answers import ENDINGS, Run
from holdgate.engine.mcp.messages import Message
from holdgate.engine.mcp.rejoining import CANCELLED
from holdgate.engine.mcp.stopped import Stopped
from holdgate.engine.policy.remembering.keys import storable_id
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.commands import Cancel, Capabilities, Deliver, Detach, Reply, ReportRun
from holdgate.schemas.conversation import Conversation
from holdgate.schemas.custody import Custody
from holdgate.schemas.durations import DAY_MS
from holdgate.schemas.events import RELEASING
from holdgate.schemas.findings import Findings
from holdgate.schemas.history import Background
from holdgate.schemas.mcp import McpCall, Server, Ticket
from holdgate.schemas.problems import OPAQUE_DETAIL
from holdgate.schemas.verdicts import Agent, Redaction
from holdgate.streams.clock import new_id
from holdgate.streams.commands.gatekeeper import Gatekeeper, Inquiry, Question
from holdgate.streams.log.interface import LogUnavailableError

_CAPABILITIES = Capabilities()
_CLAIM_ATTEMPTS = 4
_TICKET_MS = {"input_required": 3_600_000, "task": 30 * DAY_MS}
_THREAD_BYTES = 64 * 1024
_GONE = "its client has gone"


@dataclass(frozen=True, slots=True)
class McpConfig:
    wait_ms: int
    timeout_ms: int
    progress_ms: int
    max_arguments: int
    max_message: int
    opaque: bool


class Link(NamedTuple):
    """One client's way to one server."""

    agent: Agent
    server: Server
    place: str
    """The server's URL, or a local one's working directory. An approval is good for no other."""
    connection: str = ""
    """What the ids of its requests are unique within."""
    background: Background = Background()


def background_of(session: str, user: str) -> Background:
    """From Holdgate's own headers. MCP's session ids differ between servers, so an `after` could not span them."""
    return Background(storable_id(session), storable_id(user))


class Waiter(NamedTuple):
    """How a client waits."""

    wait_ms: int
    gone: Callable[[], asyncio.Future[None]]
    cancels_by_leaving: bool
    confirm: Callable[[], Awaitable[None]]
    """Raises RefusalError if the key or the server no longer works."""
    progress: Callable[[str], Awaitable[None]] | None = None
    """Takes the hold's id."""


class Permit(NamedTuple):
    id: str
    identity: str
    """Of the call, whatever its round."""
    control_position: int
    redactions: list[Redaction]
    was_held: bool

    def masked_paths(self) -> list[str]:
        return [path for redaction in self.redactions for path in redaction.paths]


class McpCalls:
    def __init__(self, config: McpConfig, gatekeeper: Gatekeeper) -> None:
        self.config = config
        self.stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._gatekeeper = gatekeeper
        self._sender = gatekeeper.sender
        self._cancellations: dict[str, set[asyncio.Future[None]]] = {}
        self._outcomes: dict[str, asyncio.Future[Reply]] = {}
        self._waiters: Counter[str] = Counter()

    def shut_down(self) -> None:
        """Every client that waits is told to call again, and its hold stays open."""
        if not self.stopping.done():
            self.stopping.set_result(None)

    def keyed(self, link: Link, *parts: Any) -> str:
        """A digest that no other key or server gives."""
        named = json.dumps([link.agent.key_id, str(link.server), link.place, *parts])
        return self._gatekeeper.sealer.digest("mcp", named.encode())[:16].hex()

    async def clear(self, inquiry: Inquiry, link: Link, request: Message, waiter: Waiter) -> Permit | Stopped:
        """The caller must `report` on a permit, whatever becomes of it."""
        tag, position = self._tag(link, request.id), self._gatekeeper.control.directory.position
        with self._cancellation(tag) as cancelled:
            large = len(request.raw) > _THREAD_BYTES
            read = await asyncio.to_thread(_read, link, request) if large else _read(link, request)
            identity = self.keyed(link, "call", read.fingerprint, *link.background[:2])
            reply = await inquiry.ask(self._question(link, request, read, identity, tag))
            id = reply.approval_id or reply.id
            if reply.deadline:
                standing = await self._hold(inquiry, replace(reply, id=id), reply.id, waiter, cancelled)
                if isinstance(standing, Stopped):
                    return standing
                reply = standing
            if reply.status not in RELEASING:
                return await self._refusal(link.agent.org, id, reply)
            permit = Permit(id, identity, position, reply.redactions, was_held=bool(reply.deadline))
            if not all(redaction.paths for redaction in permit.redactions):
                why = (
                    OPAQUE_DETAIL
                    if self.config.opaque
                    else f"policy removed it ({reply.detail or 'redacted'})"
                )
            elif cancelled.done() or waiter.gone().done():
                why = CANCELLED if cancelled.done() else _GONE
            else:
                return permit
        await self.report(link, permit, Run("not_sent"), 0)
        return Stopped.because(id, reply.status, why)

    async def cancel(self, link: Link, request_id: Any) -> None:
        """Returns once the log says that the request's hold, if it has one, can never run."""
        tag, sender = self._tag(link, request_id), self._sender
        for cancelled in self._cancellations.get(tag, ()):
            if not cancelled.done():
                cancelled.set_result(None)
        await sender.ask(Cancel(id=new_id(), org=link.agent.org, not_after=sender.not_after(), tag=tag))

    async def report(self, link: Link, permit: Permit, run: Run, duration_ms: int) -> None:
        """Waits only for a ticket, which must be durable before the client can use it."""
        sender, ticket = self._sender, None
        if lasts_ms := _TICKET_MS.get(run.ending):
            now, parts = sender.clock(), ("task",) if run.ending == "task" else ("round", permit.identity)
            ticket = Ticket(
                key=self.keyed(link, *parts, run.handle),
                request_id=permit.id,
                at=now,
                until=now + lasts_ms,
                control_position=permit.control_position,
                redactions=permit.redactions,
            )
        execution, detail = ENDINGS[run.ending]
        command = ReportRun(
            id=new_id(),
            org=link.agent.org,
            not_after=sender.not_after(),
            agent=link.agent,
            request_id=permit.id,
            execution=execution,
            detail=detail,
            duration_ms=duration_ms,
            ticket=ticket,
        )
        if ticket is None:
            sender.tell_soon(command)
            return
        with suppress(LogUnavailableError):  # without it, the next round is judged as a new call
            await sender.ask(command)

    def _question(self, link: Link, request: Message, read: "_Read", identity: str, tag: str) -> Question:
        state = request.params.get("requestState")
        call = McpCall(
            server=link.server,
            tool=request.tool,
            digest=self.keyed(link, identity, read.round) if read.round else identity,
            tag=tag,
            ticket=self.keyed(link, "round", identity, state)
            if read.round and isinstance(state, str | None)
            else "",
        )
        background = link.background
        return Question(
            Findings([read.call], "" if link.server.id else link.place, background=background),
            _CAPABILITIES,
            most_bytes=self.config.max_arguments,
            context=Conversation(user=background.user, session=background.session)
            if any(background[:2])
            else None,
            custody=Custody(place="client", call=call),
        )

    def _tag(self, link: Link, request_id: Any) -> str:
        return self.keyed(link, "request", link.connection, str(request_id))

    @contextmanager
    def _cancellation(self, tag: str) -> Iterator[asyncio.Future[None]]:
        """For one that comes to this process before the decider has heard of the call."""
        cancelled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._cancellations.setdefault(tag, set()).add(cancelled)
        try:
            yield cancelled
        finally:
            self._cancellations[tag].discard(cancelled)
            if not self._cancellations[tag]:
                del self._cancellations[tag]

    async def _hold(
        self,
        inquiry: Inquiry,
        standing: Reply,
        holder: str,
        waiter: Waiter,
        cancelled: asyncio.Future[None],
    ) -> Reply | Stopped:
        """A reply that releases the call comes only once the log says that this request, and no other, runs it."""
        id, org, sender, gone = standing.id, inquiry.agent.org, self._sender, waiter.gone()
        why, is_settled = _GONE, False
        try:
            if standing.status == "pending":
                standing = await self._wait(inquiry, standing, waiter, cancelled)
            if standing.status != "pending" and standing.status not in RELEASING:
                is_settled = True
                return standing
            for attempts_left in reversed(range(_CLAIM_ATTEMPTS)):
                if standing.status == "pending" or cancelled.done() or gone.done():
                    break
                await waiter.confirm()
                claim = Deliver(
                    id=new_id(),
                    org=org,
                    not_after=sender.not_after(),
                    approval_id=id,
                    key_id=inquiry.agent.key_id,
                    holder=holder,
                )
                try:
                    reply = await sender.ask(claim)
                except LogUnavailableError:
                    if attempts_left:
                        continue
                    raise
                if is_settled := reply.status == "done":
                    return standing
                why = "it could not be run"
                return Stopped.because(id, "refused", f"it was approved, but {reply.detail}")
            if is_settled := cancelled.done() or (gone.done() and waiter.cancels_by_leaving):
                sender.abandon(org, id, CANCELLED)
                return Stopped.because(id, "abandoned", CANCELLED)
            why = _GONE if gone.done() else "its client was told to call again"
            return Stopped.waiting(id, standing.deadline)
        finally:
            if not is_settled:
                sender.tell(
                    Detach(
                        id=new_id(),
                        org=org,
                        not_after=sender.not_after(),
                        approval_id=id,
                        holder=holder,
                        detail=why,
                    )
                )

    async def _wait(
        self, inquiry: Inquiry, standing: Reply, waiter: Waiter, cancelled: asyncio.Future[None]
    ) -> Reply:
        """Still `pending` where the client leaves, or has waited long enough."""
        id, watcher, loop = standing.id, self._gatekeeper.holds, asyncio.get_running_loop()
        if id not in self._outcomes:  # further requests for one hold go on counting towards their org's quota
            self._outcomes[id] = watcher.follow(inquiry.agent.org, standing)
            inquiry.stop_counting()
        self._waiters[id] += 1
        outcome, leaves_at = self._outcomes[id], loop.time() + waiter.wait_ms / 1000
        endings: list[asyncio.Future[Any]] = [outcome, cancelled, waiter.gone(), self.stopping]
        try:
            while not any(each.done() for each in endings) and (left := leaves_at - loop.time()) > 0:
                if waiter.progress:
                    await waiter.progress(id)
                    left = min(left, self.config.progress_ms / 1000)
                await asyncio.wait(endings, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiters[id] -= 1
            if not self._waiters[id]:
                del self._waiters[id], self._outcomes[id]
                watcher.forget(id)
        return replace(outcome.result(), deadline=standing.deadline) if outcome.done() else standing

    async def _refusal(self, org: str, id: str, reply: Reply) -> Stopped:
        if self.config.opaque and reply.status in ("rejected", "denied", "expired"):
            return Stopped.because(id, "refused", OPAQUE_DETAIL)
        note = await self._gatekeeper.sealer.unseal_text(org, id, reply.note)
        return Stopped.because(id, reply.status, reply.detail, note)


class _Read(NamedTuple):
    call: Call
    fingerprint: str
    round: str
    """A fingerprint of what it brings in answer to a request for input, or empty."""


def _read(link: Link, request: Message) -> _Read:
    call = Call(
        (Reading(request.tool, jiter.to_json(request.arguments).decode()),), namespace=link.server.name
    )
    brought = [request.params.get(key) for key in ("requestState", "inputResponses")]
    round = Call((Reading("", jiter.to_json(brought).decode()),)) if brought != [None, None] else None
    return _Read(call, fingerprint(call).hex(), fingerprint(round).hex() if round else "")
