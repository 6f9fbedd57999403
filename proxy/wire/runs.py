"""Makes one event of a run of argument deltas that differ only in their text, which is most of a long call.

Every client adds such deltas to the same place, in order, so no reading changes. Anything less regular is
left as it came.
"""

import re

import jiter

from holdgate.proxy.wire import values
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.values import Object

_SIGN = re.compile(rb'_(?:calls": ?\[|json":|call_(?:arguments|input)\.delta"|delta"(?<="arguments_delta"))')
_KEY = rb'"(?:arguments|partial_json|delta)": ?"'
_TEXT = rb'(?:[^"\\\n]++|\\.)++'
# Counters and padding. They may differ only at the top level: straight after the type, or at the very end.
_NOISE = rb'(?:, ?"sequence_number": ?(?:0|[1-9]\d{0,9})(?![\w.])|, ?"obfuscation": ?"\w{0,99}"| ){0,32}'
# With no escape outside the text, each key is spelled as it is read.
_RUN = re.compile(
    rb'(?>(?P<opening>(?:event: ?(?P<name>[\w.]{1,99})\n)?data: ?(?P<brace>\{)(?:"type": ?"[\w.]{1,99}"(?=,))?)'
    rb'(?:(?<=")%(noise)s)?(?P<head>[^\n\\]{0,999}?%(key)s)%(text)s(?P<tail>"[^\n\\]{0,999}?)%(noise)s\} {0,32}\n\n)'
    rb'(?:(?P=opening)(?:(?<=")%(noise)s)?(?P=head)%(text)s(?P=tail)%(noise)s\} {0,32}\n\n){3,}+'
    % {b"noise": _NOISE, b"key": _KEY, b"text": _TEXT}
)
_FRAGMENT = re.compile(_KEY + rb"(" + _TEXT + rb')"')
_ANY_KEY = re.compile(_KEY)

_ANTHROPIC_KEYS = {"type", "index", "delta"}
_STEP_KEYS = {"event_type", "index", "delta"}
_RESPONSES_KEYS = {"type", "output_index", "item_id", "delta", "sequence_number", "obfuscation"}
_RESPONSES_TYPES = tuple(
    f"response.{family}.delta"
    for family in ("function_call_arguments", "mcp_call_arguments", "custom_tool_call_input")
)
_NOT_CHAT_KEYS = ("type", "content_block", "message", "delta", "item", "response")


def fuse(text: bytes) -> bytes:
    """`text` has only line feeds for line ends. A run's first and last events stay, since their place matters."""
    pieces: list[bytes] = []
    copied = position = 0
    while sign := _SIGN.search(text, position):
        before = text.rfind(b"\n\n", 0, sign.start())
        start = before + 2 if before >= 0 else 0
        position = text.find(b"\n\n", sign.start()) + 2
        if position < 2:
            break
        if run := _RUN.match(text, start):
            first_end, position = position, run.end()
            if fused := _fused(run, first_end):
                pieces += text[copied:first_end], fused
                copied = text.rfind(b"\n\n", 0, position - 2) + 2
    return b"".join([*pieces, text[copied:]]) if pieces else text


def _fused(run: re.Match[bytes], first_end: int) -> bytes:
    """One event for all but the first and the last, or nothing if they do more than add to the arguments."""
    first = run.string[run.start("brace") : first_end]
    fragments = _FRAGMENT.findall(run.string, first_end, run.end())[:-1]
    try:
        if len(_ANY_KEY.findall(first)) != 1 or not _only_adds(run["name"], first):
            return b""
        joined = "".join(jiter.from_json(b'["%s"]' % b'","'.join(fragments)))
    except (ValueError, Unreadable):
        return b""
    return b"%s%s%s%s}\n\n" % (run["opening"], run["head"], jiter.to_json(joined)[1:-1], run["tail"])


def _only_adds(name: bytes | None, data: bytes) -> bool:
    payload: Object = values.parse_plain(data)
    kind = payload.get("type")
    if name and name.decode() != (kind or payload.get("event_type")):
        return False
    if "event_type" in payload:
        holder, key = values.child(payload, "delta"), "arguments"
        regular = payload.keys() <= _STEP_KEYS and payload["event_type"] == "step.delta"
        regular &= holder.keys() == {"type", key} and holder.get("type") == "arguments_delta"
    elif kind in _RESPONSES_TYPES:
        holder, key, regular = payload, "delta", payload.keys() <= _RESPONSES_KEYS
    elif kind == "content_block_delta":
        holder, key, regular = payload.get("delta", {}), "partial_json", payload.keys() <= _ANTHROPIC_KEYS
    else:
        holder, key, regular = _function(payload), "arguments", payload.keys().isdisjoint(_NOT_CHAT_KEYS)
    # The text that varies must be the value of this very key.
    return regular and isinstance(holder, dict) and key in holder and _is_the_varying_key(key, data)


def _is_the_varying_key(key: str, data: bytes) -> bool:
    quoted = b'"%s"' % key.encode()
    return data.count(quoted) == 1 and _ANY_KEY.match(data, data.find(quoted)) is not None


def _function(chunk: Object) -> Object:
    """The nameless function of a Chat chunk that has nothing else of a call in it."""
    match chunk:
        case {
            "choices": [{"delta": {"tool_calls": [{"function": dict(function), **entry}], **delta}, **choice}]
        }:
            other = entry.keys() - {"index", "id", "type"} or delta.keys() & {
                "function_call",
                "executed_tools",
            }
            if not (other or "message" in choice or function.get("name")):
                return function
    return {}
