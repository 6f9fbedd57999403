"""What redaction puts in a call's place, or in the place of some of its arguments."""

from typing import Any

from holdgate.engine.masking import mask
from holdgate.proxy.wire import values
from holdgate.proxy.wire.collector import Draft
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.values import Object
from holdgate.schemas.calls import is_blank

NOTICE = "[A tool call was removed by policy.]"


def check_maskable(draft: Draft) -> None:
    if len(draft.call().readings) > 1:
        raise Unreadable("a tool call that can be read in several ways cannot be redacted")


def masked(stored: Any, paths: list[str]) -> Any:
    """Arguments, which are JSON text or the value itself, in the same form. A value is changed in place."""
    if stored is None or (isinstance(stored, str) and is_blank(stored)):
        return stored
    try:
        arguments = values.parse_plain(stored.encode()) if isinstance(stored, str) else stored
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict | list):
        raise Unreadable("a tool call whose arguments are not a plain JSON object cannot be redacted")
    for path in paths:
        mask(arguments, path)
    return values.dump(arguments) if isinstance(stored, str) else arguments


def mask_field(holder: Object, field: str, paths: list[str]) -> None:
    """With no `field`, the arguments are the holder's own fields."""
    if not field:
        masked(holder, paths)
    elif field in holder:
        holder[field] = masked(holder[field], paths)


def is_result(entry: Any) -> bool:
    return isinstance(entry, dict) and values.string(entry, "type").endswith(("_tool_result", "_output"))


def results_of(entries: list[Any], calls: set[Any], id_field: str, result_field: str) -> set[int]:
    """A provider refuses a result without its call."""
    ids = {values.identifier(entries[position], id_field) for position in calls} - {""}
    return {
        at
        for at, each in enumerate(entries)
        if is_result(each) and values.identifier(each, result_field) in ids
    }
