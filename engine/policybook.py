"""Compiled policies for agents, cached by the versions that make them up."""

from collections.abc import Mapping, Sequence

from holdgate.engine.directory import Directory
from holdgate.engine.policy import PluginFactory, Policy, PolicyError, load_policy
from holdgate.engine.policy.scopes import PolicyVersion
from holdgate.schemas.verdicts import Agent

_MOST_CACHED = 10_000


class UnusablePolicyError(Exception):
    """A stored policy cannot be compiled here, for instance because its plug-in is not installed."""


class PolicyBook:
    def __init__(self, directory: Directory, plugins: Mapping[str, PluginFactory]) -> None:
        self.directory = directory
        self.plugins = plugins
        self._by_versions: dict[tuple[int, ...], Policy | str] = {}
        self._by_agent: dict[tuple[str, str, str, int], Policy | str | None] = {}

    def in_force(self, agent: Agent, position: int | None = None) -> Policy | None:
        """None means ungoverned. Raises UnusablePolicyError, so that no part of a broken policy applies."""
        key = (agent.org, agent.group, agent.name, self.directory.position if position is None else position)
        try:
            policy = self._by_agent[key]
        except KeyError:
            if len(self._by_agent) >= 10 * _MOST_CACHED:
                self._by_agent.clear()
            policy = self._by_agent[key] = self._compile(self.layers(*key))
        if isinstance(policy, str):
            raise UnusablePolicyError(policy)
        return policy

    def layers(self, org: str, group: str, agent: str, position: int) -> list[PolicyVersion]:
        return self.directory.layers(org, group, agent, position)

    def _compile(self, layers: Sequence[PolicyVersion]) -> Policy | str | None:
        versions = tuple(layer.version for layer in layers)
        if not versions:
            return None
        if versions not in self._by_versions:
            if len(self._by_versions) >= _MOST_CACHED:
                self._by_versions.clear()
            try:
                documents = [(layer.version, load_policy(layer.written.document or "")) for layer in layers]
                self._by_versions[versions] = Policy(documents, self.plugins)
            except PolicyError as error:
                self._by_versions[versions] = (
                    f"the stored policy (version {versions[-1]}) is unusable: {error}"
                )
        return self._by_versions[versions]
