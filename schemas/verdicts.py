"""What policy says about a call, and who it says it of."""

from typing import Literal

from holdgate.schemas.calls import Executor
from holdgate.schemas.shapes import Droppable, PlainShape, Shape

Verdict = Literal["allow", "redact", "judge", "escalate", "reject"]
Tier = Literal["interactive", "subagent", "background", "api"]
Entrance = Literal["proxy", "check", "mcp"]
Audience = tuple[Tier, Entrance]
"""What a rule's `tiers` and `sources` select."""

SEVERITY: dict[Verdict, int] = {"allow": 0, "redact": 1, "judge": 2, "escalate": 3, "reject": 4}


class Agent(Shape):
    """Who makes a request. The tier and the fields after `owner` can differ from one request to the next."""

    org: str
    name: str
    key_id: str = ""
    group: str = ""
    tier: Tier = "api"
    owner: str = ""
    upstream: Droppable[str] = ""
    """The named upstream, or the MCP server, that the request is for."""
    model: Droppable[str] = ""
    """As the request names it."""
    entrance: Droppable[Entrance] = "proxy"

    @property
    def audience(self) -> Audience:
        return self.tier, self.entrance


class ShadowRuling(Shape):
    """What an inspector in shadow mode would have done."""

    inspector: str
    rule: str
    verdict: Verdict


class Ruling(Shape):
    """The verdict on one call. Auditors read it, so no field ever holds argument text."""

    tool: str
    type: str
    executed_by: Executor
    verdict: Verdict
    inspector: str
    """Empty when no rule or default applied."""
    rule: str
    """The rule's `id`, else its position as `#1`; `default` for the inspector's default."""
    reason: str
    policy_version: int
    shadow: list[ShadowRuling] = []


class Redaction(PlainShape):
    call: int
    """Index into the response's calls."""
    paths: list[str]
    """Dotted argument paths to mask. Empty removes the call."""
