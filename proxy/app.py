"""The proxy as an ASGI application."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from holdgate.proxy.config import ProxyConfig
from holdgate.proxy.governed.flow import CAPABILITIES, GovernedFlow
from holdgate.proxy.governed.turn import Turn
from holdgate.proxy.governed.writer import AgentWriter
from holdgate.proxy.http.credentials import AgentCredentials, identify
from holdgate.proxy.http.errors import Manner
from holdgate.proxy.http.exchange import AgentGoneError, Exchange, Message, Receive, Send
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.http.routes import Route, base_url_mistake, route_of, why_ambiguous
from holdgate.proxy.reading import ResponseReader
from holdgate.proxy.upstream.choosing import Upstreams
from holdgate.proxy.upstream.client import Upstream
from holdgate.proxy.upstream.connections import Sessions
from holdgate.proxy.upstream.relay import ShadowCopy, relay
from holdgate.schemas.findings import Findings
from holdgate.schemas.problems import Problem, RefusalError
from holdgate.streams.buffers import Allowance, BufferBudget
from holdgate.streams.clock import new_id
from holdgate.streams.commands.gatekeeper import Inquiry, Question
from holdgate.streams.services import Services
from holdgate.streams.telemetry import metrics

if TYPE_CHECKING:
    from holdgate.proxy.mcp.endpoint import McpEndpoint

logger = structlog.get_logger()

_MCP_PATH = "/mcp/"
_SHOWN_PATH_CHARACTERS = 200
_UNINSPECTED = "this route could carry tool calls uninspected, and the agent is governed"
_NOT_THE_TENANTS = (
    "this route needs the agent's own provider credential, with its Holdgate key in x-holdgate-key, "
    "or an upstream of its org's own"
)


class Proxy:
    def __init__(self, config: ProxyConfig, services: Services, budget: BufferBudget) -> None:
        self._budget = budget
        self._config = config
        self._services = services
        self._control = services.control
        self._gatekeeper = services.gatekeeper
        self._sessions = Sessions(config.guard)
        self._upstreams = Upstreams(config, services, self._sessions)
        self._reader = ResponseReader(config)
        self._governed = GovernedFlow(config, services, self._reader)
        self._holds = self._governed.holds
        self._mcp: asyncio.Task[McpEndpoint] | None = None
        self._answered = metrics.Labelled(metrics.REQUESTS)
        metrics.PROXY_HOLDS.set_function(self._holds.__len__)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            await self._serve(exchange)
        except AgentGoneError:
            pass
        except Exception as error:
            await exchange.refuse(_problem_of(error), isinstance(error, RefusalError) and error.retryable)
        finally:
            exchange.release()
        self._answered[exchange.status].inc()

    async def drain(self, seconds: float) -> None:
        """Gives requests and holds that long to end, and then lets go of the holds that remain."""
        self._services.mcp.shut_down()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while self._holds or self._gatekeeper.quota.in_flight():  # noqa: ASYNC110
                        await asyncio.sleep(0.05)
        finally:
            self._holds.shut_down()

    async def close(self) -> None:
        await self._sessions.close()

    async def _load_mcp(self) -> "McpEndpoint":
        """The `mcp` package takes a second and tens of megabytes to load, which a proxy spends only if it must."""
        await asyncio.to_thread(import_module, "holdgate.proxy.mcp.endpoint")
        from holdgate.proxy.mcp.endpoint import McpEndpoint

        return McpEndpoint(self._services, self._sessions, self._budget)

    async def _serve(self, exchange: Exchange) -> None:
        if exchange.path.startswith(_MCP_PATH):
            self._mcp = self._mcp or asyncio.create_task(self._load_mcp())
            endpoint = await asyncio.shield(self._mcp)
            await endpoint.serve(exchange, exchange.path.removeprefix(_MCP_PATH).rstrip("/"))
            return
        route = route_of(exchange)
        exchange.manner = _manner_of(route)
        caller = identify(exchange, self._control)
        exchange.allowance = Allowance(self._budget, caller.agent.org)
        with self._gatekeeper.inquiry(caller.agent, route.wire_format or "route") as inquiry:
            await inquiry.admit()
            upstream = await self._upstream_for(exchange, caller, route, inquiry)
            if not (inquiry.governed and route.wire_format):
                await relay(upstream, exchange, caller, route, inquiry.enforced, None)
            elif not inquiry.enforced:
                await self._shadow(exchange, inquiry, caller, route, upstream)
            else:
                live = inquiry.policy.streaming == "live"
                writer = AgentWriter(self._config, exchange, route.wire_format, live)
                await self._governed.serve(
                    Turn(exchange, caller, route, upstream, route.wire_format, inquiry, writer)
                )

    async def _upstream_for(
        self, exchange: Exchange, caller: AgentCredentials, route: Route, inquiry: Inquiry
    ) -> Upstream:
        """Raises RefusalError for a request that may not be sent at all."""
        enforced = inquiry.enforced
        if why := why_ambiguous(exchange, enforced):
            raise RefusalError(400, why, "not_allowed")
        if b"websocket" in (exchange.header(b"upgrade") or b"").lower():
            # On a 426, and on no other status, Codex falls back to HTTP at once.
            if enforced:
                raise RefusalError(
                    426, "a WebSocket could carry tool calls uninspected: use HTTP", "not_allowed"
                )
            raise RefusalError(426, "the proxy does not carry WebSockets: use HTTP")
        if route.model:
            inquiry.describe(model=route.model)
        if route.access == "closed" and enforced:
            raise _closed(exchange, caller, route.why_closed or _UNINSPECTED, enforced)
        upstream = await self._upstreams.choose(exchange, caller.agent, route)
        if added := upstream.added:
            inquiry.describe(upstream=added.name)
        if route.access != "shared" and not (caller.own_credential or (added and added.org)):
            raise _closed(exchange, caller, _NOT_THE_TENANTS, enforced)
        return upstream

    async def _shadow(
        self,
        exchange: Exchange,
        inquiry: Inquiry,
        caller: AgentCredentials,
        route: Route,
        upstream: Upstream,
    ) -> None:
        """Records the calls in whatever was sent, even if the stream broke off or the agent left early."""
        copy = ShadowCopy(exchange, self._config.max_body)
        try:
            with suppress(AgentGoneError):
                await relay(upstream, exchange, caller, route, False, copy)
        finally:
            inquiry.observed = exchange.started
        request = ModelRequest(exchange, copy.request(), self._config.max_body)
        if sent := copy.response():
            backgrounds = self._governed.backgrounds
            found, background = await backgrounds.with_calls(exchange, inquiry, route, request, sent)
            if found.calls:
                await inquiry.report(Question(Findings(found.calls, background=background), CAPABILITIES))


def _manner_of(route: Route) -> Manner:
    if route.wire_format in ("anthropic", "chat"):
        return ""
    return (
        "amazon"
        if route.kinds[0] == "bedrock"
        else "google"
        if route.kinds[0] in ("gemini", "vertex")
        else ""
    )


def _closed(exchange: Exchange, caller: AgentCredentials, cause: str, enforced: bool) -> RefusalError:
    path = exchange.path.replace(caller.secret.decode("latin-1"), "KEY")[:_SHOWN_PATH_CHARACTERS]
    detail = base_url_mistake(exchange.method, path) or f"{cause} ({exchange.method} {path})"
    return RefusalError(403, detail, "not_allowed" if enforced else "")


def _problem_of(error: Exception) -> Problem:
    id = new_id()
    if isinstance(error, RefusalError):
        return Problem.of(error.status, error.detail, error.id or id)
    logger.exception("request_failed", id=id)
    return Problem.of(500, "the proxy failed, and its log has the cause under this id", id)
