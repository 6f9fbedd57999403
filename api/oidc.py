"""The identity provider: its discovery document, its keys, its tokens and the code flow."""

import asyncio
import hashlib
import math
import time
from base64 import b64encode, urlsafe_b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import structlog
from joserfc import jwt
from joserfc.errors import (
    BadSignatureError,
    ClaimError,
    ExpiredTokenError,
    InvalidKeyIdError,
    JoseError,
    UnsupportedAlgorithmError,
)
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, HttpUrl

from holdgate.api.errors import ApiError
from holdgate.api.oidc_claims import ClaimMapping, Claims

logger = structlog.get_logger()

CLOCK_SKEW_S = 30
REFETCH_GAP_S = 3
"""Between fetches, however many unknown keys are presented."""
REFRESH_AFTER_S = 300
KEEP_WHILE_DOWN_S = 3600

_ASYMMETRIC = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_SIGNATURES = JWSRegistry(algorithms=[*_ASYMMETRIC, "EdDSA", "Ed25519"], strict_check_header=False)
_TIMEOUT = aiohttp.ClientTimeout(total=5)
_CAUSES: dict[type[Exception], str] = {
    BadSignatureError: "the token's signature is wrong",
    InvalidKeyIdError: "the token's signature is by a key that the identity provider does not publish",
    UnsupportedAlgorithmError: "the token's signature algorithm is not an asymmetric one that is accepted",
    ExpiredTokenError: "the token has expired",
}


@dataclass(frozen=True, slots=True)
class OidcConfig:
    issuer: str
    client_id: str
    """Empty where only bearer tokens are accepted."""
    client_secret: str = field(repr=False)
    audience: str
    scopes: str
    mapping: ClaimMapping


class _Discovery(BaseModel):
    issuer: str
    jwks_uri: HttpUrl
    authorization_endpoint: HttpUrl | None = None
    token_endpoint: HttpUrl | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


@dataclass(frozen=True, slots=True)
class _Published:
    discovery: _Discovery
    keys: KeySet
    fetched_at: float


class IdentityProvider:
    """Is first asked when a token or a sign-in needs it, so its being down stops nothing else."""

    def __init__(self, config: OidcConfig) -> None:
        self.config = config
        self._known: _Published | None = None
        self._tried_at = -math.inf
        self._failure = ""
        self._fetching = asyncio.Lock()

    async def verify(self, token: str, audience: str) -> Claims:
        published = await self._published(REFRESH_AFTER_S)
        try:
            try:
                claims = jwt.decode(token, published.keys, registry=_SIGNATURES).claims
            except (InvalidKeyIdError, BadSignatureError):  # the keys may have been rotated
                published = await self._published(0)
                claims = jwt.decode(token, published.keys, registry=_SIGNATURES).claims
            jwt.JWTClaimsRegistry(
                leeway=CLOCK_SKEW_S,
                iss={"essential": True, "value": published.discovery.issuer},
                aud={"essential": True, "value": audience},
                sub={"essential": True},
                exp={"essential": True},
            ).validate(claims)
        except (JoseError, ValueError, TypeError, RecursionError) as error:
            raise ApiError(401, _cause(error)) from None
        if claims["exp"] <= time.time():  # the leeway is for a token that is early, not one that is late
            raise ApiError(401, _CAUSES[ExpiredTokenError])
        return claims

    async def authorization_url(
        self, redirect_uri: str, state: str, nonce: str, verifier: str, fresh: bool
    ) -> str:
        endpoint = _offered((await self._published(REFRESH_AFTER_S)).discovery.authorization_endpoint)
        query = {
            "response_type": "code",
            "client_id": self.config.client_id,
            "redirect_uri": redirect_uri,
            "scope": self.config.scopes,
            "state": state,
            "nonce": nonce,
            "code_challenge": urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"="),
            "code_challenge_method": "S256",
            **({"prompt": "login", "max_age": "0"} if fresh else {}),
        }
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    async def redeem(self, code: str, redirect_uri: str, nonce: str, verifier: str) -> Claims:
        """The claims of the ID token that this code stands for."""
        discovery = (await self._published(REFRESH_AFTER_S)).discovery
        client_id, secret = self.config.client_id, self.config.client_secret
        headers, form = {}, {"grant_type": "authorization_code", "code": code}
        form |= {"redirect_uri": redirect_uri, "code_verifier": verifier}
        if secret and "client_secret_basic" in discovery.token_endpoint_auth_methods_supported:
            credentials = f"{quote(client_id, safe='')}:{quote(secret, safe='')}"
            headers["authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
        else:
            form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        answer = await _ask("POST", _offered(discovery.token_endpoint), data=form, headers=headers)
        if not isinstance(token := answer.get("id_token"), str):
            raise ApiError(401, "the identity provider gave no ID token: --oidc-scopes must include openid")
        claims = await self.verify(token, client_id)
        if claims.get("nonce") != nonce:
            raise ApiError(401, "the ID token's nonce is not this sign-in's")
        if claims.get("azp", client_id) != client_id:
            raise ApiError(401, "the ID token was issued to another client")
        return claims

    async def _published(self, newer_than_s: float) -> _Published:
        if self._age() >= newer_than_s:
            async with self._fetching:
                if time.monotonic() - self._tried_at >= REFETCH_GAP_S:
                    try:
                        self._known = await self._fetch()
                    except ApiError as error:
                        self._failure = str(error)
                        logger.warning("identity_provider_failed", cause=self._failure)
                    self._tried_at = time.monotonic()
        if self._known is None or self._age() > KEEP_WHILE_DOWN_S:
            raise ApiError(503, self._failure)
        return self._known

    def _age(self) -> float:
        return time.monotonic() - self._known.fetched_at if self._known else math.inf

    async def _fetch(self) -> _Published:
        issuer = self.config.issuer
        try:
            discovery = _Discovery.model_validate(
                await _ask("GET", f"{issuer}/.well-known/openid-configuration")
            )
            if discovery.issuer.rstrip("/") != issuer:
                raise ApiError(503, f"the identity provider calls itself {discovery.issuer}, not {issuer}")
            keys = KeySet.import_key_set(await _ask("GET", str(discovery.jwks_uri)))
        except (JoseError, ValueError, TypeError, KeyError):
            raise ApiError(503, "the identity provider's discovery document or keys cannot be read") from None
        return _Published(discovery, keys, time.monotonic())


async def _ask(method: str, url: str, **options: Any) -> Any:
    """The JSON object that the provider answers with."""
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT) as http,
            http.request(method, url, allow_redirects=False, **options) as reply,
        ):
            answer = await reply.json(content_type=None)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(503, f"the identity provider cannot be reached: {str(error) or 'timed out'}") from None
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise ApiError(503, f"the identity provider answered {reply.status} with no JSON object at {url}")
    if reply.status != 200:
        raise ApiError(503, f"the identity provider answered {reply.status}: {answer.get('error', url)}")
    return answer


def _offered(endpoint: HttpUrl | None) -> str:
    if endpoint is None:
        raise ApiError(503, "the identity provider does not offer the code flow")
    return str(endpoint)


def _cause(error: Exception) -> str:
    """Repeats nothing that the token holds."""
    if type(error) in _CAUSES:
        return _CAUSES[type(error)]
    if isinstance(error, ClaimError):
        return f"the token's claim {error.claim} is missing or not accepted"
    return "the token is not a signed JWT"
