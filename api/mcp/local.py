"""The routes that `holdgate mcp wrap` calls, with an agent's key, about a server on that agent's machine."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from litestar import Response, Router, get, post
from litestar.di import Provide
from litestar.params import Parameter
from pydantic import BaseModel, Field, TypeAdapter

from holdgate.api.auth.callers import Caller, allow
from holdgate.api.backend import Backend
from holdgate.api.checks.context import header_of
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body
from holdgate.api.http.hanging_up import hang_up
from holdgate.api.http.name_warnings import AnyRequest
from holdgate.api.mcp.finding import check_name
from holdgate.api.remotes.adding import NAME_PATTERN
from holdgate.engine.mcp.answers import Ending, Run, ServerError, read_answer, rewritten, screened_keys
from holdgate.engine.mcp.messages import CALL, LIST, MessageError, read_message
from holdgate.engine.mcp.stopped import Stopped
from holdgate.schemas.conversation import SESSION_HEADER, USER_HEADER
from holdgate.schemas.generations import require_generation
from holdgate.schemas.mcp import SOURCE, Server
from holdgate.schemas.problems import RefusalError
from holdgate.streams.commands.gatekeeper import Inquiry
from holdgate.streams.mcp.calls import Link, Permit, background_of
from holdgate.streams.mcp.screening import Screen
from holdgate.streams.mcp.waiting import Waiter

_PERMIT = TypeAdapter(Permit)
_LONGEST_MS = 1 << 40


class Limits(BaseModel):
    wait_ms: int
    timeout_ms: int
    progress_ms: int
    max_message: int


class Cleared(BaseModel):
    id: str
    status: str
    text: str = ""
    """For the model, where the call may not run."""
    receipt: str | None = None
    """Set where it may run. It goes back with the report of that run."""
    masked: list[str] = []
    """The argument paths to mask first."""
    held: bool = False


class Cancellation(Body):
    request_id: str | int


class Report(Body):
    receipt: str
    ending: Ending
    duration_ms: int = Field(ge=0, le=_LONGEST_MS)
    state: str | None = None
    """With `input_required`: the server's requestState."""


async def _link(
    request: AnyRequest,
    backend: Backend,
    caller: Caller,
    server: Annotated[str, Parameter(pattern=NAME_PATTERN)],
    cwd: Annotated[str, Parameter(max_length=8192)] = "",
    connection: Annotated[str, Parameter(max_length=256, description="Any id for this run of `wrap`.")] = "",
) -> Link:
    if caller.key is None or not caller.org:
        raise ApiError(403, "this needs an agent's key")
    require_generation(backend.directory.generation, 2, "an MCP server")
    check_name(server)
    if any(server in backend.directory.mcp_servers.get(org, ()) for org in (caller.org, "")):
        raise ApiError(409, f"a remote MCP server is named {server}: give the local one another name")
    agent = caller.key.agent.model_copy(update={"entrance": "mcp", "upstream": server})
    ids = (header_of(request.headers, name) for name in (SESSION_HEADER, USER_HEADER))
    return Link(agent, Server(name=server), cwd, connection, background_of(*ids))


@get("/")
async def local_limits(backend: Backend, link: Link) -> Limits:
    """Says that this key may wrap a server of this name, and within what limits."""
    return Limits.model_validate(backend.services.mcp.config, from_attributes=True)


@post("/call", status_code=200)
async def clear_local_call(
    request: AnyRequest,
    backend: Backend,
    caller: Caller,
    link: Link,
    wait_ms: Annotated[int, Parameter(ge=0, le=_LONGEST_MS)] = 0,
) -> Cleared:
    """Decides the `tools/call` message that is the body, and waits that long for a person."""
    calls = backend.services.mcp
    async with _admitted(backend, link) as inquiry:
        try:
            call = await asyncio.to_thread(read_message, await request.body())
        except MessageError as error:
            raise RefusalError(400, str(error), "unreadable") from None
        if call.method != CALL:
            raise ApiError(400, f"the body is not a {CALL} message")
        gone = asyncio.create_task(hang_up(request.receive))
        try:
            with calls.cancellation(link, call) as cancelled:
                waiter = Waiter(wait_ms, gone, cancelled, False, lambda: caller.confirm(backend))
                cleared = await calls.clear(inquiry, link, call, waiter)
        finally:
            gone.cancel()
    if isinstance(cleared, Stopped):
        return Cleared(id=cleared.id, status=cleared.status, text=cleared.text)
    sealed = await backend.services.sealer.seal(
        link.agent.org, calls.keyed(link, "receipt"), _PERMIT.dump_json(cleared)
    )
    receipt = urlsafe_b64encode(sealed).decode()
    return Cleared(
        id=cleared.id,
        status="released",
        receipt=receipt,
        masked=cleared.masked_paths(),
        held=cleared.was_held,
    )


@post("/cancel", status_code=200)
async def cancel_local_call(backend: Backend, link: Link, data: Cancellation) -> Cancellation:
    """The client has cancelled a request, so its hold ends."""
    with backend.services.gatekeeper.inquiry(link.agent, SOURCE) as inquiry:
        await backend.services.mcp.cancel(inquiry, link, data.request_id)
    return data


@post("/report", status_code=200)
async def report_local_run(backend: Backend, link: Link, data: Report) -> dict[str, str]:
    """What became of a released call, for the audit."""
    services = backend.services
    try:
        sealed = urlsafe_b64decode(data.receipt)
    except ValueError:
        sealed = b""
    async with _admitted(backend, link):
        plain = await services.sealer.unseal_synced(
            link.agent.org, services.mcp.keyed(link, "receipt"), sealed
        )
        if plain is None:
            raise ApiError(404, "this key was given no such receipt")
        permit = _PERMIT.validate_json(plain)
        await services.mcp.report(link, permit, Run(data.ending, data.state), data.duration_ms)
    return {"id": permit.id}


@post("/screen", status_code=200, media_type="application/json")
async def screen_local_answer(
    request: AnyRequest, backend: Backend, link: Link, of: str = LIST, further: bool = False
) -> Response[bytes]:
    """The server's message that is the body, without what is withheld.

    `of` is the method that it answers, and `further` marks a page after the first.
    """
    async with _admitted(backend, link):
        try:
            answer = await asyncio.to_thread(read_answer, await request.body())
            if keys := [key for key in screened_keys(answer, of) if key != "tasks"]:
                answer["result"] = await Screen(backend.services, link).screened(
                    answer["result"], keys, "further" if further else "first"
                )
            return Response(rewritten(answer), media_type="application/json")
        except ServerError as error:
            raise ApiError(400, f"the MCP server {link.server.name} {error}") from None


@asynccontextmanager
async def _admitted(backend: Backend, link: Link) -> AsyncIterator[Inquiry]:
    with backend.services.gatekeeper.inquiry(link.agent, SOURCE) as inquiry:
        await inquiry.admit()
        yield inquiry


def router(max_body: int) -> Router:
    return Router(
        "/mcp/{server:str}/local",
        route_handlers=[
            local_limits,
            clear_local_call,
            cancel_local_call,
            report_local_run,
            screen_local_answer,
        ],
        guards=[allow("agent")],
        dependencies={"link": Provide(_link)},
        request_max_body_size=max_body,
        tags=["mcp"],
    )
