"""Gemini: calls are parts of each candidate's content. A whole body is read as a stream of one chunk."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from holdgate.proxy.wire import values
from holdgate.proxy.wire.collector import CallPath, CallSite, Collector
from holdgate.proxy.wire.gemini.keys import by_plain_keys, plain
from holdgate.proxy.wire.gemini.partial_args import PartialArgs
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.sse import JSON_STRING, Event
from holdgate.proxy.wire.values import Object

ROOT = "candidates"
FUNCTION_CALL, CODE, TOOL_CALL = CALL_KINDS = ("functioncall", "executablecode", "toolcall")
RESULT_KINDS = ("codeexecutionresult", "toolresponse")

# Any chunk but one whose only part is text. There are two patterns because each is fast only with a literal start.
SIGNS = (
    re.compile(rb'"p(?i:art)(?!(?<=art)s": ?\[\{"text": ?%s(?:, ?"thought": ?true)?\}\])' % JSON_STRING),
    re.compile(rb'"P(?i:art)'),
)

_NOT_CALLS = frozenset(
    {"text", "thought", "thoughtsignature", "inlinedata", "filedata", "functionresponse", *RESULT_KINDS}
    | {"mediaresolution", "mediaprocessing", "audiotranscription"}
)
_BARE = "bare"
_BARE_LINES = re.compile(rb"\n(?:(?!data:|event:|id:|retry:|[:\n]).++\n)++")


def recognises(payload: Object) -> bool:
    return isinstance(payload.get(ROOT), list) or "promptFeedback" in payload or "usageMetadata" in payload


def with_bare_lines_as_events(body: bytes) -> bytes:
    """Python's SDK reads JSON that stands in a stream with no `data:`, which is how Google sends a late error."""
    text = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in body else body
    marked, count = _BARE_LINES.subn(_as_events, b"\n%s\n" % text.removeprefix(b"\xef\xbb\xbf"))
    return marked[1:] if count and marked[1:-1] != text else text


def _as_events(run: re.Match[bytes]) -> bytes:
    if b"{" not in run[0] and b"}" not in run[0]:
        return run[0]
    if not run.string.endswith(b"\n\n", 0, run.start() + 1) and run.start():
        raise Unreadable("the stream has JSON that is no part of the event in which it stands")
    lines = run[0].strip(b"\n").split(b"\n")
    datas = [b" ".join(lines)]
    try:
        values.parse_views(datas[0])
    except ValueError:
        datas = lines  # and any that is not JSON by itself is then refused, or is a last one that broke off
        if not all(line.lstrip().startswith(b"{") for line in lines):
            raise Unreadable("the response is neither JSON nor an event stream") from None
    return b"\n" + b"".join(b"event: %s\ndata: %s\n\n" % (_BARE.encode(), data) for data in datas)


def doubt(name: str, payload: Object) -> str:
    return "JSON outside any event" if name == _BARE else ""


class Spot(NamedTuple):
    """Where a call, or a fragment of one, stands."""

    chunk: int
    candidate: Object
    part: Object
    key: str


class FoundCall:
    def __init__(self, kind: str, name: str, site: CallSite) -> None:
        self.kind = kind
        self.name = name
        self.site = site
        self.spots: list[Spot] = []
        self.stated: list[Any] = []
        """Each whole copy of its arguments."""
        self.pieces = PartialArgs()

    def arguments(self) -> list[Any]:
        """The most plausible first."""
        if not self.pieces and len(self.stated) == 1:
            return self.stated
        assembled = self.pieces.assembled() if self.pieces else []
        stated = [each for each in self.stated if each != {}]
        objects = [each for each in (*stated, *assembled[:1]) if isinstance(each, dict)]
        merged = [{key: value for each in objects for key, value in each.items()}] if len(objects) > 1 else []
        return [*assembled, *stated, *merged] or self.stated[:1] or [None]


class Candidates:
    """The calls of some chunks, in order, each under its place."""

    def __init__(self, chunks: Iterable[Object]) -> None:
        self.calls: dict[CallPath, FoundCall] = {}
        self._unfinished: dict[int, FoundCall] = {}
        for number, chunk in enumerate(chunks):
            for position, candidate in values.objects(chunk, ROOT):
                index = values.index(candidate, "index")
                for _, part in values.objects(values.child(candidate, "content"), "parts"):
                    for key in part:
                        if type(key) is str and _bears_a_call(kind := plain(key), part[key]):
                            self._take(
                                position if index is None else index, kind, Spot(number, candidate, part, key)
                            )

    def _take(self, index: int, kind: str, spot: Spot) -> None:
        given = spot.part[spot.key]
        if not isinstance(given, dict):
            if kind in CALL_KINDS:
                raise Unreadable("the response has a call that is not an object")
            given = {spot.key: given}
        if kind == FUNCTION_CALL:
            self._take_function_call(index, by_plain_keys(given), spot)
            return
        if kind == CODE:
            call, arguments = (
                FoundCall(kind, "code_execution", CallSite("", "provider")),
                values.own_fields(given),
            )
        elif kind == TOOL_CALL:
            fields = by_plain_keys(given)
            name = values.as_text(fields.get("tooltype")) or spot.key
            call, arguments = FoundCall(kind, name, CallSite("args", "provider")), fields.get("args", {})
        else:
            call = FoundCall(kind, values.string(given, "name") or spot.key, CallSite(""))
            arguments = given.get("args", values.own_fields(given))
        call.stated.append(arguments)
        call.spots.append(spot)
        self.calls[ROOT, len(self.calls)] = call

    def _take_function_call(self, index: int, fields: Object, spot: Spot) -> None:
        call = self._unfinished.pop(index, None)
        if name := values.string(fields, "name"):
            if call:  # some clients would give both calls' arguments to the second
                raise Unreadable("the stream starts a tool call before the last one has ended")
            call = self.calls[ROOT, len(self.calls)] = FoundCall(FUNCTION_CALL, name, CallSite("args"))
        if call is None:
            if fields.get("args") or fields.get("partialargs"):
                raise Unreadable("the response has arguments for a tool call that it never names")
            return
        call.spots.append(spot)
        if "args" in fields:
            call.stated.append(fields["args"])
        pieces = [piece for _, piece in values.objects(fields, "partialargs")]
        for piece in pieces:
            call.pieces.add(piece)
        if fields.get("willcontinue") or (pieces and by_plain_keys(pieces[-1]).get("willcontinue")):
            self._unfinished[index] = call


def _bears_a_call(kind: str, value: Any) -> bool:
    """A part of an unknown kind counts as one."""
    if kind in CALL_KINDS:
        return value is not None
    return (
        kind not in _NOT_CALLS
        and bool(value)
        and isinstance(value, dict | list)
        and not kind.endswith("metadata")
    )


def read_document(response: Object, found: Collector) -> None:
    read_stream([("", response)], found)


def read_stream(events: list[Event], found: Collector) -> None:
    for place, call in Candidates(payload for _, payload in events).calls.items():
        for arguments in call.arguments():
            found.add(place, call.name, values.as_text(arguments), call.site)
