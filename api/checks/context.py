"""What a check says about the conversation around its call."""

from collections.abc import Iterable
from typing import Any

from litestar.datastructures import Headers
from pydantic import BaseModel, ValidationError

from holdgate.api.http.errors import ApiError
from holdgate.engine.policy.remembering.keys import storable_id
from holdgate.schemas.conversation import SESSION_HEADER, USER_HEADER, Conversation, header_text
from holdgate.schemas.history import Background


class _Sent(BaseModel):
    model: str | None = None
    user: str | None = None
    session: str | None = None
    user_message: str | None = None
    model_text: str | None = None


def background_of(user: Any, sent: Any, headers: Headers, session_id: str | None) -> Background:
    """The ids as `conversation_of` orders them, after the check's own `user`. What is not text is no id."""
    context = sent if isinstance(sent, dict) else {}
    sessions = context.get("session"), header_of(headers, SESSION_HEADER), session_id
    users = user, context.get("user"), header_of(headers, USER_HEADER)
    return Background(_first_id(sessions), _first_id(users))


def _first_id(given: Iterable[Any]) -> str:
    return storable_id(next((each for each in given if each and isinstance(each, str)), ""))


def header_of(headers: Headers, name: str) -> str:
    return header_text(headers.get(name, "").encode("latin-1"))


def conversation_of(sent: Any, headers: Headers, session_id: str | None) -> Conversation:
    """An id in the check's `context` comes first, then Holdgate's header, then the harness's `session_id`."""
    try:
        given = _Sent.model_validate({} if sent is None else sent)
    except ValidationError as error:
        field = "".join(f".{part}" for part in error.errors()[0]["loc"])
        wanted = "text" if field else f"an object with any of {', '.join(_Sent.model_fields)}"
        raise ApiError(400, f"context{field}: must be {wanted}") from None
    user, session = header_of(headers, USER_HEADER), header_of(headers, SESSION_HEADER)
    return Conversation(
        given.model or "",
        given.user or user,
        given.session or session or session_id or "",
        given.user_message or "",
        given.model_text or "",
    )
