"""The API's configuration. It is apart from the rest, so that no other role imports the web framework."""

from holdgate.api.auth.oidc import OidcConfig
from holdgate.api.auth.oidc_claims import STRONGEST_FIRST, UNMAPPED, ClaimMapping
from holdgate.api.auth.sessions import SignInConfig
from holdgate.api.backend import ApiConfig
from holdgate.infra.errors import UserError
from holdgate.infra.server.configs import judge_config, notify_config, secret
from holdgate.infra.settings import Settings
from holdgate.schemas.control import Role


def api_config(settings: Settings) -> ApiConfig:
    sees = settings.platform_sees_arguments
    return ApiConfig(
        platform_sees_arguments=not settings.kafka if sees is None else sees,
        max_policy_bytes=settings.max_policy,
        max_arguments=settings.max_arguments,
        max_body=settings.max_body,
        opaque=settings.inspection_disclosure == "opaque",
        proxy_port=settings.proxy_port,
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
        groups_claim=settings.oidc_groups_claim or "",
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
