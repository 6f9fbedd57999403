"""The scope chain: which stored policy values are in force for an agent."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from holdgate.schemas.control import Authorship, PolicyWritten, Scope


class PolicyVersion(NamedTuple):
    version: int
    """The sequence number of the control record that wrote it."""
    written: PolicyWritten
    authorship: Authorship


History = Mapping[Scope, Sequence[PolicyVersion]]


def scope_chain(org: str, group: str, agent: str) -> list[Scope]:
    """From the broadest scope to the narrowest."""
    chain = [Scope()]
    if org:
        chain.append(Scope(org=org))
    if group:
        chain.append(Scope(org=org, group=group))
    if agent:
        chain.append(Scope(org=org, agent=agent))
    return chain


def value_at(history: History, scope: Scope, position: int) -> PolicyVersion | None:
    versions = history.get(scope, ())
    known = bisect_right(versions, position, key=lambda entry: entry.version)
    return versions[known - 1] if known and versions[known - 1].written.document is not None else None


def layers_in_force(values: Sequence[PolicyVersion | None]) -> list[PolicyVersion]:
    """Given a chain's values, broadest first: the baselines above the winner, then the winner."""
    present: list[PolicyVersion] = []
    for value in values:
        if value is not None:
            present.append(value)
            if value.written.lock:
                break
    return [value for value in present[:-1] if value.written.baseline] + present[-1:]
