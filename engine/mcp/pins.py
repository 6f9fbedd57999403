"""Each server's tools as an org first saw them. One that differs is withheld until an admin accepts it."""

from holdgate.engine.state import OrgState, Pins
from holdgate.schemas.commands import AcceptTools, ForgetTools, ReadTool, RefusedCall, Reply, SeeTools
from holdgate.schemas.events import Event, LaterFact, ToolsAccepted, ToolsForgotten, ToolsSeen
from holdgate.schemas.mcp import INSTRUCTIONS, McpCall, Server
from holdgate.schemas.verdicts import Agent

TOOLS = "tools"
"""The kind of later fact."""
MOST_SERVERS = 500
MOST_TOOLS = 20_000
MOST_PACKED_BYTES = 8 << 20
"""All three for one org, since its pins are in memory and in every snapshot."""

_FIRST_LISTING_MS = 300_000
_NAMES_TOLD = 20
_TOO_MANY = (
    f"the org is at its limit of {MOST_SERVERS} servers, {MOST_TOOLS} tools or {MOST_PACKED_BYTES} bytes of "
    "pinned tools: an admin frees some with `holdgate mcp remove`"
)


def why_withheld(org: OrgState, call: McpCall) -> str:
    """Until a server has listed its tools, there is nothing to hold a call against."""
    pins = org.pins.get(str(call.server))
    if pins is None or pins.listing_until is None:
        return ""
    if call.tool in pins.withheld:
        what = "has changed since it was pinned" if call.tool in pins.tools else "is new"
        return f"the tool {what}, and is withheld until an admin accepts it (holdgate mcp review {call.server.name})"
    return "" if call.tool in pins.tools else f"the MCP server {call.server.name} has listed no such tool"


def listed(names: list[str]) -> str:
    shown = [name or "its instructions" for name in names[:_NAMES_TOLD]]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")


def see(org: OrgState, command: SeeTools, now: int) -> list[Event]:
    seen = _difference(org, command, now)
    if seen is None or _lacks_definitions(seen) or _is_too_much(org, seen):
        return []
    facts = {
        "pinned": [each.name for each in seen.pinned],
        "withheld": seen.announced,
        "reverted": seen.reverted,
    }
    return [
        seen,
        *(
            LaterFact(
                at=now,
                agent=command.agent,
                request_id=command.id,
                kind=TOOLS,
                outcome=outcome,
                detail=_detail(command.server, names),
            )
            for outcome, names in facts.items()
            if names
        ),
    ]


def accept(org: OrgState, command: AcceptTools, now: int) -> list[Event]:
    withheld = _pins(org, command.server).withheld
    names = [each.name for each in command.definitions]
    if not all(
        each.name in withheld and withheld[each.name].digest == each.digest for each in command.definitions
    ):
        return []
    return [
        ToolsAccepted(
            at=now, id=command.id, org=command.org, server=command.server, names=names, by=command.by
        ),
        _admins_fact(command, now, "accepted", names),
    ]


def forget(org: OrgState, command: ForgetTools, now: int) -> list[Event]:
    if (pins := org.pins.get(str(command.server))) is None:
        return []
    forgotten = ToolsForgotten(at=now, org=command.org, server=command.server)
    return [forgotten, _admins_fact(command, now, "forgotten", list(pins.tools))]


def answer(org: OrgState, command: SeeTools | ReadTool | AcceptTools | ForgetTools, now: int) -> Reply:
    """An acceptance that took effect is answered by its later fact."""
    pins = _pins(org, command.server)
    match command:
        case ReadTool():
            pinned = pins.tools.get(command.tool)
            return Reply(id=command.id, status="done", note=pinned.packed if pinned else b"")
        case AcceptTools():
            return Reply(id=command.id, status="conflict", detail="the tools have changed again: review them")
        case ForgetTools():
            return Reply(id=command.id, status="conflict" if str(command.server) in org.pins else "done")
    if seen := _difference(org, command, now):
        if _lacks_definitions(seen):
            return Reply(id=command.id, status="unstored")
        return Reply(id=command.id, status="refused", detail=_TOO_MANY, fault="over_quota")
    withheld = [
        RefusedCall(call=index, reason="")
        for index, each in enumerate(command.definitions)
        if each.name in pins.withheld
    ]
    return Reply(id=command.id, status="done", refused_calls=withheld)


def apply(org: OrgState, event: ToolsSeen | ToolsAccepted | ToolsForgotten) -> None:
    pins = org.pins.setdefault(str(event.server), Pins(event.server))
    match event:
        case ToolsSeen():
            pins.tools |= {each.name: each for each in event.pinned}
            pins.withheld |= {each.name: each for each in event.withheld}
            for name in event.reverted:
                del pins.withheld[name]
            pins.listing_until = event.listing_until
        case ToolsAccepted():
            pins.tools |= {name: pins.withheld.pop(name) for name in event.names}
        case ToolsForgotten():
            del org.pins[str(event.server)]


def _pins(org: OrgState, server: Server) -> Pins:
    return org.pins.get(str(server)) or Pins(server)


def _difference(org: OrgState, command: SeeTools, now: int) -> ToolsSeen | None:
    pins, pinned, withheld, reverted = _pins(org, command.server), [], [], []
    until = pins.listing_until
    if command.page == "instructions":
        is_first_sight = INSTRUCTIONS not in pins.tools
    elif command.page == "unasked":
        is_first_sight = False
    elif is_first_sight := until is None or (command.page == "further" and now < until):
        until = (until or now + _FIRST_LISTING_MS) if command.has_more else 0
    for each in command.definitions:
        known, waiting = pins.tools.get(each.name), pins.withheld.get(each.name)
        if known and known.digest == each.digest:
            reverted += [each.name] if waiting else []
        elif is_first_sight and not (known or waiting):
            pinned.append(each)
        elif not (waiting and waiting.digest == each.digest):
            withheld.append(each)
    if not (pinned or withheld or reverted) and until == pins.listing_until:
        return None
    return ToolsSeen(
        at=now,
        id=command.id,
        org=command.org,
        server=command.server,
        pinned=pinned,
        withheld=withheld,
        reverted=reverted,
        announced=[each.name for each in withheld if each.name not in pins.withheld],
        listing_until=until,
    )


def _lacks_definitions(seen: ToolsSeen) -> bool:
    return not all(each.packed for each in (*seen.pinned, *seen.withheld))


def _is_too_much(org: OrgState, seen: ToolsSeen) -> bool:
    kept = [each for pins in org.pins.values() for each in (*pins.tools.values(), *pins.withheld.values())]
    kept += seen.pinned + seen.withheld
    return (
        len(org.pins.keys() | {str(seen.server)}) > MOST_SERVERS
        or len(kept) > MOST_TOOLS
        or sum(len(each.packed) for each in kept) > MOST_PACKED_BYTES
    )


def _detail(server: Server, names: list[str]) -> str:
    return f"MCP server {server.name}: {listed(names) or 'no tools'}"


def _admins_fact(command: AcceptTools | ForgetTools, now: int, outcome: str, names: list[str]) -> LaterFact:
    return LaterFact(
        at=now,
        agent=Agent(org=command.org, name=""),
        request_id=command.id,
        kind=TOOLS,
        outcome=outcome,
        detail=_detail(command.server, names),
        by=command.by,
        command_id=command.id,
        not_after=command.not_after,
    )
