"""The end user's and the conversation's ids, from where each SDK and harness puts them.

The agent chooses both, so they group its requests and prove nothing. Nothing here depends on a policy.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from holdgate.proxy.wire.lookup import parsed, text_at
from holdgate.proxy.wire.values import Object
from holdgate.schemas.conversation import SESSION_HEADER, USER_HEADER, header_text

# In each list the first that is given counts, and headers come before fields.
_USER_HEADERS = (USER_HEADER, "x-openwebui-user-email", "x-openwebui-user-id")
_USER_FIELDS = (("safety_identifier",), ("user",))
_SESSION_HEADERS = (
    SESSION_HEADER,
    "x-claude-code-session-id",
    "session-id",  # Codex
    "session_id",
    "x-session-id",
    "x-session-affinity",  # opencode
    "x-openwebui-chat-id",
)
_SESSION_FIELDS = (
    ("client_metadata", "session_id"),
    ("conversation",),
    ("conversation", "id"),
    ("metadata", "session_id"),
    ("metadata", "conversation_id"),
    ("metadata", "thread_id"),
    ("prompt_cache_key",),  # last, since an application may share one between conversations
)
_LONGEST_PACKED = 4096
_JOINED = re.compile(r"user_(\w*?)_account_([\w-]*?)_session_([\w-]+)", re.ASCII)


class Ids(NamedTuple):
    """Empty is unknown. They are as long as the agent made them."""

    user: str
    session: str


def ids_of(headers: Iterable[tuple[bytes, bytes]], request: Object) -> Ids:
    """`request` is the parsed body, in any of the formats. Headers' names are in lower case."""
    sent = dict(headers)
    packed = _unpacked(text_at(request, "metadata", "user_id"))
    return Ids(
        _in_headers(sent, _USER_HEADERS) or _in_fields(request, _USER_FIELDS) or packed.user,
        _in_headers(sent, _SESSION_HEADERS) or packed.session or _in_fields(request, _SESSION_FIELDS),
    )


def _in_headers(sent: dict[bytes, bytes], names: Iterable[str]) -> str:
    return next(filter(None, (header_text(sent.get(name.encode(), b"")) for name in names)), "")


def _in_fields(request: Object, paths: Iterable[tuple[str, ...]]) -> str:
    return next(filter(None, (text_at(request, *path) for path in paths)), "")


def _unpacked(user_id: str) -> Ids:
    """Claude Code packs its device, account and session into Anthropic's one field: as JSON, or once joined."""
    if len(user_id) <= _LONGEST_PACKED:
        fields = parsed(user_id.encode(errors="replace")) if user_id.startswith("{") else {}
        if session := text_at(fields, "session_id"):
            return Ids(text_at(fields, "account_uuid") or text_at(fields, "device_id"), session)
        if joined := _JOINED.fullmatch(user_id):
            return Ids(joined[2] or joined[1], joined[3])
    return Ids(user_id, "")
