"""Looking into JSON of any shape. What is missing, or of another type, is empty."""

from typing import Any

from holdgate.proxy.wire import values
from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.values import Object


def parsed(data: bytes) -> Object:
    try:
        document = values.parse_views(data)[0]
    except (ValueError, Unreadable):
        return {}
    return document if isinstance(document, dict) else {}


def text_at(holder: Any, *path: str) -> str:
    found = value_at(holder, *path)
    return found if isinstance(found, str) else ""


def objects_at(holder: Any, *path: str) -> list[Object]:
    found = value_at(holder, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def one_or_more(holder: Object, field: str) -> list[Object]:
    """The field's object, or those in its list."""
    value = holder.get(field)
    if isinstance(value, list):
        return [each for each in value if isinstance(each, dict)]
    return [value] if isinstance(value, dict) else []


def value_at(holder: Any, *path: str) -> Any:
    for field in path:
        holder = holder.get(field) if isinstance(holder, dict) else None
    return holder
