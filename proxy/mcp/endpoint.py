"""/mcp/NAME: who is asking, of which server, and whether the message may go on to it."""

import asyncio
import hmac
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from holdgate.engine.mcp.answers import ServerError
from holdgate.engine.mcp.messages import (
    CALL,
    CANCELLED,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Message,
    MessageError,
    error_answer,
    failure,
    read_message,
)
from holdgate.engine.mcp.stopped import Stopped
from holdgate.proxy.http.credentials import AgentCredentials, identify
from holdgate.proxy.http.exchange import Exchange, HangUpWatch
from holdgate.proxy.mcp import headers
from holdgate.proxy.mcp.relay import Relay, is_subscription
from holdgate.proxy.mcp.remote import NotSentError, RemoteServer
from holdgate.proxy.mcp.writer import ClientWriter
from holdgate.proxy.upstream.connections import Sessions
from holdgate.schemas.control import McpServerAdded
from holdgate.schemas.conversation import SESSION_HEADER, USER_HEADER, header_text
from holdgate.schemas.json_size import parsed_size
from holdgate.schemas.mcp import SOURCE
from holdgate.schemas.problems import RefusalError
from holdgate.streams.buffers import Allowance, BufferBudget
from holdgate.streams.clock import now_ms
from holdgate.streams.commands.gatekeeper import Inquiry
from holdgate.streams.mcp.calls import Link, Permit, background_of
from holdgate.streams.mcp.screening import Screen
from holdgate.streams.mcp.waiting import Waiter
from holdgate.streams.services import Services

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_THREAD_BYTES = 256 * 1024
_CANCELLATION_BYTES = 4096
_CONFIRM_S = 2
_SHOWN_CHARACTERS = 100


@dataclass(slots=True)
class _Visit:
    """One HTTP request."""

    exchange: Exchange
    caller: AgentCredentials
    added: McpServerAdded
    link: Link
    writer: ClientWriter
    message: Message | None = None
    was_sent: bool = False


