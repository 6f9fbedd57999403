"""The grant that an operator asks for along with an approval."""

from itertools import islice
from typing import Annotated

from pydantic import Field

from holdgate.api.approvals.shown import show
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body, duration_ms
from holdgate.engine.holds.grants import approved_types
from holdgate.engine.policy import Condition, PolicyError
from holdgate.engine.policy.generations import check_condition
from holdgate.engine.policy.names import Glob
from holdgate.engine.state import Hold
from holdgate.schemas.durations import DAY_MS
from holdgate.schemas.events import Ended
from holdgate.schemas.generations import require_generation
from holdgate.schemas.grants import GrantWish, reach_of
from holdgate.schemas.policy import ASKING
from holdgate.streams.clock import new_id

_LONGEST_GRANT_MS = 30 * DAY_MS
_MOST_DOUBTS = 5

ToolType = Annotated[str, Field(min_length=1, max_length=256)]


class NewGrant(Body):
    duration: str = Field(default="1h", alias="for")
    uses: int | None = Field(default=None, ge=1, le=10**9)
    when: str | None = Field(default=None, min_length=1, max_length=2000)
    tools: list[ToolType] | None = Field(default=None, min_length=1, max_length=200)
    """Without it, the grant covers every tool that the asking rules take."""
    check_arguments: bool = False
    """Refuses a `when` that reads an argument which the held calls lack. Otherwise that is only a warning."""


async def wish_for(backend: Backend, hold: Hold | Ended, grant: NewGrant) -> GrantWish:
    id, duration = new_id(), duration_ms("grant.for", grant.duration)
    if not 0 < duration <= _LONGEST_GRANT_MS:
        raise ApiError(400, "grant.for: a grant lasts for more than no time, and at most 30d")
    only_tools = list(dict.fromkeys(each for name in grant.tools or () for each in _types_named(hold, name)))
    if only_tools:
        require_generation(backend.directory.generation, 2, "limiting a grant to some tools")
    condition = b""
    if grant.when:
        try:
            Condition(grant.when)
        except PolicyError as error:
            raise ApiError(400, f"grant.when: {error}") from None
        check_condition(grant.when, backend.directory.generation)
        condition = await backend.services.sealer.seal(hold.request.agent.org, id, grant.when.encode())
    return GrantWish(id=id, duration_ms=duration, uses=grant.uses, condition=condition, only_tools=only_tools)


async def doubts_about(backend: Backend, hold: Hold | Ended, grant: NewGrant) -> list[str]:
    """A condition that reads an absent argument is never true, so a misspelt one would pass nothing."""
    if not grant.when:
        return []
    calls = [call for call in (await show(backend, hold, True)).calls if call.verdict in ASKING]
    examples = [reading.arguments for call in calls for reading in (call, *call.other_readings)]
    doubts = [
        f"the condition reads args.{path}, which the held call does not have"
        + (f". Did you mean args.{meant}?" if meant else "")
        for path, meant in islice(Condition(grant.when).absent_from(examples).items(), _MOST_DOUBTS)
    ]
    if doubts and grant.check_arguments:
        raise ApiError(400, doubts[0], type="urn:holdgate:absent-argument")
    return doubts


def _types_named(hold: Hold | Ended, name: str) -> list[str]:
    """Refuses a name that the grant could never pass, since it would be listed as covered."""
    approved, asks = approved_types(hold.request, hold.terms), hold.terms.asks
    if name in approved or not asks:  # the decider says why there can be no grant
        return [name]
    called = [ruling.type for ruling in hold.request.rulings if ruling.tool == name]
    if types := [each for each in approved if each in called or each.startswith(f"{name}.")]:
        return types
    if set(name) & set("*?[") or not name.isprintable():
        raise ApiError(400, f"grant.tools: {name!r} is not a tool's type, and patterns are not taken")
    if not any(not ask.type and Glob(ask.pattern or "*").covers(name) for ask in asks):
        reach = ", ".join(reach_of(asks))
        raise ApiError(400, f"grant.tools: {name} is outside what this approval can grant, which is {reach}")
    return [name]
