"""Which MCP server a name means, and what each org has pinned of it."""

from typing import NamedTuple

from holdgate.api.auth.callers import Caller
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.engine.state import Pins
from holdgate.engine.tools.prefixes import OWN_NAMESPACE
from holdgate.schemas.mcp import Server

WHAT = "MCP server"


class Found(NamedTuple):
    server: Server
    org: str
    """Empty for the platform's."""
    pins: dict[str, Pins]
    """By org, for those in the caller's reach that have listed its tools."""


def check_name(name: str) -> None:
    if name == OWN_NAMESPACE:
        raise ApiError(
            400, f"name: policy takes `{OWN_NAMESPACE}` for a harness's own tools, so choose another"
        )


async def pins_by_org(backend: Backend, orgs: list[str]) -> dict[str, dict[str, Pins]]:
    orgs = [org for org in orgs if org in backend.directory.orgs]
    return {org: state.pins for org, state in zip(orgs, await backend.approvals.current(orgs), strict=True)}


def pins_of(server: Server, by_org: dict[str, dict[str, Pins]]) -> dict[str, Pins]:
    return {org: pins[str(server)] for org, pins in by_org.items() if str(server) in pins}


async def find(backend: Backend, caller: Caller, org: str | None, name: str) -> Found:
    """An org's own, then the platform's, then a local one. The platform admin need not name the only one's org."""
    await backend.services.control.sync()
    reach, remotes = caller.reach(org), backend.directory.mcp_servers
    by_org = await pins_by_org(backend, caller.orgs(org, backend))
    named = [remotes[each][name] for each in (reach, "") if name in remotes.get(each, ())][:1]
    if not (named or reach):
        named = [own[name] for own in remotes.values() if name in own]
    candidates = [(each.server, each.org) for each in named] or [
        (Server(name=name), each) for each, pins in by_org.items() if name in pins
    ]
    if len(candidates) > 1:
        raise ApiError(400, f"several orgs have an {WHAT} of this name: name one with --org or ?org=")
    if not candidates:
        raise ApiError(404, f"no such {WHAT}")
    ((server, owner),) = candidates
    return Found(server, owner, pins_of(server, by_org))
