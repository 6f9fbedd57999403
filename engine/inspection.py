"""What becomes of a model's response or a harness's check: it passes, is redacted, is refused or is held."""

from dataclasses import replace

from holdgate.engine.context import Context
from holdgate.engine.history.histories import Histories
from holdgate.engine.history.outcomes import left_by
from holdgate.engine.holds import grants, holding, passes
from holdgate.engine.judge.guards import marks_of
from holdgate.engine.mcp import pins, rejoining, runs
from holdgate.engine.policy import UNGOVERNED, Evaluation, Past
from holdgate.engine.policybook import UnusablePolicyError
from holdgate.engine.state import OrgState
from holdgate.schemas.commands import Inspect, Refuse
from holdgate.schemas.events import (
    NO_OPINION,
    NO_POLICY,
    Decided,
    Event,
    Fault,
    Held,
    Outcome,
    Remembered,
    Request,
)
from holdgate.schemas.findings import Findings, unpack_findings
from holdgate.schemas.passes import PassUse
from holdgate.schemas.policy import ASKING

_STREAMED_IN_GENERATION_1 = ("anthropic", "chat", "responses")
"""The first release's proxy could redact only their whole bodies."""


def take(
    org: OrgState, histories: Histories | None, command: Inspect, now: int, context: Context
) -> list[Event]:
    """An MCP call that has been judged already goes on as it was, unless a newer policy rejects it."""
    call = command.custody.call if command.custody else None
    if call is None or _why_barred(org, command, now):
        return [inspect(org, histories, command, now, context)]
    agent, directory = command.agent, context.policies.directory
    if continued := runs.go_on(org, command, call, now, directory):
        return continued
    rejoined, hold = rejoining.rejoin(org, command, call, now), org.find(org.calls.get(call.digest, ""))
    if (
        rejoined
        and hold
        and not directory.policy_changed_since(
            agent.org, agent.group, agent.name, hold.request.control_position
        )
    ):
        return rejoined
    event = inspect(org, histories, command, now, context)
    return rejoined if rejoined and not (type(event) is Decided and event.outcome == "rejected") else [event]


def _why_barred(org: OrgState, command: Inspect, now: int) -> str:
    if not (command.custody and (call := command.custody.call)):
        return ""
    return (
        rejoining.CANCELLED if rejoining.was_cancelled_early(org, call, now) else pins.why_withheld(org, call)
    )


def inspect(
    org: OrgState, histories: Histories | None, command: Inspect, now: int, context: Context
) -> Event:
    packed = context.unseal(command.org, command.id, command.sealed)
    if packed is None:
        return refuse(
            refusal_of(command, "unavailable", "the worker cannot open the arguments"), now, context
        )
    findings, presence = unpack_findings(packed), command.presence
    only_remembers = command.observed and not findings.calls  # so it makes no row, whatever the policy is now
    try:  # a policy may have been unset while the request was under way
        policy = context.policies.in_force(command.agent)
    except UnusablePolicyError as error:
        if not only_remembers:
            return refuse(refusal_of(command, "unavailable", str(error)), now, context)
        policy = None
    if policy is None:
        if command.policy_required and not command.observed:
            return refuse(refusal_of(command, "not_allowed", NO_POLICY), now, context)
        policy = UNGOVERNED
    past = None
    if policy.remembering:
        if histories is None:
            return refuse(refusal_of(command, "unavailable", "the worker keeps no history"), now, context)
        past = Past(histories.of(command.org), now, findings.background)
    evaluation = policy.evaluate(findings.calls, command.agent, findings.cwd, findings.links, past=past)
    request = Request(
        id=command.id,
        at=now,
        agent=command.agent,
        source=command.source,
        digest=command.digest,
        control_position=context.policies.directory.position,
        rulings=evaluation.rulings,
        session=presence.session if presence else "",
        marks=marks_of(evaluation.assessments) if presence else 0,
        follows=command.follows,
    )
    event: Decided | Held | Remembered
    if only_remembers or (not findings.calls and policy.remembering):
        event = Remembered(at=now, request=request, not_after=command.not_after, sealed=command.sealed)
    else:
        event = _settle(org, command, request, findings, evaluation, context)
    if histories and evaluation.recall:
        trace = evaluation.recall.trace(with_standings=type(event) is Held)
        if isinstance(event, Decided):
            trace = left_by(trace, event.outcome, event.redactions)
        event.history = histories.sealed(command.org, command.id, trace)  # type: ignore[misc]
    return event


