"""The model providers that each org's agents are sent to."""

from typing import Annotated, Literal

from litestar import Router, delete, get, post
from pydantic import BaseModel, Field

from holdgate.api.auth.callers import Caller, allow
from holdgate.api.backend import Backend
from holdgate.api.http.fields import Page
from holdgate.api.remotes.adding import NewRemote, ShownRemote, fields_of_new, in_place_of, listed, named
from holdgate.engine.directory import Directory
from holdgate.schemas.control import Change, CredentialKind, UpstreamAdded, UpstreamKind, UpstreamRemoved
from holdgate.schemas.generations import require_generation
from holdgate.streams.remotes.upstreams import probe

_WHAT = "upstream"


class NewUpstream(NewRemote):
    kind: UpstreamKind
    models: list[Annotated[str, Field(pattern=r"^[!-~]{1,256}$")]] = Field([], max_length=100)
    """Globs. Without any, it serves every model."""


class Upstream(ShownRemote):
    kind: UpstreamKind
    models: list[str]


class Tested(BaseModel):
    name: str
    org: str
    status: Literal["ok", "warning", "failure"]
    detail: str


@get("/")
async def list_upstreams(backend: Backend, caller: Caller, org: str | None = None) -> Page[Upstream]:
    """An org's upstreams and the platform's, without their credentials."""
    await backend.services.control.sync()
    return Page(items=[_shown(each) for each in listed(backend.directory.upstreams, caller, org)])


@post("/")
async def add_upstream(
    backend: Backend, caller: Caller, data: NewUpstream, org: str | None = None
) -> Upstream:
    """Adds an upstream, or replaces the one with that name."""
    fields = await fields_of_new(backend, caller, data, org, _credentials_for(data))
    added = new = UpstreamAdded(**fields, kind=data.kind, models=list(dict.fromkeys(data.models)))

    def plan(directory: Directory) -> list[Change]:
        nonlocal added
        require_generation(directory.generation, 2, "an upstream")
        added = in_place_of(directory.upstreams.get(new.org, {}), new, _WHAT)
        return [*directory.ensure_org(new.org), added]

    await backend.services.control.write(caller.name, plan)
    return _shown(added)


@delete("/{upstream:str}", status_code=200)
async def remove_upstream(
    backend: Backend, caller: Caller, upstream: str, org: str | None = None
) -> Upstream:
    """Removes an upstream. Requests that are under way go on."""
    await backend.services.control.sync()
    found = named(backend.directory.upstreams, caller, org, upstream, _WHAT)
    await backend.services.control.write(
        caller.name, lambda _: [UpstreamRemoved(org=found.org, name=found.name)]
    )
    return _shown(found)


@post("/{upstream:str}/test", status_code=200)
async def test_upstream(backend: Backend, caller: Caller, upstream: str, org: str | None = None) -> Tested:
    """Sends it one request that costs nothing, from the API's machine, with its credential."""
    await backend.services.control.sync()
    found = named(backend.directory.upstreams, caller, org, upstream, _WHAT)
    status, detail = await probe(found, backend.services.sealer, backend.config.notify.guard)
    return Tested(name=found.name, org=found.org, status=status, detail=detail)


def _credentials_for(data: NewUpstream) -> list[CredentialKind]:
    """Amazon also serves OpenAI's and Anthropic's formats."""
    if data.kind in ("gemini", "vertex"):
        return ["key", "google"]
    return ["key", "aws"] if data.kind == "bedrock" or "//bedrock-" in data.url else ["key"]


def _shown(upstream: UpstreamAdded) -> Upstream:
    return Upstream(
        **Upstream.fields_of(upstream), path=f"/u/{upstream.name}", kind=upstream.kind, models=upstream.models
    )


router = Router(
    "/upstreams",
    route_handlers=[list_upstreams, add_upstream, remove_upstream, test_upstream],
    guards=[allow()],
    tags=["upstreams"],
)
