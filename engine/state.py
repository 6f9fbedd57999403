"""One partition's state: the fold of its events, and nothing else."""

from collections import OrderedDict
from dataclasses import dataclass, field

from holdgate.schemas.commands import Reply
from holdgate.schemas.events import Ended, Request, Terms


@dataclass(slots=True)
class Hold:
    request: Request
    terms: Terms


@dataclass(slots=True)
class OrgState:
    holds: dict[str, Hold] = field(default_factory=dict)
    """Open holds, oldest first."""
    ended: OrderedDict[str, Ended] = field(default_factory=OrderedDict)
    """Holds that ended lately, oldest first."""
    chain_length: int = 0
    chain_head: str = "00" * 32
    signed_length: int = 0


@dataclass(slots=True)
class State:
    time: int = 0
    """The last recorded time. Time never runs back from it."""
    orgs: dict[str, OrgState] = field(default_factory=dict)
    answered: OrderedDict[str, tuple[int, Reply]] = field(default_factory=OrderedDict)
    """The reply to each command that may still be repeated, with the time until which it may."""

    def org(self, name: str) -> OrgState:
        """For reading: an org with no events yet is empty, and is not added."""
        return self.orgs.get(name) or OrgState()
