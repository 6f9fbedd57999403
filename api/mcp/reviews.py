"""Showing an admin how a server's tools have changed, and accepting that."""

import asyncio
import json
from collections.abc import Iterable
from difflib import unified_diff
from hashlib import sha256
from typing import Any, Literal

from litestar import Response, get, post
from pydantic import BaseModel, Field

from holdgate.api.auth.callers import Caller
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body
from holdgate.api.http.preconditions import IfMatch, StaleError, matches, tagged
from holdgate.api.mcp.finding import Found, find
from holdgate.engine.mcp.answers import unpacked
from holdgate.engine.state import Pins
from holdgate.schemas.commands import AcceptTools
from holdgate.schemas.mcp import INSTRUCTIONS, Definition
from holdgate.schemas.text import visible
from holdgate.streams.clock import new_id

_MOST_COMPARED_LINES = 2000
"""Comparing takes time by the square of this. Longer definitions are shown whole, one after the other."""
_MOST_SHOWN_BYTES = 4 << 20
_CHANGED = "the tools have changed again since that review: review them once more"


class ToolChange(BaseModel):
    tool: str | None
    """Null for the server's instructions."""
    change: Literal["new", "changed"]
    diff: str
    """The whole definition, with `-` and `+` before the lines that differ. Invisible characters are escaped."""


class Review(BaseModel):
    name: str
    org: str
    changes: list[ToolChange]
    more: int
    """How many further changes there are. They are shown once these are accepted."""
    etag: str


class Acceptance(Body):
    tools: list[str] | None = Field(None, min_length=1)
    """Only these. An empty name is the instructions."""


@get("/{server:str}/review")
async def review_tools(
    backend: Backend, caller: Caller, server: str, org: str | None = None
) -> Response[Review]:
    """What is withheld from an org, against what was pinned."""
    review, _ = await _review(await find(backend, caller, org, server), caller.reach(org))
    return tagged(review, f'"{review.etag}"')


@post("/{server:str}/accept", status_code=200)
async def accept_tools(
    backend: Backend,
    caller: Caller,
    server: str,
    if_match: IfMatch = None,
    data: Acceptance | None = None,
    org: str | None = None,
) -> Review:
    """Pins the withheld tools as they now are, and answers with those that it accepted."""
    found, sender = await find(backend, caller, org, server), backend.services.sender
    review, definitions = await _review(found, caller.reach(org))
    if not matches(if_match, review.etag):
        raise StaleError(_CHANGED)
    if data and data.tools:
        if unknown := set(data.tools) - {each.name for each in definitions}:
            raise ApiError(404, f"the review has no tool named {visible(min(unknown)[:256])}")
        definitions = [each for each in definitions if each.name in data.tools]
        review.changes = [each for each in review.changes if (each.tool or INSTRUCTIONS) in data.tools]
    if definitions:
        command = AcceptTools(
            id=new_id(),
            org=review.org,
            not_after=sender.not_after(),
            server=found.server,
            definitions=[each.model_copy(update={"packed": b""}) for each in definitions],
            by=caller.name,
        )
        if (await sender.ask(command)).status != "done":
            raise StaleError(_CHANGED)
    return review


async def _review(found: Found, reach: str) -> tuple[Review, list[Definition]]:
    waiting = [org for org, pins in found.pins.items() if pins.withheld]
    if len(waiting) > 1:
        raise ApiError(
            400, f"each org reviews for itself: name one of {', '.join(waiting[:20])} with --org or ?org="
        )
    org = waiting[0] if waiting else reach or found.org
    pins = found.pins.get(org) or Pins(found.server)
    pairs = [(pins.tools.get(name), new) for name, new in sorted(pins.withheld.items())]
    changes = await asyncio.to_thread(_changes, pairs)
    shown = [new for _, new in pairs[: len(changes)]]
    etag = sha256(json.dumps([org, *((each.name, each.digest) for each in shown)]).encode()).hexdigest()[:32]
    return Review(
        name=found.server.name, org=org, changes=changes, more=len(pairs) - len(shown), etag=etag
    ), shown


def _changes(pairs: Iterable[tuple[Definition | None, Definition]]) -> list[ToolChange]:
    changes, size = [], 0
    for old, new in pairs:
        diff = _diff(_lines(unpacked(old.packed)) if old else [], _lines(unpacked(new.packed)))
        changes.append(ToolChange(tool=new.name or None, change="changed" if old else "new", diff=diff))
        if (size := size + len(diff)) > _MOST_SHOWN_BYTES:
            break
    return changes


def _lines(definition: Any) -> list[str]:
    """As JSON, in which a text cannot end its own line and so pass for a part of the diff."""
    return [visible(line) for line in json.dumps(definition, indent=2, ensure_ascii=False).split("\n")]


def _diff(before: list[str], after: list[str]) -> str:
    if (count := len(before) + len(after)) > _MOST_COMPARED_LINES:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    return "\n".join(list(unified_diff(before, after, n=count, lineterm=""))[3:])
