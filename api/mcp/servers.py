"""The MCP servers that each org's agents reach through the gate."""

from litestar import Router, delete, get, post
from pydantic import BaseModel

from holdgate.api.auth.callers import Caller, allow
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Page
from holdgate.api.mcp import reviews
from holdgate.api.mcp.finding import WHAT, check_name, find, pins_by_org, pins_of
from holdgate.api.remotes.adding import NewRemote, ShownRemote, fields_of_new, in_place_of, listed
from holdgate.engine.directory import Directory
from holdgate.engine.state import Pins
from holdgate.schemas.commands import ForgetTools
from holdgate.schemas.control import Change, McpServerAdded, McpServerRemoved
from holdgate.schemas.generations import require_generation
from holdgate.schemas.mcp import INSTRUCTIONS
from holdgate.streams.clock import new_id


class McpServer(ShownRemote):
    local: bool
    """It runs on an agent's machine, under `holdgate mcp wrap`, and has no URL or path."""
    tools: int
    """How many are pinned. Of a server that several orgs use, the most that any has."""
    withheld: int


class Removed(BaseModel):
    name: str
    org: str


@get("/")
async def list_mcp_servers(backend: Backend, caller: Caller, org: str | None = None) -> Page[McpServer]:
    """An org's servers and the platform's, without their credentials, and then the local ones that it has seen."""
    await backend.services.control.sync()
    by_org = await pins_by_org(backend, caller.orgs(org, backend))
    items = [_shown(each, by_org) for each in listed(backend.directory.mcp_servers, caller, org)]
    for name, pins in sorted(by_org.items()):
        items += [_shown_local(name, each) for _, each in sorted(pins.items()) if not each.server.id]
    return Page(items=items)


@post("/")
async def add_mcp_server(
    backend: Backend, caller: Caller, data: NewRemote, org: str | None = None
) -> McpServer:
    """Adds a remote server, or replaces the one with that name, whose tools stay pinned."""
    check_name(data.name)
    added = new = McpServerAdded(
        **await fields_of_new(backend, caller, data, org, ["key"], takes_query=True), id=new_id()
    )

    def plan(directory: Directory) -> list[Change]:
        nonlocal added
        require_generation(directory.generation, 2, "an MCP server")
        others = directory.mcp_servers.get(new.org, {})
        added = in_place_of(others, new, WHAT).model_copy(update={"id": others.get(new.name, new).id})
        return [*directory.ensure_org(new.org), added]

    await backend.services.control.write(caller.name, plan)
    by_org = await pins_by_org(backend, caller.orgs(added.org, backend))
    return _shown(added, by_org)


@delete("/{server:str}", status_code=200)
async def remove_mcp_server(backend: Backend, caller: Caller, server: str, org: str | None = None) -> Removed:
    """Removes a remote server, and forgets its pinned tools. A local one's are pinned afresh when next listed."""
    found, sender = await find(backend, caller, org, server), backend.services.sender
    if found.server.id:
        if caller.reach(org) and not found.org:
            raise ApiError(
                403, f"this {WHAT} is the platform's: only the platform admin removes it, with no org named"
            )
        await backend.services.control.write(
            caller.name, lambda _: [McpServerRemoved(org=found.org, name=server)]
        )
    for name in found.pins:
        command = ForgetTools(
            id=new_id(), org=name, not_after=sender.not_after(), server=found.server, by=caller.name
        )
        if (reply := await sender.ask(command)).status != "done":
            raise ApiError(409, reply.detail or "its tools were not forgotten")
    return Removed(name=server, org=found.org)


def _counts(pins: list[Pins]) -> dict[str, int]:
    return {
        "tools": max((len(each.tools.keys() - {INSTRUCTIONS}) for each in pins), default=0),
        "withheld": max((len(each.withheld) for each in pins), default=0),
    }


def _shown(added: McpServerAdded, by_org: dict[str, dict[str, Pins]]) -> McpServer:
    pins = list(pins_of(added.server, by_org).values())
    return McpServer(**McpServer.fields_of(added), path=f"/mcp/{added.name}", local=False, **_counts(pins))


def _shown_local(org: str, pins: Pins) -> McpServer:
    name = pins.server.name
    return McpServer(
        name=name, org=org, group="", url="", credential="none", path="", local=True, **_counts([pins])
    )


router = Router(
    "/mcp",
    route_handlers=[
        list_mcp_servers,
        add_mcp_server,
        remove_mcp_server,
        reviews.review_tools,
        reviews.accept_tools,
    ],
    guards=[allow()],
    tags=["mcp"],
)
