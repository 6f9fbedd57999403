"""One MCP call, from asking about it to the record of its run. It is sent to its server only with a `Permit`."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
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
from holdgate.schemas.commands import Cancel, Capabilities, Reply, ReportRun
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
from holdgate.streams.mcp.waiting import GONE, HeldCalls, Waiter

_CAPABILITIES = Capabilities()
_TICKET_MS = {"input_required": 3_600_000, "task": 30 * DAY_MS}
_THREAD_BYTES = 64 * 1024
_UNCOUNTED_CANCELLATIONS = 32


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
        self._cancelling: Counter[str] = Counter()
        self._held = HeldCalls(gatekeeper, config.progress_ms, self.stopping)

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
        large = len(request.raw) > _THREAD_BYTES
        read = await asyncio.to_thread(_read, link, request) if large else _read(link, request)
        identity = self.keyed(link, "call", read.fingerprint, *link.background[:2])
        reply = await inquiry.ask(self._question(link, request, read, identity, tag))
        id = reply.approval_id or reply.id
        if reply.deadline:
            standing = await self._held.settle(inquiry, replace(reply, id=id), reply.id, waiter)
            if isinstance(standing, Stopped):
                return standing
            reply = standing
        if reply.status not in RELEASING:
            return await self._refusal(link.agent.org, id, reply)
        permit = Permit(id, identity, position, reply.redactions, was_held=bool(reply.deadline))
        if not all(redaction.paths for redaction in permit.redactions):
            why = OPAQUE_DETAIL if self.config.opaque else f"policy removed it ({reply.detail or 'redacted'})"
        elif waiter.cancelled.done() or waiter.gone.done():
            why = CANCELLED if waiter.cancelled.done() else GONE
        else:
            return permit
        await self.report(link, permit, Run("not_sent"), 0)
        return Stopped.because(id, reply.status, why)

    @contextmanager
    def cancellation(self, link: Link, request: Message) -> Iterator[asyncio.Future[None]]:
        """Completes if this process hears of one. The block lasts for as long as the request is served."""
        tag, cancelled = self._tag(link, request.id), asyncio.get_running_loop().create_future()
        self._cancellations.setdefault(tag, set()).add(cancelled)
        try:
            yield cancelled
        finally:
            self._cancellations[tag].discard(cancelled)
            if not self._cancellations[tag]:
                del self._cancellations[tag]

    async def cancel(self, inquiry: Inquiry, link: Link, request_id: Any) -> None:
        """Returns once the log says that the request can never run. An org that is past its quota may still do this."""
        tag, sender, org = self._tag(link, request_id), self._sender, link.agent.org
        is_served_here = tag in self._cancellations
        for cancelled in self._cancellations.get(tag, ()):
            if not cancelled.done():
                cancelled.set_result(None)
        if self._cancelling[org] >= _UNCOUNTED_CANCELLATIONS:
            await inquiry.admit()
        self._cancelling[org] += 1
        try:
            await sender.ask(
                Cancel(
                    id=new_id(),
                    org=org,
                    not_after=sender.not_after(),
                    tag=tag,
                    may_be_early=not is_served_here,
                )
            )
        finally:
            self._cancelling[org] -= 1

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
