"""Each role's own configuration, from the settings and the secrets in the environment."""

import os

from holdgate.api.backend import ApiConfig
from holdgate.api.oidc import OidcConfig
from holdgate.api.oidc_claims import STRONGEST_FIRST, UNMAPPED, ClaimMapping
from holdgate.api.sessions import SignInConfig
from holdgate.infra.errors import UserError
from holdgate.infra.settings import Settings
from holdgate.proxy.config import Provider, ProxyConfig
from holdgate.proxy.wire import WireLimits
from holdgate.schemas.control import Role
from holdgate.streams.judge.client import JudgeConfig
from holdgate.streams.notify.addresses import AddressGuard
from holdgate.streams.notify.config import NotifyConfig


def secret(name: str) -> str:
    """Secrets have no flags, since a command line is visible to every user of the machine."""
    return os.environ.get(f"HOLDGATE_{name}", "").strip()


def proxy_config(settings: Settings) -> ProxyConfig:
    return ProxyConfig(
        anthropic=Provider(settings.anthropic_upstream, secret("ANTHROPIC_KEY")),
        openai=Provider(settings.openai_upstream, secret("OPENAI_KEY")),
        escalation_timeout_ms=settings.escalation_timeout,
        opaque=settings.inspection_disclosure == "opaque",
        max_body=settings.max_body,
        limits=WireLimits(settings.max_calls, settings.max_arguments, settings.max_nesting),
        max_holds=settings.max_holds,
        max_org_holds=settings.max_org_holds,
        max_org_requests=settings.max_org_requests,
        max_org_rate=settings.max_org_rate,
        hold_memory=settings.hold_memory,
        rejoin_window_ms=settings.rejoin_window,
        keepalive_ms=settings.keepalive_interval if settings.hold_keepalive else None,
    )


def api_config(settings: Settings) -> ApiConfig:
    sees = settings.platform_sees_arguments
    return ApiConfig(
        platform_sees_arguments=not settings.kafka if sees is None else sees,
        max_policy_bytes=settings.max_policy,
        max_arguments=settings.max_arguments,
        max_org_holds=settings.max_org_holds,
        escalation_timeout_ms=settings.escalation_timeout,
        opaque=settings.inspection_disclosure == "opaque",
        judge=judge_config(settings),
        notify=notify_config(settings),
        sign_in=SignInConfig(settings.public_url or "", settings.session_lifetime, _oidc_config(settings)),
    )


def _oidc_config(settings: Settings) -> OidcConfig | None:
    audience = settings.oidc_audience or settings.oidc_client_id
    if not settings.oidc_issuer and not audience:
        return None
    if not settings.oidc_issuer or not audience:
        raise UserError("--oidc-issuer goes with --oidc-client-id, --oidc-audience or both")
    return OidcConfig(
        issuer=settings.oidc_issuer,
        client_id=settings.oidc_client_id or "",
        client_secret=secret("OIDC_CLIENT_SECRET"),
        audience=audience,
        scopes=settings.oidc_scopes,
        mapping=ClaimMapping(
            role_claim=settings.oidc_role_claim,
            roles=_role_map(settings.oidc_role_map) if settings.oidc_role_map else UNMAPPED,
            org_claim=settings.oidc_org_claim,
            fixed_org=settings.oidc_org or "",
            name_claim=settings.oidc_name_claim or "",
        ),
    )


def _role_map(text: str) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for entry in sorted(entry.strip() for entry in text.split(",")):
        value, _, role = (part.strip() for part in entry.rpartition("="))
        if not value or role not in STRONGEST_FIRST:
            raise UserError(f"--oidc-role-map: {entry!r} is not VALUE={'|'.join(STRONGEST_FIRST)}")
        if roles.setdefault(value, role) != role:
            raise UserError(f"--oidc-role-map: {value!r} is given two roles")
    return roles


def notify_config(settings: Settings) -> NotifyConfig:
    networks = settings.webhook_allow_network.split(",") if settings.webhook_allow_network else ()
    guard = AddressGuard(settings.webhook_allow_private, tuple(networks))
    return NotifyConfig(guard, settings.slack_url, settings.public_url, settings.notify_give_up)


def judge_config(settings: Settings) -> JudgeConfig:
    return JudgeConfig(
        settings.judge_url,
        settings.judge_model,
        settings.judge_protocol,
        secret("JUDGE_KEY"),
        settings.judge_timeout,
    )
