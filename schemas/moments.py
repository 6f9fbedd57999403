"""Points in time as people give and read them."""

from datetime import UTC, datetime

from holdgate.schemas.durations import parse_duration


def parse_moment(text: str, now_ms: int) -> int:
    """From how long ago, or an ISO date, to Unix milliseconds, never negative.

    A date with no zone is in UTC. Raises ValueError.
    """
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:
            return max(0, now_ms - parse_duration(text))
        except ValueError:
            raise ValueError(
                f"{text[:64]!r} is neither a duration such as 7d nor a date such as 2026-01-31 "
                "or 2026-01-31T09:00:00Z"
            ) from None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def instant(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
