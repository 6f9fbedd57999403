"""A point in time as people give it to a filter: how long ago, or an ISO date."""

from datetime import UTC, datetime

from holdgate.schemas.durations import parse_duration


def parse_moment(text: str, now_ms: int) -> int:
    """Unix milliseconds, never negative. A date with no zone is in UTC. Raises ValueError."""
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
