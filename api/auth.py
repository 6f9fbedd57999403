"""Who is calling, and what they may reach."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from holdgate.api.backend import Backend
from holdgate.api.errors import ApiError
from holdgate.engine.directory import AccessKey
from holdgate.schemas.control import Role
from holdgate.streams.clock import now_ms
from holdgate.streams.log.interface import LogUnavailableError

Connection = ASGIConnection[Any, Any, Any, Any]

_ADMINS: tuple[Role, ...] = ("admin", "platform-admin")


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role
    org: str
    """Empty for the platform admin."""
    sees_arguments: bool
    key: AccessKey | None = None

    def refusal(self) -> str:
        """Why this caller is no longer let in, or nothing. For requests that stay open."""
        return self.key.refusal(now_ms()) if self.key else ""

    def reach(self, named: str | None) -> str:
        """The org that a request is about. Empty only where the platform admin names none."""
        if self.org and named and named != self.org:
            raise ApiError(404, f"no such org: {named}")
        return self.org or named or ""

    def one_org(self, named: str | None) -> str:
        if org := self.reach(named):
            return org
        raise ApiError(400, "the platform admin has no org: name one with --org or ?org=")

    def only_org(self, named: str | None, backend: Backend) -> str:
        """Like `one_org`, but a platform admin need not name the only org that there is."""
        orgs = self.orgs(named, backend)
        return orgs[0] if len(orgs) == 1 else self.one_org(named)

    def orgs(self, named: str | None, backend: Backend) -> list[str]:
        org = self.reach(named)
        return [org] if org else list(backend.directory.orgs)


def allow(*roles: Role) -> Callable[[Connection, BaseRouteHandler], Any]:
    """A guard for these roles and admins. It runs before the request's body is read."""

    async def guard(connection: Connection, _: BaseRouteHandler) -> None:
        caller = connection.state.caller = await _identify(connection, connection.app.state.backend)
        if caller.role not in (*roles, *_ADMINS):
            needed = " or ".join((*roles, "admin"))
            raise ApiError(403, f"this needs the role {needed}, and yours is {caller.role}")

    return guard


async def _identify(connection: Connection, backend: Backend) -> Caller:
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    secret = bearer.strip() if scheme.lower() == "bearer" else connection.headers.get("x-api-key", "")
    if not secret:
        raise ApiError(401, "no key: send it as a bearer token or x-api-key")
    control = backend.services.control
    if control.key_for(secret.encode()) is None:
        with suppress(LogUnavailableError):  # another copy of the API may have made it a moment ago
            await control.sync()
    key = control.key_for(secret.encode())
    if key is None:
        raise ApiError(401, "unknown key")
    if refusal := key.refusal(now_ms()):
        raise ApiError(401, refusal)
    role = key.created.role
    return Caller(key.created.name, role, key.created.org, sees_arguments(role, backend), key)


def sees_arguments(role: Role, backend: Backend) -> bool:
    return (
        backend.config.platform_sees_arguments if role == "platform-admin" else role in ("operator", "admin")
    )
