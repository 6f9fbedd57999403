"""How the policy in force would treat one call, given what has been released so far."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from holdgate.api.auth.callers import Caller
from holdgate.api.backend import Backend
from holdgate.api.http.fields import Body
from holdgate.api.limits.asking import ask
from holdgate.api.policies.policy_store import PolicyTarget
from holdgate.engine.directory import Directory
from holdgate.engine.history.org import History
from holdgate.engine.history.queries import Query
from holdgate.engine.policy import Past, PluginFactory, Policy, PolicyError, load_policy
from holdgate.engine.policy.remembering.earlier import with_unreadable_messages
from holdgate.engine.policy.remembering.keys import storable_id
from holdgate.engine.policy.scopes import PolicyVersion
from holdgate.engine.policybook import UnusablePolicyError
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.history import Background
from holdgate.schemas.standings import ShownStanding
from holdgate.schemas.verdicts import Agent, Entrance, Tier, Verdict
from holdgate.streams.clock import now_ms

_WITHOUT_HISTORY = "Earlier calls are left out: totals are only for those who may see an org's arguments."
_WITHOUT_AGENT = "No agent is named, so no agent's own earlier calls count."


class Question(Body):
    tool: str = Field(min_length=1)
    arguments: Any = ""
    """An object, or its JSON text."""
    tier: Tier = "api"
    source: Entrance = "proxy"
    session: str = ""
    user: str = ""
    upstream: str = ""
    model: str = ""


class Explained(BaseModel):
    governed: bool
    verdict: Verdict
    reason: str
    inspectors: list[dict[str, Any]]
    limits: list[ShownStanding] = Field([], exclude_if=lambda limits: not limits)
    notes: list[str] = Field([], exclude_if=lambda notes: not notes)


async def explained(backend: Backend, caller: Caller, place: PolicyTarget, data: Question) -> Explained:
    """A caller who may not see totals is answered from an empty history, since verdicts would give them away."""
    directory, threads = backend.directory, backend.policy_threads
    agent, layers = _agent_at(place, data, directory), place.layers(directory)
    text = data.arguments if isinstance(data.arguments, str) else json.dumps(data.arguments)
    call = Call((Reading(data.tool, text),), namespace=data.upstream if data.source == "mcp" else "")
    policy = await threads.run(caller.org, compiled, layers, backend.services.control.policies.plugins)
    past = Past(History(), now_ms(), Background(storable_id(data.session), storable_id(data.user)))
    sees_history = caller.sees_arguments and place.org in directory.orgs
    if policy.remembering and sees_history:
        query = await threads.run(caller.org, _what_it_reads, policy, call, agent, past)
        if query.totals or query.marks:
            past = past._replace(history=(await ask(backend.services, place.org, query)).history())
    answer = await threads.run(caller.org, _explained, policy, call, agent, past)
    if policy.remembering and not sees_history:
        answer.limits, answer.notes = [], [_WITHOUT_HISTORY]
    elif policy.remembering and not place.agent:
        answer.notes = [_WITHOUT_AGENT]
    return answer


def _agent_at(place: PolicyTarget, data: Question, directory: Directory) -> Agent:
    """With the id of its newest key, by which a call with no conversation is judged."""
    key_ids = (
        key.agent.key_id
        for key in reversed(directory.keys.values())
        if (key.agent.org, key.agent.name) == (place.org, place.agent) and key.revoked_at is None
    )
    group = place.group_in(directory)
    return Agent(
        org=place.org,
        name=place.agent,
        key_id=next(key_ids, ""),
        group=group,
        entrance=data.source,
        **data.model_dump(include={"tier", "upstream", "model"}),
    )


def compiled(layers: list[PolicyVersion], plugins: Mapping[str, PluginFactory]) -> Policy:
    """A copy of its own, since the decider's plug-ins need not be safe in a second thread."""
    try:
        return Policy([(each.version, load_policy(each.written.document or "")) for each in layers], plugins)
    except PolicyError as error:
        raise UnusablePolicyError(
            f"the stored policy (version {layers[-1].version}) is unusable: {error}"
        ) from None


def _what_it_reads(policy: Policy, call: Call, agent: Agent, past: Past) -> Query:
    """A limit beside an `after` is read only where that holds, so the call is also tried after every trigger."""
    query = Query(past.now)
    after_all = past._replace(background=with_unreadable_messages(past.background, policy.remembering))
    for each in (past, after_all):
        if recall := policy.evaluate([call], agent, past=each).recall:
            query.totals += [(standing.ledger, standing.key) for standing in recall.totals.standings()]
            query.marks += recall.marks.read if recall.marks else []
    return query


def _explained(policy: Policy, call: Call, agent: Agent, past: Past) -> Explained:
    evaluation = policy.evaluate([call], agent, past=past)
    standings = evaluation.recall.trace(with_standings=True).standings if evaluation.recall else []
    return Explained(
        governed=bool(policy.versions),
        verdict=evaluation.verdict,
        reason=evaluation.reason,
        inspectors=[
            e._asdict() | {"steps": [s._asdict() for s in e.steps]} for e in policy.explain(call, agent, past)
        ],
        limits=list(map(ShownStanding.of, standings)),
    )
