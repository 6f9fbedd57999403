"""Google's APIs and SDKs take each key in two spellings, such as `functionCall` and `function_call`."""

from typing import Any

from holdgate.proxy.wire.limits import Unreadable
from holdgate.proxy.wire.values import Object


def plain(key: str) -> str:
    """In lower case, and without underscores."""
    return key.replace("_", "").casefold()


def by_plain_keys(holder: Any) -> Object:
    """Empty for anything but an object."""
    if not isinstance(holder, dict):
        return {}
    # A repeated key that lost is not a `str` proper, and the view in which it wins is read too.
    given = [(plain(key), value) for key, value in holder.items() if type(key) is str and value is not None]
    fields = dict(given)
    if len(fields) < len(given):
        raise Unreadable("an object has one key in two spellings")
    return fields