class McpEndpoint:
    def __init__(self, services: Services, sessions: Sessions, budget: BufferBudget) -> None:
        self._services = services
        self._calls = services.mcp
        self._directory = services.control.directory
        self._sessions = sessions
        self._budget = budget
        self._subscriptions: Counter[str] = Counter()

    async def serve(self, exchange: Exchange, name: str) -> None:
        """Raises RefusalError for what is about HTTP. Once a request is read, it is answered in JSON-RPC."""
        visit = self._visit(exchange, name)
        try:
            with self._services.gatekeeper.inquiry(visit.link.agent, SOURCE) as inquiry:
                await self._admit_and_serve(visit, inquiry)
        except MessageError as error:
            version = exchange.header(b"mcp-protocol-version") or b""
            unknown = error.code == METHOD_NOT_FOUND and error.id is not None
            await visit.writer.end(
                error_answer(error), (404 if version >= b"2026" else 200) if unknown else 400
            )
        except ServerError as error:
            visit.was_sent &= not isinstance(error, NotSentError)
            await self._fail(visit, RefusalError(502, f"the MCP server {name} {error}"))
        except RefusalError as refusal:
            await self._fail(visit, refusal)

    def _visit(self, exchange: Exchange, name: str) -> _Visit:
        if not _is_local(exchange.header(b"origin")):
            raise RefusalError(403, "a web page may call an MCP server only from this machine's own origin")
        caller = identify(exchange, self._services.control)
        if (added := self._directory.mcp_server_for(caller.agent, name)) is None:
            detail = f"no MCP server named {name[:_SHOWN_CHARACTERS]} serves this agent"
            raise RefusalError(404, f"{detail}: an admin adds one with `holdgate mcp add`")
        if exchange.method not in ("POST", "GET", "DELETE"):
            raise RefusalError(405, "an MCP server takes POST, GET and DELETE")
        exchange.allowance = Allowance(self._budget, caller.agent.org)
        agent = caller.agent.model_copy(update={"entrance": "mcp", "upstream": name})
        session, user = (
            header_text(exchange.header(each.encode()) or b"") for each in (SESSION_HEADER, USER_HEADER)
        )
        link = Link(agent, added.server, added.url, background=background_of(session, user))
        if (bound := exchange.header(b"mcp-session-id")) is not None:
            servers_own = bound.rpartition(b".")[0]
            if not hmac.compare_digest(bound, self._bind_session(link, servers_own)):
                raise RefusalError(404, "this key has no such session: start a new one")
            link = link._replace(connection=servers_own.decode("latin-1"))
        return _Visit(exchange, caller, added, link, ClientWriter(exchange))

    def _bind_session(self, link: Link, session: bytes) -> bytes:
        """The id as the client has it. Any proxy can tell from it alone which key it was given to."""
        return session + b"." + self._calls.keyed(link, "session", session.decode("latin-1")).encode()

    async def _admit_and_serve(self, visit: _Visit, inquiry: Inquiry) -> None:
        exchange = visit.exchange
        has_cancelled = await self._take_cancellation(visit, inquiry)
        try:
            await inquiry.admit()
        except RefusalError as refusal:
            if refusal.status != 429:  # or a client would not show the reason
                with suppress(MessageError):
                    await self._read(visit)
            raise
        try:
            await self._read(visit)
            forwarded = self._checked_headers(visit)
            server = RemoteServer.of(visit.added, self._services.sealer, self._sessions)
            if (message := visit.message) and message.method == CALL:
                with self._calls.cancellation(visit.link, message) as cancelled:
                    return await self._call(visit, inquiry, message, server, forwarded, cancelled)
        except MessageError as error:
            if error.code != METHOD_NOT_FOUND:
                inquiry.record(RefusalError(400, str(error), "unreadable"))
            raise
        if message and message.method == CANCELLED and not has_cancelled:
            await self._calls.cancel(inquiry, visit.link, message.params.get("requestId"))
        if (
            message
            and (ids := message.task_ids())
            and await Screen(self._services, visit.link).foreign_tasks(ids)
        ):
            unknown = MessageError(INVALID_PARAMS, "this key has made no such task", message.id)
            return await visit.writer.end(error_answer(unknown))
        if is_subscription(exchange, message):
            return await self._subscribe(visit, inquiry, server, forwarded)
        return await self._relay(visit, server, forwarded, message)

    async def _take_cancellation(self, visit: _Visit, inquiry: Inquiry) -> bool:
        """Before admission, or a busy org's cancelled call could still be approved and run."""
        exchange = visit.exchange
        if 0 < int(exchange.header(b"content-length") or 0) <= _CANCELLATION_BYTES:
            body = await exchange.peek(_CANCELLATION_BYTES)
            with suppress(MessageError):
                if b"cancelled" in body and (message := read_message(body)).method == CANCELLED:
                    await self._calls.cancel(inquiry, visit.link, message.params.get("requestId"))
                    return True
        return False

    async def _read(self, visit: _Visit) -> None:
        exchange = visit.exchange
        body = await exchange.body(self._calls.config.max_message)
        if exchange.method == "POST":
            exchange.draw(len(body) + parsed_size(body))
            large = len(body) > _THREAD_BYTES
            visit.message = await asyncio.to_thread(read_message, body) if large else read_message(body)

    def _checked_headers(self, visit: _Visit) -> dict[str, str]:
        forwarded = headers.forwarded(visit.exchange, visit.caller.secret)
        if visit.message:
            headers.check_routing(visit.message, forwarded)
        if visit.link.connection:
            forwarded["mcp-session-id"] = visit.link.connection
        else:  # with no session, nothing says whose stream an event's id belongs to
            forwarded.pop("last-event-id", None)
        return forwarded

    async def _call(
        self,
        visit: _Visit,
        inquiry: Inquiry,
        call: Message,
        server: RemoteServer,
        forwarded: dict[str, str],
        cancelled: asyncio.Future[None],
    ) -> None:
        writer, gone, copied = visit.writer, visit.exchange.gone(), {}
        if headers.has_copies(forwarded):
            schema = await Screen(self._services, visit.link).pinned_schema(call.tool)
            copied = await asyncio.to_thread(headers.copied_arguments, call, forwarded, schema)
        waiter = Waiter(
            self._calls.config.wait_ms,
            gone,
            cancelled,
            cancels_by_leaving=call.is_modern,
            confirm=partial(self._confirm, visit),
            progress=partial(writer.tell_waiting, call) if writer.takes_progress(call) else None,
        )
        cleared = await self._calls.clear(inquiry, visit.link, call, waiter)
        writer.headers.append((b"x-holdgate-id", cleared.id.encode()))
        if isinstance(cleared, Stopped):
            return await writer.end(cleared.answer_to(call))
        if paths := cleared.masked_paths():
            masked = call.masked(paths)
            call, forwarded = masked, headers.after_masking(forwarded, copied, call, masked)
        return await self._relay(visit, server, forwarded, call, cleared)

    async def _relay(
        self,
        visit: _Visit,
        server: RemoteServer,
        forwarded: dict[str, str],
        message: Message | None,
        permit: Permit | None = None,
    ) -> None:
        bind_session = partial(self._bind_session, visit.link)
        relay = Relay(self._services, visit.exchange, visit.writer, visit.link, message, bind_session)
        visit.was_sent = True
        with HangUpWatch(visit.exchange):
            await relay.run(server, forwarded, permit)

    async def _subscribe(
        self, visit: _Visit, inquiry: Inquiry, server: RemoteServer, forwarded: dict[str, str]
    ) -> None:
        """Idle streams have a limit of their own, so that they never use up their org's requests."""
        org, most = visit.link.agent.org, self._services.gatekeeper.config.max_org_requests
        if self._subscriptions[org] >= most:
            raise RefusalError(429, f"the org is at its limit of {most} open MCP streams", "over_quota")
        inquiry.stop_counting()
        self._subscriptions[org] += 1
        relaying = asyncio.create_task(self._relay(visit, server, forwarded, visit.message))
        try:
            while not (relaying.done() or self._calls.stopping.done()):
                await self._confirm(visit)
                await asyncio.wait(
                    (relaying, self._calls.stopping), timeout=_CONFIRM_S, return_when=asyncio.FIRST_COMPLETED
                )
        finally:
            self._subscriptions[org] -= 1
            if relaying.cancel():
                await asyncio.wait([relaying])
        if relaying.cancelled():
            raise RefusalError(503, "the proxy is shutting down")
        relaying.result()

    async def _confirm(self, visit: _Visit) -> None:
        if refusal := visit.caller.key.refusal(now_ms()):
            raise RefusalError(401, refusal, "not_allowed")
        if self._directory.mcp_server_for(visit.caller.agent, visit.added.name) != visit.added:
            raise RefusalError(409, f"the MCP server {visit.added.name} was changed or removed meanwhile")

    async def _fail(self, visit: _Visit, refusal: RefusalError) -> None:
        message, writer = visit.message, visit.writer
        if message and message.method == CALL:
            stopped = (
                Stopped.midway(refusal.detail)
                if visit.was_sent
                else Stopped.because(refusal.id, "refused", refusal.detail)
            )
            await writer.end(stopped.answer_to(message))
        elif message and message.id is not None:
            await writer.end(failure(message, f"Holdgate: {refusal.detail}"))
        elif visit.exchange.started:
            await writer.end()
        else:
            raise refusal


def _is_local(origin: bytes | None) -> bool:
    """The Host header proves nothing, since a page that rebinds its own name sends that in both."""
    try:
        return origin is None or urlsplit(origin.decode("latin-1")).hostname in _LOCAL_HOSTS
    except ValueError:
        return False
