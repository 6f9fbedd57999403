"""Types shared by the API's requests and answers."""

from datetime import UTC, datetime
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict

from holdgate.api.errors import ApiError
from holdgate.schemas.durations import parse_duration

T = TypeVar("T")

_LONGEST_NAME = 128
_LONGEST_DURATION_MS = 100 * 365 * 24 * 3600 * 1000


def _name(text: str) -> str:
    if len(text) > _LONGEST_NAME or not text.isprintable() or text != text.strip():
        raise ValueError(f"a name is up to {_LONGEST_NAME} printable characters, with no space at either end")
    return text


Name = Annotated[str, AfterValidator(_name)]


def checked_name(field: str, text: str | None) -> str:
    try:
        return _name(text or "")
    except ValueError as error:
        raise ApiError(400, f"{field}: {error}") from None


def duration_ms(field: str, text: str) -> int:
    try:
        duration = parse_duration(text)
    except ValueError as error:
        raise ApiError(400, f"{field}: {error}") from None
    if duration > _LONGEST_DURATION_MS:
        raise ApiError(400, f"{field}: longer than a hundred years")
    return duration


def instant(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


class Body(BaseModel):
    """A request's body. A misspelt field is an error, since ignoring it would change the meaning."""

    model_config = ConfigDict(extra="forbid")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None
    """Pass as `cursor` for the following page."""
