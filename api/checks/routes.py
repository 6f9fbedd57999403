"""The routes that a coding agent's hook calls, with the agent's own key."""

import shlex
from hashlib import sha256
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

from litestar import Request, Router, get, post
from litestar.di import Provide
from pydantic import BaseModel, Field
from pydantic_core import PydanticSerializationError, to_json

from holdgate.api.auth.callers import Caller, allow
from holdgate.api.backend import Backend
from holdgate.api.checks import checking
from holdgate.api.checks.checking import CheckResult
from holdgate.api.checks.context import background_of, conversation_of
from holdgate.api.checks.leases import HOOK_IS_GONE
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body, Name, Wait, wait_seconds
from holdgate.api.http.raw_json import member_texts
from holdgate.api.policies import policy_store
from holdgate.api.policies.policy_store import NewRule, PolicyTarget
from holdgate.schemas.calls import Call, Reading
from holdgate.schemas.commands import Abandon, Capabilities, Presence, Reply, Report
from holdgate.schemas.conversation import Conversation
from holdgate.schemas.events import Ended
from holdgate.schemas.findings import Findings
from holdgate.schemas.history import Background
from holdgate.schemas.problems import RefusalError
from holdgate.schemas.verdicts import Agent, Tier
from holdgate.streams.clock import new_id
from holdgate.streams.commands.gatekeeper import ArgumentsTooLargeError, Inquiry, Question
from holdgate.streams.judge.worker import patience_ms

_TIERS: tuple[Tier, ...] = get_args(Tier)
"""From the most trusted to the least."""
_PAST_JUDGE_S = 3
_Path = Annotated[str, Field(max_length=8192)]


class Check(BaseModel):
    """Unknown fields are ignored, so that a newer hook works with an older server."""

    tool: str = Field(min_length=1, max_length=1024)
    arguments: Any = None
    harness: Name = Field("unknown", min_length=1)
    session_id: str | None = None
    user: Any = Field(None, description="The end user's id, as text, for a limit `per` user.")
    call_id: str | None = None
    cwd: str | None = Field(None, max_length=8192)
    permission_mode: str | None = Field(None, max_length=128)
    attended: bool | None = Field(None, strict=True)
    tier: Tier | None = None
    lease: bool | None = Field(None, strict=True)
    """The caller will wait on a hold without a break, and wants it abandoned if it stops."""
    links: dict[_Path, Annotated[list[_Path], Field(max_length=16)]] | None = Field(
        None,
        max_length=2048,
        description="The real places behind each path that passes through a symbolic link.",
    )
    context: Any = Field(
        None,
        description="For approvers, under `context: true`: an object with any of the texts model, user, "
        "session, user_message and model_text.",
    )


class PromptOutcome(Body):
    outcome: Literal["approved", "denied", "unanswered"]


class RuleRequest(Body):
    tool: Name = Field(min_length=1)
    verdict: Literal["judge", "escalate"]


class Confirmation(BaseModel):
    command: str
    confirm_path: str


async def _agent(caller: Caller) -> Agent:
    if caller.key is None or not caller.org:
        raise ApiError(403, "this needs an agent's key")
    return caller.key.agent.model_copy(update={"tier": caller.key.created.tier, "entrance": "check"})


@post("/check", status_code=200)
async def check(request: Request[Any, Any, Any], backend: Backend, own: Agent, data: Check) -> CheckResult:
    """Decides one call that a harness is about to run. Waits for the judge, but never for a person."""
    agent = own.model_copy(update={"tier": max(own.tier, data.tier or own.tier, key=_TIERS.index)})
    try:
        with backend.services.gatekeeper.inquiry(agent, data.harness) as inquiry:
            await inquiry.admit()
            if not inquiry.governed:
                return CheckResult(id=new_id(), decision="none", reason="no policy is in force")
            wanted = inquiry.policy.context
            context = conversation_of(data.context, request.headers, data.session_id) if wanted else None
            background = background_of(data.user, data.context, request.headers, data.session_id)
            reply = await _ask(backend, inquiry, data, await request.body(), context, background)
    except RefusalError as refusal:
        if refusal.fault != "not_allowed":
            raise
        return CheckResult(id=refusal.id, decision="deny", reason=refusal.detail)
    if reply.status in ("allowed", "rejected", "refused") and not reply.deadline:
        return checking.result_of_reply(backend, reply)
    seconds = patience_ms(backend.config.judge) / 1000 + _PAST_JUDGE_S
    hold = await checking.wait_while(
        backend, agent, reply.id, lambda hold: hold.unanswered(), seconds, request.receive
    )
    return await checking.result_of_hold(backend, hold)


