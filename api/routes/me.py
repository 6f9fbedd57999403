"""Who the caller is."""

from litestar import get
from pydantic import BaseModel

from holdgate.api.auth import Caller, allow
from holdgate.api.backend import Backend
from holdgate.schemas.control import Role


class Me(BaseModel):
    name: str
    role: Role
    org: str
    orgs: list[str]
    """Those within reach."""
    sees_arguments: bool
    csrf_token: str | None
    """For the header x-holdgate-csrf. Only a session has one."""


@get("/me", guards=[allow("agent", "operator", "auditor")], tags=["keys"])
async def me(backend: Backend, caller: Caller) -> Me:
    """The caller's name, role and org."""
    orgs = sorted(caller.orgs(None, backend))
    return Me(
        name=caller.name,
        role=caller.role,
        org=caller.org,
        orgs=orgs,
        sees_arguments=caller.sees_arguments,
        csrf_token=caller.csrf_token or None,
    )
