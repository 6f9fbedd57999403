"""What becomes of a model's response: it passes, is redacted, is refused or is held."""

from holdgate.engine.context import Context
from holdgate.engine.policy import Policy
from holdgate.engine.policybook import UnusablePolicyError
from holdgate.engine.state import State
from holdgate.schemas.commands import Inspect, Refuse
from holdgate.schemas.events import Decided, Event, Fault, Held, Outcome, Request, Terms
from holdgate.schemas.findings import unpack_findings
from holdgate.schemas.verdicts import Redaction, Ruling

_NO_POLICY = Policy([], {})
"""For a request that was under way when its agent's policy was unset."""


def inspect(state: State, command: Inspect, now: int, context: Context) -> Event:
    packed = context.unseal(command.org, command.id, command.sealed)
    if packed is None:
        return refuse(
            refusal_of(command, "unavailable", "the worker cannot open the arguments"), now, context
        )
    try:
        policy = context.policies.in_force(command.agent) or _NO_POLICY
    except UnusablePolicyError as error:
        return refuse(refusal_of(command, "unavailable", str(error)), now, context)

    evaluation = policy.evaluate(unpack_findings(packed).calls, command.agent)
    request = _request(command, now, context, evaluation.rulings)

    def decided(
        outcome: Outcome, detail: str, fault: Fault = "", redactions: list[Redaction] | None = None
    ) -> Event:
        return Decided(
            at=now,
            request=request,
            outcome=outcome,
            detail=detail,
            via="" if fault else "policy",
            not_after=command.not_after,
            sealed=command.sealed,
            fault=fault,
            redactions=redactions or [],
        )

    if evaluation.verdict == "allow" or command.observed:
        return decided("allowed", "")
    if evaluation.verdict == "reject":
        return decided("rejected", evaluation.reason)
    if evaluation.verdict == "redact":
        if command.streamed:
            return decided("refused", "policy redacts a call, and a stream cannot be redacted", "unreadable")
        return decided("redacted", evaluation.reason, redactions=evaluation.redactions)
    if len(state.org(command.org).holds) >= command.hold_quota:
        limit = f"the org is at its limit of {command.hold_quota} open holds"
        return decided(
            "refused", limit if command.hold_quota else "the proxy is at its limit of holds", "over_quota"
        )
    terms = Terms(
        deadline=now + (evaluation.timeout_ms or command.timeout_ms),
        reason=evaluation.reason,
        quorum=evaluation.quorum,
        redactions=evaluation.redactions,
    )
    return Held(at=now, request=request, terms=terms, sealed=command.sealed)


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
        request=_request(command, now, context, []),
        outcome="allowed" if command.observed else "refused",
        detail=command.detail,
        via="",
        not_after=command.not_after,
        sealed=b"",
        fault=command.fault,
    )


def _request(command: Inspect | Refuse, now: int, context: Context, rulings: list[Ruling]) -> Request:
    return Request(
        id=command.id,
        at=now,
        agent=command.agent,
        source=command.source,
        digest=command.digest if isinstance(command, Inspect) else b"",
        control_position=context.policies.directory.position,
        rulings=rulings,
    )
