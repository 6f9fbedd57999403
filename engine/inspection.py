"""What becomes of a model's response or a harness's check: it passes, is redacted, is refused or is held."""

from typing import Any

from holdgate.engine import grants, holding
from holdgate.engine.context import Context
from holdgate.engine.judge.guards import marks_of
from holdgate.engine.policy import Policy
from holdgate.engine.policybook import UnusablePolicyError
from holdgate.engine.state import OrgState
from holdgate.schemas.commands import Inspect, Refuse
from holdgate.schemas.events import NO_OPINION, Decided, Event, Fault, Outcome, Request
from holdgate.schemas.findings import unpack_findings
from holdgate.schemas.policy import ASKING
from holdgate.schemas.verdicts import Ruling

_NO_POLICY = Policy([], {})
"""For a request that was under way when its agent's policy was unset."""


def inspect(org: OrgState, command: Inspect, now: int, context: Context) -> Event:
    packed = context.unseal(command.org, command.id, command.sealed)
    if packed is None:
        return refuse(
            refusal_of(command, "unavailable", "the worker cannot open the arguments"), now, context
        )
    try:
        policy = context.policies.in_force(command.agent) or _NO_POLICY
    except UnusablePolicyError as error:
        return refuse(refusal_of(command, "unavailable", str(error)), now, context)

    findings, presence = unpack_findings(packed), command.presence
    evaluation = policy.evaluate(findings.calls, command.agent, findings.cwd)
    session = {"session": presence.session, "marks": marks_of(evaluation.assessments)} if presence else {}
    request = _request(command, now, context, evaluation.rulings, digest=command.digest, **session)

    redactions = evaluation.redactions
    may_pass = not (presence and redactions) and not command.observed  # a harness cannot redact, so it asks
    asking = evaluation.verdict in ASKING
    uses = (
        grants.cover(org, request, findings, evaluation, context)
        if asking and may_pass and org.grants
        else []
    )

    def decided(outcome: Outcome, detail: str, fault: Fault = "", **more: Any) -> Event:
        if uses and not fault:
            makers = dict.fromkeys(org.grants[use.grant_id].grant.granted_by for use in uses)
            more |= {"grant_uses": uses, "decided_by": ", ".join(makers)}
        return Decided(
            at=now,
            request=request,
            outcome=outcome,
            detail=detail,
            via="" if fault else "grant" if uses else "policy",
            not_after=command.not_after,
            sealed=command.sealed,
            fault=fault,
            **more,
        )

    if command.observed:
        return decided("allowed", "")
    if evaluation.verdict == "reject":
        return decided("rejected", evaluation.reason)
    if may_pass and (uses or not asking):
        if not redactions:
            silent = presence and not all(assessment.is_covered() for assessment in evaluation.assessments)
            return decided("allowed", NO_OPINION if silent else "")
        if command.streamed:
            return decided("refused", "policy redacts a call, and a stream cannot be redacted", "unreadable")
        return decided("redacted", "" if uses else evaluation.reason, redactions=redactions)
    if not command.hold_quota:
        return decided("refused", "the proxy is at its limit of holds", "over_quota")
    if len(org.holds) >= command.hold_quota:
        return decided("refused", f"the org is at its limit of {command.hold_quota} open holds", "over_quota")
    return holding.hold(org, command, request, findings, evaluation, context)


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
        request=_request(command, now, context, [], digest=b""),
        outcome="allowed" if command.observed else "refused",
        detail=command.detail,
        via="",
        not_after=command.not_after,
        sealed=b"",
        fault=command.fault,
    )


def _request(
    command: Inspect | Refuse, now: int, context: Context, rulings: list[Ruling], **more: Any
) -> Request:
    return Request(
        id=command.id,
        at=now,
        agent=command.agent,
        source=command.source,
        control_position=context.policies.directory.position,
        rulings=rulings,
        **more,
    )
