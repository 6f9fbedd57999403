"""From what the floors and inspectors said of one call to its ruling."""

from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from holdgate.engine.policy.outcomes import Outcome
from holdgate.schemas.calls import Executor
from holdgate.schemas.policy import ASKING
from holdgate.schemas.verdicts import SEVERITY, Ruling, ShadowRuling

MAX_TOOL_NAME = 256
_MOST_CACHED_CHARACTERS = 512


class Source(NamedTuple):
    """An inspector's place in a policy."""

    position: int
    version: int
    enforced: bool


Remark = tuple[Source, str, str, Outcome]
"""Who said it, of which tool and type, and what."""


class Conclusion(NamedTuple):
    """Shared between calls: never change one."""

    ruling: Ruling
    reason: str
    rank: tuple[int, int]
    """Higher for the more severe, and then for the earlier inspector."""
    said: list[tuple[str, Outcome]]
    matched: frozenset[tuple[str, str]]
    quorum: int
    timeout_ms: int | None
    masked: tuple[str, ...] | None
    """The paths to redact. Empty removes the call, and None leaves it whole."""


def conclude(remarks: tuple[Remark, ...], unruled: Remark, executed_by: Executor) -> Conclusion:
    """`unruled` stands where nothing enforced was said. The first of the most severe remarks decides."""
    size = len(unruled[1]) + len(unruled[2])
    for _, tool, tool_type, _ in remarks:
        size += len(tool) + len(tool_type) + 1
    return (_conclude if size <= _MOST_CACHED_CHARACTERS else _conclude.__wrapped__)(
        remarks, unruled, executed_by
    )


def _severity(remark: Remark) -> int:
    return SEVERITY[remark[3].verdict]


@lru_cache(maxsize=8192)
def _conclude(remarks: tuple[Remark, ...], unruled: Remark, executed_by: Executor) -> Conclusion:
    enforced = [remark for remark in remarks if remark[0].enforced]
    source, tool, tool_type, best = max(enforced, key=_severity, default=unruled)
    watched = groupby((remark for remark in remarks if not remark[0].enforced), key=lambda remark: remark[0])
    shadow = [max(of_one, key=_severity)[3] for _, of_one in watched]
    doubt = f" (unreadable: {', '.join(best.unreadable)})" if best.unreadable else ""
    ruling = Ruling(
        tool=tool[:MAX_TOOL_NAME],
        type=tool_type[:MAX_TOOL_NAME],
        executed_by=executed_by,
        verdict=best.verdict,
        inspector=best.inspector,
        rule=best.rule,
        reason=best.reason + doubt,
        policy_version=source.version,
        shadow=[ShadowRuling(inspector=s.inspector, rule=s.rule, verdict=s.verdict) for s in shadow],
    )
    said = [(tool_type, outcome) for _, _, tool_type, outcome in enforced]
    asks = [outcome for _, outcome in said if outcome.verdict in ASKING]
    masks = [outcome.redact for _, outcome in said if outcome.verdict == "redact"]
    paths = tuple(dict.fromkeys(path for mask in masks for path in mask)) if all(masks) else ()
    return Conclusion(
        ruling,
        best.reason,
        (SEVERITY[best.verdict], -source.position),
        said,
        frozenset((outcome.inspector, outcome.rule) for *_, outcome in remarks if not outcome.floor),
        max((outcome.quorum for outcome in asks), default=1),
        min((outcome.timeout_ms for outcome in asks if outcome.timeout_ms), default=None),
        paths if masks else None,
    )
