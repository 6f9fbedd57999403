"""Each role's own configuration, from the settings and the secrets in the environment."""

import os
from urllib.parse import urlsplit

from holdgate.infra.errors import UserError
from holdgate.infra.settings import Settings
from holdgate.proxy.config import Provider, ProxyConfig
from holdgate.proxy.wire import WireLimits
from holdgate.streams.addresses import AddressGuard
from holdgate.streams.commands.gatekeeper import GatekeeperConfig
from holdgate.streams.judge.client import JudgeConfig
from holdgate.streams.mcp.calls import McpConfig
from holdgate.streams.notify.config import NotifyConfig


def secret(name: str) -> str:
    """Secrets have no flags, since a command line is visible to every user of the machine."""
    value = os.environ.get(f"HOLDGATE_{name}", "").strip()
    if not value.isprintable():
        raise UserError(f"HOLDGATE_{name} has a line break or another control character in it")
    return value


def _provider(name: str, url: str) -> Provider:
    parts, variable = urlsplit(url), f"{name.upper()}_KEY"
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UserError(
            f"--{name}-upstream takes no user, query or fragment. A key goes in HOLDGATE_{variable}"
        )
    return Provider(url, secret(variable))


def gatekeeper_config(settings: Settings) -> GatekeeperConfig:
    return GatekeeperConfig(
        escalation_timeout_ms=settings.escalation_timeout,
        max_org_holds=settings.max_org_holds,
        max_org_requests=settings.max_org_requests,
        max_org_rate=settings.max_org_rate,
        require_policy=settings.require_policy,
        rejoin_window_ms=settings.rejoin_window,
    )


def proxy_config(settings: Settings) -> ProxyConfig:
    return ProxyConfig(
        anthropic=_provider("anthropic", settings.anthropic_upstream),
        openai=_provider("openai", settings.openai_upstream),
        guard=address_guard(settings),
        opaque=settings.inspection_disclosure == "opaque",
        max_body=settings.max_body,
        limits=WireLimits(settings.max_calls, settings.max_arguments, settings.max_nesting),
        max_holds=settings.max_holds,
        hold_memory=settings.hold_memory,
        max_refusals=settings.max_refusals,
        rejoin_window_ms=settings.rejoin_window,
        keepalive_ms=settings.keepalive_interval,
        hold_keepalive=settings.hold_keepalive,
    )


def mcp_config(settings: Settings) -> McpConfig:
    return McpConfig(
        wait_ms=settings.mcp_wait,
        timeout_ms=settings.mcp_timeout,
        progress_ms=settings.keepalive_interval,
        max_arguments=settings.max_arguments,
        max_message=settings.max_body,
        opaque=settings.inspection_disclosure == "opaque",
    )


def address_guard(settings: Settings) -> AddressGuard:
    networks = settings.webhook_allow_network.split(",") if settings.webhook_allow_network else ()
    return AddressGuard(settings.webhook_allow_private, tuple(networks))


def notify_config(settings: Settings) -> NotifyConfig:
    return NotifyConfig(
        address_guard(settings), settings.slack_url, settings.public_url, settings.notify_give_up
    )


def judge_config(settings: Settings) -> JudgeConfig:
    return JudgeConfig(
        settings.judge_url,
        settings.judge_model,
        settings.judge_protocol,
        secret("JUDGE_KEY"),
        settings.judge_timeout,
    )
