"""The model providers and the identity provider."""

import asyncio

import aiohttp
from yarl import URL

from holdgate.api.auth.oidc import IdentityProvider
from holdgate.api.http.errors import ApiError
from holdgate.infra.doctor.diagnosis import Diagnosis, Status
from holdgate.infra.errors import UserError
from holdgate.infra.server.api_config import api_config
from holdgate.infra.server.configs import address_guard, proxy_config
from holdgate.infra.server.storage import Storage
from holdgate.infra.settings import Settings
from holdgate.schemas.control import UpstreamAdded
from holdgate.streams.crypto.master_key import MasterKeyError
from holdgate.streams.outbound import client_session, forward_proxy_fault
from holdgate.streams.remotes.upstreams import probe

TIMEOUT = aiohttp.ClientTimeout(total=5)
_AT_ONCE = 64


async def check_upstreams(settings: Settings) -> list[Diagnosis]:
    config = proxy_config(settings)
    anthropic, openai = config.anthropic, config.openai
    return list(
        await asyncio.gather(
            _list_models(
                "anthropic",
                f"{anthropic.base_url}/v1/models",
                {"x-api-key": anthropic.key, "anthropic-version": "2023-06-01"} if anthropic.key else {},
            ),
            _list_models(
                "openai",
                f"{openai.base_url}/models",
                {"authorization": f"Bearer {openai.key}"} if openai.key else {},
            ),
        )
    )


async def check_named_upstreams(settings: Settings, storage: Storage) -> list[Diagnosis]:
    guard, at_once = address_guard(settings), asyncio.Semaphore(_AT_ONCE)

    async def check(upstream: UpstreamAdded) -> Diagnosis:
        async with at_once:
            status, detail = await probe(upstream, storage.sealer, guard)
        name = f"{upstream.org}/{upstream.name}".removeprefix("/")
        fix = "" if status == "ok" else "give its URL and key file again with `holdgate upstreams add`"
        return Diagnosis(f"upstream {name}", status, detail, fix)

    upstreams = (each for own in storage.control.directory.upstreams.values() for each in own.values())
    try:
        return list(await asyncio.gather(*map(check, upstreams)))
    except MasterKeyError:  # which has a line of its own
        return []


async def _list_models(name: str, url: str, credentials: dict[str, str]) -> Diagnosis:
    """The answer's body is never shown, since providers quote a refused key in it."""
    check, origin = f"{name} upstream", URL(url).origin()
    flag, variable = f"--{name}-upstream", f"HOLDGATE_{name.upper()}_KEY"
    grave: Status = "failure" if credentials else "warning"  # with no key, this provider may not be in use
    try:
        async with (
            client_session(url, timeout=TIMEOUT) as http,
            http.get(url, headers=credentials, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientConnectorError, TimeoutError) as error:
        cause = str(error) or f"no answer from {origin} within {TIMEOUT.total:g} s"
        return Diagnosis(check, grave, cause, f"check {flag} and this machine's network")
    except (aiohttp.ClientError, ValueError) as error:
        cause = f"the request to {origin} failed ({forward_proxy_fault(error) or type(error).__name__})"
        return Diagnosis(check, grave, cause, f"check {flag} and {variable}")
    if 200 <= status < 300:
        return Diagnosis(check, "ok", f"{origin} {'accepts the key' if credentials else 'needs no key'}")
    if status in (401, 403) and credentials:
        return Diagnosis(check, "failure", f"{origin} refuses the key ({status})", f"replace {variable}")
    if status in (401, 403):
        fix = f"set {variable}, unless agents bring their own or do not use this provider"
        return Diagnosis(check, "warning", f"{origin} answers, and no key is set for it", fix)
    detail = f"{origin} answers {status} when asked for its models, so the key is not confirmed"
    return Diagnosis(
        check, "warning", detail, f"check that {flag} is the base URL as the provider's SDK takes it"
    )


async def check_identity_provider(settings: Settings) -> list[Diagnosis]:
    try:
        config = api_config(settings).sign_in.oidc
        if not config:
            return []
        provider = IdentityProvider(config)
        if config.client_id:
            await provider.authorization_url("", "", "", "", asking="anyone")
        else:
            await provider.verify("", config.audience)
    except (UserError, ApiError) as error:
        # A token is refused with 401 only once the discovery document and the keys have been read.
        if not (isinstance(error, ApiError) and error.status == 401):
            return [Diagnosis("oidc", "failure", str(error), "check the --oidc-* flags")]
    return [Diagnosis("oidc", "ok", "the discovery document and the signing keys were read")]
