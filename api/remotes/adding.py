"""What adding and removing any remote has in common: its scope, its address and its credential."""

import asyncio
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from holdgate.api.auth.callers import Caller
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body, Name, checked_name
from holdgate.schemas.control import CredentialKind, Remote
from holdgate.streams.addresses import ANYWHERE, AddressRefusedError
from holdgate.streams.remotes.credentials import (
    MAX_CHARACTERS,
    CredentialError,
    read_credential,
    seal_credential,
)

MOST_OF_AN_ORG = 100
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

R = TypeVar("R", bound=Remote)
RemoteName = Annotated[str, Field(pattern=NAME_PATTERN, description="Letters, digits, `_`, `.` and `-`.")]

_SECRETS_NAME = re.compile("key|token|secret|passw|auth|sig", re.IGNORECASE)
_CREDENTIAL_NAMES = {"aws": "AWS credentials", "google": "Google's credentials"}


class NewRemote(Body):
    name: RemoteName
    url: str = Field(max_length=2048)
    org: Name | None = None
    """Where the platform admin names none, it serves every org."""
    group: Name | None = None
    credential: str | None = Field(None, max_length=MAX_CHARACTERS, repr=False)
    """What a key file holds. It may be left out of a change that keeps the URL."""


class ShownRemote(BaseModel):
    name: str
    org: str
    group: str
    url: str
    credential: CredentialKind
    """Only its kind is ever shown."""
    path: str
    """On the proxy's port."""

    @staticmethod
    def fields_of(remote: Remote) -> dict[str, Any]:
        return remote.model_dump(include={"name", "org", "group", "url"}) | {
            "credential": remote.credential_kind
        }


async def fields_of_new(
    backend: Backend,
    caller: Caller,
    data: NewRemote,
    org: str | None,
    takes: Collection[CredentialKind],
    takes_query: bool = False,
) -> dict[str, Any]:
    """Those of `Remote`, checked, with the credential sealed."""
    org = checked_name("org", caller.reach(data.org or org))
    if data.group and not org:
        raise ApiError(400, "a group belongs to an org: name that too")
    guard, url = backend.config.notify.guard if caller.org else ANYWHERE, data.url.strip()
    try:
        if any(map(_SECRETS_NAME.search, guard.checked_url(url).query)) and takes_query:
            raise AddressRefusedError(
                "it is not sealed, and its query seems to hold a secret. A key goes in the credential"
            )
        if "#" in url or ("?" in url and not takes_query):
            raise AddressRefusedError(
                f"it takes no {'' if takes_query else 'query or '}fragment. A key goes in the credential"
            )
    except AddressRefusedError as error:
        raise ApiError(400, f"url: {error}") from None
    fields = {
        "org": org,
        "name": data.name,
        "group": data.group or "",
        "url": url,
        "guarded": bool(caller.org),
    }
    if data.credential is None:
        return fields | {"credential": b"", "credential_kind": "none"}
    try:
        credential = await asyncio.to_thread(read_credential, data.credential, guard)
    except CredentialError as error:
        raise ApiError(400, f"credential: {error}") from None
    if credential.kind not in takes:
        raise ApiError(400, f"credential: {_CREDENTIAL_NAMES[credential.kind]} do not serve here: give a key")
    sealed = seal_credential(backend.services.sealer, org, data.name, url, credential)
    return fields | {"credential": sealed, "credential_kind": credential.kind}


def in_place_of(others: Mapping[str, R], new: R, what: str) -> R:
    """It keeps the credential of the one that it replaces, which is never sent to another address."""
    old = others.get(new.name)
    if old is None and len(others) >= MOST_OF_AN_ORG:
        raise ApiError(409, f"an org has at most {MOST_OF_AN_ORG} {what}s: remove one first")
    if old is None or new.credential or not old.credential:
        return new
    if (old.url, getattr(old, "kind", "")) != (new.url, getattr(new, "kind", "")):
        raise ApiError(
            409, f"a new URL or kind needs its credential again: give it, or remove the {what} first"
        )
    # Whoever stored the credential also chose the addresses in it.
    kept = {
        "credential": old.credential,
        "credential_kind": old.credential_kind,
        "guarded": old.guarded or new.guarded,
    }
    return new.model_copy(update=kept)


def listed(by_org: Mapping[str, Mapping[str, R]], caller: Caller, org: str | None) -> list[R]:
    """An org's own and the platform's. The platform admin who names no org gets every org's."""
    reach = caller.reach(org)
    orgs = (reach, "") if reach else by_org
    return sorted(
        (each for name in orgs for each in by_org.get(name, {}).values()), key=lambda r: (r.org, r.name)
    )


def named(by_org: Mapping[str, Mapping[str, R]], caller: Caller, org: str | None, name: str, what: str) -> R:
    """One that the caller may change. The platform admin need not name the org of the only one with that name."""
    reach = caller.reach(org)
    if found := by_org.get(reach, {}).get(name):
        return found
    if caller.org and name in by_org.get("", {}):
        raise ApiError(403, f"this {what} is the platform's, and only the platform admin manages it")
    others = [] if reach else [own[name] for own in by_org.values() if name in own]
    if len(others) > 1:
        raise ApiError(400, f"several orgs have an {what} of this name: name one with --org or ?org=")
    if not others:
        raise ApiError(404, f"no such {what}")
    return others[0]