async def _ask(
    backend: Backend,
    inquiry: Inquiry,
    data: Check,
    body: bytes,
    context: Conversation | None,
    background: Background,
) -> Reply:
    arguments = data.arguments if isinstance(data.arguments, str) else member_texts(body).get("arguments", "")
    reading = Reading(data.tool, "" if data.arguments is None else arguments)
    findings = Findings([Call((reading,))], data.cwd or "", data.links or {}, background)
    leases = (
        bool(data.lease) and backend.directory.generation >= 2
    )  # before that, it lasts until its deadline
    capabilities = Capabilities(redaction="ask", abstains=True, leases=leases)
    try:
        session = sha256(to_json((inquiry.agent.key_id, data.session_id))).hexdigest()[:24]
        presence = Presence(
            session=session,
            attended=bool(data.attended),
            permission_mode=data.permission_mode or "",
        )
        return await inquiry.ask(
            Question(findings, capabilities, presence, backend.config.max_arguments, context=context)
        )
    except ArgumentsTooLargeError as error:
        raise ApiError(413, f"the arguments are over the limit of {error.limit} bytes") from None
    except (UnicodeError, PydanticSerializationError):
        raise ApiError(400, "the call's text is not valid Unicode") from None


@get("/check/{check_id:str}")
async def get_check(
    request: Request[Any, Any, Any],
    backend: Backend,
    caller: Caller,
    own: Agent,
    check_id: str,
    wait: Wait = None,
) -> CheckResult:
    """A check that asked, or a response that the proxy holds: still `ask`, or by now `allow` or `deny`."""
    hold = await checking.wait_while(backend, own, check_id, bool, wait_seconds(wait), request.receive)
    await caller.confirm(backend)
    return await checking.result_of_hold(backend, hold)


@post("/check/{check_id:str}/abandon", status_code=200)
async def abandon_check(backend: Backend, own: Agent, check_id: str) -> CheckResult:
    """Gives up a leased check at once. One that has already ended stays as it is."""
    hold, sender = await checking.own_hold(backend, own, check_id), backend.services.sender
    if not hold.terms.leased:
        raise ApiError(409, "this check has no lease: it ends by a decision or at its deadline")
    detail = HOOK_IS_GONE if hold.request.session else "the agent gave it up"
    await sender.ask(
        Abandon(id=new_id(), org=own.org, not_after=sender.not_after(), approval_id=check_id, detail=detail)
    )
    return await checking.result_of_hold(backend, await checking.own_hold(backend, own, check_id))


@post("/check/{check_id:str}/outcome", status_code=200)
async def report_outcome(backend: Backend, own: Agent, check_id: str, data: PromptOutcome) -> PromptOutcome:
    """What the harness's user said to its prompt. It never resolves an approval."""
    hold, sender = await checking.own_hold(backend, own, check_id), backend.services.sender
    if isinstance(hold, Ended) and (hold.via, hold.outcome) == ("harness", data.outcome):
        return data  # said before
    reply = await sender.ask(
        Report(
            id=new_id(),
            org=own.org,
            not_after=sender.not_after(),
            approval_id=check_id,
            key_id=own.key_id,
            outcome=data.outcome,
        )
    )
    if reply.status != "done":
        raise ApiError(404 if reply.status == "unknown" else 409, reply.detail)
    return data


@post("/rule-requests", status_code=200)
async def request_rule(backend: Backend, own: Agent, data: RuleRequest) -> Confirmation:
    """Changes nothing. Says how an admin can set this agent's rule for the interactive tier."""
    place = PolicyTarget(org=own.org, group=own.group, agent=own.name, named=True)
    await policy_store.with_rule(
        backend, own.org, place, NewRule(tool=data.tool, verdict=data.verdict, tiers=["interactive"])
    )
    backend.directory.check_unlocked(place.scope())
    scope = {"tier": "interactive", "org": own.org, "agent": own.name}
    flags = [f"--{name}={value}" for name, value in scope.items()]
    words = (
        [*flags, "--", data.tool, data.verdict]
        if data.tool.startswith("-")
        else [data.tool, data.verdict, *flags]
    )
    return Confirmation(
        command=shlex.join(["holdgate", "policy", "set-rule", *words]),
        confirm_path=f"/#/rule?{urlencode({**data.model_dump(), **scope})}",
    )


def router(max_body: int) -> Router:
    return Router(
        "/",
        route_handlers=[check, get_check, abandon_check, report_outcome, request_rule],
        guards=[allow("agent")],
        dependencies={"own": Provide(_agent)},
        request_max_body_size=max_body,
        tags=["checks"],
    )