def _settle(
    org: OrgState,
    command: Inspect,
    request: Request,
    findings: Findings,
    evaluation: Evaluation,
    context: Context,
) -> Decided | Held:
    if command.observed:
        return _decided(command, request, "allowed", "")
    if evaluation.verdict == "reject":
        return _decided(command, request, "rejected", evaluation.reason)
    if why := _why_barred(org, command, request.at):
        return _decided(command, request, "refused", why, "not_allowed")
    pass_uses = passes.matching(org, request, findings.calls, evaluation, context) if org.passes else []
    if command.repeats and (refusal := _refused_before(command, request, pass_uses)):
        return refusal
    if not (evaluation.redactions and command.capabilities.redaction == "ask"):
        if evaluation.verdict not in ASKING and not pass_uses:
            return _released(command, request, evaluation, evaluation.reason)
        if event := _approved_before(org, command, request, evaluation, context, pass_uses):
            return event
    if not command.hold_quota:
        return _decided(command, request, "refused", "the proxy is at its limit of holds", "over_quota")
    if len(org.holds) >= command.hold_quota:
        detail = f"the org is at its limit of {command.hold_quota} open holds"
        return _decided(command, request, "refused", detail, "over_quota")
    return holding.hold(org, command, request, findings, evaluation, context, pass_uses)


def _refused_before(command: Inspect, request: Request, pass_uses: list[PassUse]) -> Decided | None:
    """A repeat ends as its hold did, unasked. Of two equal calls one may have been approved, and has a pass."""
    passed = {use.call for use in pass_uses}
    repeats = [each for each in command.repeats if each.call not in passed]
    if not repeats:
        return None
    first = repeats[0]
    detail = f"the same call was already {first.outcome} in {first.approval_id}, so nobody was asked again"
    event = _decided(command, request, first.outcome, detail)
    return replace(event, via="", repeated_calls=[each.call for each in repeats])


def _approved_before(
    org: OrgState,
    command: Inspect,
    request: Request,
    evaluation: Evaluation,
    context: Context,
    pass_uses: list[PassUse],
) -> Decided | None:
    """Releases the response if passes and grants between them cover every call that asks."""
    passed = {use.call for use in pass_uses}
    grant_uses = grants.cover(org, request, evaluation, context, passed) if org.grants else []
    covered = passed | {use.call for use in grant_uses}
    asking = {index for index, each in enumerate(evaluation.assessments) if each.asks()}
    if not covered or asking - covered:
        return None
    event = _released(command, request, passes.without_waived(org, evaluation, pass_uses), "")
    if event.fault:
        return event
    people = [org.passes[use.pass_id].by for use in pass_uses]
    people += [org.grants[use.grant_id].grant.granted_by for use in grant_uses]
    return replace(
        event,
        via="pass" if pass_uses else "grant",
        grant_uses=grant_uses,
        pass_uses=pass_uses,
        decided_by=", ".join(dict.fromkeys(people)),
    )


def _released(command: Inspect, request: Request, evaluation: Evaluation, why_redacted: str) -> Decided:
    if not evaluation.redactions:
        silent = command.capabilities.abstains and not all(
            each.is_covered() for each in evaluation.assessments
        )
        return _decided(command, request, "allowed", NO_OPINION if silent else "")
    if command.capabilities.redaction == "refuse":
        what = "a stream" if command.source in _STREAMED_IN_GENERATION_1 else f"the format `{command.source}`"
        detail = f"policy redacts a call, and {what} cannot be redacted"
        return _decided(command, request, "refused", detail, "unreadable")
    return replace(_decided(command, request, "redacted", why_redacted), redactions=evaluation.redactions)


def _decided(command: Inspect, request: Request, outcome: Outcome, detail: str, fault: Fault = "") -> Decided:
    return Decided(
        at=request.at,
        request=request,
        outcome=outcome,
        detail=detail,
        via="" if fault else "policy",
        not_after=command.not_after,
        sealed=command.sealed,
        fault=fault,
    )


def refusal_of(command: Inspect, fault: Fault, detail: str) -> Refuse:
    """The command that records a request as refused, in place of one that cannot be carried out."""
    return Refuse(
        id=command.id,
        org=command.org,
        not_after=command.not_after,
        agent=command.agent,
        source=command.source,
        fault=fault,
        detail=detail,
        observed=command.observed,
    )


def refuse(command: Refuse, now: int, context: Context) -> Event:
    return Decided(
        at=now,
        request=Request(
            id=command.id,
            at=now,
            agent=command.agent,
            source=command.source,
            digest=b"",
            control_position=context.policies.directory.position,
            rulings=[],
        ),
        outcome="allowed" if command.observed else "refused",
        detail=command.detail,
        via="",
        not_after=command.not_after,
        sealed=b"",
        fault=command.fault,
    )
