"""Putting a stored credential on a request. Nothing is ever taken from the machine's own identity."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from yarl import URL

from holdgate.schemas.control import UpstreamKind
from holdgate.streams.addresses import AddressGuard
from holdgate.streams.remotes.credentials import ApiKey, AwsKeys, Credential, region_in

if TYPE_CHECKING:
    from holdgate.streams.remotes.google import GoogleTokens

Headers = list[tuple[bytes, bytes]]

_KEY_HEADERS = {
    "anthropic": b"x-api-key",
    "azure": b"api-key",
    "gemini": b"x-goog-api-key",
    "vertex": b"x-goog-api-key",
}
"""Any other takes a bearer token."""
_DEFAULT_REGION = "us-east-1"


class Authorizer:
    """This kind has no credential."""

    signs_body = False

    async def headers(self, method: str, url: URL, headers: Headers, body: bytes) -> Headers:
        """Those to add to the request's own. Raises CredentialError."""
        return []

    def secrets(self) -> Sequence[bytes]:
        """What an answer might quote."""
        return ()


class _Key(Authorizer):
    def __init__(self, key: str, header: bytes | None) -> None:
        self._key = key.encode()
        self._headers = [(header, self._key) if header else (b"authorization", b"Bearer " + self._key)]

    async def headers(self, method: str, url: URL, headers: Headers, body: bytes) -> Headers:
        return self._headers

    def secrets(self) -> Sequence[bytes]:
        return (self._key,)


class _AwsSignature(Authorizer):
    signs_body = True

    def __init__(self, keys: AwsKeys, host: str) -> None:
        from botocore.auth import SigV4Auth
        from botocore.credentials import Credentials

        self._keys = keys
        self._signer = SigV4Auth(
            Credentials(keys.access_key_id, keys.secret_access_key, keys.session_token or None),
            "bedrock-mantle" if host.startswith("bedrock-mantle.") else "bedrock",
            region_in(host) or keys.region or _DEFAULT_REGION,
        )

    async def headers(self, method: str, url: URL, headers: Headers, body: bytes) -> Headers:
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, str(url), data=body)
        signed = [
            (name, value) for name, value in headers if name == b"content-type" or name.startswith(b"x-amz")
        ]
        for name, value in signed:
            request.headers[name.decode()] = value.decode(errors="replace")
        self._signer.add_auth(request)
        added = ("Authorization", "X-Amz-Date", "X-Amz-Security-Token")
        return [
            (name.lower().encode(), request.headers[name].encode())
            for name in added
            if name in request.headers
        ]

    def secrets(self) -> Sequence[bytes]:
        keys = self._keys
        return [each.encode() for each in (keys.access_key_id, keys.secret_access_key, keys.session_token)]


class _GoogleToken(Authorizer):
    def __init__(self, tokens: "GoogleTokens") -> None:
        self._tokens = tokens

    async def headers(self, method: str, url: URL, headers: Headers, body: bytes) -> Headers:
        return [(b"authorization", b"Bearer " + (await self._tokens.current()).encode())]

    def secrets(self) -> Sequence[bytes]:
        return (self._tokens.token.encode(),)


def authorizer_for(
    credential: Credential | None, kind: UpstreamKind | None, url: str, guard: AddressGuard | None
) -> Authorizer:
    if credential is None:
        return Authorizer()
    if isinstance(credential, ApiKey):
        return _Key(credential.key, _KEY_HEADERS.get(kind or ""))
    if isinstance(credential, AwsKeys):
        return _AwsSignature(credential, URL(url).host or "")
    from holdgate.streams.remotes.google import GoogleTokens

    return _GoogleToken(GoogleTokens(credential, guard, for_gemini=kind == "gemini"))
