"""Gathers readings into calls, drops those that say the same, and enforces the limits."""

from collections.abc import Hashable
from typing import NamedTuple

from holdgate.proxy.wire import values
from holdgate.proxy.wire.limits import Unreadable, WireLimits, check_readings
from holdgate.schemas.calls import Call, Executor, Reading, is_blank

CallPath = tuple[Hashable, ...]
"""Names one call across its copies. In a JSON body it is the path to the object that holds the call."""

WRAPPERS = ("parallel", "multi_tool_use.parallel")


class CallSite(NamedTuple):
    """What is known of a call besides its name and arguments."""

    field: str
    """Where its object keeps the arguments. Empty when they are that object's own fields."""
    executed_by: Executor = "client"
    namespace: str = ""
    freeform: bool = False


class Draft:
    __slots__ = ("place", "readings", "site")

    def __init__(self, place: CallPath, site: CallSite) -> None:
        self.place = place
        self.site = site
        self.readings: dict[Reading, None] = {}

    def call(self) -> Call:
        readings = tuple(self.readings)
        if len(readings) > 1:
            distinct: dict[Reading, Reading] = {}
            for reading in readings:
                meaning = reading.arguments if reading.freeform else values.canonical(reading.arguments)
                distinct.setdefault(reading._replace(arguments=meaning), reading)
            readings = tuple(distinct.values())
        return Call(readings, self.site.executed_by, values.well_formed(self.site.namespace))


class Collector:
    def __init__(self, limits: WireLimits) -> None:
        self._limits = limits
        # A call has one namespace, so copies that disagree about it are judged as separate calls.
        self.drafts: dict[tuple[CallPath, str], Draft] = {}
        self._size = 0
        self.prefix: CallPath = ()
        """Starts each place, where one body holds several responses."""
        self.saw_unnamed = False
        """A stream has arguments that belong to no call that it names."""

    def add(self, place: CallPath, name: str, arguments: str, site: CallSite) -> None:
        """Add the most plausible reading of a call first."""
        key = (self.prefix + place, site.namespace)
        draft = self.drafts.get(key)
        if draft is None:
            if len(self.drafts) >= self._limits.max_calls:
                raise Unreadable(f"the response has more than {self._limits.max_calls} tool calls")
            draft = self.drafts[key] = Draft(place, site)
        elif site.executed_by != draft.site.executed_by:
            draft.site = draft.site._replace(executed_by="client")
        self._add_reading(draft, name, arguments, site.freeform)

    def calls(self) -> list[Call]:
        return [draft.call() for draft in self.drafts.values()]

    def _add_reading(self, draft: Draft, name: str, arguments: str, freeform: bool) -> None:
        reading = Reading(values.well_formed(name), values.well_formed(arguments), freeform)
        if reading in draft.readings:
            return
        limits = self._limits
        draft.readings[reading] = None
        self._size += len(reading.arguments.encode())
        check_readings(len(draft.readings), self._size, limits)
        if not freeform and values.nests_deeper(arguments, limits.max_nesting):
            raise Unreadable(f"a tool call's arguments are nested more than {limits.max_nesting} deep")
        if name in WRAPPERS and not is_blank(arguments) and not freeform:
            self._unwrap(draft, reading.arguments)

    def _unwrap(self, draft: Draft, arguments: str) -> None:
        """A framework may run the calls that a wrapper lists."""
        try:
            views = values.parse_views(arguments.encode())
        except ValueError:
            raise Unreadable("a call that wraps other calls has arguments that are not JSON") from None
        for view in views:
            for _, use in values.objects(view, "tool_uses") if isinstance(view, dict) else ():
                recipient = values.string(use, "recipient_name").removeprefix("functions.")
                parameters = values.as_text(use.get("parameters"))
                for name in (recipient, recipient.rpartition(".")[2]):
                    self._add_reading(draft, name, parameters, False)
